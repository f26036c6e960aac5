"""Samples the policy gradient that an advantage estimator gives, next to the exact gradient.

The gradient has one entry for each *choice*: the logit of an action that the policy may take in a
state. A step with advantage `A` adds `gamma ** t * A * (onehot(action) - probabilities)` to the
entries of its state, and a group's gradient is the mean of its episodes' sums.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from stb_env.errors import PolicyError, StbError, TooLargeError
from stb_env.true_values.episodes import Episodes, PolicyChain
from stb_env.true_values.estimator_error import SAMPLES, EstimatorError, compare
from stb_env.utils.checks import check_int, short_repr
from stb_env.utils.policy_output import to_array
from stb_env.utils.types import Array

MAX_EPISODES = 10**9
MAX_BATCH_STEPS = 2**19
_DEFAULT_STEPS = 1_000_000
_DEFAULT_BATCH_STEPS = 2**14
_MAX_DIMENSIONS = 2**16
_MAX_ADVANTAGE = 1e50  # fourth powers of the gradient must not overflow
_MAX_SCALE_ERROR = 0.2
_NEGLIGIBLE_ADVANTAGE = 1e-10  # relative to the largest Q-value; this much is rounding error


@dataclass
class Batch:
    """Groups of complete episodes, as an advantage estimator receives them.

    Every array has shape `[groups, group_size, steps]`, and is zero after an episode's end. The
    episodes of a group start in the same state and are otherwise independent.

    Attributes:
        rewards: the reward that follows each action.
        mask: bool, true for the steps that were played.
        values: the critic's value of the state in which each action was taken.
        log_probs: the policy's log-probability of each action.
        states: int64, the row of each state in the arrays of the `GroundTruth`.
        actions: int64.
        gamma: the discount.
    """

    rewards: Array
    mask: Array
    values: Array
    log_probs: Array
    states: Array
    actions: Array
    gamma: float


Estimator = Callable[[Batch], object]
"""A function that returns a batch's advantages, `[groups, group_size, steps]`."""


