"""Finds algorithms by name, and loads agents: pretrained, from run folders and from files."""

import os
from pathlib import Path
from typing import Any

from stb_agents import dqn, ppo, qlearning
from stb_agents.common.agent import PRETRAINED, Agent
from stb_agents.common.learner import Algorithm
from stb_agents.common.settings import DeviceError, Task
from stb_env import Game
from stb_env.errors import MissingExtraError, StbError
from stb_env.utils.checks import check_int, unknown_name
from stb_env.utils.storage import AGENT_FILE, load_arrays
from stb_env.utils.types import Array
from stb_env.utils.warn import warn

ALGORITHMS: dict[str, Algorithm] = {
    "ppo": ppo.ALGORITHM,
    "dqn": dqn.ALGORITHM,
    "qlearning": qlearning.ALGORITHM,
}
"""The algorithms that `stb train` and the benchmark can run."""


def pretrained() -> list[str]:
    """Returns the names of the agents that come with the package.

    Examples:
        >>> import stb_agents
        >>> "ppo-match" in stb_agents.pretrained()
        True
    """
    return sorted(path.stem for path in PRETRAINED.glob("*.npz"))


def load(name_or_path: str | os.PathLike[str], device: str = "cpu") -> Agent:
    """Loads an agent. The file holds plain arrays and JSON, so nothing is unpickled.

    Args:
        name_or_path: a name from `pretrained()`, a run folder, or a file written by `Agent.save`.
        device: the torch device for its network.

    Returns:
        The agent.

    Raises:
        StbError: if there is no such agent, its file is damaged, or the device cannot be used.

    Examples:
        >>> import gymnasium as gym
        >>> import stb_agents
        >>> agent = stb_agents.load("dqn")
        >>> env = gym.make(agent.game.id)
        >>> observation, info = env.reset(options={"roll": 9})
        >>> env.unwrapped.action_names[agent(observation, info["action_mask"])]
        'shut 9'
    """
    path = _find_file(name_or_path)
    header, weights = load_arrays(path)
    try:
        return rebuild_agent(header, weights, device)
    except (MissingExtraError, DeviceError):
        raise
    except (LookupError, ValueError, TypeError, RuntimeError) as error:
        reason = " ".join(str(error).split())[:200]
        raise StbError(f"{path} does not hold a whole agent ({reason})") from error


def rebuild_agent(header: dict[str, Any], weights: dict[str, Array], device: str = "cpu") -> Agent:
    """Builds an agent from the contents of its file. A pickled agent names this function.

    Args:
        header: the file's JSON.
        weights: the file's arrays.
        device: the torch device for its network.

    Returns:
        The agent.
    """
    algorithm = ALGORITHMS[header["algorithm"]]
    game = Game(header["env"], **header["rules"])
    settings = algorithm.settings(**header["hyperparameters"])
    task = Task(header["algorithm"], game, settings, device=device)
    agent = algorithm.learner_class().agent_class._from_weights(task, weights)
    agent.config = dict(header["config"])
    agent.steps = check_int("steps", header.get("steps", agent.config.get("steps", 0)), 0)
    return agent


rebuild_agent.__module__ = "stb_agents"


def _find_file(name_or_path: str | os.PathLike[str]) -> Path:
    """A run folder in the working directory takes precedence over a pretrained agent's name."""
    path = Path(name_or_path).expanduser()
    if (path / AGENT_FILE).exists():
        if (path / "run.json").exists() and not (path / "result.json").exists():
            warn(f"the run in {path} has not finished; these are its latest weights")
        return path / AGENT_FILE
    if name_or_path in pretrained():
        return PRETRAINED / f"{name_or_path}.npz"
    if path.is_dir():
        raise StbError(f"{path} has no {AGENT_FILE}: it is not a run, or has no checkpoint yet")
    if path.exists():
        return path
    if len(path.parts) > 1 or path.suffix:
        raise StbError(f"there is no run folder or agent file at {path}")
    raise unknown_name("run folder or agent", os.fspath(name_or_path), pretrained())
