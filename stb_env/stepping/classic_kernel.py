"""A short cut of `kernels.step` for the classic game: legal moves and restarts, in one pass.

It keeps a game in registers from its move to its outputs, which the general code cannot, and is
half as fast again. The tests hold it equal, roll for roll, to single environments.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from stb_env.compiled import inlined
from stb_env.compiled.intrinsics import row_of, store_bits
from stb_env.game import turn
from stb_env.game.bits import draw
from stb_env.game.state import (
    BOX,
    FACE_BITS,
    FACES,
    GAME_OVER,
    ILLEGAL,
    MOVING,
    PAID,
    PHASE,
    ROLL,
    STREAM,
)
from stb_env.game.tables import PASS, Tables
from stb_env.utils.types import Array


@inlined
def step_plain_rows(
    t: Tables,
    states: Array,
    chosen: Array,
    actions: Array,
    rewards: Array,
    terminated: Array,
    observations: Array,
    masks: Array,
    boxes: Array,
    faces: Array,
    scores: Array,
    first: int,
    last: int,
) -> Any:
    """Stops at `last`, or at the first row that is illegal, has ended or shuts the box.

    The outputs are all zeros, and there is a row after `last`, which a wide store may reach.
    """
    for row in range(np.uint64(first), np.uint64(last)):
        s = row_of(states, row)
        fresh: Any = np.int64(chosen[row])
        action = actions[row] & fresh - 1  # an ignored action becomes the pass
        illegal = s[PHASE] ^ MOVING | t.target[action] ^ s[ROLL] | t.needs[action] & ~s[BOX]
        box = turn.shut(t, s[BOX], action) | t.full & -fresh
        if illegal & fresh - 1 or box == 0:
            return np.int64(row)

        s[STREAM], bits = draw(int(s[STREAM]))
        one, bits = turn.next_face(t, bits)
        other, _ = turn.next_face(t, bits)
        total = one + other
        fits, score = turn.fitting_moves(t, box, total), turn.score_of(t, box)
        over = np.int64(fits == 0)
        paid = over & ~fresh
        s[BOX], s[ROLL], s[FACES], s[ILLEGAL] = box, total, one | other << FACE_BITS, 0
        s[PHASE], s[PAID] = MOVING + (GAME_OVER - MOVING) * over, paid

        store_bits(observations[row], 0, box)
        observations[row, np.uint64(t.tiles - 1 + total)] = 1
        at: Any = np.int64(row) * t.actions
        masks[np.uint64(at + PASS)] = over
        store_bits(masks, at + t.word_action[total], fits)
        rewards[row] = turn.turn_return(t, score) * paid + 0.0
        terminated[row] = paid
        pair = row_of(faces, row)
        boxes[row], scores[row], pair[0], pair[1] = box, score, one, other
    return last
