"""A policy's play of a batch of turns. Where the kernel can choose the moves, it is far faster."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from stb_env.evaluation.checked_policy import CheckedPolicy
from stb_env.game.levels import MOST_POINTS
from stb_env.game.state import CHOOSING_DICE, MOVING, POINTS
from stb_env.game.tables import reordered
from stb_env.policies.afterstates import feature_count
from stb_env.policies.fixed import RandomPolicy, RuleOfThumb
from stb_env.solver import forward_kernels as kernels
from stb_env.solver.forward_kernels import Boxes, Choices, TurnBatch
from stb_env.solver.forward_pass import ForwardPass
from stb_env.solver.turn_solver import TurnSolver
from stb_env.utils.types import Array

LEAST_GUIDED_ENTRIES = 2**16


class PolicyPass(ForwardPass):
    """A policy that always leaves the afterstate it scores highest may offer those scores as
    `score_afterstates(features[K, F]) -> [K]`. Then each box is scored once, not once for every
    decision that can leave it. With `scores_all_standings`, it also takes a pair, the features of
    `B` boxes and of `T` standings, and returns `[T * B]`."""

    def __init__(self, solver: TurnSolver, player: CheckedPolicy, turns: TurnBatch) -> None:
        super().__init__(solver, turns)
        self._player, policy, t = player, player.policy, solver.engine.tables
        score = getattr(policy, "score_afterstates", None)
        is_factored = self._engine.contest and getattr(policy, "scores_all_standings", False)
        if type(policy) is RandomPolicy:
            self._how = kernels.UNIFORM
        elif type(policy) is RuleOfThumb:
            liking = policy.preference.astype(np.int64)
            order = np.lexsort((-liking[: t.first_choice], np.array(t.target[: t.first_choice])))
            self._how, preferred = kernels.PREFERRED, reordered(t, order.tolist()).as_arrays()
            self._rule = self._rule._replace(preferred=preferred, order=order, liking=liking)
        elif (
            score
            and self._engine.game.one_turn
            and self._grid.size_for(len(turns.states)) >= LEAST_GUIDED_ENTRIES
        ):
            self._how, self._rule = kernels.GUIDED, self._rule._replace(guide=self._guide(score))
        elif score and is_factored and self._grid.patterns == 1:
            guide = self._guide_by_standing(score)
            self._how, self._rule = kernels.GUIDED, self._rule._replace(guide=guide)
        else:
            self._how = kernels.GIVEN_ACTIONS
            self._boxes_at_once = max(1, 2 * player.batch_rows // len(self._grid.rolls))

    def _guide(self, score: Callable[[Array], Array]) -> Array:
        g, states, t = self._grid, self._turns.states, self._engine.tables
        guide = np.empty(
            (g.size_for(len(states)) // (g.rows * g.lanes), g.rows * g.lanes), np.float32
        )
        features = np.zeros((g.rows, g.lanes, feature_count(self._engine)), np.float32)
        for numbered in range(len(guide)):
            slot, block = divmod(numbered, len(g.block_open))
            lanes = slice(block * g.lanes, (block + 1) * g.lanes)
            boxes = (g.row_box[:, None] | np.maximum(g.lane_box[lanes], 0)).astype("<i8")
            bits = np.unpackbits(boxes[..., None].view(np.uint8), 2, t.tiles, "little")
            features[..., : t.tiles] = bits
            if t.levels:
                turns = np.minimum(slot * g.turns_per_slot + g.lane_turn[lanes], len(states) - 1)
                features[..., -t.tiles :] = bits * (states[turns, POINTS:] / MOST_POINTS)
            guide[numbered] = score(features.reshape(guide.shape[1], -1))
        return guide.ravel()

    def _guide_by_standing(self, score: Callable[[tuple[Array, Array]], Array]) -> Array:
        """The grid of such a game has a row for each box, and a lane for each turn of a slot."""
        g, engine, states = self._grid, self._engine, self._turns.states
        standing_size = len(engine.scales)
        boxes = np.zeros((g.rows, feature_count(engine) - standing_size), np.float32)
        boxes[:, : engine.tables.tiles] = g.row_box[:, None] >> np.arange(engine.tables.tiles) & 1
        first_turns = np.arange(0, len(states), g.turns_per_slot)
        turns = np.minimum(first_turns[:, None] + g.lane_turn, len(states) - 1).ravel()
        views = self._player.views(states, turns, 0 * turns, 0 * turns, MOVING)
        standings = np.concatenate([seen[:, -standing_size:] for _, seen, _ in views])
        scores = score((boxes, standings)).reshape(len(first_turns), g.lanes, g.rows)
        return scores.transpose(0, 2, 1).ravel()

    def _with_moves(self, batch: Boxes, choices: Choices) -> Choices:
        if self._how != kernels.GIVEN_ACTIONS:
            return choices
        which, rolls, _ = self._decisions(batch, choices)
        if not len(which):
            return choices
        turn, box = batch.turn[which], batch.box[which]
        answer = self._player.ask_at(self._turns.states, turn, box, rolls, MOVING)
        if answer.ndim == 1:
            return choices._replace(actions=answer)
        return choices._replace(how=kernels.GIVEN_CHANCES, chances=answer)

    def _dice_chances(self, turn: Array, box: Array) -> Array:
        answer = self._player.ask_at(self._turns.states, turn, box, 0 * box, CHOOSING_DICE)
        return self._player.chances(answer)
