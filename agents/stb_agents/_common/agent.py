"""A trained agent: a policy that knows its game and can be saved."""

from __future__ import annotations

import os
from abc import ABC, abstractmethod
from functools import lru_cache
from pathlib import Path
from typing import Any, Self

import numpy as np

from stb_agents._common.settings import Hyperparameters, Task
from stb_env import Game, Model
from stb_env._support.storage import save_arrays
from stb_env._support.types import Array, Policy
from stb_env.errors import StbError


@lru_cache(maxsize=64)
def widths_of(game: Game) -> tuple[int, int]:
    """The sizes of an observation and of a mask."""
    model = Model(game)
    return int(np.prod(model.observation_space.shape)), len(model.moves)


class _Stochastic:
    """An agent that answers with its probabilities, and keeps its estimates."""

    def __init__(self, agent: Agent) -> None:
        self._probabilities = agent.probabilities
        for name in ("values", "q_values"):
            if hasattr(agent, name):
                setattr(self, name, getattr(agent, name))

    def __call__(self, observations: Any, masks: Any) -> Array:
        return self._probabilities(observations, masks)


class Agent(ABC):
    """A trained policy, as `load` and a run give it.

    The shipped agents estimate the return, in the environment's units of reward, with
    `values(observations, masks)`, which gives `[N]`; PPO's are those of its stochastic policy. DQN
    and Q-learning agents also have `q_values(observations, masks)`, which gives `[N, A]` with minus
    infinity for illegal actions. PPO and DQN agents have their SB3 `model`.

    Args:
        algorithm: the name of what trained it.
        game: the game that it was trained on.
        hyperparameters: the settings that it was trained with.
    """

    def __init__(self, algorithm: str, game: Game, hyperparameters: Hyperparameters) -> None:
        self.algorithm = algorithm
        self.game = game
        self.hyperparameters = hyperparameters
        self.config: dict[str, Any] = {}
        """The config that trained it, with its seed, as `stb_training.train` takes it."""

    def __repr__(self) -> str:
        return f"<{self.algorithm} agent for {self.game}>"

    def __call__(self, observations: Any, masks: Any) -> Array:
        """Plays greedily.

        Args:
            observations: `[N, D]`, or one observation.
            masks: `[N, A]`, or one mask.

        Returns:
            The legal actions `[N]`, or one action.

        Raises:
            StbError: if the shapes are not those of the agent's game.
        """
        actions = self._greedy(*self._batch(observations, masks))
        return actions.reshape(np.shape(observations)[:-1])

    def probabilities(self, observations: Any, masks: Any) -> Array:
        """The chance of each action: PPO's own; for the others, all on the greedy action.

        Args:
            observations: `[N, D]`.
            masks: `[N, A]`.

        Returns:
            `[N, A]`, exactly 0 for illegal actions.

        Raises:
            StbError: if the shapes are not those of the agent's game.
        """
        observations, masks = self._batch(observations, masks)
        return np.asarray(
            self._greedy(observations, masks)[:, None] == np.arange(masks.shape[1]), float
        )

    def policy_for(self, game: Game, deterministic: bool) -> Policy:
        """How `stb_env.as_policy` reads an agent.

        Args:
            game: the game to play.
            deterministic: whether to play greedily.

        Returns:
            The policy.

        Raises:
            StbError: if that game's observations or actions are not those of the agent's own.
        """
        Model(self.game).check_fit(game, f"this {self.algorithm} agent")
        return self if deterministic else _Stochastic(self)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Writes one npz file of plain arrays and JSON, which `stb_agents.load` reads.

        Args:
            path: the file. It is replaced whole, or not at all.

        Raises:
            OSError: if it cannot be written.
        """
        header = {
            "algorithm": self.algorithm,
            "env": self.game.id,
            "rules": self.game.keywords(),
            "hyperparameters": self.hyperparameters.model_dump(),
            "config": self.config,
        }
        save_arrays(Path(path), header, self._weights())

    @classmethod
    @abstractmethod
    def _from_weights(cls, task: Task, weights: dict[str, Array]) -> Self: ...

    @abstractmethod
    def _greedy(self, observations: Array, masks: Array) -> Array: ...

    @abstractmethod
    def _weights(self) -> dict[str, Array]: ...

    def _batch(self, observations: Any, masks: Any) -> tuple[Array, Array]:
        observations = np.atleast_2d(np.ascontiguousarray(observations, np.float32))
        masks = np.atleast_2d(np.asarray(masks, np.bool_))
        rows, widths = len(observations), widths_of(self.game)
        if (observations.shape, masks.shape) != ((rows, widths[0]), (rows, widths[1])):
            raise StbError(
                f"{self!r} takes observations (N, {widths[0]}) and masks (N, {widths[1]}), "
                f"not {observations.shape} and {masks.shape}"
            )
        return observations, masks
