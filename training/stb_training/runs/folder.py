"""The files of a run."""

from __future__ import annotations

import importlib.metadata
import os
import platform
import shutil
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

import yaml

import stb_agents
import stb_env
from stb_env import Report
from stb_env.errors import StbError
from stb_env.utils.storage import AGENT_FILE
from stb_training.common.files import (
    holds_files,
    read_json,
    write_json,
    write_text,
)
from stb_training.common.players import SELF_PLAY, changeable_opponents, find_opponents
from stb_training.learners.config import Config
from stb_training.learners.file_record import opponent_digest
from stb_training.migration import has_other_opponent
from stb_training.runs.grader import BASELINES, MULTIPLAYER_BASELINES, Grader
from stb_training.runs.records import RunProgress, RunResult, RunStart, damaged

RUN_FILE = "run.json"
CONFIG_FILE = "config.yaml"
METRICS_FILE = "metrics.csv"
TENSORBOARD_FOLDER = "tensorboard"
CHECKPOINT_FILE = "checkpoint.npz"
PLOT_FILE = "regret.png"
RESULT_FILE = "result.json"  # written last: a run that has it is finished
NEW_RUN_FOLDER = "new-run.partial"  # holds a run that will replace this one once it is finished

_LIBRARIES = ("gymnasium", "numpy", "numba", "torch", "stable-baselines3", "sb3-contrib")


@dataclass
class Run:
    """A finished run."""

    path: Path
    """The run folder."""
    config: dict[str, Any]
    """Every key with its value."""
    result: dict[str, Any]
    """`value`, `optimal_value`, `regret`, `steps`, `seconds` and the `baselines`, among others.
    With levels, these are on the test levels, and `train_regret` is on the run's own."""
    curve: list[dict[str, Any]]
    """The rows of `metrics.csv`."""
    digests: dict[str, str] = field(default_factory=dict)
    """Hashes of the weights or code behind `init` and `opponents`, where the run recorded them."""

    def __repr__(self) -> str:
        return f"<Run at {self.path}: value {self.result['value']}, regret {self.result['regret']}>"

    @cached_property
    def policy(self) -> stb_agents.Agent:
        """The final agent."""
        return stb_agents.load(self.path)

    @cached_property
    def report(self) -> Report | None:
        """The final agent's exact grade; None in a game that cannot be solved.

        It is refused if an opponent has changed since the run.
        """
        check_opponents(self.path, "its grade from then is in run.result")
        return grader_for(Config.from_flat(self.config), True).final(self.policy).report

    @property
    def plot(self) -> Path:
        """The picture of the curve."""
        return self.path / PLOT_FILE


def grader_for(config: Config, progress: bool) -> Grader:
    return Grader(config.game, config.run.seat, find_opponents(config.run.opponents), progress)


def load_run(path: str | os.PathLike[str]) -> Run:
    """Opens a finished run.

    Args:
        path: its folder.

    Returns:
        The run.

    Raises:
        StbError: if the folder is not a run, is damaged, or the run has not finished.
    """
    folder = Path(path).expanduser()
    config, digests = read_start(folder)
    if not (folder / RESULT_FILE).exists():
        raise StbError(f"the run in {folder} has not finished; stb train --resume continues it")
    values = read_json(folder / RESULT_FILE)
    curve = RunProgress.read(values, folder / RESULT_FILE).to_dict()["curve"]
    del values["format"], values["curve"]
    result = RunResult.read(values, folder / RESULT_FILE)
    if not _is_whole(result, config.game):
        raise damaged(folder / RESULT_FILE, f"it is not a whole result for {config.game}")
    return Run(folder, config.flat(), result.to_dict(), curve, digests)


def _is_whole(result: RunResult, game: stb_env.Game) -> bool:
    if not {*BASELINES} <= result.baselines.keys() <= {*BASELINES, *MULTIPLAYER_BASELINES}:
        return False
    if result.regret is None:
        return result.value_interval is not None
    actions = len(stb_env.Model(game).moves)
    for mistake in result.mistakes or []:
        has_faces = all(1 <= face <= game.rules.sides for face in mistake.roll)
        if not has_faces or max(mistake.action, mistake.best_action) >= actions:
            return False
    return result.mistakes is not None


def read_start(folder: Path) -> tuple[Config, dict[str, str]]:
    """Returns the config and the digests of a run, finished or not."""
    if not folder.is_dir():
        raise StbError(f"there is no run folder at {folder}")
    if not (folder / RUN_FILE).exists():
        raise StbError(f"{folder} is not a run folder: it has no {RUN_FILE}")
    start = RunStart.read(read_json(folder / RUN_FILE), folder / RUN_FILE)
    try:
        config = Config.from_flat(start.config)
    except StbError as error:
        raise damaged(folder / RUN_FILE, error) from error
    # A hyperparameter that is newer than the run has a default that keeps the old behaviour.
    for key in config.flat().keys() - start.config.keys() - dict(config.hyperparameters).keys():
        raise damaged(folder / RUN_FILE, f"its config has no {key!r}")
    return config, start.digests


