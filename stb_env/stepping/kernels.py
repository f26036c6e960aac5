"""The compiled step of a batch of states: one kernel, for every game and every autoreset mode."""

from __future__ import annotations

from typing import Any

import numpy as np

from stb_env.compiled import inlined, kernel_unless_small
from stb_env.compiled.intrinsics import BITS_AT_ONCE, clear, row_of
from stb_env.compiled.packed import is_classic, unpack
from stb_env.game import play, turn
from stb_env.game.bits import write_bits
from stb_env.game.games import Contest
from stb_env.game.observation import write_observation
from stb_env.game.state import (
    BOX,
    CHOOSING_DICE,
    FACE_BITS,
    FACES,
    FORFEITED,
    ILLEGAL,
    MOVING,
    OWN_SEAT,
    PAID,
    PHASE,
    REPLACED,
    ROLL,
)
from stb_env.game.tables import FEW_MOVES, MOVES_PER_WORD, PASS, Tables
from stb_env.stepping.classic_kernel import step_plain_rows
from stb_env.utils.nearest import nearer
from stb_env.utils.types import Array

# The stages of `step`, in the order in which they run. A call selects some of them, as bits.
CHECK = 1  # look in all rows for an action outside the space, and return its row
RESTART = 2  # start the chosen games anew
ACT = 4  # play an action in the other games
REWARD = 8  # fill the results; a chosen game has played nothing
SHOW_DECISIONS = 16  # fill the observations and masks
SHOW_INFO = 32  # fill the other views
SHOW = SHOW_DECISIONS | SHOW_INFO

# Options, each of which changes one stage.
STRICT = 64  # CHECK also refuses a masked-out action
REPLACED_ILLEGAL = 128  # ACT keeps the flag that `replace_illegal` has set
DENSE = 256  # REWARD gives dense rewards
ONLY_CHOSEN = 512  # SHOW leaves the other games' rows as they are

_PLAIN_STEP = RESTART | ACT | REWARD | SHOW

Results = tuple[Array, Array, Array]
"""The rewards, terminated and truncated."""

Views = tuple[Array, Array, Array, Array, Array, Array, Array]
"""The observations and the info, in the order of `info_in`. The masks are flat."""

Part = tuple[Array, int, Array, Array, Array, int, int]
"""What is the same in every call for one range of rows: the observation's scales, the agent's seat,
the batch's `ended` flags, two work arrays, and the first row and the row after the last."""

ALL_ACCEPTED = -1
BLOCK = 128  # rows at a time, so that they are still in the cache when they are written

batch_kernel = kernel_unless_small(lambda states: 8 * len(states))


@inlined
def _first_refused(
    t: Tables, c: Contest | None, states: Array, actions: Array, ignored: Array, strict: bool
) -> Any:
    signs, count = 0, np.uint64(len(actions))
    for row in range(count):  # negative once an action is outside the space; this vectorises
        signs |= actions[row] | t.actions - 1 - actions[row]
    if strict or signs < 0:
        for row in range(count):
            s, action = row_of(states, row), actions[row]
            if ignored[row]:
                continue
            if not 0 <= action < t.actions or (strict and not play.is_legal(t, c, s, action)):
                return np.int64(row)
    return ALL_ACCEPTED


@inlined
def write_view(
    t: Tables,
    c: Contest | None,
    s: Any,
    seat: int,
    scales: Any,
    scratch: Any,
    observation: Any,
    masks: Any,
    at: int,
) -> None:
    """The mask goes to `masks[at:]`, which is flat and all zeros."""
    write_observation(t, c, s, seat, scales, scratch, observation)
    is_choosing = t.low_dice == 0 and s[PHASE] == CHOOSING_DICE
    if is_choosing or (c is not None and (s[PHASE] != MOVING or play.has_ended(c, s))):
        for index in range(play.list_legal(t, c, s, scratch)):
            masks[at + scratch[index]] = 1
        return
    # The same, a word of moves at a time. A single turn that has ended has no moves that fit.
    masks[at + PASS] = play.has_ended(c, s)
    roll, most = turn.as_read(t, s[ROLL]), FEW_MOVES if t.few_moves else MOVES_PER_WORD
    while roll:
        target, roll = turn.next_target(roll)
        for word in turn.words_of(t, target):
            write_bits(masks, at + t.word_action[word], turn.fitting_moves(t, s[BOX], word), most)


@inlined
def _give_rewards(
    t: Tables,
    c: Contest | None,
    states: Array,
    rows: Array,
    dense: bool,
    results: Results,
    ended: Array,
) -> None:
    rewards, terminated, truncated = results
    for place in range(np.uint64(len(rows))):
        row = rows[place]
        s = row_of(states, row)
        rewards[row] = play.collect_reward(t, c, s, dense)
        is_truncated, is_over = play.is_truncated(c, s), s[PAID] == 1
        terminated[row], truncated[row] = is_over != is_truncated, is_truncated
        ended[row] = is_over


