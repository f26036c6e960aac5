"""The compiled loops over a batch of states. Each covers the rows `first..last`."""

from __future__ import annotations

from typing import Any

from stb_env._game import play
from stb_env._game.games import Contest
from stb_env._game.observation import write_observation
from stb_env._game.state import BOX, FACE_BITS, FACES, ILLEGAL, OWN_SEAT, PAID, SEAT, TOTALS
from stb_env._game.tables import Tables
from stb_env._game.turn import score_of
from stb_env._jit import inlined, kernel
from stb_env._types import Array

# Rows of the `flags` output.
TERMINATED, TRUNCATED, SUCCESS, WAS_ILLEGAL = range(4)
FLAG_ROWS = 4
# Rows of the `numbers` output.
OPEN, SCORE = range(2)
NUMBER_ROWS = 2


@kernel
def first_refused(
    t: Tables, c: Contest | None, states: Array, actions: Array, restart: bool, strict: bool
) -> int:
    """The first row whose action is outside the space or, if `strict`, illegal; else -1."""
    for row in range(len(actions)):
        action = actions[row]
        if (strict or action < 0 or action >= t.actions) and not (restart and states[row, PAID]):
            if action < 0 or action >= t.actions or not play.is_legal(t, c, states[row], action):
                return row
    return -1


@kernel
def restart_rows(t: Tables, c: Contest | None, states: Array, rows: Array, seat: int) -> None:
    for row in rows:
        play.set_up(t, c, states[row], seat)
        play.start(t, c, states[row])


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
    """Plays the actions; with `restart`, an ended episode starts anew instead."""
    for row in range(first, last):
        s = states[row]
        stepped[row] = not (restart and s[PAID])
        if stepped[row]:
            s[ILLEGAL] = not play.step(t, c, s, actions[row])
        else:
            play.set_up(t, c, s, seat)
            play.start(t, c, s)


@inlined
def write_view(
    t: Tables,
    c: Contest | None,
    s: Any,
    seat: int,
    scales: Any,
    scratch: Any,
    observation: Any,
    mask: Array,
) -> None:
    write_observation(t, c, s, seat, scales, scratch, observation)
    for index in range(play.list_legal(t, c, s, scratch)):
        mask[scratch[index]] = 1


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
    totals: Array,
    first: int,
    last: int,
) -> None:
    """Fills the outputs, and pays the rows that have `stepped`."""
    observations[first:last] = 0
    masks[first:last] = 0
    for row in range(first, last):
        s = states[row]
        seat = 0
        if c is not None:
            seat = s[OWN_SEAT]
            for player in range(c.players):
                totals[row, player] = s[TOTALS + player]
        write_view(t, c, s, seat, scales, scratch, observations[row], masks[row])
        rewards[row] = play.collect_reward(t, c, s, dense) if stepped[row] else 0.0
        flags[TRUNCATED, row] = play.is_truncated(c, s)
        flags[TERMINATED, row] = s[PAID] == 1 and not flags[TRUNCATED, row]
        flags[SUCCESS, row] = play.is_success(c, s)
        flags[WAS_ILLEGAL, row] = s[ILLEGAL]
        numbers[OPEN, row] = s[BOX]
        numbers[SCORE, row] = score_of(t, s[BOX])
        for die in range(t.dice):
            faces[row, die] = s[FACES] >> FACE_BITS * die & (1 << FACE_BITS) - 1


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
    """What the acting opponent sees in each of `rows`, into zeroed outputs."""
    for index, row in enumerate(rows):
        s = states[row]
        write_view(t, c, s, s[SEAT], scales, scratch, observations[index], masks[index])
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
