"""A wrapper that turns observations into state numbers, for tabular methods."""

from __future__ import annotations

from collections import UserDict
from functools import cached_property
from typing import Any

import gymnasium

from stb_env.game.engine import Engine, engine_for
from stb_env.game.games import Game, base_env
from stb_env.game.state_numbers import StateNumbers
from stb_env.utils.mdp import Transition
from stb_env.utils.types import Array
from stb_env.wrappers.transition_table import TransitionTable, numbered_turn


class _Transitions(UserDict[int, dict[int, list[Transition]]]):
    """The transition table `P`. It is built when first read, since that can take seconds."""

    def __init__(self, engine: Engine, dense_reward: bool, nearest: bool) -> None:
        self._engine = engine
        self._dense_reward = dense_reward
        self._nearest = nearest

    @cached_property
    def data(self) -> TransitionTable:  # type: ignore[override]
        return numbered_turn(self._engine).transitions(self._dense_reward, self._nearest)


class DiscreteObservation(
    gymnasium.ObservationWrapper[Any, Any, Array], gymnasium.utils.RecordConstructorArgs
):
    """Replaces each observation with a state number, and exposes the MDP as FrozenLake does.

    `P` and `initial_state_distrib` are on the wrapper and on `env.unwrapped`. A terminal state
    leads to itself with a reward of 0.

    Args:
        env: a game of one turn, without levels.

    Raises:
        TooLargeError: past 12 tiles or 100,000 states.
        StbError: for any other kind of game.

    Examples:
        >>> import gymnasium as gym
        >>> from stb_env.wrappers import DiscreteObservation
        >>> env = DiscreteObservation(gym.make("ShutTheBox-v0", tiles=6))
        >>> state, info = env.reset(seed=0)
        >>> outcomes = env.P[state][info["action_mask"].argmax()]
        >>> round(sum(probability for probability, *_ in outcomes), 6)
        1.0
    """

    def __init__(self, env: gymnasium.Env[Array, Any]) -> None:
        gymnasium.utils.RecordConstructorArgs.__init__(self)
        gymnasium.ObservationWrapper.__init__(self, env)
        self._engine = engine_for(Game(env))
        self._numbers = StateNumbers(self._engine)
        self.observation_space = gymnasium.spaces.Discrete(self._numbers.size)
        base = base_env(env)
        nearest = getattr(getattr(base, "settings", None), "illegal", None) == "nearest"
        base.P = self._transitions = _Transitions(self._engine, base.dense_reward, nearest)
        base.initial_state_distrib = self.initial_state_distrib

    @property
    def P(self) -> TransitionTable:
        """`P[state][action]` lists `(probability, next state, reward, terminated)`."""
        return self._transitions.data

    @property
    def initial_state_distrib(self) -> Array:
        """`[states]`, the probability that `reset` gives each state."""
        return numbered_turn(self._engine).start_probabilities.copy()

    def observation(self, observation: Array) -> int:
        """Returns the state number of one observation."""
        return int(self._numbers.of_observations(observation[None])[0])

    def transform_batch(self, observations: Array, masks: Array) -> Array:
        """Returns the state numbers, `[N]`, of observations, `[N, D]`. Grading calls this."""
        return self._numbers.of_observations(observations)

    def action_masks(self) -> Array:
        """Returns the legal actions as a boolean array, as MaskablePPO expects."""
        masks: Array = base_env(self.env).action_masks()
        return masks
