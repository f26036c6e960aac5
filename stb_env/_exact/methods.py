"""Finds the policies whose moves the kernel can choose by itself, which is far faster."""

from __future__ import annotations

from typing import Any

import numpy as np

from stb_env._exact import walk_kernels as kernels
from stb_env._exact.player import Player
from stb_env._exact.turns import TurnSolver
from stb_env._fixed import RandomPolicy, RuleOfThumb
from stb_env._game.tables import reordered
from stb_env._types import Array

LEAST_GUIDED_ENTRIES = 2**16


def method_of(solver: TurnSolver, player: Player | None) -> tuple[int, kernels.Method]:
    """With no `player`, play is perfect.

    A policy that always leaves the box it scores highest may offer those scores as
    `_score_boxes(tile_bits[N, tiles]) -> scores[N]`. Then each box is scored once, not once for
    every decision that can leave it.
    """
    engine, no_actions = solver.engine, np.empty(0, np.int64)
    plain = kernels.Method(engine.arrays, no_actions, no_actions, np.empty(0, np.float32))
    if player is None:
        return kernels.PERFECT, plain
    policy = player.policy
    if type(policy) is RandomPolicy:
        return kernels.UNIFORM, plain
    if type(policy) is RuleOfThumb:
        t, liking = engine.tables, policy.preference.astype(np.int64)
        order = np.lexsort((-liking[: t.first_choice], np.array(t.target[: t.first_choice])))
        preferred = reordered(t, order.tolist()).as_arrays()
        return kernels.PREFERRED, plain._replace(preferred=preferred, order=order, liking=liking)
    score_boxes = getattr(policy, "_score_boxes", None)
    if score_boxes and not engine.contest and solver.grid.slot_size >= LEAST_GUIDED_ENTRIES:
        return kernels.GUIDED, plain._replace(guide=_guide(solver, score_boxes))
    return kernels.GIVEN_ACTIONS, plain


def _guide(solver: TurnSolver, score_boxes: Any) -> Array:
    g, tiles = solver.grid, solver.engine.tables.tiles
    guide = np.empty((len(g.block_open), g.rows * g.lanes), np.float32)
    for block, high in enumerate(np.maximum(g.lane_box, 0).reshape(-1, g.lanes)):
        boxes = (g.row_box[:, None] | high).astype("<i8").reshape(-1, 1)
        guide[block] = score_boxes(np.unpackbits(boxes.view(np.uint8), 1, tiles, "little"))
    return guide.ravel()
