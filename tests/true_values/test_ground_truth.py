"""`ground_truth`, compared with the solver, with simulation and with known identities."""

import runpy
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest

import stb_env
from helpers import GAMBLING, MATCH, ROUNDS, SOLITAIRE, assert_agrees, choose, linear_policy
from reference import random_rules
from stb_env import StbError, evaluate, ground_truth
from stb_env.errors import PolicyError, TooLargeError
from stb_env.wrappers import DiscreteObservation

EXAMPLES = Path(__file__).parents[2] / "examples"
NINE, LEVELS = "ShutTheBox-v0", "ShutTheBoxLevels-v0"
ONE_TURN = [(NINE, random_rules(seed)) for seed in range(24)]
LONGER = [
    (LEVELS, {"tiles": 5, "levels": 7, "start_level": 3, "out_of_box": 0.2}),
    (LEVELS, {"tiles": [1, 1, 2], "levels": 60}),
    (NINE, {"tiles": 5, "points": [7, 1, 18, 3, 14], "objective": "score"}),
    (SOLITAIRE, {"tiles": 5, "limit": 12, "out_of_box": 0.25}),
    (SOLITAIRE, {"tiles": 3, "limit": 9}),
    (MATCH, {"tiles": 4, "limit": 8, "seat": "random"}),
    (ROUNDS, {"tiles": 4, "rounds": 2, "seat": 1, "opponents": "random", "shut_wins": True}),
    (GAMBLING, {"tiles": 3, "limit": 8, "stack": 3, "seat": "random", "opponents": "random"}),
]


def random_linear_policy(game, keywords, seed=0, **how):
    return linear_policy(gym.make(game, **keywords), seed, stochastic=True, **how)


def play(policy, game, keywords, gamma, truth, episodes=4000):
    """Each episode's discounted return, and its discounted sum of a random feature of the rows."""
    envs = gym.make_vec(game, episodes, autoreset_mode="Disabled", **keywords)
    observations, info = envs.reset(seed=1)
    generator = np.random.default_rng(0)
    feature = generator.random(len(truth.values))
    returns, seen, live, weight = 0.0, np.zeros(episodes), np.ones(episodes, bool), 1.0
    while live.any():
        rows = truth.index(observations[live])
        np.testing.assert_array_equal(truth.masks[rows], info["action_mask"][live])
        seen[live] += weight * feature[rows]
        actions = choose(policy, observations, info["action_mask"], generator)
        observations, rewards, terminated, truncated, info = envs.step(actions)
        returns, live = returns + weight * rewards * live, live & ~(terminated | truncated)
        weight *= gamma
    return returns, seen, feature


@pytest.mark.parametrize(("game", "keywords"), ONE_TURN + LONGER)
def test_values_equal_the_solvers(game, keywords):
    policy = random_linear_policy(game, keywords)
    truth, report = ground_truth(policy, game, **keywords), evaluate(policy, game, **keywords)
    assert truth.value == pytest.approx(report.value, rel=1e-10, abs=1e-11)
    assert truth.optimal_value == pytest.approx(report.optimal_value, rel=1e-10, abs=1e-11)
    assert len(np.unique(truth.observations, axis=0)) == len(truth.observations)
    if game in (NINE, SOLITAIRE):
        exact = stb_env.solve(game, **keywords).q_values(truth.observations)
        np.testing.assert_allclose(truth.optimal_q_values, exact, rtol=1e-10, atol=1e-11)


@pytest.mark.parametrize("case", range(len(ONE_TURN + LONGER)))
def test_discounted_values_visits_and_variance_equal_simulation(case):
    game, keywords = (ONE_TURN + LONGER)[case]
    gamma = (1.0, 0.9, 0.5, 0.0)[case % 4] if game == NINE else 0.8
    if game in (NINE, LEVELS) and keywords.get("objective") != "shut" and case % 3 == 0:
        keywords = keywords | {"dense_reward": True}
    illegal = ("raise", "forfeit", "nearest", "forfeit", "raise")[case % 5]
    keywords = keywords | {"illegal": illegal}
    policy = random_linear_policy(game, keywords, case, masked=illegal == "raise")
    truth = ground_truth(policy, game, gamma, **keywords)
    returns, seen, feature = play(policy, game, keywords, gamma, truth)
    assert_agrees(returns, truth.value)
    assert_agrees((returns - truth.value) ** 2, truth.return_variance)
    assert_agrees(seen, truth.visits @ feature)


