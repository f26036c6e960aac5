"""A replay buffer that keeps masks and gives n-step returns."""

from typing import NamedTuple

import numpy as np
import torch
from gymnasium import Space
from gymnasium.spaces import Discrete
from stable_baselines3.common.buffers import BaseBuffer, ReplayBuffer
from stable_baselines3.common.type_aliases import ReplayBufferSamples
from stable_baselines3.common.vec_env import VecNormalize

from stb_agents.common.batches import Observations, map_arrays, put, take, take_flat, zeros
from stb_agents.common.stepping import Step, Truncated
from stb_env.utils.types import Array

_COLUMNS = ("observations", "masks", "actions", "rewards", "dones")


class Transitions(NamedTuple):
    observations: Observations
    actions: Array
    rewards: Array  # discounted, over up to n steps
    dones: Array  # the episode terminated
    # Only for the transitions that are not done:
    next_observations: Observations
    next_masks: Array
    discounts: Array


class MaskedReplayBuffer(ReplayBuffer):
    """A circular buffer with a row for each step and a column for each environment.

    A step's next observation is in the next row, so each observation is stored once. As in SB3, a
    truncated step has both `dones` and `timeouts` set. Its next row starts a new episode, so its
    final observation and mask are kept in `_finals`. A *cell* is an index `row * n_envs + column`.
    """

    __module__ = "stb_agents"  # saved models name it

    _finals: tuple[Observations, Array] | None = None

    def __init__(
        self,
        buffer_size: int,
        observation_space: Space[object],
        action_space: Discrete[np.int64],
        device: torch.device | str = "auto",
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
        at = self.pos
        self.pos = (at + 1) % self.buffer_size
        self.full |= self.pos == 0
        put(self.observations, at, observations)
        put(self.observations, self.pos, step.observations)
        self.masks[self.pos] = np.packbits(step.masks, axis=1)
        self.actions[at, :, 0], self.rewards[at] = actions, step.rewards
        self.dones[at], self.timeouts[at] = step.dones, 0
        if step.truncated:
            self._truncate_newest(step.truncated)

    def continue_from(self, observations: Observations, masks: Array) -> None:
        """Marks as truncated the episodes that a reset between two `learn` calls has ended."""
        expected = take(self.observations, self.pos)
        differs = map_arrays(
            lambda a, b: (a != b).reshape(self.n_envs, -1).any(1), expected, observations
        )
        moved = np.any([*differs.values()], axis=0) if isinstance(differs, dict) else differs
        rows = np.flatnonzero(moved & (self.dones[self.pos - 1] == 0))
        if self.depth() and len(rows):
            self._truncate_newest(
                Truncated(rows, take(expected, rows), self._unpacked(self.masks[self.pos, rows]))
            )
        self.masks[self.pos] = np.packbits(masks, axis=1)

    def _truncate_newest(self, truncated: Truncated) -> None:
        if self._finals is None:
            shape = self.buffer_size, self.n_envs
            self._finals = zeros(self.observation_space, *shape), np.zeros_like(self.masks)
        cells = self.pos - 1, truncated.rows
        self.dones[cells] = self.timeouts[cells] = 1
        put(self._finals[0], cells, truncated.observations)
        self._finals[1][cells] = np.packbits(truncated.masks, axis=1)

    def depth(self) -> int:
        """Returns how many rows can be sampled. The newest row has no action yet."""
        return self.buffer_size - 1 if self.full else self.pos

    def draw(
        self,
        count: int,
        n_steps: int,
        gamma: float,
        generator: np.random.Generator,
        env: VecNormalize | None = None,
    ) -> Transitions:
        """Samples n-step transitions, normalised by `env`. It needs `depth() >= n_steps`."""
        first = last = self._cells(
            generator.integers((self.depth() - n_steps + 1) * self.n_envs, size=count)
        )
        rewards, discounts, running = np.zeros(count), np.ones(count), np.ones(count, np.bool_)
        for offset in range(n_steps):
            later = (first + offset * self.n_envs) % self.dones.size
            rewards += (
                gamma**offset * self._normalize_reward(self.rewards.ravel()[later], env) * running
            )
            last, discounts[running] = np.where(running, later, last), gamma ** (offset + 1)
            running &= self.dones.ravel()[later] == 0
        ended = self._ended(last)
        following, masks = self._successors(last[~ended])
        return Transitions(
            self._normalize_obs(take_flat(self.observations, first), env),
            self.actions.ravel()[first],
            rewards,
            ended,
            self._normalize_obs(following, env),
            masks,
            discounts[~ended],
        )

    def draw_states(self, count: int, generator: np.random.Generator) -> tuple[Array, Array, Array]:
        """Samples observations, with their masks and the actions that were taken."""
        cells = self._cells(generator.integers(self.depth() * self.n_envs, size=count))
        masks, actions = self._unpacked(take_flat(self.masks, cells)), self.actions.ravel()[cells]
        masks[np.arange(count), actions] = True  # older checkpoints lack the first row's masks
        return take_flat(self.observations, cells), masks, actions

    def sample(self, batch_size: int, env: VecNormalize | None = None) -> ReplayBufferSamples:
        """Samples single steps without masks, for code that expects one of SB3's buffers."""
        cells = self._cells(np.random.randint(self.depth() * self.n_envs, size=batch_size))
        columns = (
            self._normalize_obs(take_flat(self.observations, cells), env),
            take_flat(self.actions, cells),
            self._normalize_obs(self._successors(cells)[0], env),
            self._ended(cells)[:, None].astype(np.float32),
            self._normalize_reward(take_flat(self.rewards, cells)[:, None], env),
        )
        return ReplayBufferSamples(*(map_arrays(self.to_torch, column) for column in columns))

    def _cells(self, from_oldest: Array) -> Array:
        oldest = (self.pos - self.depth()) * self.n_envs
        return np.asarray((oldest + from_oldest) % self.dones.size)

    def _ended(self, cells: Array) -> Array:
        return np.asarray(self.dones.ravel()[cells] > self.timeouts.ravel()[cells])

    def _successors(self, cells: Array) -> tuple[Observations, Array]:
        following = (cells + self.n_envs) % self.dones.size
        observations, masks = (take_flat(c, following) for c in (self.observations, self.masks))
        if self._finals:
            truncated = np.flatnonzero(self.timeouts.ravel()[cells])
            for column, finals in zip((observations, masks), self._finals, strict=True):
                put(column, truncated, take_flat(finals, cells[truncated]))
        return observations, self._unpacked(masks)

    def _unpacked(self, masks: Array) -> Array:
        return np.unpackbits(masks, axis=1, count=self._actions).view(np.bool_)

    def snapshot(self) -> dict[str, Array]:
        """Returns the contents. `_finals` is left out, since `train` sets no time limit."""
        used = self.buffer_size if self.full else self.pos + 1
        kept = {name: getattr(self, name)[:used] for name in _COLUMNS}
        return kept | {"cursor": np.array([self.pos, self.full])}

    def restore(self, snapshot: dict[str, Array]) -> None:
        self.pos, self.full = int(snapshot["cursor"][0]), bool(snapshot["cursor"][1])
        used = self.buffer_size if self.full else self.pos + 1
        for name in _COLUMNS:
            getattr(self, name)[:used] = snapshot[name]