def digests_of(config: Config) -> dict[str, str]:
    """Returns hashes of a run's initial weights and of its opponents, as they are now."""
    digests = {}
    if config.run.init is not None:
        digests["init"] = opponent_digest(config.run.init)
    if changeable_opponents(config.run.opponents):
        digests["opponents"] = _opponents_digest(config)
    return digests


def _opponents_digest(config: Config) -> str:
    names = changeable_opponents(config.run.opponents)
    return ",".join(opponent_digest(name, config.game) for name in names)


def check_opponents(folder: Path, advice: str) -> None:
    """Refuses a run whose opponents are no longer the ones that it was trained against."""
    config, digests = read_start(folder)
    names = ", ".join(changeable_opponents(config.run.opponents))
    if not names:
        return
    try:
        if "opponents" in digests:
            changed = digests["opponents"] != _opponents_digest(config)
        else:
            changed = has_other_opponent(folder / METRICS_FILE, grader_for(config, False).evaluator)
    except StbError as error:
        raise StbError(f"{folder} was trained against {names}: {error}") from error
    if changed:
        raise StbError(
            f"{folder} was trained against an earlier version of {names}; restore that, or {advice}"
        )


def run_folder_of(agent: str) -> Path | None:
    """Returns the run folder that `agent` names, or whose weights it names."""
    path = Path(agent).expanduser()
    folder = path.parent if path.name == AGENT_FILE else path
    return folder if (folder / RUN_FILE).exists() and (folder / AGENT_FILE).exists() else None


def opponents_in_training(config: dict[str, Any], folder: Path | None) -> str | list[str] | None:
    """Returns the opponents of an agent's config, or None after self-play.

    Only its run's `folder` can show that an agent or a function is still the same.
    """
    opponents = config.get("opponents")
    advice = "name the opponent with --against"
    if folder is not None:
        check_opponents(folder, advice)
    elif changeable_opponents(opponents):
        raise StbError(f"only the run's folder can tell whether {opponents} has changed; {advice}")
    return None if opponents == SELF_PLAY else opponents


def free_folder(name: str) -> Path:
    """`runs/NAME`, or `runs/NAME-2` and so on."""
    folder, number = Path("runs", name), 1
    while folder.exists():
        number += 1
        folder = Path("runs", f"{name}-{number}")
    return folder


def check_can_start(folder: Path, config: Config, overwrite: bool) -> None:
    """Refuses a folder in which a new run would destroy something."""
    if not holds_files(folder):
        return
    if not (folder / RUN_FILE).exists():
        raise StbError(f"{folder} holds files that are not a run; choose an empty or new folder")
    if not overwrite:
        raise StbError(
            f"{folder} already holds a run; continue it with --resume, replace it with "
            "--overwrite, or choose another --out"
        )
    for name in changeable_opponents(config.run.opponents):
        if Path(name).expanduser().resolve() in (folder.resolve(), (folder / AGENT_FILE).resolve()):
            raise StbError(
                f"the run would replace its own opponent, {name}, and could not be graded again; "
                "choose another --out"
            )


def start_folder(folder: Path, start: RunStart) -> None:
    """Writes the first files of a run. An earlier run stays whole until `finish_replacing`."""
    if (folder / RUN_FILE).exists():
        finish_replacing(folder)
        folder /= NEW_RUN_FOLDER
        (folder / RUN_FILE).unlink(missing_ok=True)  # what is left of a stopped one is now no run
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir()
    write_json(folder / RUN_FILE, start.to_dict() | {"versions": library_versions()})
    text = yaml.safe_dump(start.config, sort_keys=False, default_flow_style=None)
    write_text(folder / CONFIG_FILE, text)


def latest_run(folder: Path) -> Path:
    """Returns the folder that training writes to: that of a replacement, if one has started."""
    new = folder / NEW_RUN_FOLDER
    return new if (new / RUN_FILE).exists() else folder


def finish_replacing(folder: Path) -> None:
    """Moves a finished replacement into place, and leaves the user's own files.

    It only deletes and renames, so it needs no disk space. After a kill it can be repeated.
    """
    new = folder / NEW_RUN_FOLDER
    if not (new / RESULT_FILE).exists():
        return
    (folder / RESULT_FILE).unlink(missing_ok=True)
    (folder / CHECKPOINT_FILE).unlink(missing_ok=True)
    if (new / TENSORBOARD_FOLDER).exists():
        shutil.rmtree(folder / TENSORBOARD_FOLDER, ignore_errors=True)
    for name in (RUN_FILE, CONFIG_FILE, AGENT_FILE, METRICS_FILE, PLOT_FILE, TENSORBOARD_FOLDER):
        if (new / name).exists():
            (new / name).replace(folder / name)
    (new / RESULT_FILE).replace(folder / RESULT_FILE)
    shutil.rmtree(new, ignore_errors=True)


def library_versions() -> dict[str, str]:
    versions = {"stb-env": stb_env.__version__, "python": platform.python_version()}
    return versions | {name: importlib.metadata.version(name) for name in _LIBRARIES}
