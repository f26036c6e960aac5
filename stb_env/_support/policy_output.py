"""Checks what a policy answers, and turns probabilities into actions."""

from __future__ import annotations

from typing import Any

import numpy as np

from stb_env._support.checks import short_repr
from stb_env._support.nearest import nearer
from stb_env._support.types import Array
from stb_env.errors import PolicyError

PROBABILITY_TOLERANCE = 1e-4  # room for a float32 softmax


def to_array(answer: Any) -> Array:
    return np.asarray(answer.detach().cpu() if hasattr(answer, "detach") else answer)  # torch


def check_policy_output(answer: Any, masks: Array) -> Array:
    """int64 actions `[N]`, or float64 probabilities `[N, A]` whose rows add up to 1."""
    rows, actions = masks.shape
    try:
        array = to_array(answer)
    except (ValueError, TypeError):
        array = np.empty(0, object)
    if array.dtype.kind not in "biuf":
        raise PolicyError(
            f"the policy returned {short_repr(answer)}, not an array of actions or probabilities"
        )
    if array.shape not in ((rows,), (rows, actions)):
        raise PolicyError(
            f"the policy returned shape {array.shape} for {rows} observations; "
            f"expected ({rows},) actions or ({rows}, {actions}) probabilities"
        )
    if array.dtype.kind == "f" and not np.isfinite(array).all():
        raise PolicyError("the policy returned NaN or infinity")
    return _actions(array, actions) if array.ndim == 1 else _probabilities(array)


def _actions(array: Array, count: int) -> Array:
    if array.dtype.kind == "b" or (array.dtype.kind == "f" and (array % 1).any()):
        raise PolicyError("the policy returned actions that are not whole numbers")
    outside = array[(array < 0) | (array >= count)]
    if len(outside):
        raise PolicyError(f"the policy chose action {outside[0]}, outside 0..{count - 1}")
    return array.astype(np.int64)


def _probabilities(array: Array) -> Array:
    if array.min() < 0:
        raise PolicyError("the policy returned negative probabilities (logits or values?)")
    sums = array.sum(axis=1, dtype=np.float64)
    worst = sums[np.abs(sums - 1).argmax()]
    if abs(worst - 1) > PROBABILITY_TOLERANCE:
        raise PolicyError(f"the policy's probabilities add up to {worst:.6g}, not 1")
    return np.ascontiguousarray(array / sums[:, None])


def as_probabilities(answer: Array, actions: int) -> Array:
    """A checked answer as probabilities."""
    return answer if answer.ndim == 2 else (answer[:, None] == np.arange(actions)).astype(float)


def first_illegal(answer: Array, masks: Array) -> tuple[int, int] | None:
    """The row and action of the first masked-out choice in a checked answer."""
    if answer.ndim == 1:
        (rows,) = np.nonzero(~masks[np.arange(len(answer)), answer])
        return (int(rows[0]), int(answer[rows[0]])) if len(rows) else None
    illegal = (answer > 0) & ~masks
    return divmod(int(illegal.argmax()), masks.shape[1]) if illegal.any() else None


def nearest_legal(answer: Array, masks: Array) -> Array:
    """A checked answer with each masked-out action replaced by the legal one closest in number.

    Of two that are equally close, that is the lower.
    """
    count = masks.shape[1]
    numbers = np.arange(count)
    below = np.maximum.accumulate(np.where(masks, numbers, -2 * count), axis=1)
    above = np.minimum.accumulate(np.where(masks, numbers, 3 * count)[:, ::-1], axis=1)[:, ::-1]
    nearest, rows = nearer(numbers, below, above), np.arange(len(masks))
    if answer.ndim == 1:
        return np.asarray(nearest[rows, answer])
    cells = (rows[:, None] * count + nearest).ravel()
    return np.bincount(cells, answer.ravel(), answer.size).reshape(answer.shape)


def sample(answer: Array, uniforms: Array) -> Array:
    """Actions from a checked answer, given one number in [0, 1) a row."""
    if answer.ndim == 1:
        return answer
    cumulative = answer.cumsum(axis=1)
    return np.asarray((cumulative > uniforms[:, None] * cumulative[:, -1:]).argmax(axis=1))
