"""Numbered states, for tabular methods."""

from __future__ import annotations

from functools import cached_property
from typing import Any

import gymnasium

from stb_env._game.engine import engine_for
from stb_env._game.games import Game, base_env
from stb_env._support.types import Array
from stb_env.wrappers._numbered_states import Transition, tabular_for


class DiscreteObservation(
    gymnasium.ObservationWrapper[Any, Any, Array], gymnasium.utils.RecordConstructorArgs
):
    """Observes a state number, and offers FrozenLake's `P` and `initial_state_distrib`.

    For one-turn games of at most 12 tiles and 100,000 states.
    """

    def __init__(self, env: gymnasium.Env[Array, Any]) -> None:
        gymnasium.utils.RecordConstructorArgs.__init__(self)
        gymnasium.ObservationWrapper.__init__(self, env)
        self._engine = engine_for(Game(env))
        self.observation_space = gymnasium.spaces.Discrete(tabular_for(self._engine).size)

    @cached_property
    def P(self) -> dict[int, dict[int, list[Transition]]]:
        """`P[state][action]` lists `(probability, next state, reward, terminated)`."""
        return tabular_for(self._engine).transitions(base_env(self.env).settings.dense_reward)

    @property
    def initial_state_distrib(self) -> Array:
        return tabular_for(self._engine).start.copy()

    def observation(self, observation: Array) -> int:
        return int(tabular_for(self._engine).numbers(observation[None])[0])

    def transform_batch(self, observations: Array, masks: Array) -> Array:
        return tabular_for(self._engine).numbers(observations)

    def action_masks(self) -> Array:
        masks: Array = base_env(self.env).action_masks()
        return masks
