"""Ranks the algorithms of a benchmark, and compares them with one another."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from stb_training._report import scores

Row = dict[str, Any]

NOTES = {
    "stored": "shipped reference results, not run here",
    "knows moves": "it is given the box that each move leaves (afterstates)",
    "tuned per game": "it takes a config that was tuned for each game",
    "nearest": "an illegal action is replaced by the nearest legal one",
    "fixed policy": "it does not learn",
}
THRESHOLDS = [float(f"{threshold:.3g}") for threshold in np.logspace(-4, 1, 101)]
"""The scaled regrets at which performance profiles are given."""


def ranked(planned: list[str], games: dict[str, Row], runs: list[Row]) -> list[Row]:
    """Best first. One that lacks a game or has a flagged run gets no rank, and comes last.

    `planned` has an algorithm's name once for each run that it is to have here.
    """
    names = dict.fromkeys([*planned, *(run["algorithm"] for run in runs)])
    rows = [
        _row(name, [run for run in runs if run["algorithm"] == name], planned.count(name), games)
        for name in names
    ]
    for policy in dict.fromkeys(name for game in games.values() for name in game["baselines"]):
        own = [_fixed_run(policy, name, game) for name, game in games.items()]
        rows.append(_row(f"{policy} (fixed)" if policy in names else policy, own, 0, games))
    rows.sort(
        key=lambda r: (len(r["missing_games"]), bool(r["flags"]), (r["final"] or {}).get("iqm", 0))
    )
    fair = [row for row in rows if row["final"] and not (row["missing_games"] or row["flags"])]
    for row in fair:
        row["rank"] = 1 + sum(other["final"]["iqm"] < row["final"]["iqm"] for other in fair)
    return rows


def _fixed_run(policy: str, name: str, game: Row) -> Row:
    score = game["baselines"][policy]["regret"] / game["baselines"]["random"]["regret"]
    run = {"game": name, "stored": False, "notes": ["fixed policy"], "flag": None}
    return run | {"scaled_regret": score, "scaled_area": score}


def _row(name: str, runs: list[Row], planned: int, games: dict[str, Row]) -> Row:
    stored = any(run["stored"] for run in runs)
    notes = [n for n in NOTES if any(n in ["stored"] * stored + run["notes"] for run in runs)]
    kinds = dict.fromkeys(game["kind"] for game in games.values())
    return {
        "algorithm": name,
        "rank": None,
        **_scores(runs, list(games)),
        "runs": len(runs),
        "planned": planned or len(runs),
        "stored": stored,
        "fixed": "fixed policy" in notes,
        "notes": notes,
        "flags": [f"{r['flag']} on {r['game']}, seed {r['seed']}" for r in runs if r["flag"]],
        "missing_games": [game for game in games if all(run["game"] != game for run in runs)],
        "by_kind": {
            kind: _scores(runs, [name for name in games if games[name]["kind"] == kind])
            for kind in kinds
        },
        "by_game": {game: _scores(runs, [game]) for game in games},
        "scaled_regrets": dict(zip(games, _by_game(runs, games, "scaled_regret"), strict=True)),
    }


def _by_game(runs: list[Row], games: Any, key: str) -> list[list[float]]:
    return [[run[key] for run in runs if run["game"] == game] for game in games]


def _scores(runs: list[Row], games: Sequence[str]) -> Row:
    """An area of only those runs that have one would not be comparable."""
    areas = _by_game(runs, games, "scaled_area")
    whole = all(area is not None for own in areas for area in own)
    return {
        "final": scores.aggregate(_by_game(runs, games, "scaled_regret")),
        "area": scores.aggregate(areas) if whole else None,
    }


def comparisons(rows: list[Row], games: list[str]) -> Row:
    """Among the rows that have a rank."""
    fair = {r["algorithm"]: list(r["scaled_regrets"].values()) for r in rows if r["rank"]}
    learners = [row for row in rows if row["rank"] and not row["fixed"]]
    by_game = {game: [row["by_game"][game]["final"]["iqm"] for row in learners] for game in games}
    return {
        "improvement": {
            name: {other: scores.probability_of_improvement(own, fair[other]) for other in fair}
            for name, own in fair.items()
        },
        "profiles": {
            "thresholds": THRESHOLDS,
            "shares": {n: scores.performance_profile(own, THRESHOLDS) for n, own in fair.items()},
        },
        "game_correlations": {
            game: {other: scores.rank_correlation(own, by_game[other]) for other in games}
            for game, own in by_game.items()
            if len(learners) > 4 and len(games) > 1  # fewer learners say nothing
        },
    }


def remarks(row: Row) -> str:
    """What every table says beside an algorithm's name."""
    said = list(row["notes"])
    if row["flags"]:
        said.append("not ranked: has flagged runs")
    if row["missing_games"]:
        said.append("not ranked: lacks games")
    return "; ".join(said)


def legend(rows: list[Row]) -> list[str]:
    """Explains the remarks that the rows have."""
    lines = [f"{n}: {NOTES[n]}." for n in NOTES if any(n in row["notes"] for row in rows)]
    for row in rows:
        name, flags = row["algorithm"], row["flags"]
        if flags:
            lines.append(f"{name} {flags[0]}" + f", and {len(flags) - 1} more" * (len(flags) > 1))
        if row["missing_games"]:
            lines.append(f"{name} lacks {', '.join(row['missing_games'])}")
        if row["final"] and not row["area"]:
            lines.append(f"{name} has too few points for an area; use checkpoint.watch(policy)")
    return [line.removesuffix(".") + "." for line in lines]
