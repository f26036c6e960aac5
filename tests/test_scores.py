import numpy as np
import pytest
from scipy import stats

from stb_training._report.scores import (
    aggregate,
    area_under,
    performance_profile,
    probability_of_improvement,
)


def curve(steps, regret=lambda step: 4 * np.exp(-step / 20)):
    return [{"steps": step, "regret": regret(step)} for step in steps]


def test_the_area_is_the_mean_over_the_budget():
    assert area_under(curve([0, 100], lambda step: 4 - step / 25), 4, 100, 1) == 0.5
    assert area_under(curve([0, 200], lambda step: 4 - step / 50), 4, 100, 1) == 0.75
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
