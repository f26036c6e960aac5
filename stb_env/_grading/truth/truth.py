"""`ground_truth` and what it returns."""

from __future__ import annotations

import numbers
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from stb_env._envs.settings import read_dense_reward
from stb_env._game.games import Game
from stb_env._game.tables import PASS
from stb_env._grading.checked_policy import CheckedPolicy
from stb_env._grading.evaluator import Evaluator
from stb_env._grading.truth.critics import Adapt, estimates_of
from stb_env._grading.truth.process import Decisions, Process, process_for
from stb_env._grading.truth.sweeps import settle
from stb_env._policies.adapted import learnt_dense_rewards
from stb_env._policies.adapter import game_for
from stb_env._support.checks import short_repr
from stb_env._support.policy_output import as_probabilities, to_array
from stb_env._support.types import Array
from stb_env.errors import PolicyError, StbError

_ROUNDING = 1e-24  # of a squared value


def ground_truth(
    policy: Any,
    game: Any = None,
    gamma: float = 1.0,
    *,
    deterministic: bool = False,
    dense_reward: bool | None = None,
    illegal: str = "raise",
    seat: int | str | None = None,
    opponents: Any = None,
    statistics: Any = None,
    progress: bool = True,
    **rules: Any,
) -> GroundTruth:
    """Works out a policy's exact values at every decision of a game.

    Args:
        policy: anything that `evaluate` grades exactly.
        game: as for `evaluate`.
        gamma: the discount for each step of the environment, from 0 to 1.
        deterministic: whether a model or loaded agent plays greedily. By default it plays its own
            stochastic policy, which is the one that its critic estimates.
        dense_reward: as in `gym.make`; by default that of `game` if it is an environment, and
            otherwise that of a model's own.
        illegal: as for `evaluate`.
        seat: at a table, 0, 1 or `"random"`.
        opponents: at a table, the other player, who is then part of the game.
        statistics: as for `evaluate`. They serve the same model as a critic, too.
        progress: whether slow work shows progress on standard error.
        **rules: keywords laid over `game`.

    Returns:
        The values, visits and advantages.

    Raises:
        PolicyError: if the policy's answers cannot be graded.
        TooLargeError: past 2,000,000 positions (boxes x rolls x standings or levels).
        StbError: for a bad keyword, a wrapper that changes the game, or more than two players.
    """
    if isinstance(gamma, bool) or not isinstance(gamma, numbers.Real) or not 0 <= float(gamma) <= 1:
        raise StbError(f"gamma must be a number from 0 to 1, not {short_repr(gamma)}")
    evaluator = Evaluator(
        game_for(policy, game),
        seat=seat,
        opponents=opponents,
        illegal=illegal,
        progress=progress,
        **rules,
    )
    player, of_game = evaluator._checked(policy, deterministic, statistics), evaluator._reading
    if dense_reward is None:
        dense_reward = of_game.dense_reward if of_game.game else learnt_dense_rewards(player.policy)
    dense = read_dense_reward(dense_reward, evaluator.game)
    process = process_for(evaluator.game, evaluator._seat, dense, progress)
    chances = process.chance.copy()
    if seated := evaluator._settings.opponents:
        opponent = CheckedPolicy(seated.policies[0], process.engine, who="the opponent")
        chances[process.other.edges] = _edge_chances(_answers(opponent, process.other))
    answers = _answers(player, process.own)
    return GroundTruth(
        process,
        chances,
        answers,
        float(gamma),
        lambda model: (
            evaluator._checked(model, False, statistics if model is policy else None).policy
        ),
    )


_Answers = list[tuple[Array, Array]]  # for each batch, the masks and what the policy said


def _answers(player: CheckedPolicy, decisions: Decisions) -> _Answers:
    parts = list(_batches(len(decisions.masks), player.batch_rows))
    observations, masks = decisions.observations, decisions.masks
    answers = [(masks[part], player.ask(observations[part], masks[part])) for part in parts]
    player.confirm()
    return answers


def _batches(rows: int, size: int) -> Iterator[slice]:
    return (slice(first, first + size) for first in range(0, rows, size))


def _tables(answers: _Answers) -> Iterator[tuple[Array, Array]]:
    """Masks and chances, a batch at a time, since all at once may not fit in memory."""
    return ((masks, as_probabilities(answer, masks.shape[1])) for masks, answer in answers)


def _edge_chances(answers: _Answers) -> Array:
    return np.concatenate([np.empty(0), *(chances[masks] for masks, chances in _tables(answers))])


