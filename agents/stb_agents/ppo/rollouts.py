"""PPO's rollout buffer."""

from collections.abc import Generator
from functools import partial

import numpy as np
from sb3_contrib.common.maskable.buffers import MaskableRolloutBuffer, MaskableRolloutBufferSamples

from stb_agents.common.observations import map_arrays, take_flat, zeros

_SCALARS = ("values", "log_probs", "advantages", "returns")


class MaskedRolloutBuffer(MaskableRolloutBuffer):
    """Stores masks as bool to save memory, and shuffles with the model's own generator."""

    __module__ = "stb_agents"  # saved models name it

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
        # Advantage normalisation needs two samples, so a final minibatch of one sample is merged
        # into the previous minibatch.
        starts = range(batch_size or count, count - 1, batch_size or count)
        to_torch = partial(self.to_torch, copy=False)
        for cells in np.split(self.generator.permutation(count), list(starts)):
            yield MaskableRolloutBufferSamples(
                *(map_arrays(to_torch, take_flat(column, cells)) for column in columns)
            )
