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
from stb_training.common.files import read_json, write_text
from stb_training.learners.config import KNOWLEDGE, game_of, notes_of
from stb_training.runs.folder import RUN_FILE, Run, load_run


@dataclass(frozen=True)
class Group:
    """Runs that differ only in the seed."""

    name: str
    colour: str
    runs: list[Run]

    @property
    def notes(self) -> str:
        config = self.runs[0].config
        notes = notes_of(config)
        if "init" in config:
            notes.append(f"continues {config['init']}")
        if self.runs[0].result.get("stopped_early"):
            notes.append("stopped early")
        return ", ".join(notes)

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
        StbError: if a folder is not a finished run, or `out` holds some other `report.html`.
    """
    require_extra("train", "a report")

    from stb_training.common.page import PAGE_FILE, check_is_our_page

    if isinstance(runs, str | os.PathLike):
        runs = [runs]
    loaded = list(map(load_run, runs))
    if not loaded or (out is None and len(loaded) > 1):
        raise StbError("name one run, or several and a folder for their page with --out")
    folder = loaded[0].path if out is None else Path(out).expanduser()
    check_is_our_page(folder / PAGE_FILE, "Training runs")
    page = runs_page(loaded)
    folder.mkdir(parents=True, exist_ok=True)
    write_text(folder / PAGE_FILE, page)
    return folder / PAGE_FILE


def runs_page(runs: Sequence[Run]) -> str:
    from stb_training.common.page import render
    from stb_training.runs import report_charts
    from stb_training.runs.plot import colour_at

    groups = [
        Group(f"{index + 1}. {members[0].path.resolve().name}", colour_at(index), members)
        for index, members in enumerate(_group_seeds(runs))
    ]
    tables: dict[object, list[Group]] = {}
    for group in groups:
        tables.setdefault(_conditions(group.runs[0]), []).append(group)
    configs = [group.runs[0].config for group in groups]
    keys = dict.fromkeys(key for config in configs for key in config if key != "seed")
    settings = {key: [str(config.get(key, "-")) for config in configs] for key in keys}
    return render(
        "runs.html.jinja",
        groups=groups,
        notes={note: KNOWLEDGE[note] for config in configs for note in notes_of(config)},
        tables=[(_title(members[0].runs[0]), members) for members in tables.values()],
        settings={key: values for key, values in settings.items() if len(set(values)) > 1},
        model_of=lambda run: Model(game_of(run.config)),
        parts_of=_regret_parts,
        run_charts=report_charts,
    )


def _title(run: Run) -> str:
    title = str(game_of(run.config))
    if run.config.get("seat") is not None:
        title += f", seat {run.config['seat']},"
    if against := run.result.get("against", run.config.get("opponents")):
        title += f" against {against}"
    return title.removesuffix(",")


def _conditions(run: Run) -> tuple[object, ...]:
    """Regrets can be compared only within one game and seat, against one opponent.

    The value of random play tells apart two opponents that had the same name.
    """
    random_play = run.result["baselines"].get("random", {})
    return _title(run), run.digests.get("opponents"), round(random_play.get("value", 0), 9)


def _group_seeds(runs: Sequence[Run]) -> list[list[Run]]:
    """Groups the runs that differ only in the seed. A run that is given twice counts once."""
    groups: dict[object, list[Run]] = {}
    for run in runs:
        # The weights that a run started from show in its first grade, if it has no digest of them.
        start = "init" in run.config and (run.digests.get("init") or run.curve[0]["value"])
        stopped_at = run.result["steps"] if run.result.get("stopped_early") else None
        settings = json.dumps(run.config | {"seed": 0}, sort_keys=True)
        version = read_json(run.path / RUN_FILE).get("versions")
        key: object = (settings, _conditions(run), start, stopped_at, json.dumps(version))
        twins = [other for other in groups.get(key, []) if other.config == run.config]
        if twins and twins[0].result["value"] == run.result["value"]:
            continue
        if twins:  # One seed cannot give two results, so something else differs.
            key = run.path.resolve()
        groups.setdefault(key, []).append(run)
    return list(groups.values())


def _regret_parts(run: Run) -> dict[str, dict[str, float]]:
    """Returns `regret_by` as it is stored. An older run has to be graded again."""
    stored: dict[str, dict[str, float]] | None = run.result.get("regret_by")
    if stored is not None:
        return stored
    return run.report.to_dict()["regret_by"] if run.report else {}
