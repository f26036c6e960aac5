"""The values of a game with levels. Any level is solved when it is met, in bounded memory."""

from __future__ import annotations

from collections import OrderedDict
from functools import cached_property
from typing import Any

import numpy as np

from stb_env.errors import StbError
from stb_env.game.engine import Engine
from stb_env.game.levels import MOST_POINTS
from stb_env.game.state import POINTS
from stb_env.game.turn import enter_level
from stb_env.solver.limits import check_gradable
from stb_env.solver.scores import possible_scores
from stb_env.solver.values import Values
from stb_env.utils.progress import ProgressBar
from stb_env.utils.types import Array

_KEPT_ENTRIES = 2**23


class LevelValues(Values):
    """Its turns are the graded levels. An observation may show any level, so its node is not a
    number but the level's points."""

    def __init__(self, engine: Engine, progress: bool = False) -> None:
        assert engine.game.levels is not None
        self._graded, self._progress = engine.game.levels.graded, progress
        self._kept: OrderedDict[bytes, Array] = OrderedDict()  # by points, the boxes' values
        super().__init__(engine, turns=len(self._graded))

    @cached_property
    def states(self) -> Array:
        check_gradable(self.engine)
        states = np.tile(self.engine.new_state(), (self.turn_count, 1))
        enter_level(self.engine.tables, states.T, np.array(self._graded))  # type: ignore[arg-type]
        return states

    @cached_property
    def optimal(self) -> Array:
        """The value of each graded level."""
        found, full = np.empty(len(self.states)), self.engine.tables.full
        with ProgressBar("solving", self.turn_count, self._progress) as bar:
            for nodes in self.in_batches(np.arange(self.turn_count)):
                found[nodes] = self.solved_turns(nodes).values[
                    self.solver.offsets(nodes - nodes[0], full)
                ]
                bar.advance(len(nodes))
        return found

    def start_value(self, seat: int) -> float:
        return float(self.optimal.mean())

    def locate(self, standings: Array) -> Array:
        if ((standings < 1) | (standings > MOST_POINTS)).any():
            raise StbError(
                f"these are not observations of {self.engine.game}: a tile has no points"
            )
        return standings

    def outcome_values(self, nodes: Array) -> Array:
        scores = np.tile(possible_scores(self.engine), (len(nodes), 1))
        return -np.column_stack([scores, self.states[nodes, POINTS:].sum(axis=1)]).astype(float)

    def forfeit_values(self, nodes: Array) -> Array:
        return np.asarray(-nodes.sum(axis=1), np.float64)

    def payoffs(self, nodes: Array) -> Array:
        return _payoffs(self.states[nodes, POINTS:])

    def box_value(self, node: Any, box: int, progress: bool = False) -> float:
        return float(self._tables(node[None])[self.solver.offsets(np.zeros(1, np.int64), box)[0]])

    def action_values(self, nodes: Array, boxes: Array, rolls: Array, choosing: Array) -> Array:
        keys = nodes.astype(np.uint8, "C").view(f"V{nodes.shape[1]}")[:, 0]
        _, first, which = np.unique(keys, return_index=True, return_inverse=True)
        q_values = np.empty((len(nodes), self.engine.tables.actions))
        for batch in self.in_batches(np.arange(len(first))):
            points, rows = nodes[first[batch]], (which >= batch[0]) & (which <= batch[-1])
            positions = which[rows] - batch[0], boxes[rows], rolls[rows], choosing[rows]
            q_values[rows] = self.solver.action_values(
                _payoffs(points), self._tables(points), *positions
            )
        return q_values

    def _tables(self, points: Array) -> Array:
        """What `solver.solve` gives for these levels. An episode asks about its level often."""
        solver, kept, lanes = self.solver, self._kept, self.solver.grid.turns_per_slot
        keys = [row.tobytes() for row in points]
        if new := [turn for turn, key in enumerate(keys) if key not in kept]:
            solved = solver.by_turn(solver.solve(_payoffs(points[new])))
            for at, turn in enumerate(new):
                kept[keys[turn]] = solved[at // lanes, :, at % lanes].copy()
        tables = np.zeros(solver.grid.size_for(len(keys)))
        by_turn = solver.by_turn(tables)
        for turn, key in enumerate(keys):
            by_turn[turn // lanes, :, turn % lanes] = kept[key]
            kept.move_to_end(key)
        while len(kept) > max(1, _KEPT_ENTRIES // by_turn.shape[1]):
            kept.popitem(last=False)
        return tables


def _payoffs(points: Array) -> Array:
    return np.column_stack([np.zeros(len(points)), points])
