"""Keeps the costliest mistakes of an evaluation."""

from __future__ import annotations

import numpy as np

from stb_env.game.engine import Engine
from stb_env.solver.forward_kernels import MistakeHeap, is_tie, note_all
from stb_env.utils.types import Array

ROUNDING = 1e-9  # the most by which exact values may disagree, relatively


def least_loss(engine: Engine) -> float:
    """In a multiplayer game, values cancel to near zero, where a relative tolerance sees only
    rounding."""
    return 1e-14 if engine.game.players > 1 else 0.0


def first_best(engine: Engine, q_values: Array) -> Array:
    """The lowest action among each row's best."""
    best = q_values.max(axis=1, keepdims=True)
    return np.asarray(is_tie(best, q_values, least_loss(engine)).argmax(axis=1))


def new_heap(engine: Engine, capacity: int, rolls: int) -> MistakeHeap:
    return MistakeHeap(
        cost=np.zeros(capacity),
        row=np.arange(capacity),
        where=np.empty((capacity, 5), np.int64),
        sizes=np.empty((capacity, 2)),
        least_loss=least_loss(engine),
        by_roll=np.zeros((engine.tables.tiles + 1, rolls + 1)),
    )


def note_choices(
    engine: Engine,
    heap: MistakeHeap,
    standings: Array,
    boxes: Array,
    visits: Array,
    q_values: Array,
    forfeit_values: Array,
) -> Array:
    """Notes decisions with no roll showing, and returns the cost of each, `[N]`.

    `visits` and `q_values` are `[N, A]`.
    """
    best = q_values.max(axis=1, keepdims=True)
    got = np.where(np.isfinite(q_values), q_values, forfeit_values[:, None])
    rows, actions = np.nonzero((visits > 0) & ~is_tie(best, got, heap.least_loss))
    best_actions = first_best(engine, q_values)[rows]
    where = np.stack([standings[rows], boxes[rows], 0 * rows, actions, best_actions], axis=1)
    losses = (best - got)[rows, actions]
    note_all(heap, where, visits[rows, actions], losses)
    costs = np.bincount(rows, visits[rows, actions] * losses, len(boxes))
    np.add.at(heap.by_roll[:, -1], np.bitwise_count(boxes), costs)
    return costs
