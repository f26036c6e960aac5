"""The arrays that a batch hands out, with one entry a game."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from stb_env.game.engine import Engine
from stb_env.utils.types import Array

_BOOL, _INT8, _INT64, _FLOAT32 = map(np.dtype, (np.bool_, np.int8, np.int64, np.float32))

Results = tuple[Array, Array, Array]
"""The rewards, terminated and truncated."""

Views = tuple[Array, Array, Array, Array, Array, Array, Array]
"""The observations and the info, in the order of `info_in`. The masks are flat."""


class Outputs(NamedTuple):
    observations: Array
    rewards: Array
    terminated: Array
    truncated: Array
    info: dict[str, Array]


def new_results(size: int, make: Callable[..., Any] = np.empty) -> Results:
    return make(size), make(size, _BOOL), make(size, _BOOL)


def new_views(
    engine: Engine, size: int, make: Callable[..., Any] = np.empty, observations: Any = None
) -> Views:
    return (
        make((size, engine.observation_size), _FLOAT32) if observations is None else observations,
        make(size * engine.tables.actions, _INT8),
        make(size, _INT64),
        make((size, engine.tables.dice), _INT64),
        make(size, _INT64),
        make(size, _BOOL),
        make(size, _BOOL),
    )


def info_in(views: Views) -> dict[str, Array]:
    _, masks, boxes, faces, scores, successes, illegal = views
    return {
        "action_mask": masks.reshape(len(boxes), -1),
        "open": boxes,
        "roll": faces,
        "score": scores,
        "is_success": successes,
        "illegal_action": illegal,
    }