@pytest.mark.parametrize(("game", "keywords"), ONE_TURN[:8] + LONGER)
@pytest.mark.parametrize("gamma", [1.0, 0.7])
def test_performance_difference_lemma(game, keywords, gamma):
    old, new = (
        ground_truth(random_linear_policy(game, keywords, seed), game, gamma, **keywords)
        for seed in (1, 2)
    )
    gain = new.visits @ (new.probabilities * old.advantages).sum(axis=1)
    scale = np.abs(old.values).max()
    assert gain == pytest.approx(new.value - old.value, abs=1e-12 * scale)

    def greedy(observations, masks):
        return old.optimal_q_values[old.index(observations)].argmax(axis=1)

    best = ground_truth(greedy, game, gamma, **keywords)
    np.testing.assert_allclose(best.values, old.optimal_values, atol=1e-12 * scale)
    assert best.advantages.max() <= 1e-12 * scale


def test_the_exact_gradient_equals_finite_differences_of_evaluate():
    rules, env = {"tiles": 6, "out_of_box": 0.2}, gym.make(NINE, tiles=6)
    shape = env.observation_space.shape[0], env.action_space.n
    weights, direction = np.random.default_rng(0).normal(size=(2, *shape))

    def softmax(weights):
        def policy(observations, masks):
            scores = np.exp(observations @ weights) * masks
            return scores / scores.sum(axis=1, keepdims=True)

        return policy

    truth = ground_truth(softmax(weights), **rules)
    gradient = truth.observations.T @ (
        truth.visits[:, None] * truth.probabilities * truth.advantages
    )
    up, down = (evaluate(softmax(weights + h * direction), **rules).value for h in (1e-5, -1e-5))
    assert (gradient * direction).sum() == pytest.approx((up - down) / 2e-5, rel=1e-6)


def test_values_converge_in_a_game_with_long_cycles():
    rules = {"tiles": 7, "out_of_box": 0.99}
    truth, report = ground_truth("random", **rules), evaluate("random", **rules)
    assert truth.visits.sum() > 500
    assert (truth.value, truth.optimal_value) == pytest.approx(
        (report.value, report.optimal_value), abs=1e-8
    )


def test_critic_error_accepts_functions_arrays_and_agents():
    truth = ground_truth("random", tiles=6, gamma=0.9)

    def shifted(observations):
        return truth.values[truth.index(observations), None] + 2

    class Agent:
        def q_values(self, observations, masks):
            return truth.q_values[truth.index(observations)] + 2

    for critic in (shifted, lambda o, masks: shifted(o)[:, 0], truth.values + 2, Agent()):
        error = truth.critic_error(critic)
        assert (error.rmse, error.bias, error.explained_variance) == pytest.approx((2, 2, 1))
    assert truth.critic_error(truth.values / 2).explained_variance == pytest.approx(0.75)
    wrong_at_first = truth.values + (truth.start_probabilities > 0)
    assert truth.critic_error(wrong_at_first).bias == pytest.approx(1 / truth.visits.sum())
    for bad, cause in (
        ("random", "a critic is"),
        (np.zeros(3), "shape"),
        (truth.values * np.nan, "NaN"),
    ):
        with pytest.raises(PolicyError, match=cause):
            truth.critic_error(bad)


def test_an_sb3_model_gives_its_stochastic_policy_and_its_critic():
    import torch
    from sb3_contrib import MaskablePPO

    model = MaskablePPO("MlpPolicy", gym.make(NINE, tiles=5), seed=0)
    truth = ground_truth(model)
    assert truth.value == pytest.approx(evaluate(model, deterministic=False).value)
    assert truth.value != pytest.approx(evaluate(model).value)
    values = model.policy.predict_values(torch.as_tensor(truth.observations))
    assert truth.critic_error(model).rmse == pytest.approx(truth.critic_error(values).rmse)


