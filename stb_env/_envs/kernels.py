"""The compiled loops over a batch of states. Each covers the rows `first..last`."""

from __future__ import annotations

from typing import Any

import numpy as np

from stb_env._compiled import inlined, kernel
from stb_env._game import play, turn
from stb_env._game.bits import write_bits
from stb_env._game.games import Contest
from stb_env._game.observation import write_observation
from stb_env._game.state import (
    BOX,
    CHOOSING_DICE,
    FACE_BITS,
    FACES,
    ILLEGAL,
    OWN_SEAT,
    PAID,
    PHASE,
    ROLL,
    SEAT,
)
from stb_env._game.tables import PASS, Tables
from stb_env._support.types import Array

# Rows of the `flags` output.
TERMINATED, TRUNCATED, SUCCESS, WAS_ILLEGAL = range(4)
FLAG_ROWS = 4
# Rows of the `numbers` output.
OPEN, SCORE = range(2)
NUMBER_ROWS = 2

ALL_ACCEPTED = -1


@inlined
def find_refused(
    t: Tables, c: Contest | None, states: Array, actions: Array, restart: bool, strict: bool
) -> int:
    signs = 0  # negative once an action is outside the space; a form that vectorises
    for row in range(len(actions)):
        signs |= actions[row] | t.actions - 1 - actions[row]
    if strict or signs < 0:
        for row, action in enumerate(actions):
            if restart and states[row, PAID]:
                continue
            if not 0 <= action < t.actions or (
                strict and not play.is_legal(t, c, states[row], action)
            ):
                return row
    return ALL_ACCEPTED


@kernel
def first_refused(
    t: Tables, c: Contest | None, states: Array, actions: Array, restart: bool, strict: bool
) -> int:
    """The first row whose action is outside the space or, if `strict`, illegal."""
    return find_refused(t, c, states, actions, restart, strict)


@kernel
def restart_rows(t: Tables, c: Contest | None, states: Array, rows: Array, seat: int) -> None:
    for row in rows:
        play.set_up(t, c, states[row], seat)
        play.start(t, c, states[row])


@inlined
def advance_row(
    t: Tables, c: Contest | None, s: Any, action: int, restart: bool, seat: int
) -> bool:
    """Plays the action; with `restart`, an ended episode starts anew instead. Returns which."""
    if restart and s[PAID]:
        play.set_up(t, c, s, seat)
        play.start(t, c, s)
        return False
    s[ILLEGAL] = not play.step(t, c, s, action)
    return True


@kernel
def advance(
    t: Tables,
    c: Contest | None,
    states: Array,
    actions: Array,
    restart: bool,
    seat: int,
    stepped: Array,
    first: int,
    last: int,
) -> None:
    for row in range(first, last):
        stepped[row] = advance_row(t, c, states[row], actions[row], restart, seat)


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
    if c is not None or s[PHASE] == CHOOSING_DICE:
        for index in range(play.list_legal(t, c, s, scratch)):
            masks[at + scratch[index]] = 1
        return
    # The same, a word of moves at a time. A single turn that has ended has no moves that fit.
    masks[at + PASS] = play.has_ended(c, s)
    roll = s[ROLL]
    while roll:
        target, roll = turn.next_target(roll)
        for word in range(t.first_word[target], t.first_word[target + 1]):
            write_bits(masks, at + t.word_action[word], turn.fitting_moves(t, s[BOX], word))


@inlined
def clear(array: Array, first: int, last: int) -> None:
    """`array[first:last] = 0`, in the form that compiles to a memset."""
    flat, width = array.flat, array.size // len(array)
    for index in range(np.uint64(first * width), np.uint64(last * width)):
        flat[index] = 0


@inlined
def write_facts(
    t: Tables, c: Contest | None, s: Any, row: int, flags: Array, numbers: Array, faces: Array
) -> None:
    truncated = play.is_truncated(c, s)
    flags[TRUNCATED, row] = truncated
    flags[TERMINATED, row] = (s[PAID] == 1) & (not truncated)
    flags[SUCCESS, row] = play.is_success(c, s)
    flags[WAS_ILLEGAL, row] = s[ILLEGAL]
    numbers[OPEN, row] = s[BOX]
    numbers[SCORE, row] = turn.score_in(t, s, s[BOX])
    for die in range(t.dice):
        faces[row, die] = s[FACES] >> FACE_BITS * die & (1 << FACE_BITS) - 1


@kernel
def describe(
    t: Tables,
    c: Contest | None,
    states: Array,
    stepped: Array,
    dense: bool,
    scales: Array,
    scratch: Array,
    observations: Array,
    masks: Array,
    rewards: Array,
    flags: Array,
    numbers: Array,
    faces: Array,
    first: int,
    last: int,
) -> None:
    """Fills the outputs, and pays the rows that have `stepped`. `masks` is flat."""
    clear(observations, first, last)
    clear(masks, first * t.actions, last * t.actions)
    own_masks = masks[: last * t.actions]  # no wide store may reach another thread's rows
    for row in range(first, last):
        s, seat = states[row], 0
        if c is not None:
            seat = s[OWN_SEAT]
        write_view(t, c, s, seat, scales, scratch, observations[row], own_masks, row * t.actions)
        rewards[row] = play.collect_reward(t, c, s, dense) if stepped[row] else 0.0
        write_facts(t, c, s, row, flags, numbers, faces)


@kernel
def describe_opponents(
    t: Tables,
    c: Contest,
    states: Array,
    rows: Array,
    scales: Array,
    scratch: Array,
    observations: Array,
    masks: Array,
    places: Array,
    uniforms: Array,
) -> None:
    """What the acting opponent sees in each of `rows`. `masks` is flat."""
    for index, row in enumerate(rows):
        s = states[row]
        write_view(t, c, s, s[SEAT], scales, scratch, observations[index], masks, index * t.actions)
        places[index] = s[SEAT] - (s[SEAT] > s[OWN_SEAT])
        uniforms[index] = play.side_draw(s)


@kernel
def play_opponents(t: Tables, c: Contest, states: Array, rows: Array, actions: Array) -> int:
    """Plays `actions`, if any, and moves the rows still waiting on an opponent to the front."""
    waiting = 0
    for index, row in enumerate(rows):
        s = states[row]
        if len(actions):
            play.step(t, c, s, actions[index])
        if s[SEAT] != s[OWN_SEAT] and not play.has_ended(c, s):
            rows[waiting] = row
            waiting += 1
    return waiting
