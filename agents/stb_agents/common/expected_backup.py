"""Replaces the sampled target of an action by its expectation over the next roll.

The target of Q(s, a) is

    sum over rolls that allow a move of  P(roll) * gamma * V(next state)
    + P(any other outcome) * U(ending)

The first term is computed from the rules and the dice. The other outcomes end the turn, and what
follows depends on the opponents, so their value U is learnt from sampled steps. U sees the totals
but not the tiles, so it averages many samples, and its noise hardly affects how moves are ranked.
"""

from collections.abc import Callable

import numpy as np
import torch
from torch.nn import functional

from stb_agents.common.legal import LegalPairs
from stb_agents.common.networks import AfterstatePolicy
from stb_agents.common.stepping import Step
from stb_agents.common.tensors import to_numpy
from stb_env import lookahead
from stb_env.utils.types import Array


def expected_step(
    policy: AfterstatePolicy,
    state_values: Callable[[Array, LegalPairs], Array],
    gamma: float,
    observations: Array,
    actions: Array,
    step: Step,
) -> Step:
    """Makes one update of U, and returns `step` as a terminal step whose reward is the target.

    A learner then regresses Q(s, a) on that target, with no change to its own update.

    Args:
        policy: it holds U, the optimiser and the scale of the returns.
        state_values: gives V(s) in the network's units.
        gamma: the discount.
        observations: `[N, D]`, before the step.
        actions: `[N]`.
        step: what the environments returned.
    """
    terminated = step.dones.copy()
    if step.truncated:
        terminated[step.truncated.rows] = False
    scale = policy.return_scale
    # The first few episodes to end may all score about the same, far from 0.
    scale.fit_once(step.rewards, terminated, gamma, include_zero=True)
    if not scale.scale:  # too few episodes have ended to know the units
        return step
    ahead = lookahead(observations, actions, policy.game)
    count = len(actions)
    ending_values = policy.network.ending_values(
        torch.as_tensor(ahead.endings, device=policy.device)
    )
    ending_values = ending_values[:, 0]

    legal = LegalPairs(ahead.rows, ahead.actions, np.flatnonzero(np.diff(ahead.rows, prepend=-1)))
    values = state_values(ahead.observations, legal) if len(legal.rows) else 0.0
    targets = gamma * np.bincount(ahead.parents, ahead.probabilities * values, count)
    targets += (1 - np.bincount(ahead.parents, ahead.probabilities, count)) * to_numpy(
        ending_values
    )

    listed = (ahead.observations == step.observations[ahead.parents]).all(axis=1)
    other = ~step.dones & (np.bincount(ahead.parents, listed, count) == 0)
    samples = scale.normalize(step.rewards, terminated)
    if other.any():
        legal = LegalPairs.from_masks(step.masks[other])
        samples[other] += gamma * state_values(step.observations[other], legal)
    if (rows := other | terminated).any():
        wanted = torch.as_tensor(samples[rows], dtype=torch.float32, device=policy.device)
        policy.optimizer.zero_grad()
        functional.mse_loss(ending_values[rows], wanted).backward()  # type: ignore[no-untyped-call]
        policy.optimizer.step()
    return Step(step.observations, step.masks, scale.denormalize(targets), np.ones(count, np.bool_))
