import json

import gymnasium as gym
import numpy as np
import pytest

import stb_env
from helpers import (
    GAMBLING,
    MATCH,
    ROUNDS,
    SOLITAIRE,
    Z,
    assert_agrees,
    linear_policy,
    vector_returns,
)
from reference import random_rules
from stb_env import StbError, evaluate, overestimation, policies, solve
from stb_env.errors import PolicyError
from stb_env.wrappers import MaskInObservation

NINE = "ShutTheBox-v0"
NOISE = np.random.default_rng(0)
SMALL = {"tiles": 5, "sides": 3}
SMALL_GAMES = [
    (SOLITAIRE, SMALL | {"limit": 12, "one_die": "may_low_tiles", "out_of_box": 0.1}),
    (MATCH, SMALL | {"limit": 10, "seat": 1, "opponents": "random"}),
    (ROUNDS, SMALL | {"rounds": 2, "seat": "random"}),
    (GAMBLING, SMALL | {"limit": 10, "stack": 3, "opponents": "fewest-tiles"}),
]
CASES = [(NINE, random_rules(seed)) for seed in range(16)] + SMALL_GAMES


def first_legal(observations, masks):
    return masks.argmax(axis=1)


@pytest.mark.parametrize(
    ("stochastic", "masked"),
    [(False, True), pytest.param(True, True, marks=pytest.mark.slow), (True, False)],
)
@pytest.mark.parametrize(("game", "keywords"), CASES, ids=str)
def test_grade_agrees_with_play_and_its_costs_add_up(game, keywords, stochastic, masked):
    env = gym.make(game, **keywords)
    policy = linear_policy(env, stochastic=stochastic, masked=masked)
    report = evaluate(policy, env, illegal="raise" if masked else "forfeit")
    assert_agrees(vector_returns(policy, game, 3000, **keywords), report.value)
    costs = [mistake.cost for mistake in report.mistakes]
    assert sum(costs) == pytest.approx(report.regret, abs=1e-11 * max(1, abs(report.value)))
    assert costs == sorted(costs, reverse=True)
    if game == NINE and keywords["objective"] == "score":
        mean_score = sum(score * p for score, p in report.score_distribution.items())
        assert mean_score == pytest.approx(-report.value)
    assert (report.illegal_probability == 0) == masked


@pytest.mark.parametrize(
    ("game", "keywords"),
    [(NINE, random_rules(s)) for s in range(8)]
    + [SMALL_GAMES[0], (GAMBLING, SMALL | {"limit": 10, "stack": 3})],
    ids=str,
)
def test_mistakes_can_be_looked_up_in_the_solution(game, keywords):
    solution = solve(game, **keywords)
    for mistake in evaluate("random", game, **keywords).mistakes[::7]:
        turn = (
            {} if mistake.standing.get("betting") else {"open": mistake.open, "roll": mistake.roll}
        )
        ranked = solution.rank_actions(**turn, **mistake.standing)
        assert ranked[0][0] == mistake.best_action_name
        assert ranked[0][1] - dict(ranked)[mistake.action_name] == pytest.approx(mistake.loss)


def test_a_mistakes_visits_and_cost_are_those_of_a_count_by_hand():
    """With a 3 on the full box, shutting the 3 is worth -20/9, and shutting 1 and 2 is worth -2/3.

    The 1 and 2 then go at once on a 3; on a 1 or a 2, the other goes one time in three.
    """
    rules = {"tiles": 3, "dice": 1, "sides": 3, "points": [5, 5, 1]}
    (mistake,) = evaluate("fewest-tiles", **rules).mistakes
    assert (mistake.action_name, mistake.best_action_name) == ("shut 3", "shut 1 2")
    assert (mistake.visits, mistake.cost) == pytest.approx((1 / 3, (20 / 9 - 2 / 3) / 3))


def test_the_score_distribution_gives_the_value_and_the_chance_to_shut():
    report = evaluate("fewest-tiles")
    assert sum(-s * p for s, p in report.score_distribution.items()) == pytest.approx(report.value)
    assert report.shut_probability == report.score_distribution[0]
    assert report.shut_probability == pytest.approx(
        evaluate("fewest-tiles", objective="shut").value
    )
    assert json.loads(json.dumps(report.to_dict(3)))["unlisted_cost"] > 0


def test_perfect_play_has_no_mistakes():
    report = evaluate(solve().policy.__call__)
    assert report.regret < 1e-13 and report.mistakes == []


@pytest.mark.parametrize("name", ["random", "highest-first", "fewest-tiles", "optimal"])
@pytest.mark.parametrize("seed", range(6))
def test_the_compiled_path_of_a_fixed_policy_equals_calling_it(name, seed):
    rules = random_rules(seed)
    called = evaluate(policies.make(name, **rules).__call__, **rules)
    assert evaluate(name, **rules).score_distribution == pytest.approx(called.score_distribution)


