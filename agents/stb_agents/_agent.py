"""A trained agent: a policy that knows its game and can be saved."""

from __future__ import annotations

import os
from abc import ABC, abstractmethod
from pathlib import Path
from typing import Any

import numpy as np

from stb_agents._hyperparameters import Hyperparameters
from stb_agents._storage import save_arrays
from stb_env._game.engine import engine_for
from stb_env._game.games import Game
from stb_env._support.types import Array, Policy
from stb_env.errors import StbError


class Agent(ABC):
    """`agent(observations, masks)` gives the greedy legal actions; one observation gives one.

    DQN and Q-learning agents also have `q_values(observations, masks)`, and PPO and DQN agents
    have their SB3 `model`.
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
        actions = self._greedy(*self._batch(observations, masks))
        return actions.reshape(np.shape(observations)[:-1])

    def probabilities(self, observations: Any, masks: Any) -> Array:
        """`[N, A]`: PPO's own; for the others, all on the greedy action."""
        observations, masks = self._batch(observations, masks)
        return np.asarray(
            self._greedy(observations, masks)[:, None] == np.arange(masks.shape[1]), float
        )

    def policy_for(self, game: Game, deterministic: bool) -> Policy:
        """The policy to play `game` with. Refuses rules that this agent does not fit."""
        engine_for(self.game).check_fit(engine_for(game), f"this {self.algorithm} agent")
        return self if deterministic else self.probabilities

    def save(self, path: str | os.PathLike[str]) -> None:
        """Writes one npz file of plain arrays and JSON, which `stb_agents.load` reads."""
        header = {
            "algorithm": self.algorithm,
            "env": self.game.id,
            "rules": self.game.keywords(),
            "hyperparameters": self.hyperparameters.model_dump(),
            "config": self.config,
        }
        save_arrays(Path(path), header, self._weights())

    @abstractmethod
    def _greedy(self, observations: Array, masks: Array) -> Array: ...

    @abstractmethod
    def _weights(self) -> dict[str, Array]: ...

    @abstractmethod
    def _set_weights(self, weights: dict[str, Array]) -> None: ...

    def _batch(self, observations: Any, masks: Any) -> tuple[Array, Array]:
        engine = engine_for(self.game)
        observations = np.atleast_2d(np.ascontiguousarray(observations, np.float32))
        masks = np.atleast_2d(np.asarray(masks, np.bool_))
        rows, widths = len(observations), (engine.observation_size, engine.tables.actions)
        if (observations.shape, masks.shape) != ((rows, widths[0]), (rows, widths[1])):
            raise StbError(
                f"{self!r} takes observations (N, {widths[0]}) and masks (N, {widths[1]}), "
                f"not {observations.shape} and {masks.shape}"
            )
        return observations, masks
