"""Runs a learner through its budget, grading it along the way."""

from __future__ import annotations

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

import torch
from gymnasium.vector import VectorEnv

from stb_agents import ALGORITHMS, Learner, Task
from stb_env import ShutTheBoxVectorEnv
from stb_env.utils.progress import ProgressBar
from stb_env.utils.types import Array
from stb_training.common.players import SELF_PLAY, find_opponents
from stb_training.learners.budget import grid_steps
from stb_training.learners.config import Config
from stb_training.runs.grader import Grader
from stb_training.runs.records import CurvePoint

CHECKPOINT_SECONDS = 30.0
_PARTS = 200  # of a run, for the progress bar; they change nothing that is learnt


def learner_for(
    config: Config, make_env: Callable[..., VectorEnv[Array, Array, Array]] | None = None
) -> Learner:
    """By default it learns on the compiled environment, against the config's opponents."""
    name, game, run = config.algorithm, config.game, config.run
    self_play = make_env is None and run.opponents == SELF_PLAY
    if make_env is None:
        opponents = find_opponents(run.opponents)
        make_env = partial(ShutTheBoxVectorEnv, game=game, seat=run.seat, opponents=opponents)
    task = Task(name, game, config.hyperparameters, run.steps, run.seed, run.device, self_play)
    learner = ALGORITHMS[name].learner_class()(task, make_env)
    learner.agent.config = config.flat()
    return learner


@contextmanager
def torch_threads(count: int) -> Iterator[None]:
    before = torch.get_num_threads()
    torch.set_num_threads(count)
    try:
        yield
    finally:
        torch.set_num_threads(before)


def next_point(steps: int, config: Config) -> int:
    """Returns the first point of the learning curve that lies past `steps`."""
    budget = config.run.steps
    return next((due for due in grid_steps(budget, config.run.evaluations) if due > steps), budget)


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
    budget = config.run.steps
    started = time.perf_counter() - seconds
    saved = time.perf_counter()
    statistics: dict[str, float] = {}
    with ProgressBar(config.algorithm, budget, progress, done=learner.steps) as bar:
        while True:
            due = next_point(curve[-1].steps, config) if curve else 0
            graded = learner.steps >= due or learner.stopped
            is_new = graded and (not curve or curve[-1].steps < learner.steps)
            if is_new:
                point = grader.point(learner.agent, learner.steps, time.perf_counter() - started)
                grader.add_train_regret(point, learner.agent)
                curve.append(CurvePoint(**point.to_dict(), **statistics))
            if graded or time.perf_counter() - saved > CHECKPOINT_SECONDS:
                save(time.perf_counter() - started)
                saved = time.perf_counter()
            bar.move_to(learner.steps, _describe(curve[-1]))
            answer = callback(curve[-1].to_dict()) if is_new else None
            if learner.steps >= budget or learner.stopped or not (answer is None or answer):
                return time.perf_counter() - started
            if not graded:
                statistics = learner.learn(min(due, learner.steps + budget // _PARTS + 1))


def _describe(point: CurvePoint) -> str:
    if point.regret is None:
        return f"mean return {point.value:.4f}"
    text = f"{'exact' if point.exact else 'estimated'} regret {point.regret:.4f}"
    if point.train_regret is not None:
        text += f", on its own levels {point.train_regret:.4f}"
    return text
