"""Scaled regret, and its interquartile mean with a bootstrap interval."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from stb_env._support.types import Array

RESAMPLES = 2_000


def area_under(curve: Sequence[Mapping[str, Any]], scale: float, budget: int) -> float:
    """The mean scaled regret over the budget, with straight lines between the points.

    Until its first point an agent counts as random, and after its last as it was then.
    """
    steps = [point["steps"] for point in curve]
    scaled = [point["regret"] / scale for point in curve]
    if steps[0] > 0:
        steps, scaled = [0, steps[0] - 1e-6, *steps], [1.0, 1.0, *scaled]
    grid = np.unique(np.clip([*steps, budget], 0, budget))
    return float(np.trapezoid(np.interp(grid, steps, scaled), grid) / budget)


def interquartile_mean(scores: Array) -> Array:
    """Over the last axis: the mean without the best and the worst quarter, rounded down."""
    cut = scores.shape[-1] // 4
    return np.asarray(np.sort(scores)[..., cut : scores.shape[-1] - cut].mean(axis=-1))


def aggregate(by_game: Sequence[Sequence[float]]) -> dict[str, float | None] | None:
    """The interquartile mean of all runs. The interval resamples seeds within each game."""
    games = [np.sort(scores) for scores in by_game if len(scores)]
    if not games:
        return None
    middle = float(interquartile_mean(np.concatenate(games)))
    if max(map(len, games)) < 2:
        return {"iqm": middle, "low": None, "high": None}
    generator = np.random.default_rng(0)
    draws = np.hstack([generator.choice(scores, (RESAMPLES, len(scores))) for scores in games])
    low, high = np.quantile(interquartile_mean(draws), (0.025, 0.975)).tolist()
    return {"iqm": middle, "low": low, "high": high}


def short(number: float) -> str:
    """Three significant digits, with no exponent."""
    return np.format_float_positional(round(number, 9), 3, fractional=False, trim="-")


def with_interval(score: Mapping[str, Any] | None) -> str:
    if score is None:
        return "-"
    interval = "" if score["low"] is None else f" [{short(score['low'])}, {short(score['high'])}]"
    return short(score["iqm"]) + interval
