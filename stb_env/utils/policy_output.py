"""Validates a policy's output, and converts between actions and probabilities.

A checked output is either int64 actions `[N]`, or float64 probabilities `[N, A]` whose rows sum
to 1. N is the batch size and A the number of actions.
"""

from typing import Any

import numpy as np

from stb_env.errors import PolicyError
from stb_env.utils.checks import short_repr
from stb_env.utils.nearest import nearer
from stb_env.utils.types import Array

PROBABILITY_TOLERANCE = 1e-4  # allows for the rounding error of a float32 softmax
HALF_PRECISION = 0.03  # the most by which float16 or bfloat16 is expected to change a probability


def to_array(output: Any) -> Array:
    """Converts a list, or a numpy, torch or JAX array, to numpy."""
    if hasattr(output, "detach"):
        output = output.detach().cpu()
        if output.is_floating_point() and output.element_size() < 4:  # numpy has no bfloat16
            output = output.float()
    return np.asarray(output)


def check_policy_output(output: object, masks: Array) -> Array:
    """Returns the checked output for a batch with these `masks`, or raises `PolicyError`."""
    rows, actions = masks.shape
    try:
        array = to_array(output)
    except (ValueError, TypeError):
        array = np.empty(0, object)
    if array.dtype.kind not in "biuf":
        raise PolicyError(
            f"the policy returned {short_repr(output)}, not an array of actions or probabilities"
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
        raise PolicyError("the policy returned actions that are not integers")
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
        message = f"the policy's probabilities add up to {worst:.6g}, not 1"
        if abs(worst - 1) <= HALF_PRECISION:
            message += ", as after half-precision rounding; compute the softmax in float32"
        raise PolicyError(message)
    return np.ascontiguousarray(array / sums[:, None])


def as_probabilities(output: Array, actions: int) -> Array:
    """Returns a checked output as probabilities `[N, A]`."""
    return output if output.ndim == 2 else (output[:, None] == np.arange(actions)).astype(float)


def first_illegal(output: Array, masks: Array) -> tuple[int, int] | None:
    """Returns the row and action of the first masked-out choice in a checked output, if any."""
    if output.ndim == 1:
        (rows,) = np.nonzero(~masks[np.arange(len(output)), output])
        return (int(rows[0]), int(output[rows[0]])) if len(rows) else None
    illegal = (output > 0) & ~masks
    return divmod(int(illegal.argmax()), masks.shape[1]) if illegal.any() else None


def nearest_legal(output: Array, masks: Array) -> Array:
    """Replaces each masked-out action in a checked output by the legal action closest in number.

    A tie goes to the lower action.
    """
    count = masks.shape[1]
    numbers = np.arange(count)
    below = np.maximum.accumulate(np.where(masks, numbers, -2 * count), axis=1)
    above = np.minimum.accumulate(np.where(masks, numbers, 3 * count)[:, ::-1], axis=1)[:, ::-1]
    nearest = nearer(numbers, below, above)
    rows = np.arange(len(masks))
    if output.ndim == 1:
        return np.asarray(nearest[rows, output])
    cells = (rows[:, None] * count + nearest).ravel()
    return np.bincount(cells, output.ravel(), output.size).reshape(output.shape)


def sample(output: Array, uniforms: Array) -> Array:
    """Samples actions `[N]` from a checked output, given uniform random numbers `[N]` in [0, 1)."""
    if output.ndim == 1:
        return output
    cumulative = output.cumsum(axis=1)
    return np.asarray((cumulative > uniforms[:, None] * cumulative[:, -1:]).argmax(axis=1))