def test_a_big_game_keeps_its_top_mistakes_and_is_asked_only_about_what_it_reaches():
    rules, asked = {"tiles": 16, "dice": 3}, set()
    thumb = policies.make("fewest-tiles", **rules)

    def watched(observations, masks):
        assert len(masks) <= 2**15
        asked.update((observations[:, :16] @ 2.0 ** np.arange(16)).tolist())
        return thumb(observations, masks)

    report = evaluate(watched, **rules)
    assert report.mistakes == evaluate(thumb, **rules).mistakes
    assert len(report.mistakes) == 1000
    assert 0 < report.unlisted_cost < report.regret
    assert 2**16 - 2 not in asked  # three dice cannot shut the 1 alone


@pytest.mark.parametrize("stochastic", [False, True])
@pytest.mark.parametrize(("game", "keywords"), CASES[12:], ids=str)
def test_the_grade_under_nearest_agrees_with_play(game, keywords, stochastic):
    env = gym.make(game, illegal="nearest", **keywords)
    scores = linear_policy(env, stochastic=stochastic)

    def unmasked(observations, masks):
        return scores(observations, np.ones_like(masks))

    report = evaluate(unmasked, env)
    assert report == evaluate(unmasked, game, illegal="nearest", **keywords)
    assert_agrees(vector_returns(unmasked, game, 3000, illegal="nearest", **keywords), report.value)


def test_the_best_constant_action_under_nearest_has_a_regret_of_one():
    evaluator = stb_env.Evaluator(illegal="nearest")
    constants = (lambda _, masks, a=action: np.full(len(masks), a) for action in range(63))
    best = min(evaluator.evaluate(policy, mistakes=False).regret for policy in constants)
    assert best == pytest.approx(1.0, abs=0.05)


def test_a_policy_that_beats_the_solver_is_an_error(monkeypatch):
    rules = {"tiles": 4, "sides": 2}
    monkeypatch.setattr(solve(**rules)._values, "_cache", solve(**rules)._values._cache - 5)
    with pytest.raises(StbError, match="the solver is wrong"):
        evaluate(first_legal, **rules)


@pytest.mark.parametrize(
    ("rules", "rule_of_thumb", "one_step"),
    [
        ({}, 0.018, 0.001),
        ({"points": range(9, 0, -1)}, 1.06, 0.21),  # that is fewest-tiles; highest-first has 1.04
        ({"points": [7, 1, 18, 3, 14, 5, 16, 2, 9]}, 0.41, 0.14),
    ],
)
def test_hardness_agrees_with_an_independent_solver(rules, rule_of_thumb, one_step):
    found = stb_env.hardness(**rules)
    assert (found.rule_of_thumb, found.one_step) == pytest.approx(
        (rule_of_thumb, one_step), rel=0.04, abs=5e-4
    )


def test_hardness_counts_decisions_and_gaps():
    """Of the boxes 123, 23, 13, 12, 1, 2 and 3, only the full one has a choice, at a roll of 3."""
    found = stb_env.hardness(tiles=3, dice=1, sides=3)
    (_, best), (_, worse) = solve(tiles=3, dice=1, sides=3).rank_moves(roll=3)
    assert (found.decisions, found.mean_legal_moves) == (13, pytest.approx(14 / 13))
    assert found.smallest_gap == found.median_gap == pytest.approx(best - worse)
    assert stb_env.hardness(tiles=2).one_step is None


def test_illegal_probability_counts_the_opening_pass():
    rules = {"tiles": [2, 12]}
    shut_two = evaluate(lambda o, m: np.full(len(m), 1), illegal="forfeit", **rules)
    assert shut_two.illegal_probability == pytest.approx(35 / 36 + 1 / 36**2)
    with pytest.raises(PolicyError, match=r'illegal action 1.*illegal="forfeit"'):
        evaluate(lambda o, m: np.where(m[:, 0], 1, m.argmax(axis=1)), **rules)


@pytest.mark.parametrize(("game", "keywords"), [(NINE, {}), *SMALL_GAMES], ids=str)
def test_the_estimate_is_marked_and_covers_the_exact_regret(game, keywords):
    exact = evaluate("random", game, **keywords)
    estimate = evaluate("random", game, episodes=4000, **keywords)
    low, high = estimate.interval
    assert (exact.exact, estimate.exact, estimate.episodes) == (True, False, 4000)
    assert abs(estimate.regret - exact.regret) < (high - low) / 2 * Z / 1.96
    assert estimate.optimal_value == exact.optimal_value


def test_the_estimate_is_far_less_noisy_than_returns():
    low, high = evaluate("fewest-tiles", episodes=4000).interval
    returns = vector_returns(policies.make("fewest-tiles"), NINE, 4000)
    assert (high - low) / 2 < 1.96 * returns.std() / np.sqrt(4000) / 8


