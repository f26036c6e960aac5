"""Plays turns exactly: carries probability from the full box down to every way a turn can end."""

from __future__ import annotations

from collections.abc import Callable, Iterator

import numpy as np

from stb_env.errors import TooLargeError
from stb_env.game.state import CHOOSING_DICE, MOVING
from stb_env.solver import forward_kernels as kernels
from stb_env.solver.forward_kernels import Boxes, Choices, MistakeHeap, TurnBatch
from stb_env.solver.mistakes import first_best, new_heap, note_choices
from stb_env.solver.scores import possible_scores
from stb_env.solver.turn_solver import TurnSolver
from stb_env.utils.progress import ProgressBar
from stb_env.utils.types import Array

_BOXES_AT_ONCE = 2**17
_REMEMBERED_BYTES = 2**28
_MAX_PASSES = 100_000
_NO_ACTIONS = np.empty(0, np.int64)
_NO_CHANCES = np.empty((0, 0))


DecisionVisitor = Callable[[Array, Array, Array, Array, int, Array], None]
"""Is shown decisions as the arguments of a policy's `views`, and their expected visits."""


class ForwardPass:
    """Perfect play of a batch of turns. A subclass makes other choices."""

    def __init__(self, solver: TurnSolver, turns: TurnBatch) -> None:
        self._solver, self._turns = solver, turns
        self._engine, self._grid = solver.engine, solver.grid
        self._scores = possible_scores(self._engine)
        self._start = solver.offsets(np.arange(len(turns.states)), self._engine.tables.full)
        open_count = np.bitwise_count(self._grid.row_box)
        self._rows = np.argsort(open_count, kind="stable")
        self._row_start = np.concatenate([[0], np.bincount(open_count).cumsum()])
        self._no_heap = new_heap(self._engine, 0, 0)
        self._remembered: dict[bytes, tuple[Choices, Array]] = {}
        self._room = _REMEMBERED_BYTES if solver.cyclic else 0
        self._how, t = kernels.PERFECT, self._engine.arrays
        self._rule = kernels.MoveRule(t, _NO_ACTIONS, _NO_ACTIONS, np.empty(0, np.float32))
        self._boxes_at_once = max(1, 2**22 // t.actions) if t.low_dice == 0 else _BOXES_AT_ONCE

    def outcomes(
        self,
        heap: MistakeHeap | None = None,
        visits: Array | float = 1.0,
        progress: bool = False,
        visitor: DecisionVisitor | None = None,
    ) -> Array:
        """By turn, the probability of each outcome.

        Mistakes go to `heap` and all decisions to `visitor`, as if each turn were played
        `visits` times.
        """
        solver = self._solver
        mass = np.zeros(self._grid.size_for(len(self._start)))
        mass[self._start] = visits
        ended = np.zeros((len(self._start), len(self._scores) + 1))
        with ProgressBar("evaluating", self._engine.tables.tiles + 1, progress) as bar:
            source, counted = mass, ended
            if solver.cyclic:
                # A box is met in many passes, so its decisions are looked at in one more.
                source, counted = self._circle(mass, ended, bar), ended.copy()
                solver.by_turn(source)[...] *= solver.spread(visits / ended.sum(axis=1))
            if heap or visitor or not solver.cyclic:
                for batch in self._batches(source, bar):
                    self._roll(batch, mass, counted, heap, visitor)
        return np.asarray(ended / ended.sum(axis=1, keepdims=True))

    def _circle(self, mass: Array, ended: Array, bar: ProgressBar) -> Array:
        """Passes over the boxes until no mass is left, and returns their visits.

        Mass back at the full box would only repeat the whole walk, so it is dropped, and the
        caller scales the rest up.
        """
        visited = np.zeros_like(mass)
        for _ in range(_MAX_PASSES):
            for batch in self._batches(mass, bar):
                visited[self._roll(batch, mass, ended)] += batch.mass
            mass[self._start] = 0.0
            left = self._solver.by_turn(mass).sum(axis=1).ravel()[: len(ended)]
            if (left <= 1e-16 * ended.sum(axis=1)).all():
                return visited
        raise TooLargeError(f"out_of_box makes turns of {self._engine.game} too long to evaluate")

    def _roll(
        self,
        batch: Boxes,
        mass: Array,
        ended: Array,
        heap: MistakeHeap | None = None,
        visitor: DecisionVisitor | None = None,
    ) -> Array:
        """Carries a batch one roll on, into `mass` and `ended`. Returns where its boxes lie."""
        t, turns = self._engine.arrays, self._turns
        dice, scores, offsets = np.empty((3, len(batch.box)), np.int64)
        kernels.survey(t, self._grid, turns.states, batch, dice, scores, offsets)
        (choosing,) = np.nonzero(dice == 0)
        choices, dice_chances = self._choices(batch, dice, choosing, offsets)
        stopped, forfeited = np.empty((2, len(batch.box)))
        # The boxes of a batch all have the same number of open tiles.
        costs = (heap or self._no_heap).by_roll[np.bitwise_count(batch.box[0])]
        kernels.carry(
            t,
            self._grid,
            batch,
            choices,
            self._rule,
            turns,
            mass,
            stopped,
            forfeited,
            heap or self._no_heap,
            costs,
            *np.empty((2, t.actions), np.int64),
        )
        outcome = batch.turn * ended.shape[1] + self._scores.searchsorted(scores)
        np.add.at(ended.ravel(), outcome, stopped)
        ended[:, -1] += np.bincount(batch.turn, forfeited, len(ended))

        turn, box, reach = (field[choosing] for field in batch)
        if heap and len(choosing):
            taken, q_values = reach[:, None] * dice_chances, self._dice_values(turn, box)
            standings, forfeits = turns.standings[turn], turns.forfeit_values[turn]
            note_choices(self._engine, heap, standings, box, taken, q_values, forfeits)
        if visitor:
            visitor(turns.states, turn, box, 0 * box, CHOOSING_DICE, reach)
            which, rolls, chances = self._decisions(batch, choices)
            turn, box, reach = (field[which] for field in batch)
            visitor(turns.states, turn, box, rolls, MOVING, reach * chances)
        return offsets

    def _batches(self, mass: Array, bar: ProgressBar) -> Iterator[Boxes]:
        """Takes the boxes out of `mass`, fullest first, so that none comes before its sources."""
        g, t = self._grid, self._engine.tables
        room = min(len(mass), max(_BOXES_AT_ONCE, g.rows * g.lanes))
        found = Boxes(np.empty(room, np.int64), np.empty(room, np.int64), np.empty(room))
        at_once = self._boxes_at_once
        blocks = len(mass) // (g.rows * g.lanes)
        for open_count in range(t.tiles, -1, -1):
            block = 0
            while block >= 0:
                done = block / blocks
                count, block = kernels.take_layer(
                    g, mass, self._rows, self._row_start, open_count, block, found
                )
                for first in range(0, count, at_once):
                    yield Boxes(*(field[first : min(first + at_once, count)] for field in found))
                    bar.move_to(t.tiles - open_count + done)

    def _choices(
        self, batch: Boxes, dice: Array, choosing: Array, offsets: Array
    ) -> tuple[Choices, Array]:
        """What the policy does in `batch`, and its probabilities by action where it chooses
        dice."""
        key = offsets.tobytes() if self._solver.cyclic else b""
        if key in self._remembered:
            return self._remembered[key]
        t = self._engine.tables
        with_all = (dice == t.dice).astype(np.float64)
        choices = Choices(self._how, 1 - with_all, with_all, _NO_ACTIONS, _NO_CHANCES)
        dice_chances = _NO_CHANCES
        if len(choosing):
            dice_chances = self._dice_chances(batch.turn[choosing], batch.box[choosing])
            choices.with_one[choosing] = dice_chances[:, t.first_choice]
            choices.with_all[choosing] = dice_chances[:, t.first_choice + 1]
        choices = self._with_moves(batch, choices)
        size = 3 * len(key) + choices.actions.nbytes + choices.chances.nbytes + dice_chances.nbytes
        if size < self._room:
            self._room -= size
            self._remembered[key] = choices, dice_chances
        return choices, dice_chances

    def _decisions(self, batch: Boxes, choices: Choices) -> tuple[Array, Array, Array]:
        """For each move to be chosen: which box of the batch, the roll, and its probability."""
        most = len(batch.box) * len(self._grid.rolls)
        which, rolls, chances = np.empty(most, np.int64), np.empty(most, np.int64), np.empty(most)
        t = self._engine.arrays
        count = kernels.list_decisions(t, self._grid, batch.box, choices, which, rolls, chances)
        return which[:count], rolls[:count], chances[:count]

    def _with_moves(self, batch: Boxes, choices: Choices) -> Choices:
        return choices

    def _dice_chances(self, turn: Array, box: Array) -> Array:
        best = first_best(self._engine, self._dice_values(turn, box))
        return np.asarray(best[:, None] == np.arange(self._engine.tables.actions), np.float64)

    def _dice_values(self, turn: Array, box: Array) -> Array:
        turns = self._turns
        choosing = np.ones(len(box), np.bool_)
        return self._solver.action_values(turns.payoffs, turns.values, turn, box, 0 * box, choosing)
