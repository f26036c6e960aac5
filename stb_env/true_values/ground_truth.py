"""`ground_truth`: exact policy evaluation in a game's tabular MDP."""

from __future__ import annotations

import numbers
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Unpack

import numpy as np
from numpy.typing import ArrayLike

from stb_env.errors import PolicyError, StbError
from stb_env.evaluation.arena import Arena
from stb_env.evaluation.checked_policy import CheckedPolicy
from stb_env.game.engine import engine_for
from stb_env.game.games import Game, GameLike
from stb_env.game.state_numbers import as_observations
from stb_env.game.tables import PASS
from stb_env.mdp import TabularMDP
from stb_env.policies.adapter import game_for, learnt_dense_rewards
from stb_env.stepping.settings import read_dense_reward
from stb_env.true_values.critics import Adapter, CriticLike, estimates_of
from stb_env.true_values.episodes import PolicyChain
from stb_env.true_values.estimator_error import EstimatorError
from stb_env.true_values.game_graph import Decisions, game_graph
from stb_env.true_values.gradient import Estimator, PolicyGradient
from stb_env.utils.checks import check_bool, short_repr
from stb_env.utils.policy_output import as_probabilities, to_array
from stb_env.utils.types import Array, GameKeywords, PolicyLike, Seated

_DIVERGED = 1e100
_NEGLIGIBLE_VARIANCE = 1e-24  # relative to the mean square; this much is rounding error


def ground_truth(
    policy: PolicyLike,
    game: GameLike | None = None,
    gamma: float = 1.0,
    *,
    deterministic: bool = False,
    dense_reward: bool | None = None,
    illegal: str = "raise",
    seat: int | str | None = None,
    opponents: Seated = None,
    statistics: object = None,
    progress: bool = True,
    **rules: Unpack[GameKeywords],
) -> GroundTruth:
    """Computes a policy's exact values, advantages and visit counts in every state of a game.

    Args:
        policy: anything that `evaluate` grades exactly.
        game: as for `evaluate`.
        gamma: the discount for each step of the environment, from 0 to 1.
        deterministic: whether a model or loaded agent acts greedily. By default it follows its
            stochastic policy, which is the one whose values its critic estimates.
        dense_reward: as in `gym.make`. The default is the setting of `game` if that is an
            environment, and otherwise that of the environment in which the model was trained.
        illegal: as for `evaluate`.
        seat: in a two-player game, the policy's seat: 0, 1 or `"random"`.
        opponents: in a two-player game, the other player, who is treated as part of the MDP.
        statistics: as for `evaluate`. They are also used when the same model is given as a critic.
        progress: whether slow work shows its progress on standard error.
        **rules: game keywords, which override those of `game`.

    Returns:
        The policy's exact values and related arrays.

    Raises:
        PolicyError: if the policy's output cannot be graded.
        TooLargeError: past 2,000,000 positions (boxes x rolls x standings or levels).
        StbError: for a bad keyword, a wrapper that changes the game, or more than two players.

    Examples:
        >>> import stb_env
        >>> truth = stb_env.ground_truth("random", "ShutTheBox-v0", gamma=0.9, tiles=6)
        >>> truth.q_values.shape == truth.masks.shape
        True
        >>> truth.value < truth.optimal_value
        True
    """
    if isinstance(gamma, bool) or not isinstance(gamma, numbers.Real) or not 0 <= float(gamma) <= 1:
        raise StbError(f"gamma must be a number from 0 to 1, not {short_repr(gamma)}")
    arena = Arena(game_for(policy, game), seat, opponents, illegal, dense_reward, rules)
    player = arena.checked(policy, deterministic, statistics)
    dense_reward = arena.dense_reward
    if arena.setup.dense_reward is None:
        dense_reward = read_dense_reward(bool(learnt_dense_rewards(player.policy)), arena.game)
    passed = replace(arena.setup, dense_reward=dense_reward, seating={})
    check_bool("progress", progress)
    graph = game_graph(engine_for(arena.game), arena.seat_index, dense_reward, progress)
    opponent_policy = np.empty(0)
    if seated := arena.settings.opponents:
        opponent = CheckedPolicy(seated.policies[0], player.engine, who="the opponent")
        opponent_policy = _TabularPolicy(opponent, graph.opponent).legal_probabilities
    return GroundTruth(
        arena.game,
        graph.mdp(opponent_policy),
        graph.agent.observations,
        _TabularPolicy(player, graph.agent),
        float(gamma),
        Adapter(arena.game, passed, policy if statistics is not None else None, statistics),
    )


