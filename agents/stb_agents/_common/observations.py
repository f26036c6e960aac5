"""Batches of observations: an array or, for a Dict space, a dict of arrays."""

from collections.abc import Callable
from math import prod
from typing import Any

import numpy as np
from gymnasium import Space
from gymnasium.vector.utils import create_empty_array

Observations = Any


def each(function: Callable[..., Any], *batches: Observations) -> Observations:
    """Applies `function` to the arrays of the batches, key by key."""
    if isinstance(batches[0], dict):
        return {key: function(*(batch[key] for batch in batches)) for key in batches[0]}
    return function(*batches)


def zeros(space: Space[Any], *shape: int) -> Observations:
    flat = create_empty_array(space, prod(shape), np.zeros)
    return each(lambda part: part.reshape(*shape, *part.shape[1:]), flat)


def take(batch: Observations, rows: Any) -> Observations:
    return each(lambda part: part[rows], batch)


def take_cells(grid: Observations, cells: Any) -> Observations:
    """From `[steps, games, ...]`, by the index `step * games + game`."""
    return each(lambda part: part.reshape(-1, *part.shape[2:]).take(cells, axis=0), grid)


def put(batch: Observations, rows: Any, values: Observations) -> None:
    each(lambda part, new: part.__setitem__(rows, new), batch, values)
