"""Confidence intervals."""

from __future__ import annotations

import numpy as np

from stb_env._support.types import Array

Z_95 = 1.959963984540054


def confidence_interval(samples: Array) -> tuple[float, float]:
    """The 95% confidence interval of the mean."""
    margin = Z_95 * samples.std(ddof=1) / np.sqrt(len(samples))
    return float(samples.mean() - margin), float(samples.mean() + margin)
