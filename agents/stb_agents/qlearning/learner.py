"""Tabular Q-learning (Watkins, 1989) on a vector environment.

The update is `Q(s, a) += step_size * (r + gamma * max over legal a' of Q(s', a') - Q(s, a))`.
"""

from collections.abc import Callable
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from stb_agents.common.agent import Agent, space_sizes
from stb_agents.common.learner import Learner
from stb_agents.common.settings import Task
from stb_agents.common.stepping import Envs, random_legal, spawn_seeds, step_and_restart
from stb_agents.qlearning import QLearningSettings
from stb_env import Game, Model
from stb_env.errors import TooLargeError
from stb_env.utils.storage import generator_state, restore_generator
from stb_env.utils.types import Array

MAX_TABLE_ENTRIES = 100_000_000


class TabularAgent(Agent):
    """A Q-table with a row for each observation seen. Unseen observations use row 0, all zeros."""

    def __init__(self, task: Task) -> None:
        super().__init__(task.algorithm, task.game, task.hyperparameters)
        self._width, actions = space_sizes(self.game)
        self._rows: dict[bytes, int] = {}
        self.table = np.zeros((1, actions), np.float32)

    @classmethod
    def _from_weights(cls, task: Task, weights: dict[str, Array]) -> Self:
        agent = cls(task)
        agent._set_weights(weights)
        return agent

    def q_values(self, observations: ArrayLike, masks: ArrayLike) -> Array:
        """Returns Q(s, a) as `[N, A]`, with minus infinity for illegal actions."""
        observations, masks = self._checked_batch(observations, masks)
        rows = [self._rows.get(key, 0) for key in self._keys(observations)]
        return np.where(masks, self.table[rows], -np.inf)

    def values(self, observations: ArrayLike, masks: ArrayLike) -> Array:
        """Returns V(s) as `[N]`, the highest of `q_values`."""
        return np.asarray(self.q_values(observations, masks).max(axis=1))

    def rows_for(self, observations: Array) -> Array:
        """Returns each observation's row index, adding missing rows. It may reallocate `table`."""
        known = self._rows
        rows = np.array([known.setdefault(key, len(known) + 1) for key in self._keys(observations)])
        if len(known) >= len(self.table):
            self.table = _lengthened(self.table, 2 * len(known))
        return rows

    def _keys(self, observations: Array) -> list[bytes]:
        return list(observations.view(f"V{4 * self._width}").ravel().tolist())

    def _greedy(self, observations: Array, masks: Array) -> Array:
        return np.asarray(self.q_values(observations, masks).argmax(axis=1))

    def _weights(self) -> dict[str, Array]:
        observations = np.frombuffer(b"".join(self._rows), np.float32).reshape(-1, self._width)
        return {"observations": observations, "q_values": self.table[1 : len(self._rows) + 1]}

    def _set_weights(self, weights: dict[str, Array]) -> None:
        self._rows = {}
        rows = self.rows_for(np.ascontiguousarray(weights["observations"], np.float32))
        self.table[rows.astype(np.int64)] = weights["q_values"].reshape(
            len(rows), self.table.shape[1]
        )


def _lengthened(table: Array, rows: int) -> Array:
    return np.pad(table, ((0, rows - len(table)), (0, 0)))


class QLearner(Learner):
    agent_class = TabularAgent
    agent: TabularAgent

    def __init__(self, task: Task, make_env: Callable[..., Envs]) -> None:
        assert isinstance(task.hyperparameters, QLearningSettings)
        _refuse_large_table(task.game)
        super().__init__(task, make_env)
        self._settings, self.agent = task.hyperparameters, TabularAgent(task)
        self._updates = np.zeros_like(self.agent.table)
        self._generator = np.random.default_rng(task.seed)
        self._games: Any = self._envs.unwrapped
        seeds: Any = spawn_seeds(task.seed or 0, self._envs.num_envs)
        self._set_observations(*self._envs.reset(seed=seeds))

    def _set_observations(self, observations: Array, info: dict[str, Array]) -> None:
        self._observations, self._masks = observations, info["action_mask"].astype(np.bool_)

    def learn(self, until: int) -> dict[str, float]:
        agent, settings = self.agent, self._settings
        rows, masks = agent.rows_for(self._observations), self._masks
        epsilon = settings.exploration_initial_eps
        while self.steps < until:
            epsilons = settings.exploration_initial_eps, settings.exploration_final_eps
            epsilon = float(np.interp(self.steps, (0, self._task.budget), epsilons))
            actions = np.where(masks, agent.table[rows], -np.inf).argmax(axis=1)
            random = self._generator.random(len(rows)) < epsilon
            actions[random] = random_legal(self._generator, masks[random])
            step, _ = step_and_restart(self._envs, actions)
            next_rows = agent.rows_for(step.observations)
            next_values = (
                np.where(step.masks, agent.table[next_rows], -np.inf).max(axis=1) * ~step.dones
            )
            if final := step.truncated:
                next_values[final.rows] = agent.values(final.observations, final.masks)
            self._update(rows, actions, step.rewards + settings.gamma * next_values)
            rows, masks = next_rows, step.masks
            self._observations, self._masks = step.observations, masks
            self._count_steps(self.steps + len(rows))
        return {"exploration_rate": epsilon}

    def _update(self, rows: Array, actions: Array, targets: Array) -> None:
        """Updates each distinct state-action pair in the batch once, towards its mean target.

        The step size is `min(1, k / n ** step_size_power)`, where k is the pair's count in this
        batch and n is its total number of visits, including this batch. An agent's file holds no
        counts, so its earlier steps are taken to have visited each pair as often as this run's do.
        """
        table = self.agent.table
        if len(self._updates) < len(table):
            self._updates = _lengthened(self._updates, len(table))
        cells, which, counts = np.unique(
            rows * table.shape[1] + actions, return_inverse=True, return_counts=True
        )
        self._updates.ravel()[cells] += counts
        visits = self._updates.ravel()[cells] * (1 + self.earlier_steps / (self.steps + len(rows)))
        step_size = counts / visits**self._settings.step_size_power
        errors = np.bincount(which, targets) / counts - table.ravel()[cells]
        table.ravel()[cells] += np.minimum(step_size, 1) * errors

    def snapshot(self) -> dict[str, Array]:
        weights = self.agent._weights()
        return weights | {
            "updates": self._updates[: len(weights["q_values"]) + 1],
            "steps": np.array(self.steps),
            "earlier_steps": np.array(self.earlier_steps),
            "generator": generator_state(self._generator),
            "games": self._games.snapshot(),
        }

    def restore(self, snapshot: dict[str, Array]) -> None:
        self.agent._set_weights(snapshot)
        self._updates = snapshot["updates"]
        self.earlier_steps = int(snapshot.get("earlier_steps", 0))
        self._count_steps(int(snapshot["steps"]))
        restore_generator(self._generator, snapshot["generator"])
        self._set_observations(*self._games.restore(snapshot["games"]))


def _refuse_large_table(game: Game) -> None:
    model, rules = Model(game), game.rules
    # This estimates how many values the observation takes apart from the tiles and the roll.
    standings = float(model.standings)
    entries = game.boxes * rules.dice * rules.sides * standings * len(model.moves)
    if entries > MAX_TABLE_ENTRIES:
        raise TooLargeError(
            f"a Q-table for {game} could reach {entries:.1e} entries, and the limit is "
            f"{MAX_TABLE_ENTRIES:.0e}; use ppo or dqn"
        )
