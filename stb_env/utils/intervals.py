"""Confidence intervals."""

from __future__ import annotations

import numpy as np

from stb_env.utils.types import Array

Z_95 = 1.959963984540054


def confidence_interval(samples: Array) -> tuple[float, float]:
    """The 95% confidence interval of the mean."""
    margin = Z_95 * samples.std(ddof=1) / np.sqrt(len(samples))
    return float(samples.mean() - margin), float(samples.mean() + margin)


def interval_of_losses(losses: Array, largest: float) -> tuple[float, float]:
    """Returns a 95% confidence interval for the mean of losses that are rare and skewed.

    This is the gamma interval of Fay and Feuer (1997) for a weighted sum of counts. Its upper end
    allows for one more loss than was seen, of the `largest` size that there can be. Any smaller
    allowance would miss a rare and costly mistake.
    """
    total = float(losses.sum())
    variance = float(losses.var(ddof=1)) * len(losses)
    low = _gamma_quantile(total, variance, -Z_95) if total > 0 else 0.0
    high = _gamma_quantile(total + largest, variance + largest**2, Z_95)
    return low / len(losses), high / len(losses)


def _gamma_quantile(mean: float, variance: float, z: float) -> float:
    """Wilson and Hilferty's approximation, at the normal quantile `z`."""
    spread = variance / (9 * mean**2)
    return float(mean * max(1 - spread + z * spread**0.5, 0.0) ** 3)
