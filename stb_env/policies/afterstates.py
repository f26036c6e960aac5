"""The boxes that legal actions leave, for networks that score those instead of actions."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from stb_env.errors import StbError
from stb_env.game.engine import Engine, engine_for
from stb_env.game.games import DEFAULT_ID, Game, GameLike
from stb_env.policies.afterstate_kernel import find_afterstates
from stb_env.utils.types import Array


class Afterstates(NamedTuple):
    """`network(features)[index]` scores each pair of a row and an action."""

    features: Array
    """float32 `[K, F]`, a row for each distinct afterstate: the tiles left open, a flag for the
    pass and for each other action that is not a move, and the observation's standing. With
    levels, that is the points of the tiles left open, and 0 for the others."""
    index: Array  # type: ignore[assignment]
    """int64 `[P]`: each pair's row of `features`."""
    rows: Array
    """int64 `[P]`: each pair's row of the batch."""
    actions: Array
    """int64 `[P]`: each pair's action."""


def feature_count(engine: Engine) -> int:
    t = engine.tables
    return t.tiles + 1 + t.actions - t.first_choice + len(engine.scales)


def afterstates(
    observations: Array, masks: Array | tuple[Array, Array], game: GameLike = DEFAULT_ID
) -> Afterstates:
    """What each legal action leaves. It knows the moves, and nothing of scores or dice.

    Args:
        observations: `[N, D]`, as the environment gives them.
        masks: `[N, A]`; or only some legal actions, as a tuple of their rows and their actions.
        game: an id, a `Game`, a `Rules` or an environment.

    Returns:
        The distinct afterstates, and which one each pair has.

    Raises:
        StbError: if the arrays do not have this game's shapes.
    """
    engine = engine_for(game if isinstance(game, Game) else Game(game))
    observations = engine.checked_batch(observations)
    t, standing = engine.arrays, len(engine.scales)
    rows, actions = _pairs(masks, (len(observations), t.actions))
    most = len(rows) if standing else min(len(rows), (2 + t.actions - t.first_choice) << t.tiles)
    features = np.empty((most, feature_count(engine)), np.float32)
    index, found = np.empty(len(rows), np.int64), np.empty((most, 3), np.int64)
    slots = np.full(2 << most.bit_length(), -1, np.int32)
    raw = observations.view(np.uint32)
    count = find_afterstates(
        t, observations, raw, standing, rows, actions, slots, found, index, features
    )
    return Afterstates(features[:count], index, rows, actions)


def _pairs(masks: Any, shape: tuple[int, int]) -> tuple[Array, Array]:
    if not isinstance(masks, tuple):
        if np.shape(masks) != shape:
            raise StbError(f"masks must have shape {shape}, not {np.shape(masks)}")
        return np.divmod(np.flatnonzero(masks), shape[1])
    rows, actions = (np.ascontiguousarray(part, np.int64) for part in masks)
    # The kernel checks no index. As unsigned numbers, negative ones are too large.
    highest = [part.view(np.uint64).max(initial=0) for part in (rows, actions)]
    if rows.shape != (actions.size,) or (rows.size and np.greater_equal(highest, shape).any()):
        raise StbError(f"rows and actions must be equally long, and lie within {shape}")
    return rows, actions
