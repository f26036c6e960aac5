"""Finds and loads agents."""

from __future__ import annotations

import os
from pathlib import Path
from typing import Any

from stb_agents._common.agent import Agent
from stb_agents._common.settings import DeviceError, Task
from stb_agents._registry import ALGORITHMS
from stb_env import Game
from stb_env._support.checks import unknown_name
from stb_env._support.storage import AGENT_FILE, load_arrays
from stb_env._support.types import Array
from stb_env.errors import MissingExtraError, StbError

_PRETRAINED = Path(__file__).parent / "pretrained"


def pretrained() -> list[str]:
    """Returns the names of the agents that come with the package."""
    return sorted(path.stem for path in _PRETRAINED.glob("*.npz"))


def load(name_or_path: str | os.PathLike[str], device: str = "cpu") -> Agent:
    """Loads an agent. Nothing is unpickled.

    Args:
        name_or_path: one of `pretrained()`, a run folder, or a file from `Agent.save`.
        device: where its network runs.

    Returns:
        The agent.

    Raises:
        StbError: if there is no such agent, its file is damaged, or the device cannot be used.
    """
    path = _find(name_or_path)
    header, weights = load_arrays(path)
    try:
        return _build(header, weights, device)
    except (MissingExtraError, DeviceError):
        raise
    except (LookupError, ValueError, TypeError, RuntimeError) as error:
        reason = " ".join(str(error).split())[:200]
        raise StbError(f"{path} does not hold a whole agent ({reason})") from error


def _find(name_or_path: str | os.PathLike[str]) -> Path:
    path, name = Path(name_or_path).expanduser(), os.fspath(name_or_path)
    if name in pretrained() and isinstance(name_or_path, str) and not (path / AGENT_FILE).exists():
        return _PRETRAINED / f"{name}.npz"
    if path.is_dir():
        if not (path / AGENT_FILE).exists():
            raise StbError(f"{path} has no {AGENT_FILE}: it is not a run, or has no checkpoint yet")
        return path / AGENT_FILE
    if path.exists():
        return path
    if len(path.parts) > 1 or path.suffix:
        raise StbError(f"there is no run folder or agent file at {path}")
    raise unknown_name("run folder or agent", name, pretrained())


def _build(header: dict[str, Any], weights: dict[str, Array], device: str) -> Agent:
    name, game = header["algorithm"], Game(header["env"], **header["rules"])
    settings = ALGORITHMS[name].settings(**header["hyperparameters"])
    agent = agent_from(Task(name, game, settings, device=device), weights)
    agent.config = dict(header["config"])
    return agent


def agent_from(task: Task, weights: dict[str, Array]) -> Agent:
    return ALGORITHMS[task.algorithm].learner_class().agent_class._from_weights(task, weights)