class _TabularPolicy:
    """A policy's output for each of a player's decisions.

    The output is kept in the batches in which it came, since a deterministic policy's actions take
    far less memory than an `[S, A]` table.
    """

    def __init__(self, player: CheckedPolicy, decisions: Decisions) -> None:
        _, observations, masks, _ = decisions
        asked = np.count_nonzero(~masks[:, PASS])  # the rows after these are pass states
        starts = range(0, asked, player.batch_rows)
        parts = [slice(first, min(first + player.batch_rows, asked)) for first in starts]
        self._batches = [
            (masks[part], player.ask(observations[part], masks[part])) for part in parts
        ]
        player.confirm()
        self._batches.append((masks[asked:], masks[asked:].astype(np.float64)))
        self.legal_probabilities = np.concatenate([table[mask] for mask, table in self.tables()])

    def tables(self) -> Iterator[tuple[Array, Array]]:
        """Yields the masks and the action probabilities, both `[rows, A]`, of each batch."""
        return ((masks, as_probabilities(out, masks.shape[1])) for masks, out in self._batches)


@dataclass(frozen=True)
class CriticError:
    """How far a critic is from the exact values, weighted by the policy's visit counts.

    Attributes:
        rmse: the root mean squared error.
        bias: the mean of the estimate minus the exact value.
        explained_variance: `1 - Var[error] / Var[exact value]`, or NaN if the exact values are
            all the same.
    """

    rmse: float
    bias: float
    explained_variance: float