@dataclass(frozen=True)
class CriticError:
    """How far a critic is from the exact values, weighted by the policy's visits.

    Attributes:
        rmse: the root of the mean squared error.
        bias: the mean of the estimate less the truth.
        explained_variance: 1 less the error's variance over the truth's; NaN if the truth has none.
    """

    rmse: float
    bias: float
    explained_variance: float


class GroundTruth:
    """A policy's exact values, from `ground_truth`.

    There is a row for each of the `S` decisions that any play can reach. A game that is over at
    `reset` has one too, whose only action is to pass. Arrays are worked out when first read.

    Attributes:
        game: the game.
        gamma: the discount.
    """

    def __init__(
        self, process: Process, chances: Array, answers: _Answers, gamma: float, adapt: Adapt
    ) -> None:
        self.game: Game = process.engine.game
        self.gamma = gamma
        self._process, self._answers, self._adapt = process, answers, adapt
        self._others_chances = chances  # by edge; 0 for the policy's own
        self._chances = chances.copy()
        self._chances[process.own.edges] = _edge_chances(answers)
        self._decides = np.zeros(len(process.first) - 1, np.bool_)
        self._decides[process.own.nodes] = True
        # A step ends on arriving at the next decision, so that is where the discount falls.
        self._discounts = np.where(self._decides, gamma, 1.0)[process.target]
        self._pass_observations, self._pass_edges, self._pass_rows = process.passes
        self._pass_rewards = np.zeros(len(self._pass_observations))
        self._pass_rewards[self._pass_rows] = process.reward[self._pass_edges]

    def __repr__(self) -> str:
        return (
            f"<GroundTruth of {self.game}: {len(self.values):,} decisions, "
            f"gamma={self.gamma:g}, value={self.value:.6g}>"
        )

    @cached_property
    def observations(self) -> Array:
        """float32 `[S, D]`, as the plain environment gives them."""
        return np.concatenate([self._process.own.observations, self._pass_observations])

    @cached_property
    def masks(self) -> Array:
        """bool `[S, A]`."""
        masks = self._process.own.masks
        passing = np.zeros((len(self._pass_rewards), masks.shape[1]), np.bool_)
        passing[:, PASS] = True
        return np.concatenate([masks, passing])

    @cached_property
    def probabilities(self) -> Array:
        """`[S, A]`: the policy's."""
        batches = [chances for _, chances in _tables(self._answers)]
        passing = self.masks[len(self._process.own.nodes) :]
        return np.concatenate([*batches, passing], dtype=np.float64)

    @cached_property
    def start_probabilities(self) -> Array:
        """`[S]`: the chance that `reset` gives this decision."""
        process = self._process
        opening = process.visits(self._others_chances)
        edges, rows = self._pass_edges, len(self._pass_rewards)
        ended = opening[process.source[edges]] * self._chances[edges]
        return np.append(opening[process.own.nodes], np.bincount(self._pass_rows, ended, rows))

    @cached_property
    def visits(self) -> Array:
        """`[S]`: the expected sum of `gamma ** t` over the steps `t` at this decision."""
        process = self._process
        leaving = np.where(self._decides, self.gamma, 1.0)[process.source]
        visits = process.visits(self._chances * leaving)[process.own.nodes]
        return np.append(visits, self.start_probabilities[len(visits) :])

    @cached_property
    def values(self) -> Array:
        """`[S]`: V, the expected discounted return from here."""
        return self._by_row(self._node_values)

    @cached_property
    def q_values(self) -> Array:
        """`[S, A]`: Q, for this action and the policy after it; minus infinity where illegal."""
        return self._by_action(self._node_values)

    @cached_property
    def advantages(self) -> Array:
        """`[S, A]`: Q less V; 0 where illegal."""
        return np.where(self.masks, self.q_values - self.values[:, None], 0.0)

    @cached_property
    def optimal_values(self) -> Array:
        """`[S]`: V of the best policy at this `gamma`."""
        return self._by_row(self._optimal_node_values)

    @cached_property
    def optimal_q_values(self) -> Array:
        """`[S, A]`: Q of the best policy at this `gamma`; minus infinity where illegal."""
        return self._by_action(self._optimal_node_values)

    @cached_property
    def value(self) -> float:
        """The expected discounted return from `reset`."""
        return float(self.start_probabilities @ self.values)

    @cached_property
    def optimal_value(self) -> float:
        """The best expected discounted return from `reset`."""
        return float(self.start_probabilities @ self.optimal_values)

    @cached_property
    def return_variance(self) -> float:
        """The variance of the discounted return from `reset`."""
        process, values = self._process, self._node_values
        surprises = self._edge_values(values) - values[process.source]
        forfeits = (process.forfeits - values[process.own.nodes]) ** 2
        variances = self._expected(surprises**2, forfeits, self._discounts**2)[process.own.nodes]
        spread = (self.values - self.value) ** 2
        spread[: len(variances)] += variances
        return float(self.start_probabilities @ spread)

    def index(self, observations: Any) -> Array:
        """Finds the rows of observations.

        Args:
            observations: `[..., D]`, from a rollout or a dataset.

        Returns:
            int64 `[...]`.

        Raises:
            StbError: if one is not a decision of this game. An episode's last observation is not.
        """
        batch, width = to_array(observations), self._process.engine.observation_size
        if batch.dtype.kind not in "biuf" or batch.shape[-1:] != (width,):
            raise StbError(
                f"observations of {self.game} are numbers of shape (..., {width}), "
                f"not {batch.dtype} of shape {batch.shape}"
            )
        (known, order), keys = self._sorted_keys, _keys(batch.reshape(-1, width))
        places = np.minimum(np.searchsorted(known, keys), len(known) - 1)
        if len(missing := np.flatnonzero(known[places] != keys)):
            raise StbError(
                f"observation {missing[0]} is not a decision of {self.game}; leave out each "
                "episode's last observation, and any wrapper's changes"
            )
        return order[places].reshape(batch.shape[:-1])

    def critic_error(self, critic: Any) -> CriticError:
        """Holds a critic against this policy's values, weighted by `visits`.

        Q-values are held against `q_values`, with each action weighted by its probability.

        Args:
            critic: an SB3 model, an agent or other object with `values` or `q_values`, a function
                of `(observations, masks)` or of observations alone, or an array. It gives `[S]`
                values or `[S, A]` Q-values, in the environment's units of reward.

        Returns:
            Its exact error.

        Raises:
            PolicyError: if it has no estimates, or they have another shape or are not finite.
        """
        estimates = estimates_of(critic, self._adapt, self.observations, self.masks)
        truth, weights = self.values, self.visits
        if estimates.ndim == 2:
            truth, weights = self.q_values, weights[:, None] * self.probabilities * self.masks
        met = weights > 0
        errors, truth, weights = estimates[met] - truth[met], truth[met], weights[met]
        if not np.isfinite(errors).all():
            raise PolicyError(
                "the critic gave NaN or infinity for a decision that the policy meets"
            )

        def mean(terms: Array) -> float:
            return float(np.average(terms, weights=weights))

        bias, spread = mean(errors), mean((truth - mean(truth)) ** 2)
        varies = spread > _ROUNDING * mean(truth**2)
        explained = 1 - mean((errors - bias) ** 2) / spread if varies else np.nan
        return CriticError(mean(errors**2) ** 0.5, bias, explained)

    @cached_property
    def _node_values(self) -> Array:
        return self._expected(self._process.reward, self._process.forfeits, self._discounts)

    @cached_property
    def _optimal_node_values(self) -> Array:
        process = self._process
        weights = self._others_chances + self._decides[process.source]
        slopes, constants = weights * self._discounts, weights * process.reward
        return settle(process.first, process.target, slopes, constants, self._decides)

    @cached_property
    def _sorted_keys(self) -> tuple[Array, Array]:
        keys = _keys(np.concatenate([self._process.own.observations, self._pass_observations]))
        order = np.argsort(keys)
        return keys[order], order

    def _expected(self, by_edge: Array, on_forfeit: Array, discounts: Array) -> Array:
        """By node, the policy's expected discounted sum of these."""
        process, constants = self._process, self._chances * by_edge
        illegal = [chances.sum(axis=1, where=~masks) for masks, chances in _tables(self._answers)]
        constants[process.first[process.own.nodes]] += np.concatenate([[], *illegal]) * on_forfeit
        return settle(process.first, process.target, self._chances * discounts, constants)

    def _edge_values(self, node_values: Array) -> Array:
        return np.asarray(
            self._process.reward + self._discounts * node_values[self._process.target]
        )

    def _by_row(self, node_values: Array) -> Array:
        return np.append(node_values[self._process.own.nodes], self._pass_rewards)

    def _by_action(self, node_values: Array) -> Array:
        table = np.full(self.masks.shape, -np.inf)
        legal = self._edge_values(node_values)[self._process.own.edges]
        table[self.masks] = np.r_[legal, self._pass_rewards]
        return table


def _keys(observations: Array) -> Array:
    rows = np.ascontiguousarray(observations, np.float32) + np.float32(0)  # -0.0 becomes 0.0
    return rows.view(f"V{rows.itemsize * rows.shape[1]}").ravel()
