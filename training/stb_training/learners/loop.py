"""The loop over a shipped learner, for `train` and for configs in a benchmark or a check."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from importlib.util import find_spec
from typing import NamedTuple

from gymnasium.vector import VectorEnv

from stb_agents import ALGORITHMS, Agent, Learner, Task
from stb_env import ShutTheBoxVectorEnv
from stb_env.utils.types import Array
from stb_training.common.players import SELF_PLAY, find_opponents
from stb_training.learners.budget import MakeEnv, grid_steps
from stb_training.learners.config import Config, read_config


class Pause(NamedTuple):
    """Whether a point of the learning curve is due, and the learner's latest statistics."""

    at_point: bool
    statistics: dict[str, float]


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


def learn_with_pauses(
    learner: Learner, config: Config, last_point: int | None = None, parts: int = 1
) -> Iterator[Pause]:
    """Spends the rest of the budget. Pauses change nothing that is learnt.

    Args:
        learner: a new or a restored one.
        config: the learner's.
        last_point: the steps at the curve's last point, in a run that is resumed.
        parts: the budget is paused in at least this many places, besides the curve's points.
    """
    budget = config.run.steps
    points = grid_steps(budget, config.run.evaluations)

    def point_after(steps: int) -> int:
        return next((point for point in points if point > steps), budget)

    due = 0 if last_point is None else point_after(last_point)
    statistics: dict[str, float] = {}
    while True:
        at_point = learner.steps >= due or learner.stopped
        yield Pause(at_point, statistics)
        if learner.steps >= budget or learner.stopped:
            return
        if at_point:
            due = point_after(learner.steps)
        statistics = learner.learn(min(due, learner.steps + budget // parts + 1))


def config_function(source: object) -> Callable[..., Agent]:
    """`fn(make_env, steps, seed, checkpoint, **settings)` for a config's name, path or mapping.

    It learns the game of `make_env`, with the dice and the results of `train`.
    """

    def learn(
        make_env: MakeEnv,
        steps: int,
        seed: int,
        checkpoint: Callable[[Agent], None],
        **settings: object,
    ) -> Agent:
        given = {"env": make_env.game.id, **make_env.game.keywords(), "steps": steps, "seed": seed}
        config = read_config(source, settings | given, own_game=False, warn=False)
        with torch_threads(config.run.threads):
            learner = learner_for(config, make_env)
            for pause in learn_with_pauses(learner, config):
                if pause.at_point and learner.steps < steps:
                    checkpoint(learner.agent)
        return learner.agent

    return learn


@contextmanager
def torch_threads(count: int) -> Iterator[None]:
    if find_spec("torch") is None:  # tabular learners run on the base install
        yield
        return
    import torch

    before = torch.get_num_threads()
    torch.set_num_threads(count)
    try:
        yield
    finally:
        torch.set_num_threads(before)
