"""Reads the estimates of whatever users have as a critic."""

from __future__ import annotations

import inspect
from collections.abc import Callable
from typing import Any

import numpy as np

from stb_env._policies.adapter import resolve
from stb_env._policies.sb3 import is_sb3_model
from stb_env._support.checks import short_repr
from stb_env._support.policy_output import to_array
from stb_env._support.types import Array, Policy
from stb_env.errors import PolicyError

Adapt = Callable[[Any], Policy]
"""`as_policy`, for the game at hand and its wrappers."""

_BATCH_ROWS = 2**14


def estimates_of(critic: Any, adapt: Adapt, observations: Array, masks: Array) -> Array:
    """`[S]` values or `[S, A]` Q-values."""
    critic = resolve(critic)
    if hasattr(critic, "__array__") or isinstance(critic, list):
        return _read(critic, masks)
    estimate = _estimator(critic, adapt)
    parts = [slice(first, first + _BATCH_ROWS) for first in range(0, len(masks), _BATCH_ROWS)]
    return np.concatenate(
        [_read(estimate(observations[p].copy(), masks[p].copy()), masks[p]) for p in parts]
    )


def _estimator(critic: Any, adapt: Adapt) -> Any:
    if not (isinstance(critic, str) or is_sb3_model(critic) or hasattr(critic, "policy_for")):
        function = getattr(critic, "values", None) or getattr(critic, "q_values", critic)
        if not callable(function):
            raise _no_estimates(critic)
        # As a policy, it is shown what the game's wrappers show.
        return adapt(function if _takes_masks(function) else lambda o, _: function(o))
    policy = adapt(critic)
    if not (estimate := getattr(policy, "values", None) or getattr(policy, "q_values", None)):
        raise _no_estimates(critic)
    return estimate


def _takes_masks(function: Any) -> bool:
    try:
        inspect.signature(function).bind(None, None)
    except TypeError:
        return False
    return True


def _no_estimates(critic: Any) -> PolicyError:
    return PolicyError(
        "a critic is a model with values or q_values, a function that gives them, or an array, "
        f"not {short_repr(critic)}"
    )


def _read(answer: Any, masks: Array) -> Array:
    estimates = to_array(answer)
    if estimates.shape == (len(masks), 1):
        estimates = estimates[:, 0]
    if estimates.dtype.kind not in "iuf" or estimates.shape not in (masks.shape[:1], masks.shape):
        raise PolicyError(
            f"the critic gave {estimates.dtype} of shape {estimates.shape} for {len(masks)} "
            f"observations; expected ({len(masks)},) values or {masks.shape} Q-values"
        )
    return estimates.astype(np.float64)
