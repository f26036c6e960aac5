"""The step of the classic game, with no branch that depends on the dice.

The general kernel spends most of its time on mispredicted branches. This one covers the common
case, a legal move or a restart under plain rules, and hands any other row to the general code.
The tests hold it equal, roll for roll, to single environments.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from stb_env._envs import kernels
from stb_env._game import play, turn
from stb_env._game.bits import draw, write_bits
from stb_env._game.observation import write_turn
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
from stb_env._jit import inlined, kernel
from stb_env._types import Array


def is_classic(t: Tables) -> bool:
    """9 to 16 distinct tiles, two dice, no house rule on rolling, and one word a total."""
    words = np.diff(t.first_word)
    return t == _as_classic(t) and words[2:].min() == words.max() == 1


@inlined
def _as_classic(t: Tables) -> Tables:
    """The same tables, with constants from which the compiler drops the rules not in play."""
    return Tables(
        t.tiles, t.full, 2, 0, 2, t.sides, 0, 2, 0, t.void_ends_turn, t.shut_is_aim,
        t.first_choice, t.first_bet, t.actions, t.depth, t.score_scale, t.score_part, t.weight,
        t.needs, t.target, t.drops, t.first_word, t.word_action, t.word_fits,
    )  # fmt: skip


@kernel
def step_classic(
    tables: Tables,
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
    t = _as_classic(tables)
    refused = kernels.find_refused(
        t, None, states[first:last], actions[first:last], restart, strict
    )
    if refused != kernels.ALL_ACCEPTED:
        return first + refused
    kernels.clear_rows(t, observations, masks, first, last)
    masks = masks[: last * t.actions]  # no wide store may reach another thread's rows
    for row in range(max(first, 0), last):
        s, at = states[row], row * t.actions
        fresh = restart & s[PAID]
        action: Any = np.uint64(actions[row] & fresh - 1)  # an ignored action becomes the pass
        legal = (
            (s[PHASE] == MOVING) & (t.target[action] == s[ROLL]) & (t.needs[action] & ~s[BOX] == 0)
        )
        box = turn.shut(t, s[BOX], action) | t.full & -fresh
        if not (fresh | legal) & (box != 0):
            s[ILLEGAL] = not play.step(t, None, s, actions[row])
            kernels.write_view(t, None, s, 0, actions, actions, observations[row], masks, at)
            rewards[row] = play.collect_reward(t, None, s, False)
            kernels.write_facts(t, None, s, row, flags, numbers, faces)
            continue

        stream, bits = draw(s[STREAM])
        one, bits = turn.next_face(t, bits)
        other, _ = turn.next_face(t, bits)
        word = (one + other - 2) & 127
        fits = turn.fitting_moves(t, box, word)
        over = np.int64(fits == 0)
        paid, score = over & ~fresh, turn.score_of(t, box)

        s[BOX], s[ROLL], s[FACES] = box, one + other, one | other << FACE_BITS
        s[PHASE] = MOVING + (GAME_OVER - MOVING) * over
        s[STREAM], s[PAID], s[ILLEGAL] = stream, paid, 0
        write_turn(t, box, one + other, False, observations[row])
        masks[np.uint64(at + PASS)] = over
        write_bits(masks, at + t.word_action[word], fits)
        rewards[row] = turn.turn_return(t, score) * paid + 0.0
        flags[kernels.TERMINATED, row] = paid
        flags[kernels.TRUNCATED, row] = flags[kernels.SUCCESS, row] = False
        flags[kernels.WAS_ILLEGAL, row] = False
        numbers[kernels.OPEN, row], numbers[kernels.SCORE, row] = box, score
        faces[row, 0], faces[row, 1] = one, other
    return kernels.ALL_ACCEPTED
