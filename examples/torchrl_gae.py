"""Tests TorchRL's GAE against the exact policy gradient. It needs `pip install torchrl`."""

import numpy as np
import torch
from torchrl.objectives.value.functional import generalized_advantage_estimate

import stb_env


def torchrl_gae(batch):
    next_values = np.roll(batch.values, -1, axis=2)
    is_last = ~np.roll(batch.mask, -1, axis=2)
    is_last[..., -1] = True
    arrays = batch.values, next_values, batch.rewards, is_last
    tensors = (torch.as_tensor(array)[..., None] for array in arrays)
    return generalized_advantage_estimate(batch.gamma, 0.95, *tensors)[0][..., 0]


if __name__ == "__main__":
    truth = stb_env.ground_truth("random", tiles=6, dense_reward=True, gamma=0.9)
    error = truth.estimator_error(torchrl_gae)
    print(error)
    assert error.verdict == "unbiased"
