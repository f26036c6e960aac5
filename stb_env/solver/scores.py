"""The scores that a turn can end with."""

from __future__ import annotations

from functools import lru_cache

import numpy as np

from stb_env.game.engine import Engine
from stb_env.utils.types import Array

_MOST_DENSE_SCORES = 2**12


@lru_cache(maxsize=8)
def possible_scores(engine: Engine) -> Array:
    """Every score that a box can have, rising. A turn's outcomes are these, then a forfeit."""
    if engine.tables.levels:
        return np.arange(engine.full_score + 1)
    scales = np.reshape(engine.arrays.score_scale, (-1, 256))
    parts = np.reshape(engine.arrays.score_part, (-1, 256))
    scores = np.zeros(1, np.int64)
    for scale, part in zip(scales, parts, strict=True):
        scale, part = np.unique([scale, part], axis=1)
        scores = np.unique(scores[:, None] * scale + part)
    return scores


def highest_score_that_matters(engine: Engine) -> int:
    """Scores from here up all have the same effect on a longer game."""
    contest = engine.contest
    return min(engine.full_score, contest.limit) if contest and contest.limit else engine.full_score


def searched_scores(engine: Engine) -> Array:
    """Payoffs have a column for every number up to the highest score or, where scores lie far
    apart, only for these."""
    is_sparse = engine.contest and highest_score_that_matters(engine) > _MOST_DENSE_SCORES
    return possible_scores(engine) if is_sparse else np.empty(0, np.int64)
