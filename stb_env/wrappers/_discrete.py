"""Numbered states, for tabular methods."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from functools import cached_property
from typing import Any

import gymnasium

from stb_env._game.engine import Engine, engine_for
from stb_env._game.games import Game, base_env
from stb_env._support.types import Array
from stb_env.wrappers._numbered_states import Table, Transition, tabular_for


class _Transitions(Mapping[int, dict[int, list[Transition]]]):
    """`P`, built when it is first read, since that can take seconds."""

    def __init__(self, engine: Engine, dense_reward: bool, nearest: bool) -> None:
        self._engine, self._dense_reward, self._nearest = engine, dense_reward, nearest

    @cached_property
    def table(self) -> Table:
        return tabular_for(self._engine).transitions(self._dense_reward, self._nearest)

    def __getitem__(self, state: int) -> dict[int, list[Transition]]:
        return self.table[state]

    def __iter__(self) -> Iterator[int]:
        return iter(self.table)

    def __len__(self) -> int:
        return len(self.table)


class DiscreteObservation(
    gymnasium.ObservationWrapper[Any, Any, Array], gymnasium.utils.RecordConstructorArgs
):
    """Observes a state number, and offers FrozenLake's `P` and `initial_state_distrib`.

    As in FrozenLake, both are on `env.unwrapped` too, and an end state leads to itself and pays
    nothing.

    Args:
        env: a game of one turn, without levels.

    Raises:
        TooLargeError: past 12 tiles or 100,000 states.
        StbError: for another game.
    """

    def __init__(self, env: gymnasium.Env[Array, Any]) -> None:
        gymnasium.utils.RecordConstructorArgs.__init__(self)
        gymnasium.ObservationWrapper.__init__(self, env)
        self._engine, base = engine_for(Game(env)), base_env(env)
        self.observation_space = gymnasium.spaces.Discrete(tabular_for(self._engine).size)
        nearest = getattr(getattr(base, "settings", None), "illegal", None) == "nearest"
        base.P = self._transitions = _Transitions(self._engine, base.dense_reward, nearest)
        base.initial_state_distrib = self.initial_state_distrib

    @property
    def P(self) -> Table:
        """`P[state][action]` lists `(probability, next state, reward, terminated)`."""
        return self._transitions.table

    @property
    def initial_state_distrib(self) -> Array:
        """The chance that `reset` gives each state."""
        return tabular_for(self._engine).start.copy()

    def observation(self, observation: Array) -> int:
        return int(tabular_for(self._engine).numbers(observation[None])[0])

    def transform_batch(self, observations: Array, masks: Array) -> Array:
        return tabular_for(self._engine).numbers(observations)

    def action_masks(self) -> Array:
        masks: Array = base_env(self.env).action_masks()
        return masks