@pytest.mark.parametrize(
    ("policy", "cause"),
    [
        (lambda o, m: m.argmax(axis=1)[:, None], r"shape \(11, 1\)"),
        (lambda o, m: 3, r"shape \(\)"),
        (lambda o, m: None, "returned None"),
        (lambda o, m: (m.argmax(axis=1), None), "not an array"),
        (lambda o, m: np.full(m.shape, np.nan), "NaN"),
        (lambda o, m: m * 0.9, "add up to"),
        (lambda o, m: m - 2.0, "negative"),
        (lambda o, m: m.argmax(axis=1) + 0.5, "not integers"),
        (lambda o, m: np.full(len(m), 999), "action 999, outside"),
        (lambda o, m: np.zeros(len(m), int), r"illegal action 0 \(pass\) with 1 2 3"),
        (
            lambda o, m: (m * NOISE.random(m.shape)).argmax(axis=1),
            "two ways",
        ),
        (lambda o: o, r"takes \(observations, masks\)"),
        (42, "a policy is a function"),
    ],
)
def test_a_bad_policy_is_refused_by_cause(policy, cause):
    with pytest.raises(PolicyError, match=cause):
        evaluate(policy)


def test_a_policy_may_scribble_on_its_arguments():
    def scribbler(observations, masks):
        actions = masks.argmax(axis=1)
        observations[:], masks[:] = 7, False
        return actions

    assert evaluate(scribbler).value == evaluate(first_legal).value


def test_a_policy_made_for_other_rules_is_refused_unless_they_look_the_same():
    with pytest.raises(PolicyError, match="does not fit ShutTheBox12-v0"):
        evaluate(solve().policy, "ShutTheBox12-v0")
    assert 0 < evaluate(solve().policy, objective="shut").regret < 0.01


class Doubler(gym.Wrapper):
    def step(self, action):
        observation, *rest = self.env.step(action)
        return 2 * observation, *rest


class Forgiver(gym.Wrapper):
    def step(self, action):
        masks = self.unwrapped.action_masks()
        return self.env.step(action if masks[action] else masks.argmax())


def test_a_time_limit_is_refused_only_if_it_can_cut_an_episode():
    assert evaluate(first_legal, gym.make(NINE, max_episode_steps=9)) == evaluate(first_legal)
    with pytest.raises(StbError, match="TimeLimit changes the length"):
        evaluate(first_legal, gym.make(NINE, max_episode_steps=2))


def test_a_policy_is_graded_in_its_own_game_by_default():
    assert evaluate(solve(objective="shut").policy).value == pytest.approx(0.071432, abs=1e-6)
    with pytest.raises(PolicyError, match="cannot read"):
        evaluate(solve(SOLITAIRE, limit=20).policy, SOLITAIRE)


def test_exact_and_sampled_forfeits_agree_where_reset_can_end_the_game():
    how = {"tiles": 3, "limit": 5, "illegal": "forfeit"}
    exact, sampled = (
        evaluate(lambda o, m: np.ones(len(m), int), SOLITAIRE, episodes=n, **how)
        for n in (None, 4000)
    )
    assert sampled.illegal_probability == pytest.approx(exact.illegal_probability, abs=0.04)


class Counter(gym.Wrapper):
    steps = 0

    def step(self, action):
        self.steps += 1
        return self.env.step(action)


@pytest.mark.parametrize(
    "wrap",
    [
        lambda env: gym.wrappers.FrameStackObservation(env, 2),
        Doubler,
        Forgiver,
    ],
)
def test_foreign_wrappers_that_change_observations_are_refused_by_name(wrap):
    env = wrap(gym.make(NINE))
    with pytest.raises(StbError, match=f"{type(env).__name__} changes observations"):
        evaluate(first_legal, gym.wrappers.RecordEpisodeStatistics(env))


def test_harmless_and_own_wrappers_are_accepted():
    env = MaskInObservation(Counter(gym.wrappers.RecordEpisodeStatistics(gym.make(NINE, tiles=7))))
    report = evaluate(lambda seen, masks: seen["action_mask"].argmax(axis=1), env)
    assert report.value == evaluate(first_legal, gym.make_vec(NINE, 2, tiles=7)).value
    assert env.get_wrapper_attr("steps") == 0


@pytest.mark.parametrize(
    ("game", "rules"),
    [(NINE, {"out_of_box": 0.2, "one_die": "may_always"}), (GAMBLING, SMALL | {"limit": 10})],
)
def test_overestimation_of_shifted_true_values(game, rules):
    solution = solve(game, **rules)
    found = overestimation(lambda o, m: solution.q_values(o) - 0.25, game, **rules)
    assert (found.mean, found.mean_absolute) == pytest.approx((-0.25, 0.25))
    envs = gym.make_vec(game, 3000, autoreset_mode="Disabled", **rules)
    (observations, info), decisions = envs.reset(seed=0), 0
    while (deciding := info["action_mask"][:, 0] == 0).any():
        decisions = decisions + deciding
        observations, _, _, _, info = envs.step(solution.q_values(observations).argmax(axis=1))
    assert_agrees(decisions, found.decisions)
