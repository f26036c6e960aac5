"""Solves Bellman equations on a graph whose nodes are nearly in playing order."""

from __future__ import annotations

from collections import deque

import numpy as np

from stb_env._support.jit import kernel
from stb_env._support.types import Array
from stb_env.errors import TooLargeError

_PLAIN_SWEEPS = 100
_MOST_SWEEPS = 2_000
_REMEMBERED_SWEEPS = 8
_ROUNDING = 2e-15


@kernel
def _sweep(
    first: Array, target: Array, slope: Array, constant: Array, maximises: Array, values: Array
) -> None:
    for node in range(len(values) - 1, -1, -1):
        total, best = 0.0, -np.inf
        for edge in range(first[node], first[node + 1]):
            term = constant[edge] + slope[edge] * values[target[edge]]
            total += term
            best = max(best, term)
        values[node] = best if maximises[node] else total


def settle(
    first: Array, target: Array, slope: Array, constant: Array, maximises: Array | None = None
) -> Array:
    """Each node's sum or, where it `maximises`, maximum of `constant + slope * value[target]`.

    Gauss-Seidel sweeps, of which one is enough if no edge leads back. Where play circles for long,
    Anderson acceleration takes over.
    """
    values = np.zeros(len(first) - 1)
    maximises = np.zeros(len(values), np.bool_) if maximises is None else maximises
    results: deque[Array] = deque(maxlen=_REMEMBERED_SWEEPS)
    changes: deque[Array] = deque(maxlen=_REMEMBERED_SWEEPS)
    for sweeps in range(_MOST_SWEEPS):
        before = values.copy()
        _sweep(first, target, slope, constant, maximises, values)
        change = values - before
        if np.abs(change).max() <= _ROUNDING * np.abs(values).max():
            return values
        if sweeps >= _PLAIN_SWEEPS:
            results.append(values)
            changes.append(change)
            mix = np.linalg.lstsq(np.diff(changes, axis=0).T, change)[0]
            values = values - mix @ np.diff(results, axis=0)
    raise TooLargeError(
        f"play can go on for so long that its values do not settle in {_MOST_SWEEPS:,} sweeps"
    )
