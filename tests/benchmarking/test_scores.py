"""The statistics of a benchmark, and how they become ranks."""

from itertools import product

import numpy as np
import pytest
from scipy import stats

from stb_training.benchmarking.report.ranking import legend, rank_text, ranked, row_of
from stb_training.benchmarking.report.statistics import (
    aggregate,
    area_under,
    difference,
    performance_profile,
    probability_of_improvement,
    rank_correlation,
    with_interval,
)
from stb_training.common.page import short


def curve(steps, regret=lambda step: 4 * np.exp(-step / 20)):
    return [{"steps": step, "regret": regret(step)} for step in steps]


def test_the_area_is_the_mean_over_the_budget():
    assert area_under(curve([0, 100], lambda step: 4 - step / 25), 4, 100, 1) == 0.5
    assert area_under(curve([0, 200], lambda step: 4 - step / 50), 4, 100, 1) == 0.75
    assert area_under(curve([0, 62, 100]), 4, 100, 2) is not None
    assert area_under(curve([0, 63, 100]), 4, 100, 2) is None
    assert area_under(curve([0, 50], lambda step: 4 - step / 25), 4, 100, 2) == 0.625


def test_the_area_does_not_depend_on_how_often_a_run_is_graded():
    on_grid = area_under(curve(range(0, 101, 20)), 4, 100, 5)
    assert on_grid == pytest.approx(np.trapezoid(np.exp(-np.arange(6))) / 5)
    for steps in (range(101), range(0, 101, 10), [0, 1, 2, 3, *range(20, 101, 20)]):
        assert area_under(curve(steps), 4, 100, 5) == on_grid
    for steps in ([100], [0, 100], range(0, 101, 50), range(20, 101, 20), [*range(60), 100]):
        assert area_under(curve(steps), 4, 100, 5) is None


def test_the_interquartile_mean_ignores_outliers_and_resamples_within_games():
    assert aggregate([[0, 1, 2, 100]])["iqm"] == 1.5
    assert aggregate([[1, 1], [3, 3]]) == {"iqm": 2, "low": 2, "high": 2}
    assert aggregate([[1], [3, 4]])["low"] is None
    wide = aggregate([np.random.default_rng(0).normal(size=400)])
    assert wide["high"] - wide["low"] == pytest.approx(2 * 1.96 * 1.09 / 20, rel=0.2)


def margins(by_game):
    score = aggregate(by_game)
    return score["iqm"] - score["low"], score["high"] - score["iqm"]


def test_with_nothing_trimmed_the_interval_is_students():
    """Negative scores are not regrets, so they get no correction for skew."""
    scores = np.array([-3.0, -2.0, -1.0])
    expected = stats.t.ppf(0.975, 2) * stats.sem(scores)
    assert margins([scores]) == pytest.approx((expected, expected), rel=0.03)


def test_the_degrees_of_freedom_count_only_the_games_that_vary():
    def margin(second):
        return margins([[-11, -10, -9], second])[0]

    # Two like games have 4 degrees of freedom. Beside a constant game, there are 2.
    for second, freedom in (([-11, -10, -9], 4), ([-10, -10, -10], 2)):
        resamples = [
            [*a, *b] for a in product([-11, -10, -9], repeat=3) for b in product(second, repeat=3)
        ]
        error = stats.trim_mean(resamples, 0.25, axis=1).std() * np.sqrt(3 / 2)
        assert margin(second) == pytest.approx(stats.t.ppf(0.975, freedom) * error, rel=0.04)


def test_a_game_whose_runs_are_all_trimmed_does_not_change_the_interval():
    middle = [[-11, -10, -9], [-11, -10, -9], [-1, -1, -1]]
    assert margins([*middle, [-900, -500, -100]]) == pytest.approx(margins([*middle, [-99] * 3]))


def test_the_upper_end_of_an_interval_of_regrets_is_raised_for_skew():
    below, above = margins([[9, 10, 11]])
    assert above - below == pytest.approx(below**2 / (2 * 10))
    # Near zero, the lower end stops at zero and the upper margin at most doubles.
    score = aggregate([[0, 1, 2]])
    assert (score["low"], score["high"]) == pytest.approx((0, 1 + 2 * below))


