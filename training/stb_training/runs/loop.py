"""Runs a learner through its budget, grading it along the way."""

from __future__ import annotations

import time
from collections.abc import Callable
from typing import Any

from stb_agents import Learner
from stb_env.utils.progress import ProgressBar
from stb_training.learners.config import Config
from stb_training.learners.loop import learn_with_pauses
from stb_training.runs.grader import Grader
from stb_training.runs.records import CurvePoint

CHECKPOINT_SECONDS = 30.0
_PARTS = 200  # of a run, for the progress bar


def run_learner(
    learner: Learner,
    config: Config,
    grader: Grader,
    curve: list[CurvePoint],
    seconds: float,
    save: Callable[[float], None],
    progress: bool,
    callback: Callable[[dict[str, Any]], object],
) -> float:
    """Adds to `curve` until the budget is spent or the run is stopped; returns all its seconds.

    `save` is called with the seconds so far at each point, and in between if they are far apart.
    """
    started = time.perf_counter() - seconds
    saved = time.perf_counter()
    last_point = curve[-1].steps if curve else None
    with ProgressBar(config.algorithm, config.run.steps, progress, done=learner.steps) as bar:
        for pause in learn_with_pauses(learner, config, last_point, _PARTS):
            is_new = pause.at_point and (not curve or curve[-1].steps < learner.steps)
            if is_new:
                point = grader.point(learner.agent, learner.steps, time.perf_counter() - started)
                grader.add_train_regret(point, learner.agent)
                curve.append(CurvePoint.model_validate(point.to_dict() | pause.statistics))
            if pause.at_point or time.perf_counter() - saved > CHECKPOINT_SECONDS:
                save(time.perf_counter() - started)
                saved = time.perf_counter()
            bar.move_to(learner.steps, _describe(curve[-1]))
            answer = callback(curve[-1].to_dict()) if is_new else None
            if answer is not None and not answer:
                break
    return time.perf_counter() - started


def _describe(point: CurvePoint) -> str:
    if point.regret is None:
        return f"mean return {point.value:.4f}"
    text = f"{'exact' if point.exact else 'estimated'} regret {point.regret:.4f}"
    if point.train_regret is not None:
        text += f", on its own levels {point.train_regret:.4f}"
    return text
