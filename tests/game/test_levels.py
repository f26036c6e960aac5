"""Tile points, and the levels that draw them anew."""

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.vector import AutoresetMode

import stb_env
from helpers import (
    GAMBLING,
    MATCH,
    assert_agrees,
    assert_equals_sync,
    linear_policy,
    random_legal,
    vector_returns,
)
from reference import Turn, random_rules
from stb_env import (
    Evaluator,
    Game,
    Model,
    Rules,
    StbError,
    afterstates,
    evaluate,
    overestimation,
    policies,
    solve,
)
from stb_env.wrappers import ExactRegret, VectorExactRegret

NINE, LEVELS = "ShutTheBox-v0", "ShutTheBoxLevels-v0"
MIXED = [7, 1, 18, 3, 14, 5, 16, 2, 9]


def level_rules(seed):
    return random_rules(seed, scoring="sum", objective="score", points=...)


@pytest.mark.parametrize(
    ("points", "values"),
    [
        (range(9, 0, -1), (-9.173049893870, -11.928392835413, -12.089343283180)),
        (MIXED, (-14.175276224795, -27.180141793257, -19.507979529562)),
        ([*MIXED, 20, 4, 11], (-37.923900325828, -57.398761661644, -42.914738786830)),
    ],
)
def test_the_values_of_an_independent_solver(points, values):
    evaluator = Evaluator(tiles=len(points), points=points)
    found = [evaluator.evaluate(name).value for name in ("optimal", "random", "fewest-tiles")]
    assert found == pytest.approx(values, abs=1e-11)


def test_points_follow_the_order_in_which_the_tiles_were_given():
    rules = Rules([13, 1, 11, 1], points=[10, 1, 10, 1])
    assert (rules.tiles, rules.points) == ((1, 1, 11, 13), (1, 1, 10, 10))
    assert Rules(**rules.keywords()) == rules and "points" not in Rules().keywords()
    table = stb_env.table.env(MATCH, points=MIXED)
    table.reset(seed=0, options={"open": [1, 3], "roll": [6, 6]})
    assert table.last()[4]["totals"].tolist() == [25, 0]


def test_a_tile_shows_its_points_where_they_are_not_its_number():
    env = gym.make(NINE, tiles=3, points=[12, 2, 1], render_mode="ansi")
    env.reset(seed=0, options={"roll": 3})
    assert env.render().splitlines()[1:3] == ["|  1 |  2 |  3 |", "|(12)|    | (1)|"]
    plain = gym.make(NINE, tiles=3, render_mode="rgb_array")
    plain.reset(seed=0, options={"roll": 3})
    assert (env.unwrapped.render("rgb_array")[:130] != plain.render()[:130]).any()


@pytest.mark.parametrize(
    ("game", "keywords", "cause"),
    [
        (NINE, {"points": [1, 2]}, "one number for each of 9 tiles, not 2"),
        (NINE, {"tiles": 2, "points": [1, 0]}, "each of points must be at least 1"),
        (GAMBLING, {"tiles": 2, "points": [1, -3]}, "each of points must be at least 1"),
        (NINE, {"tiles": 2, "points": [1, 2.5]}, "each of points must be an integer"),
        (NINE, {"tiles": [2, 2], "points": [1, 3]}, "equal tiles must have equal points"),
        (NINE, {"points": MIXED, "scoring": "count"}, "scoring='sum' only"),
        (NINE, {"levels": 3}, "belongs to ShutTheBoxLevels-v0"),
        (LEVELS, {"points": MIXED}, "points=.* has no meaning"),
        (LEVELS, {"scoring": "digits"}, "scoring='digits' has no meaning"),
        (LEVELS, {"objective": "shut"}, "objective='shut' has no meaning"),
        (LEVELS, {"levels": -1}, "levels must be at least 0"),
        (LEVELS, {"levels": 10**30}, "the last level"),
        (LEVELS, {"start_level": 10**9}, "leaves none"),
    ],
)
def test_bad_points_and_levels_name_their_cause(game, keywords, cause):
    with pytest.raises(StbError, match=cause):
        gym.make(game, **keywords)


