"""Scaled regret, and the statistics that combine it over runs. Lower is better throughout."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from scipy import special

from stb_env._support.types import Array
from stb_training._harness import grid_steps

RESAMPLES = 2_000

ByGame = Sequence[Sequence[float]]
"""An algorithm's scores: for each game, one a seed."""


def area_under(
    curve: Sequence[Mapping[str, Any]], scale: float, budget: int, points: int
) -> float | None:
    """The mean scaled regret over the budget, with straight lines between the grid's points.

    Each step of the grid takes the curve's nearest point, so further points change nothing. None
    if one is further off than a quarter of the spacing. After its end, a curve stays level.
    """
    steps = np.array([point["steps"] for point in curve])
    grid = np.array([due for due in grid_steps(budget, points) if due < steps[-1]], int)
    nearest = np.abs(steps - grid[:, None]).argmin(axis=1)
    if np.any(np.abs(steps[nearest] - grid) > budget / points / 4):
        return None
    taken = np.unique([*nearest, len(curve) - 1])
    scaled = [curve[index]["regret"] / scale for index in taken]
    edges = np.unique(np.clip([0, *steps[taken], budget], 0, budget))
    return float(np.trapezoid(np.interp(edges, steps[taken], scaled), edges) / budget)


def interquartile_mean(scores: Array) -> Array:
    """Over the last axis: the mean without the best and the worst quarter, rounded down."""
    cut = scores.shape[-1] // 4
    return np.asarray(np.sort(scores)[..., cut : scores.shape[-1] - cut].mean(axis=-1))


def aggregate(by_game: ByGame) -> dict[str, float | None] | None:
    """The interquartile mean of all runs, with a 95% interval if every game has two seeds.

    A percentile bootstrap is far too narrow with few seeds. So the bootstrap, over the seeds of
    each game, only gives the standard error, and the interval is Student's.
    """
    games = [np.sort(scores) for scores in by_game if len(scores)]
    if not games:
        return None
    pooled = np.sort(np.concatenate(games))
    middle, seeds = float(interquartile_mean(pooled)), min(map(len, games))
    if seeds < 2:
        return {"iqm": middle, "low": None, "high": None}
    generator = np.random.default_rng(0)
    draws = np.hstack([generator.choice(scores, (RESAMPLES, len(scores))) for scores in games])
    error = np.sqrt(interquartile_mean(draws).var() * seeds / (seeds - 1))
    reach = special.stdtrit(_degrees_of_freedom(games, pooled), 0.975) * error
    # Cutting whole runs is not quite cutting quarters, which is a bias where games differ.
    unrounded = interquartile_mean(np.repeat(pooled, 4))
    low, high = min(middle, unrounded) - reach, max(middle, unrounded) + reach
    if pooled[0] >= 0 and reach > 0:
        # Scores have a floor and a long tail, which few seeds tend to miss. The upper end moves
        # out by the next term of a log-scale interval, to at most twice as far.
        low, high = max(low, 0), high + reach**2 / max(reach, 2 * middle)
    return {"iqm": middle, "low": float(low), "high": float(high)}


def _degrees_of_freedom(games: list[Array], pooled: Array) -> float:
    """Satterthwaite's, from each game's winsorised variance: only the middle half counts."""
    cut, seeds = len(pooled) // 4, np.array([len(scores) for scores in games])
    shares = seeds * [
        np.clip(scores, pooled[cut], pooled[-1 - cut]).var(ddof=1) for scores in games
    ]
    spread = np.sum(shares**2 / (seeds - 1))
    return float(shares.sum() ** 2 / spread if spread else seeds.min() - 1)


def probability_of_improvement(own: ByGame, other: ByGame) -> float:
    """The chance that a run beats one of the other's on a game drawn evenly; a tie counts half."""
    signs = (np.sign(np.subtract.outer(b, a)).mean() for a, b in zip(own, other, strict=True))
    return float(np.mean(list(signs)) + 1) / 2


def performance_profile(by_game: ByGame, thresholds: Sequence[float]) -> list[float]:
    """The share of runs that are strictly better than each threshold, with games weighted alike."""
    shares = [np.less.outer(scores, thresholds).mean(axis=0) for scores in by_game]
    return list(np.mean(shares, axis=0).tolist())


def rank_correlation(first: Sequence[float], second: Sequence[float]) -> float | None:
    """Spearman's; None where one side is all ties."""
    from scipy.stats import spearmanr

    if min(len(set(first)), len(set(second))) < 2:
        return None
    return float(spearmanr(first, second).statistic)


def short(number: float) -> str:
    """Three significant digits, with no exponent."""
    return np.format_float_positional(round(number, 9) + 0.0, 3, fractional=False, trim="-")


def with_interval(score: Mapping[str, Any] | None) -> str:
    if score is None:
        return "-"
    interval = "" if score["low"] is None else f" [{short(score['low'])}, {short(score['high'])}]"
    return short(score["iqm"]) + interval
