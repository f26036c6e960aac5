"""What a worker does. Arguments and results are plain values, so no disk need be shared."""

from __future__ import annotations

import sys
import time
import traceback
from dataclasses import asdict
from functools import cache
from typing import Any

import stb_env
from stb_env import StbError
from stb_env._support.checks import printable
from stb_env._support.references import import_reference
from stb_env._support.types import PolicyLike
from stb_training._critic import DIVERGED, critic_error
from stb_training._harness import Harness, builder_for
from stb_training._players import find_opponents
from stb_training._runs.config import game_of
from stb_training._runs.grader import BASELINES, Grader

ONE_THREAD = dict.fromkeys(
    ("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS", "STB_THREADS"), "1"
)
"""The environment of a worker: runs go side by side, so each keeps to one core."""

STOCK = {"sb3-maskable-ppo": "maskable_ppo", "sb3-ppo": "ppo", "sb3-dqn": "dqn"}
"""The names by which suites know the functions of `stock`."""

_EXACT_OVERESTIMATION_POSITIONS = 2**20

Task = dict[str, Any]
"""A job's config."""
Result = dict[str, Any]


def is_run(task: Task) -> bool:
    """Otherwise it is a game, whose fixed policies are to be graded."""
    return "seed" in task


def find_function(name: str) -> Any:
    stock = f"{__package__}.stock:{STOCK.get(name)}"
    return import_reference(stock if name in STOCK else name)


def perform(task: Task) -> Result:
    """A failure is a result too, with `error`."""
    try:
        return _run(task) if is_run(task) else _baselines(task)
    except BaseException as error:
        return failure(error)


def failure(error: BaseException) -> Result:
    named = str(error) if isinstance(error, StbError) else f"{type(error).__name__}: {error}"
    return {
        "error": " ".join(named.split())[:500],
        "traceback": "".join(traceback.format_exception(error)),
    }


def _grader(task: Task, illegal: str = "forfeit") -> Grader:
    opponents = find_opponents(task.get("opponents"))
    return Grader(game_of(task), task.get("seat"), opponents, illegal=illegal)


def _baselines(task: Task) -> Result:
    grader = _grader(task)
    grades = {name: grader.final(name, exploitability=False).summary for name in BASELINES}
    return {
        "optimal": grader.final("optimal", exploitability=False).summary,
        "baselines": {
            name: {key: grade[key] for key in ("value", "regret", "exact")}
            for name, grade in grades.items()
        },
    }


def _run(task: Task) -> Result:
    from stable_baselines3.common.utils import set_random_seed

    from stb_training._runs.folder import library_versions
    from stb_training._runs.function import config_function
    from stb_training._runs.loop import torch_threads

    grader_for = cache(lambda illegal: _grader(task, illegal))
    say_once = cache(lambda text: print(printable(text), file=sys.stderr))
    curve: dict[int, dict[str, Any]] = {}

    def illegal() -> str:
        return "nearest" if harness.nearest else "forfeit"

    def record(policy: Any, steps: int) -> None:
        grader = grader_for(illegal())
        point = {"steps": steps, "seconds": round(time.perf_counter() - started, 3)}
        curve[steps] = point | grader.quick(policy).as_dict()
        try:
            rewards = {"illegal": illegal(), "dense_reward": harness.dense_reward}
            curve[steps] |= critic_error(policy, grader.evaluator, **rewards)
        except Exception as error:  # a critic that cannot be read does not cost a run its score
            say_once(f"the critic is not graded: {failure(error)['error']}")

    function = find_function(task["function"]) if "function" in task else config_function(task)
    table = grader_for("forfeit").evaluator
    build = builder_for(game_of(task), seat=table.seat, opponents=table.opponents)
    harness = Harness(build, task["steps"], task["seed"], record, task["evaluations"])
    set_random_seed(task["seed"])  # a worker's earlier jobs must leave no trace
    started = time.perf_counter()
    with torch_threads(1):
        policy = harness.run(function, **task.get("settings", {}))
        grader = grader_for(illegal())
        return {
            "final": grader.final(policy, exploitability=False).summary,
            "overestimation": None
            if harness.dense_reward
            else _overestimation(policy, grader.evaluator),
            "curve": list(curve.values()),
            "nearest": harness.nearest,
            "afterstates": harness.used_afterstates,
            "fixed_policy": _fixed_name(policy),
            "versions": library_versions(),
        }


def _overestimation(policy: PolicyLike, evaluator: stb_env.Evaluator) -> dict[str, float] | None:
    value_based = hasattr(stb_env.as_policy(policy, evaluator.game), "q_values")
    # Over a thousand levels it would take longer than a short run does.
    if not value_based or evaluator.game.levels or evaluator.size > _EXACT_OVERESTIMATION_POSITIONS:
        return None
    try:
        found = asdict(evaluator.overestimation(policy))
    except StbError:  # Q-values that cannot be read do not cost a run its score
        return None
    return found if abs(found["mean"]) < DIVERGED else None


def _fixed_name(policy: PolicyLike) -> str | None:
    """The name of one of `stb_env.policies`, whether that or the policy itself was returned."""
    name = getattr(policy, "name", None) if hasattr(policy, "policy_for") else policy
    return name if isinstance(name, str) and name in stb_env.policies.NAMES else None
