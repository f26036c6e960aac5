"""Compares independent samples of a gradient estimate with the exact gradient.

Each sample is split into a multiple of the exact gradient (its *scale*) and a *residual* that is
orthogonal to it. An estimator is unbiased if the mean scale is 1 and the mean residual is 0.
"""

import math
from dataclasses import dataclass
from typing import Literal

import numpy as np

from stb_env.utils.types import Array

SAMPLES = 64
_T_INTERVAL = 1.998  # Student's t with SAMPLES - 1 degrees of freedom, two-sided, at 5%
_T_VERDICT = 3.452  # the same at _VERDICT_LEVEL
_VERDICT_LEVEL = 0.001
_SIGN_FLIPS = 10_000
_ROUNDING = 1e-6  # a relative bias below this may come from float32 arithmetic
# To find no bias means something only in a sample that would show one of this size.
_WIDEST_SCALE_MARGIN = 0.25
_LEAST_COSINE = 0.9

Verdict = Literal["unbiased", "scaled", "biased", "unclear"]


@dataclass(frozen=True)
class EstimatorError:
    """How an advantage estimator's policy gradient differs from the exact one.

    Attributes:
        verdict: `"biased"` if the expected gradient has another direction than the exact one.
            Otherwise `"scaled"` if it has another length, and `"unbiased"` if it has not. Both are
            tested at the 0.1% level. It is `"unclear"` if no bias was found, but the intervals
            allow a cosine below 0.9, or a scale that is 1 only give or take more than 0.25.
        cosine: of the angle between the expected and the exact gradient, corrected for sampling
            noise. It is 0 if `scale_interval` contains 0.
        cosine_interval: its 95% confidence interval.
        scale: the projection of the expected gradient on the exact one, as a multiple of the exact
            one. It is 1 for an unbiased estimator, and positive if the gradient points uphill.
        scale_interval: its 95% confidence interval.
        variance: the total variance of one group's gradient, divided by the squared length of that
            projection. Multiplying the advantages by a constant does not change it.
        episodes: the number of episodes that were sampled.
    """

    verdict: Verdict
    cosine: float
    cosine_interval: tuple[float, float]
    scale: float
    scale_interval: tuple[float, float]
    variance: float
    episodes: int

    def __str__(self) -> str:
        return (
            "{}: cosine {:.4f} [{:.4f}, {:.4f}], ".format(
                self.verdict, self.cosine, *self.cosine_interval
            )
            + "scale {:.3g} [{:.3g}, {:.3g}], ".format(self.scale, *self.scale_interval)
            + f"variance {self.variance:,.1f}"
        )


def compare(
    scales: Array,
    residuals: Array,
    mean_square: float,
    episodes: int,
    generator: np.random.Generator,
) -> EstimatorError:
    """Summarises the samples. All lengths are in units of the exact gradient's length.

    Args:
        scales: `[SAMPLES]`.
        residuals: `[SAMPLES, dimensions]`.
        mean_square: the mean squared length of one group's gradient.
        episodes: how many episodes all the samples took.
        generator: for the test of the direction.
    """
    scale = float(scales.mean())
    scale_error = float(scales.std(ddof=1)) / math.sqrt(SAMPLES)
    low = scale - _T_INTERVAL * scale_error
    high = scale + _T_INTERVAL * scale_error

    # Noise adds to the squared length of a sample, but not to the product of two different ones.
    products = residuals @ residuals.T
    np.fill_diagonal(products, 0)
    squared_bias, bias_error = _mean_product(products)
    least_bias = squared_bias - _T_INTERVAL * bias_error
    most_bias = squared_bias + _T_INTERVAL * bias_error
    cosines = [_cosine(each, bias) for each in (low, high) for bias in (least_bias, most_bias)]

    is_turned = squared_bias > (_ROUNDING * scale) ** 2 and _has_mean(products, generator)
    margin = _T_VERDICT * scale_error
    verdict: Verdict
    if is_turned or scale + margin <= 0:
        verdict = "biased"
    elif scale <= margin or min(cosines) < _LEAST_COSINE:
        verdict = "unclear"
    elif abs(scale - 1) > margin + _ROUNDING:
        verdict = "scaled"
    else:
        verdict = "unbiased" if high - scale <= _WIDEST_SCALE_MARGIN else "unclear"
    variance = max(mean_square - scale**2 - squared_bias, 0.0)
    return EstimatorError(
        verdict,
        0.0 if low <= 0 <= high else _cosine(scale, squared_bias),
        (min(cosines), max(cosines)),
        scale,
        (low, high),
        variance / scale**2 if scale**2 else math.inf,
        episodes,
    )


def _mean_product(products: Array) -> tuple[float, float]:
    """Returns the mean off-diagonal entry (a U-statistic) and its jackknife standard error."""
    total = products.sum()
    without_each = (total - 2 * products.sum(axis=1)) / ((SAMPLES - 1) * (SAMPLES - 2))
    return float(without_each.mean()), float(without_each.std()) * math.sqrt(SAMPLES - 1)


def _has_mean(products: Array, generator: np.random.Generator) -> bool:
    """Tests whether the residuals' mean differs from 0, by giving them random signs.

    If the mean is 0, their own signs are no more alike than random ones.
    """
    signs = generator.choice([-1.0, 1.0], (_SIGN_FLIPS, SAMPLES))
    flipped = ((signs @ products) * signs).sum(axis=1)
    return bool((flipped >= products.sum()).mean() < _VERDICT_LEVEL)


def _cosine(scale: float, squared_bias: float) -> float:
    return scale / math.hypot(scale, math.sqrt(max(squared_bias, 0.0))) if scale else 0.0
