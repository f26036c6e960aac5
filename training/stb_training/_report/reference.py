"""Shipped results, which join any benchmark that plays their games on their budgets."""

from __future__ import annotations

import json
from collections.abc import Collection, Mapping
from typing import Any

from stb_training._benchmark.suite import SUITES
from stb_training._critic import CRITIC_COLUMNS
from stb_training._report.ranking import Row
from stb_training._runs.config import game_of

RUN_COLUMNS = (
    *("algorithm", "game", "seed", "steps", "seconds", "value", "regret", "illegal_probability"),
    "overestimation",
)
POINT_COLUMNS = ("steps", "regret", "exact", *CRITIC_COLUMNS)
"""A stored run lists its `RUN_COLUMNS` and then its curve, each point as a list of these."""


def stored_runs(games: Mapping[str, Row], taken: Collection[str]) -> tuple[Row | None, list[Row]]:
    """Where the results come from, and their runs on `games`, under names not yet `taken`."""
    for path in sorted(SUITES.glob("*.results.json")):
        stored = json.loads(path.read_bytes())
        if all(_task(game) == _task(stored["games"].get(name)) for name, game in games.items()):
            runs = [_run(values, stored["notes"], taken) for values in stored["runs"]]
            origin = {key: stored[key] for key in ("suite", "version", "commands", "versions")}
            return origin, [run for run in runs if run["game"] in games]
    return None, []


def _task(game: Row | None) -> Row | None:
    return game and game_of(game).keywords() | game | {"kind": None}


def _run(values: list[Any], notes: Mapping[str, list[str]], taken: Collection[str]) -> Row:
    *cells, points = values
    run = dict(zip(RUN_COLUMNS, cells, strict=True))
    name = run["algorithm"]
    curve = [dict(zip(POINT_COLUMNS, point, strict=True)) for point in points]
    return run | {
        "algorithm": f"{name} (stored)" if name in taken else name,
        "stored": True,
        "notes": notes[name],
        "curve": curve,
        "score_distribution": {},
        "mistakes": [],
        "versions": {},
    }
