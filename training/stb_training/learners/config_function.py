"""A config as a function with the contract that users' algorithms have."""

from __future__ import annotations

import os
from collections.abc import Callable, Mapping

from stb_agents import Agent
from stb_training.learners.budget import MakeEnv
from stb_training.learners.config import read_config
from stb_training.runs.loop import learner_for, next_point, torch_threads


def config_function(source: str | os.PathLike[str] | Mapping[str, object]) -> Callable[..., Agent]:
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
        task = {"env": make_env.game.id, **make_env.game.keywords(), "steps": steps, "seed": seed}
        config = read_config(source, settings | task, own_game=False, warn=False)
        with torch_threads(config.run.threads):
            learner = learner_for(config, make_env)
            while learner.steps < steps:
                checkpoint(learner.agent)
                learner.learn(next_point(learner.steps, config))
        return learner.agent

    return learn
