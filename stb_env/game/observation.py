"""What a player sees: the layout of an observation, and how a state is written into one.

The part that describes the longer game, or the level, is called its standing. It is a row of
integers, each divided by a fixed scale.
"""

from __future__ import annotations

from collections.abc import MutableSequence, Sequence
from typing import NamedTuple

from stb_env.game.bits import write_bits
from stb_env.game.contest import is_in, stake_of
from stb_env.game.games import Contest
from stb_env.game.levels import MOST_POINTS
from stb_env.game.state import (
    BETTING,
    BOX,
    CHOOSING_DICE,
    PHASE,
    POINTS,
    RAISES,
    ROLL,
    ROUND,
    SEAT,
    TOTALS,
    State,
)
from stb_env.game.tables import Tables
from stb_env.game.turn import TOTAL_BITS, TOTAL_MASK, score_of


class Part(NamedTuple):
    name: str
    size: int
    scale: int = 1
    low: int = 0


def turn_parts(t: Tables) -> list[Part]:
    return [
        Part("tiles", t.tiles),
        Part("roll", t.dice * t.sides),
        Part("faces", t.sides * t.reads_faces),
        Part("choosing_dice", int(t.low_dice == 0)),
    ]


def standing_parts(t: Tables, c: Contest | None) -> list[Part]:
    """In the order that `write_standing` fills them."""
    if c is None:
        return [Part("points", t.tiles, MOST_POINTS)] if t.levels else []
    if c.rounds:
        return [
            Part("leads", c.players - 1, safe_lead(t, c), low=-1),
            Part("still_in", c.players - 1 if c.players > 2 else 0),
            Part("turns_left", 1, c.rounds * c.players),
        ]
    totals = Part("totals", c.players, c.limit)
    if not c.stack:
        return [totals]
    return [
        totals,
        Part("stakes", c.players, c.stack),
        Part("seat", 1, c.players - 1),
        Part("betting", 1),
        Part("raises", 1, max(c.max_raises, 1)),
    ]


def safe_lead(t: Tables, c: Contest) -> int:
    """A lead in Rounds that no scores can undo; larger ones look the same."""
    return c.rounds * score_of(t, t.full) + 1


def write_standing(t: Tables, c: Contest, s: State, seat: int, out: MutableSequence[int]) -> None:
    """The standing as `seat` sees it: that player first, then the others in playing order."""
    if c.rounds:
        most = safe_lead(t, c)
        at = c.players - 1
        for place in range(1, c.players):
            other = (seat + place) % c.players
            lead = s[TOTALS + other] - s[TOTALS + seat] if is_in(s, other) else most
            out[place - 1] = max(-most, min(lead, most))
            if c.players > 2:
                out[at] = int(is_in(s, other))
                at += 1
        out[at] = max(0, (c.rounds + 1 - s[ROUND]) * c.players - s[SEAT])
        return
    for place in range(c.players):
        other = (seat + place) % c.players
        out[place] = s[TOTALS + other] if is_in(s, other) else c.limit
        if c.stack:
            out[c.players + place] = stake_of(c, s, other)
    if c.stack:
        out[2 * c.players] = seat
        out[2 * c.players + 1] = int(s[PHASE] == BETTING)
        out[2 * c.players + 2] = s[RAISES]


def write_turn(t: Tables, box: int, roll: int, choosing: bool, out: MutableSequence[float]) -> None:
    """Writes the turn's parts into a row of zeros."""
    write_bits(out, 0, box, 8 * t.bytes)
    if roll:
        out[t.tiles + (roll - 1 & TOTAL_MASK)] = 1
    at = t.tiles + t.dice * t.sides
    if t.reads_faces:
        write_bits(out, at, roll >> TOTAL_BITS, t.sides)
        at += t.sides
    if t.low_dice == 0 and choosing:
        out[at] = 1


def write_observation(
    t: Tables,
    c: Contest | None,
    s: State,
    seat: int,
    scales: Sequence[int],
    scratch: MutableSequence[int],
    out: MutableSequence[float],
) -> None:
    """Writes a whole observation into a row of zeros."""
    write_turn(t, s[BOX], s[ROLL], s[PHASE] == CHOOSING_DICE, out)
    if c is not None:
        write_standing(t, c, s, seat, scratch)
        at = len(out) - len(scales)
        for index in range(len(scales)):
            out[at + index] = scratch[index] / scales[index]
    elif t.levels:
        for tile in range(t.tiles):
            out[len(out) - t.tiles + tile] = s[POINTS + tile] * (1 / MOST_POINTS)
