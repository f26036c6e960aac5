"""Picks the method that solves a game, and keeps the last few solutions."""

from __future__ import annotations

from collections import OrderedDict

from stb_env._game.engine import Engine
from stb_env._game.games import Game
from stb_env._solver.graph import graph_for
from stb_env._solver.graph_values import GraphValues
from stb_env._solver.limits import check_solvable
from stb_env._solver.single_round import SingleRoundValues
from stb_env._solver.values import Values

_KEPT_SOLUTIONS = 4
_solved: OrderedDict[Game, Values] = OrderedDict()


def perfect_values(engine: Engine, progress: bool = False) -> Values:
    """The values of perfect play. The last few games are kept."""
    values = _solved.pop(engine.game, None)
    if values is None:
        check_solvable(engine)
        while len(_solved) >= _KEPT_SOLUTIONS:
            _solved.popitem(last=False)
        if engine.contest is None:
            values = Values(engine)
            values.box_value(values.start, engine.tables.full, progress)
        elif engine.contest.players > 2:
            values = SingleRoundValues(engine, progress)
        else:
            values = GraphValues(graph_for(engine), progress=progress)
    _solved[engine.game] = values
    return values
