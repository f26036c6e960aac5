"""A finite Markov decision process (MDP) as a sparse graph, and its Bellman solver.

The graph has three kinds of node:

- A *state*, where the agent acts. It has one edge for each legal action, in ascending order.
- A *chance node*, whose edges are random outcomes. Several may lie between two states.
- A *terminal node*, which has no edges.

Chance nodes keep the graph small: all actions that lead to the same random event share one node,
where a transition matrix would repeat its outcomes for each of them. One step of the MDP goes from
a state to the next state, and its reward is the sum over the edges on the way.
"""

from __future__ import annotations

from collections import deque
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from stb_env.errors import TooLargeError
from stb_env.utils.jit import kernel_unless_small
from stb_env.utils.types import Array

Transition = tuple[float, int, float, bool]
"""`(probability, next state, reward, terminated)`, as in FrozenLake's `P`."""

_PLAIN_SWEEPS = 100
_MAX_SWEEPS = 2_000
_ANDERSON_HISTORY = 8
_TOLERANCE = 2e-15  # relative to the largest value
_ROUNDED_PROBABILITY = 1e-14  # probabilities that sum to 1 may miss it by this much


@kernel_unless_small(lambda targets: len(targets))
def _sweep(
    offsets: Array,
    targets: Array,
    slopes: Array,
    edge_terms: Array,
    node_terms: Array,
    maximises: Array,
    values: Array,
) -> None:
    """Updates `values` in place, from the last node to the first."""
    for node in range(len(values) - 1, -1, -1):
        total = 0.0
        best = -np.inf
        for edge in range(offsets[node], offsets[node + 1]):
            term = edge_terms[edge] + slopes[edge] * values[targets[edge]]
            total += term
            best = max(best, term)
        values[node] = node_terms[node] + (best if maximises[node] else total)


class SparseGraph:
    """A directed graph in compressed sparse row form.

    Args:
        degrees: `[nodes]`, the number of edges that leave each node.
        targets: `[edges]`, the node that each edge leads to. Edges are sorted by their source.

    Attributes:
        offsets: `[nodes + 1]`. The edges of node `n` are `offsets[n]` to `offsets[n + 1] - 1`.
        sources: `[edges]`, the node that each edge leaves.
    """

    def __init__(self, degrees: Array, targets: Array) -> None:
        self.size = len(degrees)
        self.degrees = degrees
        self.targets = targets
        self.offsets = np.r_[0, degrees.cumsum()]
        self.sources = np.repeat(np.arange(self.size), degrees)

    def solve(self, slopes: Array, edge_terms: Array, node_terms: Array, maximises: Array) -> Array:
        """Solves `v[n] = node_terms[n] + sum over n's edges of (edge_terms + slopes * v[target])`.

        A node for which `maximises` is true takes the maximum instead of the sum. The method is
        Gauss-Seidel iteration, which is exact after one sweep if every edge leads to a later node.
        If it converges slowly because of cycles, Anderson acceleration is added.
        """
        values = np.zeros(self.size)
        iterates: deque[Array] = deque(maxlen=_ANDERSON_HISTORY)
        residuals: deque[Array] = deque(maxlen=_ANDERSON_HISTORY)
        for sweep in range(_MAX_SWEEPS):
            previous = values.copy()
            _sweep(self.offsets, self.targets, slopes, edge_terms, node_terms, maximises, values)
            residual = values - previous
            if np.abs(residual).max() <= _TOLERANCE * np.abs(values).max():
                return values
            if sweep >= _PLAIN_SWEEPS:
                iterates.append(values)
                residuals.append(residual)
                weights = np.linalg.lstsq(np.diff(residuals, axis=0).T, residual)[0]
                values = values - weights @ np.diff(iterates, axis=0)
        raise TooLargeError(
            f"episodes can be so long that the values do not converge in {_MAX_SWEEPS:,} sweeps"
        )

    def occupancy(self, weights: Array, initial: Array) -> Array:
        """Returns each node's expected visit count, given edge probabilities and a distribution
        over first nodes. This is the equation of `solve` on the reversed graph."""
        graph, order = self._reversed
        no_maximum = np.zeros(self.size, np.bool_)
        visits = graph.solve(weights[order], np.zeros(len(order)), initial[::-1].copy(), no_maximum)
        return visits[::-1]

    @cached_property
    def _reversed(self) -> tuple[SparseGraph, Array]:
        """The graph with its edges and its node numbers reversed, and its edges' old numbers."""
        order = np.argsort(-self.targets, kind="stable")
        degrees = np.bincount(self.targets, minlength=self.size)[::-1]
        return SparseGraph(degrees, self.size - 1 - self.sources[order]), order


