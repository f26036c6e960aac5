"""`stb check --estimator`: measures an advantage estimator in a fixed set of cases."""

from __future__ import annotations

import inspect
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

import stb_env
from stb_env import EstimatorError, StbError, estimators
from stb_env.utils.progress import ProgressBar
from stb_env.utils.types import Array

Estimator = Callable[[estimators.Batch], object]

YOURS = "yours"
USUAL: dict[str, Estimator] = {
    "reward to go": estimators.reward_to_go,
    "GAE": estimators.gae,
    "RLOO": estimators.rloo,
    "GRPO": estimators.grpo,
}
_EPISODES = 131_072
_EXPLORATION = 0.1


class Case(NamedTuple):
    """A game, a policy and a critic. By default the policy is uniform, and the critic exact."""

    name: str
    game: stb_env.Game
    dense_reward: bool = False
    converged: bool = False
    poor_critic: bool = False
    gamma: float = 1.0


_SIX_TILES = stb_env.Game(tiles=6)
# Every roll is 5, and any first move leaves exactly one more.
_TWO_STEPS = stb_env.Game(
    tiles=[1, 1, 1, 1, 1, 2, 3, 4],
    points=[2, 2, 2, 2, 2, 1, 6, 3],
    dice=5,
    sides=1,
    one_die="never",
)
CASES = (
    Case("final rewards", _SIX_TILES),
    Case("dense rewards", _SIX_TILES, dense_reward=True),
    Case("rare rewards", stb_env.Game(tiles=6, objective="shut")),
    Case("a nearly converged policy", _SIX_TILES, converged=True),
    Case("equal episode lengths", _TWO_STEPS, dense_reward=True),
    Case("a poor critic", _SIX_TILES, poor_critic=True),
    Case("a discount", _SIX_TILES, dense_reward=True, gamma=0.7),
)


@dataclass(frozen=True)
class EstimatorCheck:
    """`errors[case][estimator]`, where the user's estimator is named `YOURS`."""

    errors: dict[str, dict[str, EstimatorError]]

    @property
    def not_uphill(self) -> list[str]:
        """The cases in which the expected gradient cannot be shown to point uphill."""
        return [case for case, row in self.errors.items() if row[YOURS].scale_interval[0] <= 0]

    def finding(self) -> str:
        """Says in words how the user's estimator does."""
        cases: dict[str, list[str]] = {}
        for case, row in self.errors.items():
            verdict = _IN_WORDS[row[YOURS].verdict]
            cases.setdefault("not uphill" if case in self.not_uphill else verdict, []).append(case)
        found = "; ".join(f"{verdict} with {', '.join(names)}" for verdict, names in cases.items())
        if self.not_uphill:
            return f"The check failed. The expected gradient is {found}."
        return f"The check passed. The expected gradient always points uphill, and is {found}."


_IN_WORDS = {
    "unbiased": "unbiased",
    "scaled": "right in direction but not in length",
    "biased": "biased",
}


def check_estimator(estimator: Estimator, seed: int, progress: bool = True) -> EstimatorCheck:
    try:
        inspect.signature(estimator).bind(None)
    except TypeError as error:
        raise StbError(
            f"an estimator is called as fn(batch), but this one cannot be: {error}"
        ) from None
    errors: dict[str, dict[str, EstimatorError]] = {}
    with ProgressBar("measuring", len(CASES), progress) as bar, warnings.catch_warnings():
        warnings.filterwarnings("ignore", "the estimator is too noisy")  # the intervals show it
        for case in CASES:
            truth = stb_env.ground_truth(
                _nearly_optimal(case.game) if case.converged else "random",
                case.game,
                case.gamma,
                dense_reward=case.dense_reward,
                progress=False,
            )
            critic = _half_the_open_tiles if case.poor_critic else None
            errors[case.name] = {
                name: truth.estimator_error(each, critic=critic, seed=seed, episodes=_EPISODES)
                for name, each in ({YOURS: estimator} | USUAL).items()
            }
            bar.advance()
    return EstimatorCheck(errors)


def _nearly_optimal(game: stb_env.Game) -> stb_env.Policy:
    optimal = stb_env.as_policy("optimal", game)

    def policy(observations: Array, masks: Array) -> Array:
        greedy = np.eye(masks.shape[1])[optimal(observations, masks)]
        uniform = masks / masks.sum(axis=1, keepdims=True)
        return np.asarray((1 - _EXPLORATION) * greedy + _EXPLORATION * uniform)

    return policy


def _half_the_open_tiles(observations: Array) -> Array:
    """A poor critic, which likes open tiles."""
    return np.asarray(observations[:, :6] @ np.arange(1, 7) / 2)
