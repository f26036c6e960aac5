"""What a worker does. Arguments and results are plain values, so no disk need be shared."""

from __future__ import annotations

import time
import traceback
from collections.abc import Mapping
from dataclasses import asdict
from functools import cache
from typing import Any, NotRequired, cast, final

from typing_extensions import TypedDict

import stb_env
from stb_env import StbError
from stb_env.utils.references import import_reference
from stb_env.utils.tagged_space import tag_of
from stb_env.utils.types import PolicyLike
from stb_training.common.players import find_opponents
from stb_training.learners.budget import AlgorithmFunction, Harness, builder_for
from stb_training.learners.config import game_of
from stb_training.runs.grader import BASELINES, Grader, describe_error
from stb_training.runs.records import DIVERGED, Curve, CurvePoint, FinalGrade, Grade, Number

ONE_THREAD = dict.fromkeys(
    ("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS", "STB_THREADS"), "1"
)
"""The environment of a worker: runs go side by side, so each keeps to one core."""

STOCK = {"sb3-maskable-ppo": "maskable_ppo", "sb3-ppo": "ppo", "sb3-dqn": "dqn"}
"""The names by which suites know the functions of `stock`."""

_EXACT_OVERESTIMATION_POSITIONS = 2**20

Task = dict[str, Any]
"""A job's config."""


@final
class Failure(TypedDict):
    error: str
    traceback: NotRequired[str]


@final
class BaselinesResult(TypedDict):
    """The grades of a game's fixed policies."""

    optimal: FinalGrade
    baselines: dict[str, Grade]


class OverestimationRecord(TypedDict):
    """It also has the other fields of `stb_env.Overestimation`."""

    mean: Number


@final
class TrainedResult(TypedDict):
    """One run. `nearest`, `afterstates` and `fixed_policy` say what it used, for the notes."""

    final: FinalGrade
    overestimation: OverestimationRecord | None
    curve: Curve
    versions: Mapping[str, str | None]
    nearest: NotRequired[bool]
    afterstates: NotRequired[bool]
    fixed_policy: NotRequired[str | None]


Result = Failure | BaselinesResult | TrainedResult


def is_run(task: Task) -> bool:
    """Otherwise it is a game, whose fixed policies are to be graded."""
    return "seed" in task


def find_function(name: str) -> AlgorithmFunction:
    stock = f"stb_training.learners.stock:{STOCK.get(name)}"
    return cast(AlgorithmFunction, import_reference(stock if name in STOCK else name))


def perform(task: Task) -> Result:
    """A failure is a result too, with `error`."""
    try:
        return _run(task) if is_run(task) else _baselines(task)
    except BaseException as error:
        return failure(error)


def failure(error: BaseException) -> Failure:
    return {"error": describe_error(error), "traceback": "".join(traceback.format_exception(error))}


def _grader(task: Task, illegal: str = "forfeit") -> Grader:
    opponents = find_opponents(task.get("opponents"))
    return Grader(game_of(task), task.get("seat"), opponents, illegal=illegal)


def _baselines(task: Task) -> BaselinesResult:
    grader = _grader(task)
    grades = {name: grader.final(name, exploitability=False).grade.to_dict() for name in BASELINES}
    return {
        "optimal": grader.final("optimal", exploitability=False).grade.to_dict(),
        "baselines": {
            name: {key: grade[key] for key in ("value", "regret", "exact")}
            for name, grade in grades.items()
        },
    }


def _run(task: Task) -> TrainedResult:
    from stable_baselines3.common.utils import set_random_seed

    from stb_training.learners.loop import config_function, torch_threads
    from stb_training.runs.folder import library_versions

    grader_for = cache(lambda illegal: _grader(task, illegal))
    curve: dict[int, CurvePoint] = {}

    def illegal(policy: PolicyLike) -> str:
        tag = tag_of(policy)
        return "nearest" if harness.nearest or (tag and tag["illegal"] == "nearest") else "forfeit"

    def record(policy: PolicyLike, steps: int) -> None:
        seconds = time.perf_counter() - started
        curve[steps] = (
            grader_for(illegal(policy))
            .point(policy, steps, seconds, harness.dense_reward)
            .to_dict()
        )

    function = find_function(task["function"]) if "function" in task else config_function(task)
    table = grader_for("forfeit").evaluator
    build = builder_for(game_of(task), seat=table.seat, opponents=table.opponents)
    harness = Harness(build, task["steps"], task["seed"], record, task["evaluations"])
    set_random_seed(task["seed"])  # a worker's earlier jobs must leave no trace
    started = time.perf_counter()
    with torch_threads(1):
        policy = harness.run(function, **task.get("settings", {}))
        grader = grader_for(illegal(policy))
        return {
            "final": grader.final(policy, exploitability=False).grade.to_dict(),
            "overestimation": None
            if harness.dense_reward
            else _overestimation(policy, grader.evaluator),
            "curve": list(curve.values()),
            "nearest": illegal(policy) == "nearest",
            "afterstates": harness.used_afterstates,
            "fixed_policy": _fixed_name(policy),
            "versions": library_versions(),
        }


def _overestimation(
    policy: PolicyLike, evaluator: stb_env.Evaluator
) -> OverestimationRecord | None:
    value_based = hasattr(stb_env.as_policy(policy, evaluator.game), "q_values")
    # Over a thousand levels it would take longer than a short run does.
    if not value_based or evaluator.game.levels or evaluator.size > _EXACT_OVERESTIMATION_POSITIONS:
        return None
    try:
        found = asdict(evaluator.overestimation(policy))
    except StbError:  # Q-values that cannot be read do not cost a run its score
        return None
    return cast(OverestimationRecord, found) if abs(found["mean"]) < DIVERGED else None


def _fixed_name(policy: PolicyLike) -> str | None:
    """The name of one of `stb_env.policies`, whether that or the policy itself was returned."""
    name = getattr(policy, "name", None) if hasattr(policy, "policy_for") else policy
    return name if isinstance(name, str) and name in stb_env.policies.NAMES else None
