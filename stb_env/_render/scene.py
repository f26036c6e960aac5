"""What there is to see, whatever draws it."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TypeAlias

from stb_env._game import turn
from stb_env._game.contest import is_in, stake_of, top_stake
from stb_env._game.engine import Engine
from stb_env._game.games import Contest
from stb_env._game.state import (
    BETTING,
    BOX,
    CHOOSING_DICE,
    FORFEITED,
    GAME_OVER,
    ILLEGAL,
    LEVEL,
    MOVING,
    PHASE,
    POINTS,
    ROLL,
    ROUND,
    SEAT,
    TOTALS,
    TURN_OVER,
    WINNERS,
    State,
)

LastAction: TypeAlias = tuple[int, int, int]
"""The seat, its action and the box before it."""


@dataclass(frozen=True)
class Seat:
    name: str
    total: int
    stake: int | None
    acting: bool
    out: bool
    won: bool


@dataclass(frozen=True)
class Scene:
    tiles: tuple[int, ...]
    points: tuple[int, ...]  # 0 where a tile costs its number
    box: int
    just_shut: int  # bitmask
    faces: tuple[int, ...]  # of the dice that show
    dice: int
    sides: int
    score: int
    status: str
    last_move: str
    seats: tuple[Seat, ...]
    heading: str  # the limit, the round and the pot, where there are any


def player_name(contest: Contest | None, seat: int) -> str:
    return f"Player {seat}" if contest and contest.players > 1 else "Total"


def scene_of(engine: Engine, state: State, last: LastAction | None = None) -> Scene:
    t, contest = engine.tables, engine.contest
    just_shut, last_move = 0, ""
    if last is not None:
        seat, action, box_before = last
        who = f"{player_name(contest, seat)}: " if engine.game.players > 1 else "Last move: "
        last_move = (
            who + engine.action_names[action] + ("", " (illegal)", " (nearest)")[state[ILLEGAL]]
        )
        if engine.moves[action] and state[ILLEGAL] != FORFEITED:
            just_shut = (box_before ^ turn.shut(t, box_before, action)) & ~state[BOX]
    tiles = engine.game.rules.tiles
    costs = state[POINTS:] if t.levels else engine.game.rules.points or tiles
    return Scene(
        tiles=tiles,
        points=tuple(cost * (cost != tile) for tile, cost in zip(tiles, costs, strict=True)),
        box=state[BOX],
        just_shut=just_shut,
        faces=tuple(face for face in engine.faces(state) if face),
        dice=t.dice,
        sides=t.sides,
        score=turn.score_in(t, state, state[BOX]),
        status=_status(engine, state),
        last_move=last_move,
        seats=_seats(contest, state) if contest else (),
        heading=_heading(contest, state)
        if contest
        else f"Level {state[LEVEL]}"
        if t.levels
        else "",
    )


def _status(engine: Engine, s: State) -> str:
    contest, phase, total = engine.contest, s[PHASE], s[ROLL] & turn.TOTAL_MASK
    if phase == GAME_OVER and contest:
        winners = [str(seat) for seat in range(contest.players) if s[WINNERS] >> seat & 1]
        if contest.players == 1:
            return "Box shut: you win" if winners else "Game lost"
        if len(winners) > 3:
            return f"{len(winners)} players tie"
        return (
            f"Player {winners[0]} wins"
            if len(winners) == 1
            else f"Players {', '.join(winners)} tie"
        )
    if phase in (GAME_OVER, TURN_OVER):
        if s[BOX] == 0:
            return "Box shut!"
        return (
            "Forfeit"
            if s[ILLEGAL] == FORFEITED
            else f"No move for {total}"
            if total
            else "Out of the box"
        )
    if phase == BETTING and contest:
        owed = top_stake(contest, s) - stake_of(contest, s, s[SEAT])
        return f"To bet: {owed} to see" if owed else "To bet"
    if phase == CHOOSING_DICE:
        return "One die or all?"
    return f"Rolled {total}" if phase == MOVING else "To roll"


def _seats(c: Contest, s: State) -> tuple[Seat, ...]:
    return tuple(
        Seat(
            name=player_name(c, seat),
            total=s[TOTALS + seat],
            stake=stake_of(c, s, seat) if c.stack else None,
            acting=seat == s[SEAT] and s[PHASE] != GAME_OVER and c.players > 1,
            out=not is_in(s, seat),
            won=bool(s[WINNERS] >> seat & 1),
        )
        for seat in range(c.players)
    )


def _heading(c: Contest, s: State) -> str:
    if c.rounds:
        return f"Round {min(s[ROUND], c.rounds)} of {c.rounds}"
    pot = f"Pot {sum(stake_of(c, s, seat) for seat in range(c.players))}, out" if c.stack else "Out"
    return f"{pot} at {c.limit}"
