"""A sparse form of a batch of action masks.

Only a few of the `A` actions are legal in a state. So the networks here score a flat list of the
`P` legal (state, action) pairs, and never fill an `[N, A]` array.
"""

from typing import NamedTuple, Self

import numpy as np

from stb_env import StbError
from stb_env.utils.jit import kernel
from stb_env.utils.types import Array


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
