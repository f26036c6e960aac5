"""The Bellman solver for tabular MDPs, compared with dense linear algebra."""

import numpy as np
import pytest

from stb_env.mdp import TabularMDP

STATES, ACTIONS = 6, 3


def random_mdp(seed):
    """An MDP with cycles and random rewards, and its dense transition and reward arrays."""
    generator = np.random.default_rng(seed)
    masks = generator.random((STATES, ACTIONS)) < 0.6
    masks[:, seed % ACTIONS] = True
    # The last of each action's outcomes ends the episode.
    probabilities = generator.dirichlet(np.ones(STATES + 1), masks.shape)
    rewards = generator.normal(size=probabilities.shape)
    transitions = [
        {
            action: [
                (probabilities[state, action, to], to, rewards[state, action, to], to == STATES)
                for to in range(STATES + 1)
            ]
            for action in np.flatnonzero(masks[state])
        }
        for state in range(STATES)
    ]
    mdp = TabularMDP.from_transitions(transitions, ACTIONS)
    return mdp, probabilities[..., :STATES], (probabilities * rewards).sum(axis=2)


@pytest.mark.parametrize(("seed", "gamma"), [(0, 1.0), (1, 0.9), (2, 0.0)])
def test_values_and_visits_equal_a_linear_solve(seed, gamma):
    mdp, dynamics, rewards = random_mdp(seed)
    policy = np.random.default_rng(seed).random(mdp.masks.shape) * mdp.masks
    policy /= policy.sum(axis=1, keepdims=True)
    inverse = np.linalg.inv(np.eye(STATES) - gamma * np.einsum("sa,sat->st", policy, dynamics))
    values = inverse @ (policy * rewards).sum(axis=1)

    q_values = mdp.q_values(mdp.node_values(gamma, policy[mdp.masks]), gamma)
    expected = np.where(mdp.masks, rewards + gamma * dynamics @ values, -np.inf)
    np.testing.assert_allclose(q_values, expected)
    np.testing.assert_allclose(mdp.visits(gamma, policy[mdp.masks]), inverse.mean(axis=0))


def test_optimal_values_satisfy_the_bellman_optimality_equation():
    mdp, dynamics, rewards = random_mdp(3)
    q_values = mdp.q_values(mdp.node_values(0.9), 0.9)
    backup = rewards + 0.9 * dynamics @ q_values.max(axis=1)
    np.testing.assert_allclose(q_values[mdp.masks], backup[mdp.masks])
