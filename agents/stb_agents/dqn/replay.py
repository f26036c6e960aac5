"""A replay buffer that keeps masks and gives n-step returns."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np
from stable_baselines3.common.buffers import ReplayBuffer

from stb_agents._common.stepping import Step
from stb_env._support.types import Array


class Transitions(NamedTuple):
    observations: Array
    actions: Array
    rewards: Array  # discounted, over up to n steps
    dones: Array
    # Only for the transitions that are not done:
    next_observations: Array
    next_masks: Array


class MaskedReplayBuffer(ReplayBuffer):
    """A ring of steps. Each row's successor is the next row, so observations are stored once.

    An episode that is cut off counts as ended: these games pay their result even then.
    """

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        kwargs |= {"optimize_memory_usage": True, "handle_timeout_termination": False}
        super().__init__(*args, **kwargs)
        self._actions = int(self.action_space.n)  # type: ignore[attr-defined]
        self.masks = np.zeros((self.buffer_size, self.n_envs, -(-self._actions // 8)), np.uint8)

    def store(self, observations: Array, actions: Array, step: Step) -> None:
        self.add(observations, step.observations, actions, step.rewards, step.dones, [])
        self.masks[self.pos] = np.packbits(step.masks, axis=1)

    def depth(self) -> int:
        """How many steps of each game can be sampled; the newest row has no action yet."""
        return self.buffer_size - 1 if self.full else self.pos

    def draw(
        self, count: int, n_steps: int, gamma: float, generator: np.random.Generator
    ) -> Transitions:
        """Needs `depth() >= n_steps`."""
        cells = self.buffer_size * self.n_envs
        oldest = (self.pos - self.depth()) * self.n_envs
        at = (
            oldest + generator.integers((self.depth() - n_steps + 1) * self.n_envs, size=count)
        ) % cells
        rewards, dones = np.zeros(count), np.zeros(count, np.bool_)
        for ahead in range(n_steps):
            later = (at + ahead * self.n_envs) % cells
            rewards += gamma**ahead * self.rewards.ravel()[later] * ~dones
            dones |= self.dones.ravel()[later] > 0
        following = (at[~dones] + n_steps * self.n_envs) % cells
        observations = self.observations.reshape(cells, -1)
        packed = self.masks.reshape(cells, -1).take(following, axis=0)
        return Transitions(
            observations.take(at, axis=0),
            self.actions.ravel()[at],
            rewards,
            dones,
            observations.take(following, axis=0),
            np.unpackbits(packed, axis=1, count=self._actions).view(np.bool_),
        )

    def snapshot(self) -> dict[str, Array]:
        used = self.buffer_size if self.full else self.pos + 1
        kept = {name: getattr(self, name)[:used] for name in _COLUMNS}
        return kept | {"cursor": np.array([self.pos, self.full])}

    def restore(self, snapshot: dict[str, Array]) -> None:
        for name in _COLUMNS:
            getattr(self, name)[: len(snapshot[name])] = snapshot[name]
        self.pos, self.full = int(snapshot["cursor"][0]), bool(snapshot["cursor"][1])


_COLUMNS = ("observations", "masks", "actions", "rewards", "dones")