class GroundTruth:
    """A policy's exact values in a tabular MDP. Use `ground_truth` to make one.

    The arrays have a row for each of the `S` states (decisions) that any policy can reach. A game
    that is already over at `reset` has a row too, whose only legal action is to pass. `A` is the
    number of actions and `D` the size of an observation. Each array is computed when first read.

    Attributes:
        game: the game.
        gamma: the discount.
    """

    def __init__(
        self,
        game: Game,
        mdp: TabularMDP,
        observations: Array,
        policy: _TabularPolicy,
        gamma: float,
        adapt: Adapter,
    ) -> None:
        self.game = game
        self.gamma = gamma
        self._mdp = mdp
        self._observations = observations
        self._policy = policy
        self._adapt = adapt

    def __repr__(self) -> str:
        return (
            f"<GroundTruth of {self.game}: {len(self.values):,} decisions, "
            f"gamma={self.gamma:g}, value={self.value:.6g}>"
        )

    @cached_property
    def observations(self) -> Array:
        """float32 `[S, D]`, as the unwrapped environment gives them."""
        return self._observations.copy()  # the original belongs to a cached graph

    @cached_property
    def masks(self) -> Array:
        """bool `[S, A]`, the legal actions."""
        return self._mdp.masks.copy()

    @cached_property
    def probabilities(self) -> Array:
        """`[S, A]`, the policy's action probabilities."""
        return np.concatenate([table for _, table in self._policy.tables()])

    @cached_property
    def start_probabilities(self) -> Array:
        """`[S]`, the probability that `reset` gives each state."""
        return self._mdp.start_probabilities.copy()

    @cached_property
    def visits(self) -> Array:
        """`[S]`, the discounted occupancy measure: the sum of `gamma ** t * P(s_t = s)`."""
        return self._mdp.visits(self.gamma, self._policy.legal_probabilities)

    @cached_property
    def values(self) -> Array:
        """`[S]`, the policy's V(s): the expected discounted return from each state."""
        return np.asarray(self._node_values[self._mdp.state_nodes])

    @cached_property
    def q_values(self) -> Array:
        """`[S, A]`, the policy's Q(s, a), with minus infinity for illegal actions."""
        return self._mdp.q_values(self._node_values, self.gamma)

    @cached_property
    def advantages(self) -> Array:
        """`[S, A]`, Q(s, a) - V(s), with 0 for illegal actions."""
        return np.where(self.masks, self.q_values - self.values[:, None], 0.0)

    @cached_property
    def optimal_values(self) -> Array:
        """`[S]`, V*(s) at this `gamma`."""
        return np.asarray(self._optimal_node_values[self._mdp.state_nodes])

    @cached_property
    def optimal_q_values(self) -> Array:
        """`[S, A]`, Q*(s, a) at this `gamma`, with minus infinity for illegal actions."""
        return self._mdp.q_values(self._optimal_node_values, self.gamma)

    @cached_property
    def value(self) -> float:
        """The policy's expected discounted return from `reset`."""
        return float(self.start_probabilities @ self.values)

    @cached_property
    def optimal_value(self) -> float:
        """The optimal policy's expected discounted return from `reset`."""
        return float(self.start_probabilities @ self.optimal_values)

    @cached_property
    def return_variance(self) -> float:
        """The variance of the policy's discounted return from `reset`."""
        policy = self._policy.legal_probabilities
        variances = self._mdp.return_variances(self._node_values, self.gamma, policy)
        return float(self.start_probabilities @ (variances + (self.values - self.value) ** 2))

    def index(self, observations: ArrayLike) -> Array:
        """Finds the row of each observation in this object's arrays.

        Args:
            observations: `[..., D]`, for example from a rollout or a dataset, or the state
                numbers `[...]` of `DiscreteObservation`.

        Returns:
            int64 `[...]`.

        Raises:
            StbError: if an observation is not a decision of this game. The final observation of an
                episode is not.

        Examples:
            >>> import gymnasium as gym
            >>> import stb_env
            >>> env = gym.make("ShutTheBox-v0", tiles=6)
            >>> truth = stb_env.ground_truth("random", env)
            >>> observation, info = env.reset(seed=0)
            >>> print((truth.masks[truth.index(observation)] == info["action_mask"]).all())
            True
        """
        batch = to_array(observations)
        width = self._observations.shape[1]
        if batch.dtype.kind in "iu" and batch.ndim > 1 and batch.shape[-1] != width:
            return self.index(batch.ravel()).reshape(batch.shape)
        batch = as_observations(engine_for(self.game), batch)
        if batch.dtype.kind not in "biuf" or batch.shape[-1:] != (width,):
            raise StbError(
                f"observations of {self.game} are numbers of shape (..., {width}), "
                f"not {batch.dtype} of shape {batch.shape}"
            )
        known, order = self._sorted_keys
        keys = _as_bytes(batch.reshape(-1, width))
        places = np.minimum(np.searchsorted(known, keys), len(known) - 1)
        if len(missing := np.flatnonzero(known[places] != keys)):
            raise StbError(
                f"observation {missing[0]} is not a decision of {self.game}; leave out each "
                "episode's final observation, and undo any wrapper's changes"
            )
        return order[places].reshape(batch.shape[:-1])

    def critic_error(self, critic: CriticLike) -> CriticError:
        """Compares a critic with this policy's exact values, weighting the states by `visits`.

        Q-values are compared with `q_values`, and each action is weighted by its probability.

        Args:
            critic: an SB3 model, an agent or other object with `values` or `q_values`, a function
                of `(observations, masks)` or of observations alone, or an array. It gives `[S]`
                values or `[S, A]` Q-values, in the environment's units of reward.

        Returns:
            The critic's exact error.

        Raises:
            PolicyError: if it gives no estimates, or they have another shape or are not finite.

        Examples:
            >>> import stb_env
            >>> truth = stb_env.ground_truth("random", tiles=6)
            >>> round(truth.critic_error(truth.values + 2).bias, 6)
            2.0
        """
        estimates = estimates_of(critic, self._adapt, self._observations, self._mdp.masks)
        exact = self.values
        weights = self.visits
        if estimates.ndim == 2:
            exact = self.q_values
            weights = weights[:, None] * self.probabilities * self.masks
        visited = weights > 0
        exact = exact[visited]
        errors = estimates[visited] - exact
        _check_finite(errors)

        if np.abs(errors).max(initial=0) > _DIVERGED:  # their squares would overflow
            raise PolicyError(f"the critic has diverged: it gives {np.abs(errors).max():.3g}")

        def mean(terms: Array) -> float:
            return float(np.average(terms, weights=weights[visited]))

        bias = mean(errors)
        variance = mean((exact - mean(exact)) ** 2)
        varies = variance > _NEGLIGIBLE_VARIANCE * mean(exact**2)
        explained = 1 - mean((errors - bias) ** 2) / variance if varies else np.nan
        return CriticError(mean(errors**2) ** 0.5, bias, explained)

    def estimator_error(
        self,
        estimator: Estimator,
        group_size: int = 8,
        critic: CriticLike | None = None,
        seed: int = 0,
        *,
        episodes: int | None = None,
        groups: int | None = None,
    ) -> EstimatorError:
        """Measures an advantage estimator's bias and variance against the exact policy gradient.

        The gradient is that of `value`, with respect to one logit for each state and action. The
        estimate weights each step's log-probability by `gamma ** t` times its advantage.

        Args:
            estimator: a function that takes a `stb_env.estimators.Batch` and returns advantages,
                `[groups, group_size, steps]`, as a numpy, torch or JAX array. What it returns
                after an episode's end is ignored. It may overwrite the batch.
            group_size: the number of episodes that share a first state.
            critic: what gives `batch.values`, as for `critic_error`. Q-values are averaged over
                the policy's actions. The default is the exact values.
            seed: for the episodes. The same seed gives every estimator the same ones.
            episodes: how many to sample, rounded up to a multiple of 64 batches. The default is
                enough for about a million steps.
            groups: the number of groups in a batch, which matters only if the estimator normalises
                over the whole batch. By default a batch has up to about 16,000 steps.

        Returns:
            The verdict, and the cosine, scale and variance of the estimated gradient.

        Raises:
            PolicyError: if the policy has no gradient that this many episodes can measure, or the
                critic's output is not valid.
            StbError: if the estimator's output has another shape or is not finite.
            TooLargeError: if a batch would have more than 524,288 steps.

        Examples:
            >>> import stb_env
            >>> def group_mean(batch):
            ...     returns = batch.rewards.sum(axis=2, keepdims=True)
            ...     return (returns - returns.mean(axis=1, keepdims=True)) * batch.mask
            >>> truth = stb_env.ground_truth("random", tiles=6, dense_reward=True)
            >>> error = truth.estimator_error(group_mean, group_size=2)
            >>> error.verdict, round(error.scale, 1)
            ('scaled', 0.5)
        """
        chain = PolicyChain(self._mdp, self._policy.tables())
        gradient = PolicyGradient(chain, self._policy.legal_probabilities, self.gamma)
        values = self._node_values[self._mdp.state_nodes]
        if critic is not None:
            values = estimates_of(critic, self._adapt, self._observations, self._mdp.masks)
            if values.ndim == 2:
                q_values = values[chain.states, chain.actions]
                values = chain.sum_by_state(chain.probabilities * q_values)
            _check_finite(values[self.visits > 0])
        return gradient.measure(estimator, values, group_size, groups, episodes, seed)

    @cached_property
    def _node_values(self) -> Array:
        return self._mdp.node_values(self.gamma, self._policy.legal_probabilities)

    @cached_property
    def _optimal_node_values(self) -> Array:
        return self._mdp.node_values(self.gamma)

    @cached_property
    def _sorted_keys(self) -> tuple[Array, Array]:
        """The observations as sorted byte strings, and the row of each."""
        return np.unique(_as_bytes(self._observations), return_index=True)


def _check_finite(estimates: Array) -> None:
    if not np.isfinite(estimates).all():
        raise PolicyError("the critic gave NaN or infinity in a state that the policy visits")


def _as_bytes(observations: Array) -> Array:
    """Returns each row as one byte string, so that rows can be sorted and searched."""
    rows = np.ascontiguousarray(observations, np.float32) + np.float32(0)  # -0.0 becomes 0.0
    return rows.view(f"V{rows.itemsize * rows.shape[1]}").ravel()
