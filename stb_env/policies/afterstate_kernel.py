"""Compiled code that finds the distinct afterstates of a batch."""

from __future__ import annotations

import numpy as np

from stb_env.compiled import kernel
from stb_env.game.tables import Tables
from stb_env.game.turn import shut
from stb_env.utils.types import Array

_MIX = np.uint64(0x9E3779B97F4A7C15)


@kernel
def find_afterstates(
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
                if t.levels:  # a shut tile costs nothing, whatever its points
                    features[count, width - standing + column] *= after >> column & 1
            count += 1
        which[pair] = slots[slot]
    return count
