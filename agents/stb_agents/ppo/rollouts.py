"""PPO's rollout buffer."""

from __future__ import annotations

from collections.abc import Generator
from functools import partial

import numpy as np
from sb3_contrib.common.maskable.buffers import MaskableRolloutBuffer, MaskableRolloutBufferSamples

from stb_agents._common.observations import each, take_cells, zeros

_SCALARS = ("values", "log_probs", "advantages", "returns")


class Rollouts(MaskableRolloutBuffer):
    """Holds masks as bool, a quarter of the size, and shuffles with the model's generator."""

    generator: np.random.Generator

    def reset(self) -> None:
        shape = self.buffer_size, self.n_envs
        self.mask_dims = int(self.action_space.n)  # type: ignore[attr-defined]
        self.observations = zeros(self.observation_space, *shape)
        self.actions = np.zeros((*shape, 1), np.int64)
        self.action_masks = np.zeros((*shape, self.mask_dims), np.bool_)
        for name in ("rewards", "episode_starts", *_SCALARS):
            setattr(self, name, np.zeros(shape, np.float32))
        self.pos, self.full = 0, False

    def get(self, batch_size: int | None = None) -> Generator[MaskableRolloutBufferSamples]:  # type: ignore[override]
        count = self.buffer_size * self.n_envs
        scalars = (getattr(self, name) for name in _SCALARS)
        columns = [self.observations, self.actions, *scalars, self.action_masks]
        # A last batch of one step would have no spread to normalise by, so it joins the one before.
        starts = range(batch_size or count, count - 1, batch_size or count)
        to_torch = partial(self.to_torch, copy=False)
        for cells in np.split(self.generator.permutation(count), list(starts)):
            yield MaskableRolloutBufferSamples(
                *(each(to_torch, take_cells(column, cells)) for column in columns)
            )
