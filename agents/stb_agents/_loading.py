"""Finds and loads agents."""

from __future__ import annotations

import os
from pathlib import Path
from typing import Any

from stb_agents._agent import Agent
from stb_agents._storage import load_arrays
from stb_env._game.games import as_game
from stb_env._support.checks import unknown
from stb_env._support.extras import require_extra
from stb_env._support.types import Array
from stb_env.errors import StbError

AGENT_FILE = "agent.npz"
_PRETRAINED = Path(__file__).parent / "pretrained"


def pretrained() -> list[str]:
    """The names of the agents that come with the package."""
    return sorted(path.stem for path in _PRETRAINED.glob("*.npz"))


def load(name_or_path: str | os.PathLike[str], device: str = "cpu") -> Agent:
    """A pretrained agent by name, or the agent of a run folder or file. Nothing is unpickled."""
    path = _find(name_or_path)
    header, weights = load_arrays(path)
    try:
        return _build(header, weights, device)
    except StbError:
        raise
    except (KeyError, ValueError, TypeError, RuntimeError) as error:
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
    raise unknown("run folder or agent", name, pretrained())


def _build(header: dict[str, Any], weights: dict[str, Array], device: str) -> Agent:
    from stb_agents._hyperparameters import SETTINGS
    from stb_agents._learner import Lesson

    algorithm = header["algorithm"]
    settings = SETTINGS[algorithm](**header["hyperparameters"])
    lesson = Lesson(algorithm, as_game(header["env"], header["rules"]), settings, device=device)
    if algorithm == "qlearning":
        from stb_agents._qlearning import TabularAgent

        agent: Agent = TabularAgent(lesson)
        agent._set_weights(weights)
    else:
        require_extra("train", f"a {algorithm} agent")
        from stb_agents._sb3_learner import network_agent

        agent = network_agent(lesson, weights)
    agent.config = header["config"]
    return agent
