"""How much a game asks of a learner."""

from __future__ import annotations

from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from stb_env.evaluation.evaluator import Evaluator
from stb_env.evaluation.exact import shortfall
from stb_env.game.engine import engine_for
from stb_env.game.games import DEFAULT_ID, Game
from stb_env.game.tables import PASS
from stb_env.solver.mistakes import ROUNDING
from stb_env.true_values.ground_truth import ground_truth

_MOST_LEVELS = 100
_MAX_LEVEL_BOXES = 2**16
_NEGLIGIBLE = 1e-13  # in a multiplayer game, values cancel to near zero


@dataclass(frozen=True)
class Hardness:
    """Regrets are scaled so that random play has 1 and perfect play 0."""

    game: str
    """The game that was measured, in words."""
    decisions: int
    """Those that any play can reach."""
    mean_legal_moves: float
    """Over those decisions."""
    smallest_gap: float | None
    """An action gap is what a decision's best wrong action loses. None if no action is wrong."""
    median_gap: float | None
    """Over the decisions that have a wrong action."""
    rule_of_thumb: float | None
    """The regret of the better of `fewest-tiles` and `highest-first`."""
    one_step: float | None
    """That of greedy play on random play's exact Q-values: one policy improvement."""


def hardness(game: Any = DEFAULT_ID, *, progress: bool = True, **keywords: Any) -> Hardness:
    """Measures a game. With levels, it takes the first 100 that are graded, or fewer of big boxes.

    Args:
        game: an id, a `Game`, a `Rules` or an environment.
        progress: whether slow work shows progress on standard error.
        **keywords: the game's, and in a multiplayer game `seat` and `opponents`.

    Returns:
        Its size, its action gaps, and how far simple play gets.

    Raises:
        TooLargeError: past the limit of `ground_truth`.
    """
    evaluator = Evaluator(game, progress=progress, **keywords)
    game, seat, opponents = evaluator.game, evaluator.seat, evaluator.opponents
    if game.levels:
        levels = game.levels.graded[: min(_MOST_LEVELS, max(1, _MAX_LEVEL_BOXES // game.boxes))]
        game = Game(game, levels=len(levels), start_level=levels.start)
    truth_of = partial(ground_truth, game=game, seat=seat, opponents=opponents, progress=progress)
    random = truth_of("random")
    legal = random.masks.sum(axis=1)[~random.masks[:, PASS]]
    best, q_values = random.optimal_values[:, None], random.optimal_q_values
    is_wrong = random.masks & (best - q_values > ROUNDING * np.abs(best) + _NEGLIGIBLE)
    gaps = np.min(best - q_values, axis=1, where=is_wrong, initial=np.inf)[is_wrong.any(axis=1)]
    counts = str(game), len(legal), float(legal.mean()) if len(legal) else 0.0
    if not len(gaps):
        return Hardness(*counts, None, None, None, None)

    def scaled_regret(policy: Any) -> float:
        regret = shortfall(engine_for(game), random.optimal_value, truth_of(policy).value)
        return regret / (random.optimal_value - random.value)

    improved = random.q_values.argmax(axis=1)
    return Hardness(
        *counts,
        smallest_gap=float(gaps.min()),
        median_gap=float(np.median(gaps)),
        rule_of_thumb=min(map(scaled_regret, ("fewest-tiles", "highest-first"))),
        one_step=scaled_regret(lambda observations, _: improved[random.index(observations)]),
    )
