"""The page that compares training runs."""

from __future__ import annotations

import json
import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from stb_env import Model, StbError
from stb_env.utils.extras import require_extra
from stb_training.common.files import write_text
from stb_training.learners.config import KNOWLEDGE, game_of, notes_of
from stb_training.runs.folder import Run, load_run


@dataclass(frozen=True)
class Group:
    """Runs whose configs differ only in the seed."""

    name: str
    colour: str
    runs: list[Run]

    @property
    def notes(self) -> str:
        config = self.runs[0].config
        origin = [f"continues {config['init']}"] if "init" in config else []
        return ", ".join([*notes_of(config), *origin])

    def median(self, key: str) -> float | None:
        values = [run.result.get(key) for run in self.runs]
        return None if None in values else float(np.median(np.array(values)))


def report_runs(
    runs: Sequence[str | os.PathLike[str]], out: str | os.PathLike[str] | None = None
) -> Path:
    """Writes one HTML page that compares training runs.

    It overlays their learning curves, with runs that differ only in the seed as one group. It also
    shows the settings that differ, and where each run loses against perfect play.

    Args:
        runs: the folders of finished runs.
        out: the folder for the page. For a single run, it is the run's own by default.

    Returns:
        The path of the page.

    Raises:
        StbError: if a folder is not a finished run, or `out` holds a benchmark.
    """
    require_extra("train", "a report")

    loaded = [load_run(folder) for folder in dict.fromkeys(map(Path, runs))]
    if not loaded or (out is None and len(loaded) > 1):
        raise StbError("name one run, or several and a folder for their page with --out")
    folder = loaded[0].path if out is None else Path(out).expanduser()
    if (folder / "benchmark.json").exists():
        raise StbError(f"{folder} holds a benchmark and its report; choose another --out")
    page = runs_page(loaded)
    folder.mkdir(parents=True, exist_ok=True)
    write_text(folder / "report.html", page)
    return folder / "report.html"


def runs_page(runs: Sequence[Run]) -> str:
    from stb_training.common.page import render
    from stb_training.runs import report_charts
    from stb_training.runs.plot import colour_at

    by_config: dict[str, list[Run]] = {}
    for run in runs:
        by_config.setdefault(json.dumps(run.config | {"seed": 0}, sort_keys=True), []).append(run)
    groups = [
        Group(f"{index + 1}. {members[0].path.resolve().name}", colour_at(index), members)
        for index, members in enumerate(by_config.values())
    ]
    # Regrets can be compared only within one game, against one opponent.
    by_game: dict[str, list[Group]] = {}
    for group in groups:
        first = group.runs[0]
        against = first.result.get("against", first.config.get("opponents"))
        title = f"{game_of(first.config)}{f' against {against}' if against else ''}"
        by_game.setdefault(title, []).append(group)
    configs = [group.runs[0].config for group in groups]
    keys = dict.fromkeys(key for config in configs for key in config if key != "seed")
    settings = {key: [str(config.get(key, "-")) for config in configs] for key in keys}
    return render(
        "runs.html.jinja",
        groups=groups,
        notes={note: KNOWLEDGE[note] for config in configs for note in notes_of(config)},
        by_game=by_game,
        settings={key: values for key, values in settings.items() if len(set(values)) > 1},
        model_of=lambda run: Model(game_of(run.config)),
        parts_of=_regret_parts,
        run_charts=report_charts,
    )


def _regret_parts(run: Run) -> dict[str, dict[str, float]]:
    """Returns `regret_by` as it is stored. An older run has to be graded again."""
    stored: dict[str, dict[str, float]] | None = run.result.get("regret_by")
    if stored is not None:
        return stored
    return run.report.to_dict()["regret_by"] if run.report else {}
