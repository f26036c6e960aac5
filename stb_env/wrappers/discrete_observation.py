"""A wrapper that turns observations into state numbers, and its transition table."""

from __future__ import annotations

from collections import UserDict
from functools import cache, cached_property, lru_cache
from typing import Any

import gymnasium
import numpy as np

from stb_env.game.engine import Engine, engine_for
from stb_env.game.games import Game, base_env
from stb_env.game.state import CHOOSING_DICE, ROLLING
from stb_env.game.state_numbers import StateNumbers
from stb_env.mdp import Transition
from stb_env.true_values.turn_graph import TurnGraph
from stb_env.utils.policy_output import nearest_legal
from stb_env.utils.types import Array
from stb_env.wrappers.base import check_plain_actions

TransitionTable = dict[int, dict[int, list[Transition]]]

_SHUT_BOX_STATE = 0


class NumberedTurn:
    """The graph of a turn from every valid box, with the state number of each of its nodes.

    Attributes:
        start_probabilities: `[states]`, the distribution of the state after `reset`.
    """

    def __init__(self, engine: Engine) -> None:
        tables = engine.tables
        numbers = StateNumbers(engine)
        # Equal tiles are shut in a fixed order, which rules out some bit masks.
        boxes = (box for box in range(tables.full) if not box >> 1 & tables.twins & ~box)
        self._engine = engine
        self._graph = graph = TurnGraph(tables, boxes)
        choosing_dice = graph.phase == CHOOSING_DICE
        self._states = numbers.of_positions(graph.box, graph.roll, choosing_dice).tolist()
        self._forfeit_state = numbers.size - (numbers.size >> tables.tiles)  # full box, no roll
        self.start_probabilities = np.zeros(numbers.size)
        for node, (probability, _) in self._outcomes(graph.start, graph.probabilities).items():
            self.start_probabilities[self._states[node]] += probability

    def transitions(self, dense_reward: bool, nearest: bool) -> TransitionTable:
        """Returns `P[state][action]` for every action, legal or not.

        An illegal action forfeits the game or, with `nearest`, counts as the nearest legal one. A
        terminal state leads to itself with no reward, so a planner may ignore `terminated`.
        """
        graph = self._graph
        states = self._states
        actions = np.arange(graph.tables.actions)
        rewards, illegal_rewards = graph.rewards(self._engine.new_state(), dense_reward)
        # A game that is over at `reset` gives its reward in one step, so that state is not
        # terminal. Other episodes that end in the same position go to the shut box instead.
        pass_nodes = np.flatnonzero(graph.is_end & (self.start_probabilities[states] > 0)).tolist()
        pass_states = {states[node] for node in pass_nodes}

        def terminal(probability: float, state: int, reward: float) -> Transition:
            return (
                probability,
                _SHUT_BOX_STATE if state in pass_states else state,
                float(reward),
                True,
            )

        @cache
        def after_action(node: int, reward: float) -> list[Transition]:
            return [
                terminal(probability, states[to], reward + later + rewards[graph.offsets[to]])
                if graph.is_end[to]
                else (probability, states[to], float(reward + later), False)
                for to, (probability, later) in self._outcomes(node, rewards).items()
            ]

        def for_all_actions(transition: Transition) -> dict[int, list[Transition]]:
            return dict.fromkeys(range(len(actions)), [transition])  # noqa: RUF024 (saves memory)

        every_state = range(len(self.start_probabilities))
        table = {state: for_all_actions((1.0, state, 0.0, True)) for state in every_state}
        for node in [*np.flatnonzero(graph.is_decision).tolist(), *pass_nodes]:
            row = for_all_actions(terminal(1.0, self._forfeit_state, illegal_rewards[node]))
            edges = range(graph.offsets[node], graph.offsets[node + 1])
            for edge in edges:
                reward = rewards[edge] if graph.is_decision[node] else 0.0
                row[int(graph.actions[edge])] = after_action(int(graph.targets[edge]), reward)
            if nearest:
                masks = np.tile(np.isin(actions, graph.actions[edges]), (len(actions), 1))
                row = dict(
                    enumerate(row[legal] for legal in nearest_legal(actions, masks).tolist())
                )
            table[states[node]] = row
        return table

    def _outcomes(self, node: int, rewards: Array) -> dict[int, tuple[float, float]]:
        """Follows chance nodes from `node` to the next decisions and ends of the turn.

        Returns the probability of each, and the sum of `rewards` on the way. A repeated roll only
        ever opens tiles, so the recursion ends and there is one path to each node.
        """
        graph = self._graph
        if graph.phase[node] != ROLLING:
            return {node: (1.0, 0.0)}
        return {
            to: (float(graph.probabilities[edge] * probability), rewards[edge] + later)
            for edge in range(graph.offsets[node], graph.offsets[node + 1])
            for to, (probability, later) in self._outcomes(
                int(graph.targets[edge]), rewards
            ).items()
        }


numbered_turn = lru_cache(maxsize=4)(NumberedTurn)
"""Returns the `NumberedTurn` of an engine, which all environments of one game share."""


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
        check_plain_actions(env, "DiscreteObservation")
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
