"""The files of a run."""

from __future__ import annotations

import importlib.metadata
import os
import platform
import shutil
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import yaml

import stb_agents
import stb_env
from stb_env import Report
from stb_env.errors import StbError
from stb_env.utils.checks import short_repr
from stb_env.utils.storage import AGENT_FILE
from stb_training.common.files import (
    DamagedFileError,
    holds_files,
    read_json,
    write_json,
    write_text,
)
from stb_training.common.players import find_opponents
from stb_training.learners.config import Config
from stb_training.runs.grader import Grader
from stb_training.runs.records import RunProgress, RunResult

RUN_FILE = "run.json"
CONFIG_FILE = "config.yaml"
METRICS_FILE = "metrics.csv"
TENSORBOARD_FOLDER = "tensorboard"
CHECKPOINT_FILE = "checkpoint.npz"
PLOT_FILE = "regret.png"
RESULT_FILE = "result.json"  # written last: a run that has it is finished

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

    def __repr__(self) -> str:
        return f"<Run at {self.path}: value {self.result['value']}, regret {self.result['regret']}>"

    @cached_property
    def policy(self) -> stb_agents.Agent:
        """The final agent."""
        return stb_agents.load(self.path)

    @cached_property
    def report(self) -> Report | None:
        """The final agent's exact grade; None in a game that cannot be solved."""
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
    config = stored_config(folder)
    if not (folder / RESULT_FILE).exists():
        raise StbError(f"the run in {folder} has not finished; stb train --resume continues it")
    values = read_json(folder / RESULT_FILE)
    curve = RunProgress.read(values, folder / RESULT_FILE).to_dict()["curve"]
    del values["format"], values["curve"]
    return Run(folder, config.flat(), RunResult.read(values, folder / RESULT_FILE).to_dict(), curve)


def stored_config(folder: Path) -> Config:
    if not folder.is_dir():
        raise StbError(f"there is no run folder at {folder}")
    if not (folder / RUN_FILE).exists():
        raise StbError(f"{folder} is not a run folder: it has no {RUN_FILE}")
    values = read_json(folder / RUN_FILE, "config")["config"]
    try:
        if not isinstance(values, dict):
            raise StbError(f"its config is {short_repr(values)}")
        config = Config.from_flat(values)
        # A hyperparameter that is newer than the run has a default that keeps the old behaviour.
        for key in config.flat().keys() - values.keys() - dict(config.hyperparameters).keys():
            raise StbError(f"its config has no {key!r}")
    except StbError as error:
        raise DamagedFileError(f"{folder / RUN_FILE} is damaged: {error}") from error
    return config


def free_folder(name: str) -> Path:
    """`runs/NAME`, or `runs/NAME-2` and so on."""
    folder, number = Path("runs", name), 1
    while folder.exists():
        number += 1
        folder = Path("runs", f"{name}-{number}")
    return folder


def check_can_start(folder: Path, overwrite: bool) -> None:
    if not holds_files(folder):
        return
    if not (folder / RUN_FILE).exists():
        raise StbError(f"{folder} holds files that are not a run; choose an empty or new folder")
    if not overwrite:
        raise StbError(
            f"{folder} already holds a run; continue it with --resume, replace it with "
            "--overwrite, or choose another --out"
        )


def start_folder(folder: Path, config: Config, origin: dict[str, object] | None) -> None:
    """Clears an earlier run's files, and leaves others. `origin` is the config of `init`."""
    for name in (RESULT_FILE, CHECKPOINT_FILE, AGENT_FILE, METRICS_FILE, PLOT_FILE):
        (folder / name).unlink(missing_ok=True)
    shutil.rmtree(folder / TENSORBOARD_FOLDER, ignore_errors=True)
    stored = {"config": config.flat(), "versions": library_versions()}
    write_json(folder / RUN_FILE, stored if origin is None else stored | {"origin": origin})
    text = yaml.safe_dump(config.flat(), sort_keys=False, default_flow_style=None)
    write_text(folder / CONFIG_FILE, text)


def library_versions() -> dict[str, str]:
    versions = {"stb-env": stb_env.__version__, "python": platform.python_version()}
    return versions | {name: importlib.metadata.version(name) for name in _LIBRARIES}