def test_the_interval_covers_the_mean_of_exactly_the_middle_half():
    """Of six runs, the reported mean trims one from each end, and an exact one trims 1.5."""
    assert aggregate([[0, 0], [1, 1], [8, 8]]) == pytest.approx({"iqm": 2.5, "low": 2, "high": 2.5})
    assert aggregate([[0, 0], [7, 7], [8, 8]]) == pytest.approx({"iqm": 5.5, "low": 5.5, "high": 6})


@pytest.mark.parametrize("games", [1, 6])
def test_the_interval_holds_its_level_with_three_seeds(games):
    draw, levels = np.random.default_rng(0), np.geomspace(1, 30, games)[:, None]
    truth = stats.trim_mean(levels * draw.lognormal(0, 0.3, (games, 50_000)), 0.25, axis=None)
    found = map(aggregate, levels * draw.lognormal(0, 0.3, (400, games, 3)))
    assert 0.92 < np.mean([score["low"] <= truth <= score["high"] for score in found]) < 0.99


def test_comparisons_follow_rliables_definitions():
    """There, higher is better and a matrix is runs x games."""
    draw = np.random.default_rng(0)
    own, other = draw.integers(8, size=(5, 4)) / 8, draw.integers(6, size=(3, 4)) / 8  # with ties
    wins = stats.mannwhitneyu(-own, -other, alternative="greater").statistic / (5 * 3)
    assert probability_of_improvement(own.T, other.T) == pytest.approx(wins.mean())
    assert probability_of_improvement([[0.1, 0.2]], [[0.2, 0.3]]) == 3.5 / 4
    thresholds = [0, 0.25, 0.3, 1]
    expected = [np.mean(-own > -threshold) for threshold in thresholds]
    assert performance_profile(own.T, thresholds) == pytest.approx(expected)


def test_games_count_equally_however_many_seeds_they_have():
    assert performance_profile([[0.1], [0.9, 0.9, 0.9]], [0.5]) == [0.5]
    assert probability_of_improvement([[0.1], [0.9, 0.9, 0.9]], [[0.5], [0.5]]) == 0.5


def test_correlations_are_of_ranks():
    assert rank_correlation([1, 2, 300], [5, 4, 3]) == pytest.approx(-1)
    assert rank_correlation([1, 2, 3], [4, 4, 4]) is None


def test_numbers_are_short():
    numbers = [0.000123456, -1e-12, 1234.5, 1e169]
    assert list(map(short, numbers)) == ["0.000123", "0", "1230", "1e+169"]
    assert with_interval({"iqm": 0.2, "low": 0.1, "high": 0.4}) == "0.2 [0.1, 0.4]"


def test_rows_whose_intervals_overlap_share_a_range_of_ranks():
    scores = {
        "best": [0.010, 0.011, 0.012],
        "close": [0.30, 0.32, 0.34],
        "closer": [0.31, 0.33, 0.35],
        "one seed": [0.6],
    }
    same = {"game": "g", "notes": [], "stored": False, "flag": None, "scaled_area": 0.5}
    rows = [
        row_of(name, [same | {"scaled_regret": s} for s in own], 3, {"g": {"kind": "k"}}, "final")
        for name, own in scores.items()
    ]
    rows = ranked(rows, "final")
    assert list(map(rank_text, rows)) == ["1", "2 (2-3)", "3 (2-3)", "4?"]
    assert "--baseline" in " ".join(legend({"leaderboard": rows}))
    assert "--baseline" not in " ".join(legend({"leaderboard": rows[:1]}))


def test_with_nothing_trimmed_the_interval_of_a_difference_is_welchs():
    own, other = [-3.0, -2.0, -1.0], [-9.0, -7.0, -5.0]
    found = difference([own], [other])
    expected = stats.ttest_ind(own, other, equal_var=False).confidence_interval()
    assert (found["low"], found["high"]) == pytest.approx(tuple(expected), abs=0.15)


@pytest.mark.parametrize("count", [3, 5, 10])
def test_the_interval_of_a_difference_holds_its_level(count):
    draw = np.random.default_rng(0)
    truth = stats.trim_mean(draw.lognormal(0, 0.3, 100_000), 0.25)  # twice a score, minus itself
    pairs = draw.lognormal(0, 0.3, (300, 2, 1, count))
    found = [difference(2 * own, other) for own, other in pairs]
    assert np.mean([score["low"] <= truth <= score["high"] for score in found]) > 0.93
    assert np.mean([score["low"] > 0 for score in found]) > 0.05 * count  # and it is not vacuous