def test_an_environment_gives_its_reward_and_its_wrappers():
    env = DiscreteObservation(gym.make(NINE, tiles=5, dense_reward=True))
    truth = ground_truth(lambda states, masks: masks.argmax(axis=1), env)
    assert truth.value == pytest.approx(evaluate(lambda _, m: m.argmax(axis=1), tiles=5).value + 15)
    table = np.zeros(env.observation_space.n)
    table[env.transform_batch(truth.observations, truth.masks)] = truth.values
    assert truth.critic_error(lambda states: table[states]).rmse == 0


@pytest.mark.parametrize(
    ("keywords", "error", "cause"),
    [
        ({"game": "ShutTheBox24-v0"}, TooLargeError, "2,000,000 positions"),
        ({"game": MATCH}, TooLargeError, "2,000,000 positions"),
        ({"game": LEVELS}, TooLargeError, "levels=355 or fewer, start_level=1000000000"),
        ({"game": MATCH, "players": 3}, StbError, "one or two players"),
        ({"game": SOLITAIRE, "dense_reward": True}, StbError, "dense_reward"),
        ({"gamma": 1.5}, StbError, "gamma"),
        ({"gamma": float("nan")}, StbError, "gamma"),
        ({"tile": 5}, StbError, "tiles"),
    ],
)
def test_refusals_name_the_cause(keywords, error, cause):
    with pytest.raises(error, match=cause):
        ground_truth("random", **keywords)


def test_index_keeps_the_batchs_shape_and_refuses_unknown_observations():
    truth = ground_truth("random", tiles=6)
    rows = np.array([[5, 0, 7], [9, 9, 2]])
    np.testing.assert_array_equal(truth.index(truth.observations[rows].astype(float)), rows)
    assert truth.index(truth.observations[4]) == 4
    with pytest.raises(StbError, match="observation 1 is not a decision"):
        truth.index([truth.observations[0], 0 * truth.observations[0]])
    with pytest.raises(StbError, match="shape"):
        truth.index(np.zeros((2, 3)))


@pytest.mark.parametrize("seed", range(12))
def test_value_iteration_on_p_may_ignore_the_terminated_flag(seed):
    rules = random_rules(seed)
    dense = rules["objective"] == "score" and seed % 2 == 0
    env = DiscreteObservation(gym.make(NINE, dense_reward=dense, **rules))
    P, actions = env.unwrapped.P, env.action_space.n
    entries = [(s * actions + a, *entry) for s in P for a in P[s] for entry in P[s][a]]
    pair, probability, following, reward, terminated = map(np.array, zip(*entries, strict=True))
    for end in set(following[terminated].tolist()):
        assert all(row == [(1.0, end, 0.0, True)] for row in env.P[end].values())
    values = np.zeros(len(P))
    for _ in range(400):
        q_values = np.bincount(pair, probability * (reward + values[following]))
        values = q_values.reshape(len(P), actions).max(axis=1)
    exact = ground_truth("random", env).optimal_value
    assert env.unwrapped.initial_state_distrib @ values == pytest.approx(exact)


@pytest.mark.parametrize("illegal", ["forfeit", "nearest"])
def test_p_lists_every_step_that_the_environment_takes(illegal):
    env = DiscreteObservation(gym.make(NINE, tiles=6, dense_reward=True, illegal=illegal))
    env.action_space.seed(0)
    state, _ = env.reset(seed=0)
    for _ in range(300):
        action = env.action_space.sample()
        following, reward, terminated, _, _ = env.step(action)
        assert (following, reward, terminated) in [entry[1:] for entry in env.P[state][action]]
        state = env.reset()[0] if terminated else following


@pytest.mark.slow
def test_the_gradient_example_finds_the_known_biases(monkeypatch):
    monkeypatch.setattr("sys.argv", ["policy_gradient.py"])
    errors = runpy.run_path(str(EXAMPLES / "policy_gradient.py"))["errors"]
    assert errors["GAE, lambda 0"].cosine > 0.999 > errors["GAE, lambda 0, poor critic"].cosine
    # A mean that includes the episode itself shrinks the gradient by one part in eight.
    assert errors["group mean"].scale == pytest.approx(7 / 8, abs=0.02)
    assert errors["reward to go"].variance > errors["RLOO"].variance
