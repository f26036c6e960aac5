"""The legal actions of a batch as one flat list, and the distinct boxes that they leave.

Few actions are legal at once, and many lead to the same box. So networks score a short list
instead of a full `[N, A]` table.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from stb_env._game.engine import Engine
from stb_env._game.tables import Tables
from stb_env._game.turn import shut
from stb_env._jit import kernel
from stb_env._types import Array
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


def afterstate_size(engine: Engine) -> int:
    t = engine.tables
    return t.tiles + 1 + t.actions - t.first_choice + len(engine.scales)


def afterstates(
    engine: Engine, observations: Array, rows: Array, actions: Array
) -> tuple[Array, Array]:
    """The distinct afterstates of these pairs, and which one each pair has.

    An afterstate is the tiles left open, a flag for each action that is not a move, and the
    standing. It knows nothing of scores or dice.
    """
    observations = np.ascontiguousarray(observations, np.float32)
    if observations.ndim != 2 or observations.shape[1] != engine.observation_size:
        raise StbError(
            f"observations of {engine.game} have shape (N, {engine.observation_size}), "
            f"not {observations.shape}"
        )
    t, standing = engine.arrays, len(engine.scales)
    most = (
        len(rows) if standing else min(len(rows), (1 + t.actions - t.first_choice + 1) << t.tiles)
    )
    features = np.empty((most, afterstate_size(engine)), np.float32)
    which, found = np.empty(len(rows), np.int64), np.empty((most, 3), np.int64)
    slots = np.full(2 << most.bit_length(), -1, np.int32)
    count = _find_afterstates(
        t, observations, observations.view(np.uint32), standing, rows, actions,
        slots, found, which, features,
    )  # fmt: skip
    return features[:count], which


_MIX = np.uint64(0x9E3779B97F4A7C15)


@kernel
def _find_afterstates(
    t: Tables,
    observations: Array,
    raw: Array,
    standing: int,
    rows: Array,
    actions: Array,
    slots: Array,
    found: Array,
    which: Array,
    features: Array,
) -> int:
    """`slots` is a hash table of indices into `found`, whose rows are a box, a flag and a row."""
    size, width = observations.shape[1], features.shape[1]
    count, box, row, standing_hash = 0, 0, -1, np.uint64(0)
    for pair, action in enumerate(actions):
        if rows[pair] != row:
            row, box, standing_hash = rows[pair], 0, np.uint64(0)
            for tile in range(t.tiles):
                box |= int(observations[row, tile] > 0.5) << tile
            for column in range(size - standing, size):
                standing_hash = (standing_hash + raw[row, column]) * _MIX
                standing_hash ^= standing_hash >> np.uint64(29)
        is_move = 0 < action < t.first_choice
        after = shut(t, box, action) if is_move else box
        flag = -1 if is_move else max(0, action - t.first_choice + 1)

        mixed = (standing_hash + np.uint64(after) * _MIX + np.uint64(flag + 1)) * _MIX
        slot = np.int64(mixed >> np.uint64(33)) & len(slots) - 1
        while slots[slot] >= 0:
            known = found[slots[slot]]
            same = known[0] == after and known[1] == flag
            for column in range(size - standing, size):
                same = same and raw[known[2], column] == raw[row, column]
            if same:
                break
            slot = slot + 1 & len(slots) - 1
        if slots[slot] < 0:
            slots[slot] = count
            found[count, 0], found[count, 1], found[count, 2] = after, flag, row
            for column in range(width - standing):
                is_set = after >> column & 1 if column < t.tiles else column - t.tiles == flag
                features[count, column] = is_set
            for column in range(standing):
                features[count, width - standing + column] = observations[
                    row, size - standing + column
                ]
            count += 1
        which[pair] = slots[slot]
    return count
