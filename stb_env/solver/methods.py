"""Picks the method that solves a game, and keeps the last few solutions."""

from __future__ import annotations

from collections import OrderedDict

import numpy as np

from stb_env.errors import TooLargeError
from stb_env.game.engine import Engine
from stb_env.game.games import Game
from stb_env.solver.forward_pass import ForwardPass
from stb_env.solver.graph import graph_for
from stb_env.solver.graph_values import GraphValues
from stb_env.solver.level_values import LevelValues
from stb_env.solver.limits import check_solvable
from stb_env.solver.mistakes import ROUNDING
from stb_env.solver.single_round import SingleRoundValues
from stb_env.solver.values import Values

_KEPT_SOLUTIONS = 4
_solved: OrderedDict[Game, Values] = OrderedDict()


def perfect_values(engine: Engine, progress: bool = False) -> Values:
    """The values of perfect play. The last few games are kept."""
    values = _solved.pop(engine.game, None)
    if values is None:
        check_solvable(engine)
        while len(_solved) >= _KEPT_SOLUTIONS:
            _solved.popitem(last=False)
        if engine.game.levels:
            values = LevelValues(engine, progress)
        elif engine.contest is None:
            values = Values(engine)
            values.box_value(values.start, engine.tables.full, progress)
        elif engine.contest.players > 2:
            values = SingleRoundValues(engine, progress)
        else:
            values = GraphValues(graph_for(engine), progress=progress)
        if values.solver.mostly_void:
            _check_precision(values)
    _solved[engine.game] = values
    return values


def _check_precision(values: Values) -> None:
    """Where a turn hardly ever ends, the values of a box's moves differ by less than a float can
    hold. Then play by those values falls short of them."""
    start = np.array([values.start])
    turns, full = values.solved_turns(start), values.engine.tables.full
    claimed = turns.values[values.solver.offsets(0 * start, full)[0]]
    played = ForwardPass(values.solver, turns).outcomes()[0] @ values.outcome_values(start)[0]
    if not abs(played - claimed) <= ROUNDING * max(1.0, abs(claimed)):
        raise TooLargeError(
            f"out_of_box={values.engine.game.rules.out_of_box!r} is too close to 1 to solve: "
            "the values of moves differ by less than float64 can hold"
        )
