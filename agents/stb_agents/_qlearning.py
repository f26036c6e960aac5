"""Tabular Q-learning, on a batch of games."""

from __future__ import annotations

import numpy as np

from stb_agents._agent import Agent
from stb_agents._games import masks_of, random_legal, spawn_seeds, step_and_restart
from stb_agents._hyperparameters import QLearningSettings
from stb_agents._learner import Lesson
from stb_agents._storage import generator_state, restore_generator
from stb_env._envs.batch import Batch
from stb_env._game.engine import engine_for
from stb_env._support.types import Array
from stb_env.errors import TooLargeError

MAX_TABLE_ENTRIES = 100_000_000


class TabularAgent(Agent):
    """One row of Q-values for each observation met. Row 0, all zeros, stands for the others."""

    def __init__(self, lesson: Lesson) -> None:
        super().__init__(lesson.algorithm, lesson.game, lesson.hyperparameters)
        engine = engine_for(self.game)
        self._width = engine.observation_size
        self._rows: dict[bytes, int] = {}
        self.table = np.zeros((1, engine.tables.actions), np.float32)

    def q_values(self, observations: Array, masks: Array) -> Array:
        """`[N, A]`, with minus infinity for illegal actions."""
        observations, masks = self._batch(observations, masks)
        rows = [self._rows.get(key, 0) for key in self._keys(observations)]
        return np.where(masks, self.table[rows], -np.inf)

    def rows_for(self, observations: Array) -> Array:
        """Makes rows for new observations; `table` may be replaced by a longer one."""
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
        self.table[rows.astype(np.int64)] = weights["q_values"]


def _lengthened(table: Array, rows: int) -> Array:
    return np.pad(table, ((0, rows - len(table)), (0, 0)))


class QLearner:
    def __init__(self, lesson: Lesson) -> None:
        assert isinstance(lesson.hyperparameters, QLearningSettings)
        _refuse_large_table(lesson)
        self._lesson, self._settings = lesson, lesson.hyperparameters
        self.agent = TabularAgent(lesson)
        self.steps = 0
        self._updates = np.zeros_like(self.agent.table)
        self._generator = np.random.default_rng(lesson.seed)
        self._batch = Batch(lesson.settings(self.agent), self._settings.n_envs)
        self._batch.reset(spawn_seeds(lesson.seed or 0, self._batch.size))

    def learn(self, until: int) -> dict[str, float]:
        agent, settings, now = self.agent, self._settings, self._batch.outputs()
        rows, masks = agent.rows_for(now.observations), masks_of(now)
        epsilon = settings.exploration_initial_eps
        while self.steps < until:
            ends = settings.exploration_initial_eps, settings.exploration_final_eps
            epsilon = float(np.interp(self.steps, (0, self._lesson.budget), ends))
            actions = np.where(masks, agent.table[rows], -np.inf).argmax(axis=1)
            random = self._generator.random(len(rows)) < epsilon
            actions[random] = random_legal(self._generator, masks[random])
            step, _, _ = step_and_restart(self._batch, actions)
            next_rows = agent.rows_for(step.observations)
            ahead = np.where(step.masks, agent.table[next_rows], -np.inf).max(axis=1)
            self._update(rows, actions, step.rewards + settings.gamma * ahead * ~step.dones)
            rows, masks = next_rows, step.masks
            self.steps += len(rows)
        return {"exploration_rate": epsilon}

    def _update(self, rows: Array, actions: Array, targets: Array) -> None:
        """Games that took the same action in the same position make one joint update."""
        table = self.agent.table
        if len(self._updates) < len(table):
            self._updates = _lengthened(self._updates, len(table))
        cells, which, counts = np.unique(
            rows * table.shape[1] + actions, return_inverse=True, return_counts=True
        )
        self._updates.ravel()[cells] += counts
        step_size = counts / self._updates.ravel()[cells] ** self._settings.step_size_power
        errors = np.bincount(which, targets) / counts - table.ravel()[cells]
        table.ravel()[cells] += np.minimum(step_size, 1) * errors

    def snapshot(self) -> dict[str, Array]:
        weights = self.agent._weights()
        return weights | {
            "updates": self._updates[: len(weights["q_values"]) + 1],
            "steps": np.array(self.steps),
            "generator": generator_state(self._generator),
            "games": self._batch.states,
        }

    def restore(self, snapshot: dict[str, Array]) -> None:
        self.agent._set_weights(snapshot)
        self._updates, self.steps = snapshot["updates"], int(snapshot["steps"])
        restore_generator(self._generator, snapshot["generator"])
        self._batch.restore(snapshot["games"])


def _refuse_large_table(lesson: Lesson) -> None:
    engine = engine_for(lesson.game)
    t = engine.tables
    standings = float(np.prod([float(scale) for scale in engine.scales]))
    entries = engine.game.boxes * t.dice * t.sides * standings * t.actions
    if entries > MAX_TABLE_ENTRIES:
        raise TooLargeError(
            f"a Q-table for {lesson.game} could reach {entries:.1e} entries, and the limit is "
            f"{MAX_TABLE_ENTRIES:.0e}; use ppo or dqn"
        )
