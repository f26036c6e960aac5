"""Functions on batches of observations. A batch is an array, or a dict of arrays."""

from collections.abc import Callable
from math import prod
from typing import Any, TypeAlias

import numpy as np
from gymnasium import Space
from gymnasium.vector.utils import create_empty_array

from stb_env.utils.types import Array

Observations: TypeAlias = Any
"""The observation space decides at run time whether it is an array or a dict."""
Index = int | Array | tuple[int, Array]


def map_arrays(function: Callable[..., object], *batches: Observations) -> Observations:
    """Applies `function` to the batches or, if they are dicts, to their entries of each key."""
    if isinstance(batches[0], dict):
        return {key: function(*(batch[key] for batch in batches)) for key in batches[0]}
    return function(*batches)


def zeros(space: Space[object], *shape: int) -> Observations:
    """Allocates a batch whose leading dimensions are `shape`."""
    flat = create_empty_array(space, prod(shape), np.zeros)
    return map_arrays(lambda part: part.reshape(*shape, *part.shape[1:]), flat)


def take(batch: Observations, index: Index) -> Observations:
    """Returns `batch[index]`."""
    return map_arrays(lambda part: part[index], batch)


def take_flat(buffer: Observations, index: Array) -> Observations:
    """Reads from a buffer of shape `[steps, n_envs, ...]` by the index `step * n_envs + env`."""
    return map_arrays(lambda part: part.reshape(-1, *part.shape[2:]).take(index, axis=0), buffer)


def put(batch: Observations, index: Index, values: Observations) -> None:
    """Does `batch[index] = values`."""
    map_arrays(lambda part, new: part.__setitem__(index, new), batch, values)
