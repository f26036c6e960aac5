"""The legal actions of a batch as one flat list.

Few actions are legal at once, and many lead to the same box. So networks score a short list
instead of a full `[N, A]` table.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from stb_env._support.jit import kernel
from stb_env._support.types import Array
from stb_env.errors import StbError


class Legal(NamedTuple):
    """Pairs of a row and an action, sorted by both."""

    rows: Array
    actions: Array
    first: Array  # by row, the index of its first pair

    @classmethod
    def of(cls, masks: Array) -> Legal:
        rows, actions = np.divmod(np.flatnonzero(masks), masks.shape[1])
        counts = np.bincount(rows, minlength=len(masks))
        if not counts.all():
            raise StbError("an action mask is empty")
        return cls(rows, actions, counts.cumsum() - counts)

    def best(self, scores: Array) -> Array:
        """By row, the index of the pair with the highest score; of equals, the first."""
        chosen = self.first.copy()
        _choose_best(self.rows, scores, chosen)
        return chosen

    def sample(self, scores: Array, generator: np.random.Generator) -> Array:
        """By row, the index of a pair drawn from the softmax of the scores."""
        return self.best(scores - np.log(generator.standard_exponential(len(scores))))

    def table(self, scores: Array, actions: int, fill: float) -> Array:
        table = np.full((len(self.first), actions), fill)
        table[self.rows, self.actions] = scores
        return table


@kernel
def _choose_best(rows: Array, scores: Array, chosen: Array) -> None:
    for pair, row in enumerate(rows):
        if scores[pair] > scores[chosen[row]]:
            chosen[row] = pair
