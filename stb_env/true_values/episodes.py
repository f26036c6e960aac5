"""Samples a policy's episodes from a tabular MDP.

A *choice* is a pair of a state and an action to which the policy gives a positive probability.
Arrays of shape `[C]` have one entry for each choice, sorted by state.
"""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from stb_env.mdp import TabularMDP
from stb_env.utils.jit import kernel
from stb_env.utils.types import Array


@kernel
def _walk(
    first_edges: Array,
    degrees: Array,
    probabilities: Array,
    targets: Array,
    edge_rewards: Array,
    n_choices: int,
    starts: Array,
    uniforms: Array,
    lengths: Array,
    choices: Array,
    rewards: Array,
) -> bool:
    """Walks from each of `starts` to a terminal node, and fills the last three (zeroed) arrays.

    Edges numbered below `n_choices` are the policy's choices. Each edge uses one of `uniforms`;
    the result is False if they run out.
    """
    used = 0
    step = -1
    for episode in range(len(starts)):
        node = starts[episode]
        while degrees[node]:
            if used == len(uniforms):
                return False
            uniform = uniforms[used]
            used += 1
            edge = first_edges[node]
            last_edge = edge + degrees[node] - 1
            while edge < last_edge and uniform >= probabilities[edge]:
                uniform -= probabilities[edge]
                edge += 1
            if edge < n_choices:
                step += 1
                choices[step] = edge
                lengths[episode] += 1
            rewards[step] += edge_rewards[edge]
            node = targets[edge]
    return True


class Episodes(NamedTuple):
    """The length of each episode, and the choice and reward of each step, episode by episode."""

    lengths: Array
    choices: Array
    rewards: Array


class PolicyChain:
    """The Markov chain that results from following a policy in an MDP.

    Args:
        mdp: the MDP.
        tables: the masks and the policy's probabilities, both `[rows, A]`, for all states in order.

    Attributes:
        states, actions, probabilities: `[C]`, which describe each choice.
    """

    def __init__(self, mdp: TabularMDP, tables: Iterable[tuple[Array, Array]]) -> None:
        parts = []
        for masks, table in tables:
            chosen = table > 0
            legal_rank = np.where(masks, masks.cumsum(axis=1) - 1, -1)
            parts.append(
                (chosen.sum(axis=1), chosen.nonzero()[1], table[chosen], legal_rank[chosen])
            )
        counts, self.actions, self.probabilities, ranks = map(
            np.concatenate, zip(*parts, strict=True)
        )
        self.states = np.repeat(np.arange(len(counts)), counts)
        self.mdp = mdp

        # Each state's edges are replaced by its choices. An illegal one leads to a terminal node.
        graph = mdp.graph
        edges = graph.offsets[mdp.state_nodes[self.states]] + ranks
        targets = np.where(ranks < 0, graph.degrees.argmin(), graph.targets[edges])
        rewards = np.where(ranks < 0, mdp.illegal_rewards[self.states], mdp.rewards[edges])
        first_edges = graph.offsets[:-1] + len(edges)
        first_edges[mdp.state_nodes] = counts.cumsum() - counts
        degrees = graph.degrees.copy()
        degrees[mdp.state_nodes] = counts
        self._targets = targets
        self._rewards = rewards
        self._graph_arrays = (
            first_edges,
            degrees,
            np.r_[self.probabilities, mdp.probabilities],
            np.r_[targets, graph.targets],
            np.r_[rewards, mdp.rewards],
        )
        self._start_states = np.flatnonzero(mdp.start_probabilities)

    def q_values(self, node_values: Array, gamma: float) -> Array:
        """Returns `[C]`, the Q-value of each choice, given the policy's values of the nodes."""
        discounts = np.where(self.mdp.is_state[self._targets], gamma, 1.0)
        return np.asarray(self._rewards + discounts * node_values[self._targets])

    def sum_by_state(self, terms: Array) -> Array:
        """Sums `[C]` terms over the choices of each state, which gives `[S]`."""
        return np.bincount(self.states, terms)

    def sample(self, groups: int, group_size: int, generator: np.random.Generator) -> Episodes:
        """Samples groups of episodes. Those of a group share their first state and nothing else."""
        states = self._start_states
        firsts = generator.choice(states, groups, p=self.mdp.start_probabilities[states])
        starts = self.mdp.state_nodes[firsts].repeat(group_size)
        uniforms = generator.random(8 * len(starts))
        while True:
            lengths = np.zeros(len(starts), np.int64)
            choices = np.zeros(len(uniforms), np.int64)
            rewards = np.zeros(len(uniforms))
            outputs = lengths, choices, rewards
            if _walk(*self._graph_arrays, len(self.states), starts, uniforms, *outputs):
                steps = lengths.sum()
                return Episodes(lengths, choices[:steps], rewards[:steps])
            # Starting again with new numbers would favour short episodes, so these are extended.
            uniforms = np.r_[uniforms, generator.random(len(uniforms))]
