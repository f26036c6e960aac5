"""The step of the classic game, with no branch that depends on the dice.

The general kernel spends most of its time on mispredicted branches. This one covers the common
case, a legal move or a restart under plain rules, and hands any other row to the general code.
The tests hold it equal, roll for roll, to single environments.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from stb_env._compiled import inlined, kernel
from stb_env._compiled.intrinsics import BITS_AT_ONCE, store_bits
from stb_env._envs import kernels
from stb_env._game import play, turn
from stb_env._game.bits import draw
from stb_env._game.state import (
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
from stb_env._game.tables import PASS, Tables
from stb_env._support.types import Array

_BLOCK = 128  # rows cleared at a time, so that they are still in the cache when they are written
_PACKED = np.dtype(
    [(name, np.int64) for name in ("tiles", "full", "shut_is_aim", "actions")]
    + [(name, np.int64, 512) for name in ("score_scale", "score_part")]
    + [(name, np.int64, 70) for name in ("needs", "target", "first_word", "word_action")]
    + [("word_fits", np.int64, 11 * 512)],
    align=True,
)


def pack_classic(t: Tables) -> Array | None:
    """The tables as one record, if the game is classic: 9 to 16 distinct tiles, two plain dice.

    numba takes one array faster than many, and reaches all of it from one register.
    """
    shape = t.bytes, t.twins, t.dice, t.sides, t.reads_faces, t.low_dice, t.void_below, t.levels
    every_total_has_moves = set(np.diff(t.first_word)[2:]) == {1}
    if shape != (2, 0, 2, 6, 0, 2, 0, 0) or not every_total_has_moves or t.actions < BITS_AT_ONCE:
        return None
    packed = np.zeros(1, _PACKED)
    for name in _PACKED.names or ():
        values = np.ravel(getattr(t, name))
        packed[name].flat[: len(values)] = values
    return packed


@inlined
def _unpack(p: Any) -> Tables:
    """With constants, from which the compiler drops the rules that are not in play."""
    unused = p.needs
    return Tables(
        p.tiles, p.full, 2, 0, 2, 6, 0, 2, 0, False, p.shut_is_aim != 0,
        p.actions, p.actions, p.actions, 1, 0, 0, p.score_scale, p.score_part, unused,
        p.needs, p.target, unused, p.first_word, p.word_action, p.word_fits,
    )  # fmt: skip


@inlined
def _step_plain_rows(
    t: Tables,
    states: Array,
    actions: Array,
    restart: bool,
    observations: Array,
    masks: Array,
    rewards: Array,
    flags: Array,
    numbers: Array,
    faces: Array,
    first: int,
    last: int,
) -> int:
    """Stops at `last`, or at the first row that is illegal, has ended or shuts the box."""
    for row in range(np.uint64(first), np.uint64(last)):  # unsigned indices need no wrap-around
        s = states[row]
        fresh = restart & s[PAID]
        action: Any = np.uint64(actions[row] & fresh - 1)  # an ignored action becomes the pass
        illegal = s[PHASE] ^ MOVING | t.target[action] ^ s[ROLL] | t.needs[action] & ~s[BOX]
        box = turn.shut(t, s[BOX], action) | t.full & -fresh
        if illegal & fresh - 1 or box == 0:
            return int(np.int64(row))

        s[BOX], s[ILLEGAL] = box, 0
        s[STREAM], bits = draw(s[STREAM])
        one, bits = turn.next_face(t, bits)
        other, _ = turn.next_face(t, bits)
        s[ROLL], s[FACES] = one + other, one | other << FACE_BITS
        faces[row, 0], faces[row, 1] = one, other
        store_bits(observations[row], 0, box)
        observations[row, np.uint64(t.tiles - 1 + one + other)] = 1

        word = one + other - 2
        fits = turn.fitting_moves(t, box, word)
        over = np.int64(fits == 0)
        paid = over & ~fresh
        s[PHASE], s[PAID] = MOVING + (GAME_OVER - MOVING) * over, paid
        masks[row, PASS] = over
        store_bits(masks[row], t.word_action[word], fits)  # its zeros may reach the next row

        score = turn.score_of(t, box)
        rewards[row] = turn.turn_return(t, score) * paid + 0.0
        flags[kernels.TERMINATED, row] = paid
        numbers[kernels.OPEN, row], numbers[kernels.SCORE, row] = box, score
    return last


@kernel
def step_classic(
    packed: Array,
    states: Array,
    actions: Array,
    restart: bool,
    strict: bool,
    observations: Any,
    masks: Any,
    rewards: Array,
    flags: Array,
    numbers: Array,
    faces: Array,
    first: int,
    last: int,
) -> int:
    """`first_refused`, `advance` and `describe` in one call. Returns the refused row, if any."""
    t = _unpack(packed[0])
    refused = kernels.find_refused(
        t, None, states[first:last], actions[first:last], restart, strict
    )
    if refused != kernels.ALL_ACCEPTED:
        return first + refused
    for flag in range(kernels.FLAG_ROWS):
        kernels.clear(flags[flag], first, last)
    row = cleared = first
    while row < last:
        if row == cleared:
            start, cleared = cleared, min(cleared + _BLOCK, last)
            kernels.clear(observations, start, cleared)
            kernels.clear(masks, start, cleared)
        # The general code takes the last row, whose wide store would leave these rows.
        stop = min(cleared, last - 1)
        row = _step_plain_rows(
            t, states, actions, restart, observations, masks, rewards, flags, numbers, faces,
            row, stop,
        )  # fmt: skip
        if row < cleared:
            s = states[row]
            stepped = kernels.advance_row(t, None, s, actions[row], restart, 0)
            kernels.write_view(t, None, s, 0, actions, actions, observations[row], masks[row], 0)
            rewards[row] = play.collect_reward(t, None, s, False) if stepped else 0.0
            kernels.write_facts(t, None, s, row, flags, numbers, faces)
            row += 1
    return kernels.ALL_ACCEPTED
