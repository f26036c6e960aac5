"""Compiled code with which perfect play moves in a batch of games, straight from their states."""

from __future__ import annotations

from typing import Any

from stb_env.compiled import kernel
from stb_env.compiled.intrinsics import row_of
from stb_env.compiled.packed import unpack
from stb_env.game import play
from stb_env.game.games import Contest
from stb_env.game.observation import write_standing
from stb_env.game.state import BOX, MOVING, PHASE, ROLL, ROLLING, SEAT
from stb_env.game.turn import list_legal_moves
from stb_env.solver.forward_kernels import is_tie
from stb_env.solver.grid import Grid
from stb_env.solver.value_kernels import best_move_value, key_of, offset_of, turn_origin
from stb_env.utils.types import Array


@kernel
def standings_of(packed: Array, c: Contest, states: Array, rows: Array, out: Array) -> None:
    t = unpack(packed)
    for index in range(len(rows)):
        s = row_of(states, rows[index])
        write_standing(t, c, s, s[SEAT], out[index])


@kernel
def make_best_moves(
    packed: Array,
    c: Contest,
    g: Grid,
    values: Array,
    least_loss: float,
    states: Array,
    rows: Array,
    turns: Array,
    moves: Any,
) -> None:
    """In each of `rows`, plays the first best move until the turn ends or has another decision."""
    t = unpack(packed)
    for index in range(len(rows)):
        s, origin = row_of(states, rows[index]), turn_origin(g, turns[index])
        while s[PHASE] == MOVING:
            play.side_draw(s)  # every decision of an opponent takes one, needed or not
            count, choice = list_legal_moves(t, s[BOX], s[ROLL], moves), 0
            if count > 1:
                key = key_of(t, g, s[BOX])
                best = best_move_value(g, values, origin, key, moves, count)
                while choice < count - 1 and not is_tie(
                    best, values[offset_of(g, origin, key - g.move_key[moves[choice]])], least_loss
                ):
                    choice += 1
            play.act(t, c, s, moves[choice])
            while s[PHASE] == ROLLING:
                play.next_event(t, c, s)
        play.run_on(t, c, s)
