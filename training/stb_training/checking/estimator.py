"""`stb check --estimator`: measures an advantage estimator in a fixed set of cases."""

from __future__ import annotations

import inspect
import queue
from collections.abc import Callable
from dataclasses import asdict, dataclass
from math import isfinite
from typing import Any, NamedTuple

import numpy as np

import stb_env
from stb_env import EstimatorError, StbError, estimators
from stb_env.utils.progress import ProgressBar
from stb_env.utils.types import Array
from stb_training.learners.process import Channel, Worker, describe_exit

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
_NOT_UPHILL = "not uphill"
_UNCLEAR = "too noisy to judge"
_IN_WORDS = {
    "unbiased": "unbiased",
    "scaled": "right in direction but not in length",
    "biased": "biased",
    "unclear": _UNCLEAR,
}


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
    """`errors[case][estimator]`, where the user's is named `YOURS`, or else how it crashed."""

    errors: dict[str, dict[str, EstimatorError]]
    crash: str = ""

    @property
    def failed(self) -> bool:
        return bool(self.crash) or _NOT_UPHILL in self._cases()

    @property
    def passed(self) -> bool:
        return not self.failed and _UNCLEAR not in self._cases()

    def finding(self) -> str:
        """Says in words how the user's estimator does."""
        if self.crash:
            return f"The check failed. The estimator {self.crash}."
        found = "; ".join(f"{key} with {', '.join(names)}" for key, names in self._cases().items())
        if self.failed:
            return f"The check failed. The expected gradient is {found}."
        if not self.passed:
            return f"The check is unclear. The expected gradient is {found}."
        return f"The check passed. The expected gradient always points uphill, and is {found}."

    def to_dict(self) -> dict[str, Any]:
        """Returns the result as plain JSON."""
        cases = asdict(self)["errors"]
        for row in cases.values():
            for error in row.values():
                if not isfinite(error["variance"]):
                    error["variance"] = None
        verdict = {"passed": self.passed, "failed": self.failed, "finding": self.finding()}
        return verdict | {"cases": cases}

    def __str__(self) -> str:
        if self.crash:
            return self.finding()
        layout = "{:<26} {:<13} {:<9} {:>7} {:>8} {:>14}"
        lines = [layout.format("case", "estimator", "verdict", "cosine", "scale", "variance")]
        for case, row in self.errors.items():
            for name, error in row.items():
                figures = f"{error.cosine:.3f}", f"{error.scale:.3f}", f"{error.variance:,.0f}"
                heading = case if name == YOURS else ""
                lines.append(layout.format(heading, name, error.verdict, *figures))
        note = (
            "Verdicts come from statistical tests, not the rounded figures; --json has intervals."
        )
        return "\n".join([*lines, note, self.finding()])

    def _cases(self) -> dict[str, list[str]]:
        """Groups the cases by what the user's estimator does in them."""
        cases: dict[str, list[str]] = {}
        for case, row in self.errors.items():
            lowest, highest = row[YOURS].scale_interval
            outcome = _IN_WORDS[row[YOURS].verdict]
            if highest <= 0 and row[YOURS].verdict == "biased":
                outcome = _NOT_UPHILL
            elif lowest <= 0:
                outcome = _UNCLEAR
            cases.setdefault(outcome, []).append(case)
        return cases


def check_estimator(estimator: Estimator, seed: int, timeout: float) -> EstimatorCheck:
    """Measures in a worker, so that an estimator that raises, exits or hangs fails."""
    try:
        inspect.signature(estimator).bind(None)
    except TypeError as error:
        raise StbError(
            f"an estimator is called as fn(batch), but this one cannot be: {error}"
        ) from None

    def measure(channel: Channel) -> None:
        try:
            for case in CASES:
                channel.send(_errors_in(case, estimator, seed))
        except StbError as error:
            channel.send(str(error))

    errors = {}
    with Worker(measure) as worker, ProgressBar("measuring", len(CASES)) as bar:
        for case in CASES:
            try:
                errors[case.name] = worker.receive(timeout)
            except queue.Empty:
                return EstimatorCheck({}, f"took more than the timeout of {timeout:g} s")
            except EOFError:
                return EstimatorCheck({}, describe_exit(worker.stop()))
            if isinstance(errors[case.name], str):
                raise StbError(errors[case.name])
            bar.advance()
    return EstimatorCheck(errors)


def _errors_in(case: Case, estimator: Estimator, seed: int) -> dict[str, EstimatorError]:
    policy = _nearly_optimal(case.game) if case.converged else "random"
    truth = stb_env.ground_truth(
        policy, case.game, case.gamma, dense_reward=case.dense_reward, progress=False
    )
    critic = _half_the_open_tiles if case.poor_critic else None
    return {
        name: truth.estimator_error(each, critic=critic, seed=seed, episodes=_EPISODES)
        for name, each in ({YOURS: estimator} | USUAL).items()
    }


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