def test_levels_out_of_range_or_too_many_are_refused():
    for level in (-1, 2**31, 0.5):
        with pytest.raises(StbError, match="level must be"):
            gym.make(LEVELS).reset(options={"level": level})
    with pytest.raises(StbError, match="level has no meaning"):
        gym.make(NINE).reset(options={"level": 1})
    with pytest.raises(StbError, match="needs its level"):
        solve(LEVELS, levels=2).value_of(open=[1])
    for grade in (solve, lambda game, **keywords: evaluate("random", game, **keywords)):
        with pytest.raises(StbError, match="1,000,000 levels are too many to grade"):
            grade(LEVELS, levels=10**6)


def test_points_are_even_and_independent_across_tiles_and_levels():
    game = Game(LEVELS)
    points = np.array([game.rules_of(level).points for level in range(4000)])
    counts = np.bincount(points.ravel())
    assert counts[0] == 0 and len(counts) == 21 and np.abs(counts[1:] - 1800).max() < 4.5 * 42
    neighbours = np.corrcoef(np.hstack([points[1:], points[:-1]]).T)
    assert np.abs(neighbours - np.eye(18)).max() < 4.5 / np.sqrt(4000)


def test_episodes_draw_evenly_from_their_levels():
    drawn = gym.make_vec(LEVELS, 3000, levels=3, start_level=5).reset(seed=0)[1]["level"]
    levels, counts = np.unique(drawn, return_counts=True)
    assert levels.tolist() == [5, 6, 7] and counts.min() > 880
    everything = gym.make_vec(LEVELS, 3000).reset(seed=0)[1]["level"]
    assert 0.99 * 10**9 < everything.max() < 10**9


@pytest.mark.parametrize("seed", range(6))
def test_a_level_plays_as_the_fixed_game_of_its_rules(seed):
    how = {"dense_reward": seed % 2 == 1}
    env, generator = gym.make(LEVELS, **level_rules(seed), **how), np.random.default_rng(seed)
    for episode in range(8):
        (observation, info), ended = env.reset(seed=episode), False
        rules = env.unwrapped.rules_of(info["level"])
        assert observation[env.unwrapped.observation_layout["points"]] * 20 == pytest.approx(
            rules.points
        )
        fixed = gym.make(NINE, **rules.keywords(), **how)
        fixed.reset(seed=episode)
        while not ended:
            action = random_legal(generator, info["action_mask"] ^ (generator.random() < 0.1))
            (_, reward, ended, _, info), same = env.step(action), fixed.step(action)
            assert (reward, ended, info["score"]) == (same[1], same[2], same[4]["score"])


@pytest.mark.parametrize("mode", AutoresetMode)
@pytest.mark.parametrize(
    "keywords", [{}, {"levels": 3, "dense_reward": True}, level_rules(1)], ids=str
)
def test_the_vector_environment_equals_single_ones(mode, keywords):
    assert_equals_sync(LEVELS, mode, keywords)


@pytest.mark.parametrize("seed", range(12))
def test_a_levels_grade_is_that_of_its_fixed_game(seed):
    env = gym.make(LEVELS, levels=35, start_level=7, **level_rules(seed))
    policy = linear_policy(env, seed, stochastic=seed % 2 == 0, masked=seed % 4 > 0)
    report = evaluate(policy, env, illegal="forfeit")
    assert list(report.level_regrets) == list(range(7, 42))
    assert np.mean(list(report.level_regrets.values())) == pytest.approx(report.regret)
    assert sum(-s * p for s, p in report.score_distribution.items()) == pytest.approx(report.value)
    assert sum(mistake.cost for mistake in report.mistakes) == pytest.approx(report.regret)
    for level in (7, 41):
        rules = env.unwrapped.rules_of(level)
        points = np.float32(np.array(rules.points) / 20)

        def told_the_points(observations, masks, points=points):
            return policy(np.hstack([observations, np.tile(points, (len(masks), 1))]), masks)

        fixed = evaluate(told_the_points, rules, illegal="forfeit")
        assert report.level_regrets[level] == pytest.approx(fixed.regret, abs=1e-10)
        turn = Turn(**rules.keywords())
        assert solve(env).value_of(level=level) == pytest.approx(turn.values()[turn.full])


