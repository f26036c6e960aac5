"""The statistics that combine the scores of runs.

A score is a scaled regret: 0 for perfect play and 1 for random play, so lower is better. The
interquartile mean, the probability of improvement and performance profiles follow Agarwal et al.
(2021), "Deep Reinforcement Learning at the Edge of the Statistical Precipice".
"""

from collections.abc import Sequence

import numpy as np
from scipy import special

from stb_env.utils.types import Array
from stb_training.benchmarking.report.summary_types import Score
from stb_training.common.page import short
from stb_training.learners.budget import grid_steps
from stb_training.runs.records import CurvePoint

RESAMPLES = 2_000

ByGame = Sequence[Sequence[float]]
"""An algorithm's scores: for each game, one score per seed."""


def area_under(curve: Sequence[CurvePoint], scale: float, budget: int, points: int) -> float | None:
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


def aggregate(by_game: ByGame) -> Score | None:
    """Returns the interquartile mean of all runs, with a 95% interval if each game has two seeds.

    A percentile bootstrap interval is far too narrow with few seeds. So the bootstrap, which is
    stratified by game, only gives the standard error of a Student's t interval.
    """
    games = [np.sort(scores) for scores in by_game if len(scores)]
    if not games:
        return None
    pooled = np.sort(np.concatenate(games))
    iqm = float(interquartile_mean(pooled))
    if (seeds := min(map(len, games))) < 2:
        return {"iqm": iqm, "low": None, "high": None}
    generator = np.random.default_rng(0)
    draws = np.hstack([generator.choice(scores, (RESAMPLES, len(scores))) for scores in games])
    standard_error = np.sqrt(interquartile_mean(draws).var() * seeds / (seeds - 1))
    margin = special.stdtrit(_degrees_of_freedom(games, pooled), 0.975) * standard_error
    # Trimming whole runs removes less than exact quarters, which biases the mean where games
    # differ. Repeating each run four times gives exact quarters; the interval covers both means.
    exact_iqm = interquartile_mean(np.repeat(pooled, 4))
    low = min(iqm, exact_iqm) - margin
    high = max(iqm, exact_iqm) + margin
    if pooled[0] >= 0 and margin > 0:
        # Regrets are skewed to the right, and a few seeds tend to miss the tail. An interval on
        # the log scale would end at iqm * exp(margin / iqm), so the second-order term of that is
        # added, up to one more margin.
        high += margin**2 / max(margin, 2 * iqm)
        low = max(low, 0)
    return {"iqm": iqm, "low": float(low), "high": float(high)}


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
