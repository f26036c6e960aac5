"""Describes a game state for display. The text and picture renderers both draw a `Scene`."""

from dataclasses import dataclass
from typing import TypeAlias

from stb_env.game import turn
from stb_env.game.contest import is_in, stake_of, top_stake
from stb_env.game.engine import Engine
from stb_env.game.games import Contest
from stb_env.game.state import (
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
"""The seat that acted, its action, and the bitmask of open tiles before the action."""


@dataclass(frozen=True)
class Seat:
    """One player's entry on the scoreboard."""

    name: str
    total: int
    stake: int | None
    acting: bool
    out: bool
    won: bool


@dataclass(frozen=True)
class Scene:
    """Everything that a frame shows."""

    tiles: tuple[int, ...]
    points: tuple[int, ...]  # 0 for a tile whose points equal its number
    box: int  # bitmask of the open tiles
    just_shut: int  # bitmask of the tiles that the last move shut
    faces: tuple[int, ...]  # of the dice just rolled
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
    """Builds the scene for a state, highlighting the `last` action if it is given."""
    tables = engine.tables
    contest = engine.contest
    just_shut = 0
    last_move = ""
    if last is not None:
        seat, action, box_before = last
        who = f"{player_name(contest, seat)}: " if engine.game.players > 1 else "Last move: "
        last_move = (
            who + engine.action_names[action] + ("", " (illegal)", " (nearest)")[state[ILLEGAL]]
        )
        if engine.moves[action] and state[ILLEGAL] != FORFEITED:
            just_shut = (box_before ^ turn.shut(tables, box_before, action)) & ~state[BOX]
    tiles = engine.game.rules.tiles
    costs = state[POINTS:] if tables.levels else engine.game.rules.points or tiles
    return Scene(
        tiles=tiles,
        points=tuple(cost * (cost != tile) for tile, cost in zip(tiles, costs, strict=True)),
        box=state[BOX],
        just_shut=just_shut,
        faces=tuple(face for face in engine.faces(state) if face),
        dice=tables.dice,
        sides=tables.sides,
        score=turn.score_in(tables, state, state[BOX]),
        status=_status(engine, state),
        last_move=last_move,
        seats=_seats(contest, state) if contest else (),
        heading=f"Level {state[LEVEL]}" if tables.levels else _heading(contest, state),
    )


def _status(engine: Engine, state: State) -> str:
    contest = engine.contest
    phase = state[PHASE]
    total = state[ROLL] & turn.TOTAL_MASK
    if phase == GAME_OVER and contest:
        winners = [str(seat) for seat in range(contest.players) if state[WINNERS] >> seat & 1]
        if contest.players == 1:
            return "Box shut: you win" if winners else "Game lost"
        if len(winners) > 3:
            return f"{len(winners)} players tie"
        names = ", ".join(winners)
        return f"Player {names} wins" if len(winners) == 1 else f"Players {names} tie"
    if phase in (GAME_OVER, TURN_OVER):
        if state[BOX] == 0:
            return "Box shut!"
        if state[ILLEGAL] == FORFEITED:
            return "Forfeit"
        return f"No move for {total}" if total else "Out of the box"
    if phase == BETTING and contest:
        owed = top_stake(contest, state) - stake_of(contest, state, state[SEAT])
        return f"To bet: {owed} to see" if owed else "To bet"
    if phase == CHOOSING_DICE:
        return "One die or all?"
    return f"Rolled {total}" if phase == MOVING else "To roll"


def _seats(contest: Contest, state: State) -> tuple[Seat, ...]:
    return tuple(
        Seat(
            name=player_name(contest, seat),
            total=state[TOTALS + seat],
            stake=stake_of(contest, state, seat) if contest.stack else None,
            acting=seat == state[SEAT] and state[PHASE] != GAME_OVER and contest.players > 1,
            out=not is_in(state, seat),
            won=bool(state[WINNERS] >> seat & 1),
        )
        for seat in range(contest.players)
    )


def _heading(contest: Contest | None, state: State) -> str:
    if contest is None:
        return ""
    if contest.rounds:
        return f"Round {min(state[ROUND], contest.rounds)} of {contest.rounds}"
    pot = (
        f"Pot {sum(stake_of(contest, state, seat) for seat in range(contest.players))}, out"
        if contest.stack
        else "Out"
    )
    return f"{pot} at {contest.limit}"
