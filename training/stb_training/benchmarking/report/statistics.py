"""The statistics that combine the scores of runs.

A score is a scaled regret: 0 for perfect play and 1 for random play, so lower is better. The
interquartile mean, the probability of improvement and performance profiles follow Agarwal et al.
(2021), "Deep Reinforcement Learning at the Edge of the Statistical Precipice".
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy import special

from stb_env.utils.types import Array
from stb_training.benchmarking.report.summary_types import Score
from stb_training.common.page import short
from stb_training.learners.budget import grid_steps

RESAMPLES = 2_000

ByGame = Sequence[Sequence[float]]
"""An algorithm's scores: for each game, one score per seed."""


def area_under(
    curve: Sequence[dict[str, Any]], scale: float, budget: int, points: int
) -> float | None:
    """Returns the mean of `regret / scale` over the step budget, by the trapezoid rule.

    The budget is divided into `points` equal parts. Only the curve's nearest point to each
    boundary is used, so that grading a run more often does not change its area. The result is
    None if such a point is more than a quarter of a part away. A curve that ends early is
    continued at its last value.
    """
    steps = np.array([point["steps"] for point in curve])
    grid = np.array([step for step in grid_steps(budget, points) if step < steps[-1]], int)
    nearest = np.abs(steps - grid[:, None]).argmin(axis=1)
    if np.any(np.abs(steps[nearest] - grid) > budget / points / 4):
        return None
    used = np.unique([*nearest, len(curve) - 1])
    scaled = np.array([curve[index]["regret"] for index in used]) / scale
    edges = np.unique(np.clip([0, *steps[used], budget], 0, budget))
    return float(np.trapezoid(np.interp(edges, steps[used], scaled), edges) / budget)


def interquartile_mean(scores: Array) -> Array:
    """Returns the mean over the last axis, without its `n // 4` lowest and highest values."""
    trim = scores.shape[-1] // 4
    return np.asarray(np.sort(scores)[..., trim : scores.shape[-1] - trim].mean(axis=-1))


class _Estimate(NamedTuple):
    """An interquartile mean, with what an interval around it needs."""

    iqm: float
    trimming_bias: float
    variance: float
    degrees_of_freedom: float
    is_regret: bool


def _estimate(by_game: ByGame) -> _Estimate:
    """The variance is NaN unless each game has two seeds.

    A percentile bootstrap interval is far too narrow with few seeds. So the bootstrap, which is
    stratified by game, only gives the variance for a Student's t interval.
    """
    games = [np.sort(scores) for scores in by_game if len(scores)]
    pooled = np.sort(np.concatenate(games))
    iqm = float(interquartile_mean(pooled))
    seeds = min(map(len, games))
    if seeds < 2:
        return _Estimate(iqm, 0.0, np.nan, 1.0, False)
    generator = np.random.default_rng(0)
    draws = np.hstack([generator.choice(scores, (RESAMPLES, len(scores))) for scores in games])
    variance = interquartile_mean(draws).var() * seeds / (seeds - 1)
    # Trimming whole runs removes less than exact quarters, which biases the mean where games
    # differ. Repeating each run four times gives exact quarters; intervals cover both means.
    bias = iqm - float(interquartile_mean(np.repeat(pooled, 4)))
    return _Estimate(iqm, bias, variance, _degrees_of_freedom(games, pooled), pooled[0] >= 0)


def _skew_margin(estimate: _Estimate, quantile: float) -> float:
    """How much further an interval must reach upwards, since regrets are skewed to the right.

    An interval on the log scale would end at iqm * exp(margin / iqm). This is the second-order
    term of that, up to one more margin.
    """
    margin = quantile * np.sqrt(estimate.variance)
    if not estimate.is_regret or margin == 0:
        return 0.0
    return float(margin**2 / max(margin, 2 * estimate.iqm))


def _interval(own: _Estimate, other: _Estimate) -> tuple[float | None, float | None]:
    """Welch's 95% interval for `own.iqm - other.iqm`."""
    variance = own.variance + other.variance
    if np.isnan(variance):
        return None, None
    spread = sum(each.variance**2 / each.degrees_of_freedom for each in (own, other))
    quantile = special.stdtrit(variance**2 / spread, 0.975) if spread else 0.0
    margin = quantile * np.sqrt(variance)
    centre = own.iqm - other.iqm
    unbiased = centre - own.trimming_bias + other.trimming_bias
    low = min(centre, unbiased) - margin - _skew_margin(other, quantile)
    high = max(centre, unbiased) + margin + _skew_margin(own, quantile)
    return float(low), float(high)


def aggregate(by_game: ByGame) -> Score | None:
    """Returns the interquartile mean of all runs, with a 95% interval given two seeds a game."""
    if not any(map(len, by_game)):
        return None
    estimate = _estimate(by_game)
    low, high = _interval(estimate, _Estimate(0.0, 0.0, 0.0, 1.0, False))
    if low is not None and estimate.is_regret:
        low = max(low, 0.0)
    return {"iqm": estimate.iqm, "low": low, "high": high}


def difference(own: ByGame, other: ByGame, exact: tuple[bool, bool] = (False, False)) -> Score:
    """Returns the interquartile mean of `own` minus that of `other`, with its 95% interval.

    `exact` says which of the two would score the same with any seed, as a fixed policy does.
    """
    first, second = (
        _estimate(scores)._replace(variance=0.0) if is_exact else _estimate(scores)
        for scores, is_exact in zip((own, other), exact, strict=True)
    )
    low, high = _interval(first, second)
    return {"iqm": first.iqm - second.iqm, "low": low, "high": high}


def _degrees_of_freedom(games: list[Array], pooled: Array) -> float:
    """The Welch-Satterthwaite formula, with scores winsorised to the pooled middle half."""
    trim = len(pooled) // 4
    seeds = np.array([len(scores) for scores in games])
    winsorised = [np.clip(scores, pooled[trim], pooled[-1 - trim]) for scores in games]
    variances = seeds * [scores.var(ddof=1) for scores in winsorised]
    denominator = np.sum(variances**2 / (seeds - 1))
    return float(variances.sum() ** 2 / denominator if denominator else seeds.min() - 1)


def probability_of_improvement(own: ByGame, other: ByGame) -> float:
    """Returns P(a run of `own` beats a run of `other`), averaged over games. A tie counts half."""
    signs = [np.sign(np.subtract.outer(b, a)).mean() for a, b in zip(own, other, strict=True)]
    return float(np.mean(signs) + 1) / 2


def performance_profile(by_game: ByGame, thresholds: Sequence[float]) -> list[float]:
    """Returns the fraction of runs strictly below each threshold, weighting games equally."""
    fractions = [np.less.outer(scores, thresholds).mean(axis=0) for scores in by_game]
    return list(np.mean(fractions, axis=0).tolist())


def rank_correlation(first: Sequence[float], second: Sequence[float]) -> float | None:
    """Returns Spearman's rank correlation, or None if either sequence is constant."""
    from scipy.stats import spearmanr

    if min(len(set(first)), len(set(second))) < 2:
        return None
    return float(spearmanr(first, second).statistic)


def with_interval(score: Score | None) -> str:
    """Formats a score as `0.12 [0.1, 0.15]`."""
    if score is None or score["low"] is None or score["high"] is None:
        return short(score["iqm"]) if score else "-"
    return f"{short(score['iqm'])} [{short(score['low'])}, {short(score['high'])}]"
