"""What a worker does. Arguments and results are plain values, so no disk need be shared."""

from __future__ import annotations

import time
import traceback
from collections.abc import Callable
from dataclasses import asdict
from typing import Any

from stb_env._support.references import import_reference
from stb_env.errors import StbError

ONE_THREAD = dict.fromkeys(
    ("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS", "STB_THREADS"), "1"
)
"""The environment of a worker: runs go side by side, so each keeps to one core."""

_EXACT_OVERESTIMATION_POSITIONS = 2**20

Result = dict[str, Any]


def perform(
    kind: str, config: dict[str, Any], function: Callable[..., Any] | None = None
) -> Result:
    """A `"run"`, or a game's `"baselines"`. A failure is a result too, with `error`."""
    try:
        return _baselines(config) if kind == "baselines" else _run(config, function)
    except (Exception, SystemExit) as error:
        named = str(error) if isinstance(error, StbError) else f"{type(error).__name__}: {error}"
        return {"error": " ".join(named.split())[:500], "traceback": traceback.format_exc()}


def _grader(config: dict[str, Any]) -> Any:
    from stb_training._players import find_opponents
    from stb_training._runs.config import game_of
    from stb_training._runs.grader import Grader

    opponents = find_opponents(config.get("opponents"))
    return Grader(game_of(config), config.get("seat"), opponents, illegal="forfeit")


def _baselines(config: dict[str, Any]) -> Result:
    grader = _grader(config)
    optimal = grader.final("optimal", exploitability=False).summary
    baselines = {name: grade._asdict() for name, grade in grader.baselines().items()}
    if not baselines["random"]["exact"]:  # it sets the scale of every score
        random = grader.final("random", exploitability=False).summary
        baselines["random"] = {key: random[key] for key in baselines["random"]}
    return {"optimal": optimal, "baselines": baselines}


def _run(config: dict[str, Any], function: Callable[..., Any] | None) -> Result:
    from stable_baselines3.common.utils import set_random_seed

    from stb_training._harness import Harness, builder_for
    from stb_training._runs.folder import library_versions
    from stb_training._runs.function import config_function
    from stb_training._runs.loop import point_of, torch_threads

    def record(policy: Any, steps: int) -> None:
        curve[steps] = point_of(steps, time.perf_counter() - started, grader.quick(policy))

    grader, started = _grader(config), time.perf_counter()
    curve: dict[int, Any] = {}
    table, name = grader.evaluator, config.get("function")
    build = builder_for(table.game, seat=table.seat, opponents=table.opponents)
    function = function or (import_reference(name) if name else config_function(config))
    set_random_seed(config["seed"])  # a worker's earlier jobs must leave no trace
    with torch_threads(1):
        policy = Harness(build, config["steps"], config["seed"], record).run(function)
        return {
            "final": grader.final(policy, exploitability=False).summary,
            "overestimation": _overestimation(policy, grader),
            "curve": list(curve.values()),
            "versions": library_versions(),
        }


def _overestimation(policy: Any, grader: Any) -> dict[str, float] | None:
    import stb_env

    value_based = hasattr(stb_env.as_policy(policy, grader.evaluator.game), "q_values")
    if not value_based or grader.evaluator.size > _EXACT_OVERESTIMATION_POSITIONS:
        return None
    return asdict(grader.evaluator.overestimation(policy))