@inlined
def _show(
    t: Tables,
    c: Contest | None,
    states: Array,
    part: Part,
    stages: int,
    views: Views,
    start: int,
    stop: int,
    chosen_count: int,
) -> None:
    """Fills the views of the rows `start..stop`, or of the chosen ones at the front of `order`."""
    scales, _, _, scratch, order, _, last = part
    observations, masks, boxes, faces, scores, successes, illegal = views
    own_masks = masks[: last * t.actions]  # no wide store may reach another thread's rows
    only = stages & ONLY_CHOSEN
    if not only:
        clear(observations, start, stop)
        clear(masks, start * t.actions, stop * t.actions)
    places = range(np.uint64(chosen_count if only else stop - start))
    row: Any
    for place in places:
        row = np.uint64(order[place]) if only else np.uint64(start) + place
        s, own = row_of(states, row), 0
        mask_at: Any = np.int64(row) * t.actions
        if c is not None:
            own = s[OWN_SEAT]
        if only:
            own_masks = masks[: mask_at + t.actions]
            clear(observations, row, row + np.uint64(1))
            clear(masks, mask_at, mask_at + t.actions)
        write_view(t, c, s, own, scales, scratch, observations[row], own_masks, mask_at)
    # A loop of its own, since one would have more arrays than there are registers.
    for place in places if stages & SHOW_INFO else range(np.uint64(0)):
        row = np.uint64(order[place]) if only else np.uint64(start) + place
        s = row_of(states, row)
        box, showing, was_illegal = s[BOX], s[FACES], s[ILLEGAL]
        scores[row], successes[row] = turn.score_in(t, s, box), play.is_success(c, s)
        boxes[row], illegal[row] = box, was_illegal
        for die in range(t.dice):
            faces[row, die] = showing >> FACE_BITS * die & (1 << FACE_BITS) - 1


@batch_kernel
def step(
    packed: Array,
    c: Contest | None,
    states: Array,
    part: Part,
    stages: int,
    chosen: Array,
    actions: Array,
    results: Results,
    views: Views,
) -> int:
    """Takes the rows of `part` through `stages`. Returns a refused row, if there is one.

    Otherwise it returns ALL_ACCEPTED minus the number of masked-out actions that it played.

    `chosen` may be the `ended` flags themselves. Indices are unsigned where they can be, since
    numba checks the others for being negative.
    """
    t = unpack(packed)
    if stages & CHECK:
        refused: int = _first_refused(t, c, states, actions, chosen, stages & STRICT != 0)
        if refused != ALL_ACCEPTED:
            return refused
    _, seat, ended, _, order, first, last = part
    rewards, terminated, truncated = results
    observations, masks, boxes, faces, scores, successes, illegal = views
    dense, replaced = stages & DENSE != 0, REPLACED if stages & REPLACED_ILLEGAL else 0
    is_plain = stages & ~(CHECK | STRICT) == _PLAIN_STEP and t.actions >= BITS_AT_ONCE
    stop = cleared = first
    forfeits = 0
    while stop < last:
        start, span = stop, BLOCK
        if c is None and is_classic(packed) and is_plain:
            if start >= cleared:
                cleared = start + BLOCK if start + BLOCK < last else last
                clear(observations, start, cleared)
                clear(masks, start * t.actions, cleared * t.actions)
                clear(truncated, start, cleared)
                clear(successes, start, cleared)
                clear(illegal, start, cleared)
            start = step_plain_rows(
                t, states, chosen, actions, rewards, terminated,
                observations, masks, boxes, faces, scores, start, cleared - (cleared == last),
            )  # fmt: skip
            for row in range(np.uint64(stop), np.uint64(start)):
                ended[row] = terminated[row]
            # The general code takes the row that stopped it, or more if that happens often.
            span = 0 if start == cleared else 1 if start - stop > 4 else 16
        stop = start + span if start + span < last else last

        # A branch that depends on the dice would cost half as much as a whole step. So rows are
        # sorted without branching: the chosen ones first, and later those that are due a reward.
        count = due = 0
        if stages & (RESTART | ACT | REWARD | ONLY_CHOSEN):
            for row in range(np.uint64(start), np.uint64(stop)):
                order[np.uint64(count)] = order[np.uint64(stop - 1 + count) - row] = row
                count += chosen[row]
        if stages & RESTART:
            for place in range(np.uint64(count)):
                s = row_of(states, order[place])
                play.set_up(t, c, s, seat)
                play.start(t, c, s)
        if stages & (ACT | REWARD):
            for place in range(np.uint64(count), np.uint64(stop - start)):
                at = order[place]
                s = row_of(states, at)
                if stages & ACT:
                    s[ILLEGAL] = (not play.decide(t, c, s, actions[at])) | s[ILLEGAL] & replaced
                    forfeits += s[ILLEGAL] == FORFEITED
                    play.run_on(t, c, s)
                order[np.uint64(due)] = at
                due += dense | play.has_ended(c, s)
        if stages & REWARD:
            clear(rewards, start, stop)
            clear(terminated, start, stop)
            clear(truncated, start, stop)
            clear(ended, start, stop)
            _give_rewards(t, c, states, order[:due], dense, results, ended)
        if stages & SHOW:
            _show(t, c, states, part, stages, views, start, stop, count)
    return ALL_ACCEPTED - forfeits


@batch_kernel
def replace_illegal(
    packed: Array, c: Contest | None, states: Array, actions: Array, scratch: Any
) -> None:
    """Makes each action the nearest legal one, and notes in the state whether it was another."""
    t = unpack(packed)
    for row in range(len(states)):
        s, action = row_of(states, row), actions[row]
        count = play.list_legal(t, c, s, scratch)
        nearest = scratch[0]
        for index in range(1, count):
            nearest = nearer(action, nearest, scratch[index])
        actions[row], s[ILLEGAL] = nearest, REPLACED * (nearest != action)
