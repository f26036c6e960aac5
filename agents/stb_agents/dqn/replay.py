"""A replay buffer that keeps masks and gives n-step returns."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np
from gymnasium import Space
from stable_baselines3.common.buffers import BaseBuffer, ReplayBuffer
from stable_baselines3.common.type_aliases import ReplayBufferSamples
from stable_baselines3.common.vec_env import VecNormalize

from stb_agents._common.observations import Observations, each, put, take, take_cells, zeros
from stb_agents._common.stepping import Cut, Step
from stb_env._support.types import Array

_COLUMNS = ("observations", "masks", "actions", "rewards", "dones")


class Transitions(NamedTuple):
    observations: Observations
    actions: Array
    rewards: Array  # discounted, over up to n steps
    dones: Array  # the episode ended, and was not just cut
    # Only for the transitions that are not done:
    next_observations: Observations
    next_masks: Array
    discounts: Array


class MaskedReplayBuffer(ReplayBuffer):
    """A ring of steps. Each row's successor is the next row, so observations are stored once.

    As in SB3, a cut step has both `dones` and `timeouts`. The next row then starts a new episode,
    so its successor is in `_finals`.
    """

    _finals: tuple[Observations, Array] | None = None

    def __init__(
        self,
        buffer_size: int,
        observation_space: Space[Any],
        action_space: Any,
        device: Any = "auto",
        n_envs: int = 1,
        optimize_memory_usage: bool = True,
        handle_timeout_termination: bool = True,
    ) -> None:
        # ReplayBuffer's own arrays cannot hold Dict observations.
        rows = max(buffer_size // n_envs, 1)
        BaseBuffer.__init__(self, rows, observation_space, action_space, device, n_envs)
        self.optimize_memory_usage = self.handle_timeout_termination = True
        self._actions = int(action_space.n)
        self.observations = zeros(observation_space, rows, n_envs)
        self.masks = np.zeros((rows, n_envs, -(-self._actions // 8)), np.uint8)
        self.actions = np.zeros((rows, n_envs, 1), np.int64)
        self.rewards, self.dones, self.timeouts = np.zeros((3, rows, n_envs), np.float32)

    def store(self, observations: Observations, actions: Array, step: Step) -> None:
        at, self.pos = self.pos, (self.pos + 1) % self.buffer_size
        self.full |= self.pos == 0
        put(self.observations, at, observations)
        put(self.observations, self.pos, step.observations)
        self.masks[self.pos] = np.packbits(step.masks, axis=1)
        self.actions[at, :, 0], self.rewards[at] = actions, step.rewards
        self.dones[at], self.timeouts[at] = step.dones, 0
        if step.cut:
            self._cut_newest(step.cut)

    def go_on_from(self, observations: Observations) -> None:
        """Cuts the episodes that do not go on where they stood, as after a reset."""
        waiting = take(self.observations, self.pos)
        differs = each(lambda a, b: (a != b).reshape(self.n_envs, -1).any(1), waiting, observations)
        moved = np.any([*differs.values()], axis=0) if isinstance(differs, dict) else differs
        rows = np.flatnonzero(moved & (self.dones[self.pos - 1] == 0))
        if self.depth() and len(rows):
            self._cut_newest(
                Cut(rows, take(waiting, rows), self._unpacked(self.masks[self.pos, rows]))
            )

    def _cut_newest(self, cut: Cut) -> None:
        if self._finals is None:
            shape = self.buffer_size, self.n_envs
            self._finals = zeros(self.observation_space, *shape), np.zeros_like(self.masks)
        cells = self.pos - 1, cut.rows
        self.dones[cells] = self.timeouts[cells] = 1
        put(self._finals[0], cells, cut.observations)
        self._finals[1][cells] = np.packbits(cut.masks, axis=1)

    def depth(self) -> int:
        """How many steps of each game can be sampled; the newest row has no action yet."""
        return self.buffer_size - 1 if self.full else self.pos

    def draw(
        self,
        count: int,
        n_steps: int,
        gamma: float,
        generator: np.random.Generator,
        env: VecNormalize | None = None,
    ) -> Transitions:
        """Needs `depth() >= n_steps`. `env` normalises them by its present statistics."""
        first = last = self._cells(
            generator.integers((self.depth() - n_steps + 1) * self.n_envs, size=count)
        )
        rewards, discounts, goes_on = np.zeros(count), np.ones(count), np.ones(count, np.bool_)
        for ahead in range(n_steps):
            later = (first + ahead * self.n_envs) % self.dones.size
            rewards += (
                gamma**ahead * self._normalize_reward(self.rewards.ravel()[later], env) * goes_on
            )
            last, discounts[goes_on] = np.where(goes_on, later, last), gamma ** (ahead + 1)
            goes_on &= self.dones.ravel()[later] == 0
        ended = self._ended(last)
        following, masks = self._successors(last[~ended])
        return Transitions(
            self._normalize_obs(take_cells(self.observations, first), env),
            self.actions.ravel()[first],
            rewards,
            ended,
            self._normalize_obs(following, env),
            masks,
            discounts[~ended],
        )

    def sample(self, batch_size: int, env: VecNormalize | None = None) -> ReplayBufferSamples:
        """Single steps without masks, for code that is written against SB3's buffers."""
        cells = self._cells(np.random.randint(self.depth() * self.n_envs, size=batch_size))
        columns = (
            self._normalize_obs(take_cells(self.observations, cells), env),
            take_cells(self.actions, cells),
            self._normalize_obs(self._successors(cells)[0], env),
            self._ended(cells)[:, None].astype(np.float32),
            self._normalize_reward(take_cells(self.rewards, cells)[:, None], env),
        )
        return ReplayBufferSamples(*(each(self.to_torch, column) for column in columns))

    def _cells(self, from_oldest: Array) -> Array:
        oldest = (self.pos - self.depth()) * self.n_envs
        return np.asarray((oldest + from_oldest) % self.dones.size)

    def _ended(self, cells: Array) -> Array:
        return np.asarray(self.dones.ravel()[cells] > self.timeouts.ravel()[cells])

    def _successors(self, cells: Array) -> tuple[Observations, Array]:
        following = (cells + self.n_envs) % self.dones.size
        observations, masks = (take_cells(c, following) for c in (self.observations, self.masks))
        if self._finals:
            cut = np.flatnonzero(self.timeouts.ravel()[cells])
            for column, finals in zip((observations, masks), self._finals, strict=True):
                put(column, cut, take_cells(finals, cells[cut]))
        return observations, self._unpacked(masks)

    def _unpacked(self, masks: Array) -> Array:
        return np.unpackbits(masks, axis=1, count=self._actions).view(np.bool_)

    def snapshot(self) -> dict[str, Array]:
        """For a run, whose games are never cut."""
        used = self.buffer_size if self.full else self.pos + 1
        kept = {name: getattr(self, name)[:used] for name in _COLUMNS}
        return kept | {"cursor": np.array([self.pos, self.full])}

    def restore(self, snapshot: dict[str, Array]) -> None:
        self.pos, self.full = int(snapshot["cursor"][0]), bool(snapshot["cursor"][1])
        used = self.buffer_size if self.full else self.pos + 1
        for name in _COLUMNS:
            getattr(self, name)[:used] = snapshot[name]
