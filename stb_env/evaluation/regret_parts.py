"""Splits a policy's regret by the kind of situation, for `Report.regret_by`.

The regret is the sum over all decisions of expected visits times the action's loss against the
optimal one (the performance difference lemma), so it can be grouped in any way.
"""

from __future__ import annotations

import numpy as np

from stb_env.game.state import BETTING, PHASE, SEAT, TOTALS
from stb_env.game.turn import TOTAL_MASK
from stb_env.solver.forward_kernels import MistakeHeap
from stb_env.solver.values import Values
from stb_env.utils.types import Array

Parts = dict[str | int | tuple[int, ...], float]


def split_regret(
    values: Values, heap: MistakeHeap, by_node: Array | None = None
) -> dict[str, Parts]:
    """`by_node` is the cost at each turn and bet of a game of several turns."""
    engine = values.engine
    by_roll = heap.by_roll
    decisions: Parts = {"move": float(by_roll[:, :-1].sum())}
    bets = 0.0 if by_node is None else float(by_node[values.states[:, PHASE] == BETTING].sum())
    if engine.tables.low_dice == 0:
        decisions["dice"] = max(float(by_roll[:, -1].sum()) - bets, 0.0)
    if engine.game.contest and engine.game.contest.stack:
        decisions["bet"] = bets
    parts = {
        "decision": decisions,
        "open_tiles": _summed(np.arange(len(by_roll)), by_roll.sum(axis=1)),
        "roll": _summed(np.r_[values.solver.grid.rolls & TOTAL_MASK, 0], by_roll.sum(axis=0)),
    }
    if by_node is not None:
        states = values.states
        seats = (states[:, SEAT, None] + np.arange(engine.game.players)) % engine.game.players
        parts["totals"] = _summed(np.take_along_axis(states, TOTALS + seats, axis=1), by_node)
    return parts


def _summed(keys: Array, costs: Array) -> Parts:
    """Adds up the costs with equal keys, which are numbers or rows. Zeros are left out."""
    distinct, index = np.unique(keys[costs > 0], axis=0, return_inverse=True)
    sums = np.bincount(index.ravel(), costs[costs > 0]).tolist()
    names = map(tuple, distinct.tolist()) if keys.ndim > 1 else distinct.tolist()
    return dict(zip(names, sums, strict=True))
