"""Turns an observation back into a state: the inverse of `observation.py`."""

from __future__ import annotations

from typing import Any

from stb_env.errors import StbError
from stb_env.game import turn
from stb_env.game.engine import Engine
from stb_env.game.games import Contest
from stb_env.game.state import (
    BETTING,
    PHASE,
    POINTS,
    RAISES,
    ROUND,
    SEAT,
    STILL_IN,
    TOTALS,
    TURN_OVER,
    State,
)


def state_from(engine: Engine, observation: Any) -> list[int]:
    t, c, s = engine.tables, engine.contest, engine.new_state()
    box, roll, choosing, standing = (part[0].tolist() for part in engine.decode([observation]))
    first = engine.observation_size - len(standing)
    parts = {
        name: standing[at.start - first : at.stop - first] for name, at in engine.layout.items()
    }
    turn.pick_up_dice(t, s, box)
    if roll:
        turn.land(t, s, roll, 0)
    elif not choosing:
        s[PHASE] = TURN_OVER
    if t.levels:
        s[POINTS:] = standing
    if c:
        _read_standing(c, s, parts)
    return s


def _read_standing(c: Contest, s: State, parts: dict[str, list[int]]) -> None:
    if c.rounds:
        played, seat = divmod(c.rounds * c.players - parts["turns_left"][0], c.players)
        s[ROUND], leads = played + 1, [0, *parts["leads"]]
        totals = [lead - min(leads) for lead in leads]
        still_in = [1, *parts.get("still_in", [1])]
    else:
        seat, totals = parts.get("seat", [0])[0], parts["totals"]
        still_in = [total < c.limit for total in totals]
    s[SEAT], s[STILL_IN] = seat, 0
    for place, total in enumerate(totals):
        other = (seat + place) % c.players
        s[TOTALS + other] = total
        s[STILL_IN] |= still_in[place] << other
        if c.stack:
            s[TOTALS + c.players + other] = parts["stakes"][place]
    if c.stack and parts["betting"][0]:
        s[PHASE], s[RAISES] = BETTING, parts["raises"][0]
    elif s[PHASE] == TURN_OVER:
        raise StbError("this observation shows a finished game, whose result it does not tell")
