"""Batches of observations and of action masks.

A batch of observations is an array, or a dict of arrays. Only a few of the `A` actions are legal in
a state, so the networks score a flat list of the `P` legal (state, action) pairs, and never fill an
`[N, A]` array.
"""

from collections.abc import Callable
from math import prod
from typing import Any, NamedTuple, Self, TypeAlias

import numpy as np
from gymnasium import Space
from gymnasium.vector.utils import create_empty_array

from stb_env import StbError
from stb_env.utils.jit import kernel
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


class LegalPairs(NamedTuple):
    """The legal (row, action) pairs of a batch of `N` states, sorted by row and then by action."""

    rows: Array
    """`[P]`: each pair's row of the batch."""
    actions: Array
    """`[P]`: each pair's action."""
    first: Array
    """`[N]`: the index of each row's first pair."""

    @classmethod
    def from_masks(cls, masks: Array) -> Self:
        rows, actions = np.divmod(np.flatnonzero(masks), masks.shape[1])
        counts = np.bincount(rows, minlength=len(masks))
        if not counts.all():
            raise StbError("an action mask is empty")
        return cls(rows, actions, counts.cumsum() - counts)

    def argmax(self, scores: Array) -> Array:
        """Returns the index of each row's highest-scoring pair. Ties go to the first."""
        chosen = self.first.copy()
        _argmax_by_row(self.rows, scores, chosen)
        return chosen

    def sample(self, logits: Array, generator: np.random.Generator) -> Array:
        """Returns the index of one pair a row, drawn from the softmax by the Gumbel-max trick."""
        return self.argmax(logits - np.log(generator.standard_exponential(len(logits))))

    def to_dense(self, scores: Array, actions: int, fill: float) -> Array:
        """Returns the scores as `[N, actions]`, with `fill` for illegal actions."""
        dense = np.full((len(self.first), actions), fill)
        dense[self.rows, self.actions] = scores
        return dense


@kernel
def _argmax_by_row(rows: Array, scores: Array, chosen: Array) -> None:
    for pair, row in enumerate(rows):
        if scores[pair] > scores[chosen[row]]:
            chosen[row] = pair