@dataclass(frozen=True, eq=False)
class TabularMDP:
    """An MDP with `S` states and `A` actions.

    Its methods take a policy as the probabilities of the legal actions alone, `table[masks]`, since
    a full `[S, A]` table may not fit in memory. Any probability that is missing from a state is
    that of an illegal action, which ends the episode.

    Attributes:
        graph: the nodes and edges, as the module describes them.
        rewards: `[edges]`.
        probabilities: `[edges]`, those of the random outcomes. They are 0 for actions.
        state_nodes: `[S]`, the node of each state, in ascending order.
        masks: bool `[S, A]`, the legal actions.
        start_probabilities: `[S]`, the distribution of the first state.
        illegal_rewards: `[S]`, the reward for an illegal action.
    """

    graph: SparseGraph
    rewards: Array
    probabilities: Array
    state_nodes: Array
    masks: Array
    start_probabilities: Array
    illegal_rewards: Array

    @classmethod
    def from_transitions(
        cls, transitions: Sequence[Mapping[int, Sequence[Transition]]], n_actions: int
    ) -> TabularMDP:
        """Builds an MDP in which episodes start in a uniformly random state.

        Args:
            transitions: `transitions[state][action]` lists the outcomes of each legal action.
                Every state needs a legal action.
            n_actions: the size of the action space.

        Examples:
            >>> from stb_env.mdp import TabularMDP
            >>> gamble = [(0.5, 1, 0.0, False), (0.5, 0, -1.0, True)]
            >>> choice = {0: [(1.0, 0, 1.0, True)], 1: gamble}
            >>> mdp = TabularMDP.from_transitions([choice, {0: [(1.0, 0, 8.0, True)]}], 2)
            >>> mdp.q_values(mdp.node_values(gamma=0.5), gamma=0.5).tolist()
            [[1.0, 1.5], [8.0, -inf]]
        """
        n_states = len(transitions)
        masks = np.array([[action in row for action in range(n_actions)] for row in transitions])
        # The states come first, then a chance node for each legal action, then the terminal node.
        by_action = [row[action] for row in transitions for action in sorted(row)]
        terminal = n_states + len(by_action)
        edges = [(0.0, node, 0.0, False) for node in range(n_states, terminal)]
        edges += [outcome for outcomes in by_action for outcome in outcomes]
        probabilities, targets, rewards, terminated = map(np.array, zip(*edges, strict=True))
        degrees = np.array([*map(len, transitions), *map(len, by_action), 0])
        graph = SparseGraph(degrees, np.where(terminated, terminal, targets))
        start = np.full(n_states, 1 / n_states)
        return cls(graph, rewards, probabilities, np.arange(n_states), masks, start, 0 * start)

    def node_values(self, gamma: float, policy: Array | None = None) -> Array:
        """Solves the Bellman equation of a policy or, for None, the Bellman optimality equation.

        Returns:
            `[nodes]`, the expected return from each node. V is the part at `state_nodes`.
        """
        if policy is not None:
            return self._expected_sum(policy, self.rewards, self.illegal_rewards, gamma)
        weights = self.probabilities + self._is_action
        slopes = weights * self._discounts(gamma)
        no_terms = np.zeros(self.graph.size)
        return self.graph.solve(slopes, weights * self.rewards, no_terms, self.is_state)

    def q_values(self, node_values: Array, gamma: float) -> Array:
        """Returns Q, `[S, A]`, from `node_values`. It is minus infinity for illegal actions."""
        table = np.full(self.masks.shape, -np.inf)
        table[self.masks] = self._edge_values(node_values, gamma)[self._is_action]
        return table

    def visits(self, gamma: float, policy: Array) -> Array:
        """Returns the discounted occupancy measure, `[S]`: the sum of `gamma ** t * P(s_t = s)`."""
        initial = np.zeros(self.graph.size)
        initial[self.state_nodes] = self.start_probabilities
        return self.graph.occupancy(self.edge_weights(gamma * policy), initial)[self.state_nodes]

    def return_variances(self, node_values: Array, gamma: float, policy: Array) -> Array:
        """Returns `[S]`, the variance of the return from each state, given the policy's values.

        The variance obeys a Bellman equation too, with squared TD errors as its rewards and
        `gamma ** 2` as its discount.
        """
        errors = self._edge_values(node_values, gamma) - node_values[self.graph.sources]
        illegal_errors = self.illegal_rewards - node_values[self.state_nodes]
        return self._expected_sum(policy, errors**2, illegal_errors**2, gamma**2)[self.state_nodes]

    def edge_weights(self, policy: Array) -> Array:
        """Returns `[edges]`, the probability of following each edge from its source."""
        weights = self.probabilities.copy()
        weights[self._is_action] = policy
        return weights

    @cached_property
    def is_state(self) -> Array:
        """bool `[nodes]`."""
        return np.bincount(self.state_nodes, minlength=self.graph.size) > 0

    @cached_property
    def _is_action(self) -> Array:
        """bool `[edges]`."""
        return np.asarray(self.is_state[self.graph.sources])

    def _discounts(self, gamma: float) -> Array:
        """A step ends on arrival at the next state, so only the edges into states discount."""
        return np.asarray(np.where(self.is_state, gamma, 1.0)[self.graph.targets])

    def _edge_values(self, node_values: Array, gamma: float) -> Array:
        return np.asarray(self.rewards + self._discounts(gamma) * node_values[self.graph.targets])

    def _expected_sum(
        self, policy: Array, by_edge: Array, if_illegal: Array, gamma: float
    ) -> Array:
        """Returns `[nodes]`, the policy's expected discounted sum of these per-step quantities."""
        graph = self.graph
        weights = self.edge_weights(policy)
        illegal = 1 - np.bincount(graph.sources, weights, graph.size)[self.state_nodes]
        illegal[illegal < _ROUNDED_PROBABILITY] = 0
        node_terms = np.bincount(self.state_nodes, illegal * if_illegal, graph.size)
        slopes = weights * self._discounts(gamma)
        return graph.solve(slopes, weights * by_edge, node_terms, np.zeros(graph.size, np.bool_))
