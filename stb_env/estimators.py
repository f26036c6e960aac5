"""The usual advantage estimators, for `GroundTruth.estimator_error` and `stb check --estimator`.

Each takes a `Batch` and returns advantages of shape `[groups, group_size, steps]`. The last four
compare whole episodes within a group. As published, they ignore the discount, so they have an
extra bias when `gamma` is below 1.

Examples:
    >>> import stb_env
    >>> truth = stb_env.ground_truth("random", tiles=6)
    >>> truth.estimator_error(stb_env.estimators.rloo).verdict
    'unbiased'
"""

import numpy as np

from stb_env.errors import StbError
from stb_env.true_values.gradient import Batch
from stb_env.utils.types import Array

__all__ = [
    "Batch",
    "gae",
    "group_mean",
    "grpo",
    "grpo_length_normalised",
    "reward_to_go",
    "rloo",
    "value_baseline",
]


def reward_to_go(batch: Batch) -> Array:
    """REINFORCE (Williams, 1992): `G[t] = r[t] + gamma * G[t + 1]`. It is unbiased."""
    returns = batch.rewards.copy()
    for t in reversed(range(returns.shape[2] - 1)):
        returns[..., t] += batch.gamma * returns[..., t + 1]
    return returns


def value_baseline(batch: Batch) -> Array:
    """The reward to go minus the critic's value, `G[t] - V(s[t])`. It is always unbiased."""
    advantages: Array = reward_to_go(batch) - batch.values
    return advantages


def gae(batch: Batch, gae_lambda: float = 0.95) -> Array:
    """Generalised advantage estimation (Schulman et al., 2016).

    `A[t] = delta[t] + gamma * gae_lambda * A[t + 1]`, where `delta[t]` is the TD error. It is
    unbiased if the critic is exact or `gae_lambda` is 1.
    """
    advantages: Array = batch.rewards - batch.values
    for t in reversed(range(advantages.shape[2] - 1)):
        following = batch.values[..., t + 1] + gae_lambda * advantages[..., t + 1]
        advantages[..., t] += batch.gamma * following
    return advantages


def rloo(batch: Batch) -> Array:
    """The return minus the mean return of the group's other episodes (Kool et al., 2019).

    This is REINFORCE with a leave-one-out baseline. Without a discount, it is unbiased.
    """
    group_size = batch.rewards.shape[1]
    if group_size < 2:
        raise StbError("RLOO needs a group_size of at least 2")
    returns = batch.rewards.sum(axis=2, keepdims=True)
    others = (returns.sum(axis=1, keepdims=True) - returns) / (group_size - 1)
    return np.where(batch.mask, returns - others, 0.0)


def group_mean(batch: Batch) -> Array:
    """The return minus the group's mean return, as in Dr. GRPO (Liu et al., 2025).

    The mean includes the episode itself, which scales the gradient by `(K - 1) / K` in groups of K.
    """
    returns = batch.rewards.sum(axis=2, keepdims=True)
    return np.where(batch.mask, returns - returns.mean(axis=1, keepdims=True), 0.0)


def grpo(batch: Batch) -> Array:
    """The return, standardised within its group (Shao et al., 2024).

    It is biased, since groups whose returns vary little get more weight.
    """
    returns = batch.rewards.sum(axis=2, keepdims=True)
    centred = returns - returns.mean(axis=1, keepdims=True)
    return np.where(batch.mask, centred / (returns.std(axis=1, keepdims=True) + 1e-6), 0.0)


def grpo_length_normalised(batch: Batch) -> Array:
    """GRPO divided by the episode's length, as when the loss is a mean over each episode's steps.

    This adds a bias, since the steps of short episodes get more weight.
    """
    advantages: Array = grpo(batch) / batch.mask.sum(axis=2, keepdims=True)
    return advantages