def test_all_levels_are_graded_on_the_test_levels_and_mistakes_name_theirs():
    report, solution = evaluate("fewest-tiles", LEVELS), solve(LEVELS)
    assert list(report.level_regrets) == list(range(10**9, 10**9 + 1000))
    assert report.optimal_value == solution.value
    assert report.regret / evaluate("random", LEVELS).regret == pytest.approx(0.30, abs=0.03)
    mistake = report.mistakes[0]
    ranked = dict(solution.rank_actions(open=mistake.open, roll=mistake.roll, **mistake.standing))
    assert ranked[mistake.best_action_name] - ranked[mistake.action_name] == pytest.approx(
        mistake.loss
    )
    low, high = evaluate("fewest-tiles", LEVELS, episodes=4000).interval
    assert abs(report.regret - (low + high) / 2) < 1.2 * (high - low)


def test_perfect_play_and_regrets_work_on_any_level():
    few = {"tiles": 6, "levels": 40, "start_level": 123}
    optimal = policies.make("optimal", LEVELS, tiles=6)
    assert evaluate(optimal.__call__, LEVELS, **few).regret < 1e-12
    assert_agrees(vector_returns(optimal, LEVELS, 4000, **few), solve(LEVELS, **few).value)
    found = overestimation(lambda o, m: solve(LEVELS, **few).q_values(o) + 1, LEVELS, **few)
    assert found.mean == pytest.approx(1)

    env, position = ExactRegret(gym.make(LEVELS, levels=10**8)), {"open": [1, 4, 5, 8], "roll": 9}
    (_, best), (worse, value) = solve(env.unwrapped.rules_of(77)).rank_moves(**position)
    env.reset(options=position | {"level": 77})
    assert env.step(env.unwrapped.moves.index(worse))[4]["regret"] == pytest.approx(best - value)
    envs = VectorExactRegret(gym.make_vec(LEVELS, 50, tiles=6))
    observations, info = envs.reset(seed=0)
    assert not envs.step(optimal(observations, info["action_mask"]))[4]["regret"].any()


def test_afterstates_check_the_points_of_the_tiles_left_open(monkeypatch):
    model = Model(LEVELS, tiles=4)
    node = model.start(level=3, roll=4)
    found = afterstates(model.observation(node)[None], model.mask(node)[None], model.game)
    assert [model.moves[action] for action in found.actions] == [(1, 3), (4,)]
    left = np.array([[0, 1, 0, 1], [1, 1, 1, 0]])
    expected = np.hstack([left, [[0], [0]], left * model.rules_of(3).points / 20])
    assert found.features[found.index] == pytest.approx(expected)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("game", "rules", "share"),
    [
        (GAMBLING, {"seat": "random"}, 0.25),
        (NINE, {"flip": "thai", "objective": "shut"}, 0.62),
        ("ShutTheBoxSolitaire-v0", {"flip": "thai"}, 0.53),
        (LEVELS, {"tiles": 12, "levels": 200}, 0.22),
    ],
    ids=str,
)
def test_the_rule_of_thumbs_share_of_random_plays_regret(game, rules, share):
    evaluator = Evaluator(game, **rules)
    thumb, random = (
        evaluator.evaluate(name, mistakes=False) for name in ("fewest-tiles", "random")
    )
    assert thumb.regret / random.regret == pytest.approx(share, abs=0.02)


def test_one_policy_improvement_does_not_solve_levels():
    assert stb_env.hardness(LEVELS, levels=40).one_step == pytest.approx(0.12, abs=0.03)
