"""Replaces the sampled target of an action by its expectation over the next roll.

The target of Q(s, a) is

    sum over rolls that allow a move of  P(roll) * gamma * V(next state)
    + P(any other outcome) * U(ending)

The first term is computed from the rules and the dice. The other outcomes end the turn, and what
follows depends on the opponents, so their value U is learnt from sampled steps. U sees the totals
but not the tiles, so it averages many samples, and its noise hardly affects how moves are ranked.
"""

from collections.abc import Callable, Iterator
from functools import partial
from math import comb

import numpy as np
import torch
from torch.nn import functional

from stb_agents.common.agent import space_sizes
from stb_agents.common.batches import LegalPairs
from stb_agents.common.networks import AfterstatePolicy, ReturnScale
from stb_agents.common.stepping import Step
from stb_env import Game, Lookahead, lookahead
from stb_env.utils.types import Array

StateValues = Callable[[Array, LegalPairs], Array]
"""Gives V(s) for observations and their legal actions, on the normalised return scale."""

_NUMBERS_IN_A_PART = 2**23
_GAP_WEIGHT = 3.0
_HUBER_DELTA = 0.03
_LEAST_PROBABILITY = 1e-6


@torch.no_grad()
def expected_targets(
    policy: AfterstatePolicy,
    state_values: StateValues,
    gamma: float,
    observations: Array,
    actions: Array,
) -> Array:
    """Returns the targets `[N]` of `N` actions, on the normalised return scale."""
    targets = np.empty(len(actions))
    for part, ahead in _look_ahead(policy.game, observations, actions):
        count = len(ahead.endings)
        goes_on = np.bincount(ahead.parents, ahead.probabilities, count)
        ending_values = policy.return_scale.values(_score_endings(policy, ahead.endings))
        targets[part] = (1 - goes_on) * ending_values
        if len(ahead.rows):
            first = np.flatnonzero(np.diff(ahead.rows, prepend=-1))
            values = state_values(ahead.observations, LegalPairs(ahead.rows, ahead.actions, first))
            targets[part] += gamma * np.bincount(ahead.parents, ahead.probabilities * values, count)
    return targets


def update_ending_values(
    policy: AfterstatePolicy,
    state_values: StateValues,
    gamma: float,
    observations: Array,
    actions: Array,
    step: Step,
    updates: int,
) -> None:
    """Updates U with `updates` minibatches of those actions of a step whose turn did not go on."""
    terminated, following, masks = step.dones.copy(), step.observations.copy(), step.masks.copy()
    if final := step.truncated:
        terminated[final.rows] = False
        following[final.rows], masks[final.rows] = final.observations, final.masks
    scale = policy.return_scale
    # The first few episodes to end may all score about the same, far from 0.
    scale.fit_once(step.rewards, terminated, gamma, include_zero=True)
    if not scale.scale:  # too few episodes have ended to know the units
        return
    ended = np.ones(len(actions), np.bool_)
    endings = []
    for part, ahead in _look_ahead(policy.game, observations, actions):
        is_next = (ahead.observations == following[part][ahead.parents]).all(axis=1)
        ended[part][ahead.parents[is_next]] = False
        endings.append(ahead.endings)
    ended |= terminated
    samples = scale.normalize(step.rewards, terminated)
    if (later := ended & ~terminated).any():
        legal = LegalPairs.from_masks(masks[later])
        samples[later] += gamma * state_values(following[later], legal)
    inputs = np.concatenate(endings)[ended]
    samples = samples[ended]
    for first in range(min(updates, len(samples))):
        scores = _score_endings(policy, inputs[first::updates])
        policy.optimizer.zero_grad()
        scale.loss(scores, samples[first::updates]).backward()  # type: ignore[no-untyped-call]
        policy.optimizer.step()


def ranking_loss(
    scale: ReturnScale, scores: torch.Tensor, targets: Array, rows: Array
) -> torch.Tensor:
    """Returns the Huber loss of the values, and of the gaps between them, which decide the policy.

    These targets have no noise, so the loss need not be a square to learn a mean. A square would
    spend the network on the few states whose value jumps, and leave the others imprecise.

    Args:
        scale: it says what the scores mean.
        scores: `[P]`, the network's outputs for `P` actions.
        targets: `[P]`, their expected targets.
        rows: `[P]`, their states, in ascending order.
    """
    wanted = scores.new_tensor(targets)
    weights = torch.ones_like(wanted)
    loss = scores.new_zeros(())
    if scale.logistic:
        # The Huber loss alone ignores the shut box, from which all small probabilities derive.
        loss = scale.loss(scores, targets)
        # An error in the log-odds costs less where the result is nearly certain.
        weights = (4 * wanted * (1 - wanted)).clamp(min=0).sqrt()
        wanted = wanted.logit(_LEAST_PROBABILITY)
    gap_weights = (weights[1:] + weights[:-1]) / 2 * scores.new_tensor(np.diff(rows) == 0)
    huber = partial(functional.huber_loss, reduction="none", delta=_HUBER_DELTA)
    of_values = weights @ huber(scores, wanted)
    of_gaps = gap_weights @ huber(scores.diff(), wanted.diff())
    return loss + (of_values + _GAP_WEIGHT * of_gaps) / len(rows)


def _score_endings(policy: AfterstatePolicy, endings: Array) -> torch.Tensor:
    scores: torch.Tensor = policy.network.ending_values(policy.as_tensors(endings))
    return scores[:, 0]


def _look_ahead(
    game: Game, observations: Array, actions: Array
) -> Iterator[tuple[slice, Lookahead]]:
    """Lists the outcomes of a batch in parts, so that its size does not determine the memory."""
    rules = game.rules
    rolls = rules.dice * rules.sides
    if rules.flip == "thai":  # the faces matter, and not only their total
        rolls = comb(rules.dice + rules.sides, rules.dice)
    size, moves = space_sizes(game)
    length = max(_NUMBERS_IN_A_PART // ((rolls + moves) * size), 1)
    for start in range(0, len(actions), length):
        part = slice(start, start + length)
        yield part, lookahead(observations[part], actions[part], game)