class PolicyGradient:
    """The exact gradient of a policy's value, and the means to sample estimates of it.

    Args:
        chain: the policy in its MDP.
        policy: the probabilities of the legal actions, as `TabularMDP` takes them.
        gamma: the discount.

    Raises:
        PolicyError: if the gradient is zero.
    """

    def __init__(self, chain: PolicyChain, policy: Array, gamma: float) -> None:
        mdp = chain.mdp
        probabilities = chain.probabilities
        q_values = chain.q_values(mdp.node_values(gamma, policy), gamma)
        advantages = q_values - chain.sum_by_state(probabilities * q_values)[chain.states]
        advantages[np.abs(advantages) <= _NEGLIGIBLE_ADVANTAGE * np.abs(q_values).max()] = 0
        exact = mdp.visits(gamma, policy)[chain.states] * probabilities * advantages
        self._length = float(np.linalg.norm(exact))
        if not self._length:
            raise PolicyError(
                "the policy has no gradient to measure: it is deterministic, or all the actions "
                "that it takes in a state are equally good; pass a stochastic one, such as 'random'"
            )
        self._chain = chain
        self._gamma = gamma
        self._direction = exact / self._length
        self._log_probs = np.log(probabilities)
        self._squared_probabilities = chain.sum_by_state(probabilities**2)
        self._episode_steps = float(mdp.visits(1.0, policy).sum())

        # The variance of one episode's scale if the advantages were exact, roughly.
        centre = chain.sum_by_state(probabilities * self._direction)[chain.states]
        step_scales = advantages * (self._direction - centre) / self._length
        frequencies = mdp.visits(gamma**2, policy)[chain.states] * probabilities
        self._ideal_variance = float(frequencies @ step_scales**2)

    def measure(
        self,
        estimator: Estimator,
        values: Array,
        group_size: int,
        groups: int | None,
        episodes: int | None,
        seed: int,
    ) -> EstimatorError:
        """Does the work of `GroundTruth.estimator_error`, with the critic's `values`, `[S]`."""
        if not callable(estimator):
            raise StbError(f"an estimator is a function of a batch, not {short_repr(estimator)}")
        group_size = check_int("group_size", group_size, 1, MAX_BATCH_STEPS)
        groups, batches = self._plan(group_size, groups, episodes)
        generator = np.random.default_rng(check_int("seed", seed, 0))
        chain = self._chain
        size = len(chain.states)
        # To bound memory, a long residual is folded up with random signs (a count sketch). That
        # keeps a mean of zero at zero, and changes squared lengths by less than about 1%.
        folded = np.arange(size) % _MAX_DIMENSIONS
        signs = generator.choice([-1.0, 1.0], size)
        scales = np.zeros(SAMPLES)
        residuals = np.zeros((SAMPLES, min(size, _MAX_DIMENSIONS)))
        mean_square = 0.0
        for sample in range(SAMPLES):
            totals = np.zeros(size)
            for _ in range(batches):
                played = chain.sample(groups, group_size, generator)
                weights = self._step_weights(estimator, played, values, group_size)
                np.add.at(totals, played.choices, weights / (groups * batches))
                squares = self._sum_of_squares(played, weights, group_size)
                mean_square += squares / (groups * batches * SAMPLES)
            gradient = totals - chain.probabilities * chain.sum_by_state(totals)[chain.states]
            scales[sample] = gradient @ self._direction
            residual = gradient - scales[sample] * self._direction
            residuals[sample] = np.bincount(folded, signs * residual)
        episodes = SAMPLES * batches * groups * group_size
        return compare(scales, residuals, mean_square, episodes, generator)

    def _plan(self, group_size: int, groups: int | None, episodes: int | None) -> tuple[int, int]:
        """Returns the number of groups in a batch, and the number of batches in a sample."""
        if episodes is None:
            episodes = math.ceil(_DEFAULT_STEPS / self._episode_steps)
        episodes = check_int("episodes", episodes, 1, MAX_EPISODES)
        sample_groups = math.ceil(episodes / (SAMPLES * group_size))
        group_steps = group_size * self._episode_steps
        if groups is None:
            batches = math.ceil(sample_groups * group_steps / _DEFAULT_BATCH_STEPS)
            groups = math.ceil(sample_groups / batches)
        groups = check_int("groups", groups, 1, MAX_BATCH_STEPS)
        if groups * group_steps > MAX_BATCH_STEPS:
            raise TooLargeError(
                f"a batch may have {MAX_BATCH_STEPS:,} steps, but groups={groups:,} and "
                f"group_size={group_size:,} give about {groups * group_steps:,.0f}"
            )
        batches = math.ceil(sample_groups / groups)
        needed = self._ideal_variance / _MAX_SCALE_ERROR**2
        if SAMPLES * batches * groups * group_size < needed:
            raise PolicyError(
                f"the policy has no gradient to measure in {episodes:,} episodes, since it comes "
                f"from rare actions or states; pass at least episodes={needed:,.0f}, or a policy "
                "that explores more"
            )
        return groups, batches

    def _step_weights(
        self, estimator: Estimator, played: Episodes, values: Array, group_size: int
    ) -> Array:
        """Returns `gamma ** t * A / group_size` for each step, over the exact gradient's length."""
        mask = np.arange(played.lengths.max()) < played.lengths.reshape(-1, group_size, 1)
        places = np.flatnonzero(mask)

        def padded(by_step: Array) -> Array:
            array = np.zeros(mask.size, by_step.dtype)
            array[places] = by_step
            return array.reshape(mask.shape)

        # Nothing in the batch is read again here, so the estimator is free to overwrite it.
        states = self._chain.states[played.choices]
        batch = Batch(
            rewards=padded(played.rewards),
            mask=mask.copy(),
            values=padded(values[states]),
            log_probs=padded(self._log_probs[played.choices]),
            states=padded(states),
            actions=padded(self._chain.actions[played.choices]),
            gamma=self._gamma,
        )
        advantages = _checked(estimator(batch), mask)
        discounts = self._gamma ** np.arange(mask.shape[2]) / (group_size * self._length)
        return np.asarray(advantages * discounts[places % mask.shape[2]])

    def _sum_of_squares(self, played: Episodes, weights: Array, group_size: int) -> float:
        """Returns the sum of the groups' squared gradient lengths, without a vector for each.

        In one state, a group's gradient is `w - sum(w) * probabilities`, where `w` holds the total
        weight of each action. Its square is expanded into three terms.
        """
        chain = self._chain
        group = (np.arange(len(played.lengths)) // group_size).repeat(played.lengths)
        keys = group * len(chain.states) + played.choices
        order = keys.argsort()  # by group, then state, then action
        choices = played.choices[order]
        weights = weights[order]
        states = chain.states[choices]
        new_choice = np.flatnonzero(np.diff(keys[order], prepend=-1))
        new_state = np.flatnonzero(np.diff(group * len(chain.states) + states, prepend=-1))
        by_choice = np.add.reduceat(weights, new_choice)
        by_state = np.add.reduceat(weights, new_state)
        overlap = np.add.reduceat(weights * chain.probabilities[choices], new_state)
        spread = by_state * self._squared_probabilities[states[new_state]]
        return float((by_choice**2).sum() + (by_state * (spread - 2 * overlap)).sum())


def _checked(output: object, mask: Array) -> Array:
    """Returns the advantages of the steps that were played. Those of the padding are ignored."""
    try:
        array = to_array(output)
    except (TypeError, ValueError, RuntimeError):
        array = np.empty(0, object)
    if array.dtype.kind not in "biuf":
        raise StbError(
            f"the estimator returned {short_repr(output)}; expected one numpy, torch or JAX array "
            "of float32 or float64 advantages"
        )
    if array.shape != mask.shape:
        raise StbError(
            f"the estimator returned shape {array.shape}; expected {mask.shape}, which is [groups, "
            "group_size, steps]. Multiply by batch.mask to give an episode's advantage to its steps"
        )
    advantages = array[mask].astype(np.float64)
    if not np.abs(advantages).max() <= _MAX_ADVANTAGE:
        raise StbError(
            f"the estimator returned NaN, infinity or more than {_MAX_ADVANTAGE:g} for a step that "
            "was played; does it divide by the standard deviation of equal returns?"
        )
    return advantages
