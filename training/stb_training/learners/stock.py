"""Trains the algorithm classes of Stable-Baselines3 as functions, with no discount."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from stb_env import PolicyLike
from stb_env.utils.references import import_reference
from stb_training.learners.budget import AlgorithmFunction, Checkpoint, MakeEnv
from stb_training.learners.kinds import SB3Class
from stb_training.learners.sb3_classes import try_class

FORMS = {"discrete": "binary", "continuous": "continuous"}
"""By its kind of action, the form of the game for a learner that has no masks."""


def class_function(learner: SB3Class, **keywords: str) -> AlgorithmFunction:
    """Returns a function that trains a class. `keywords` replace its choice for `make_env`.

    Raises:
        StbError: if the class cannot be built with its settings.
    """
    from stable_baselines3.common.logger import Logger

    tried = try_class(learner)
    if not keywords and not tried.takes_masks:
        keywords = {"actions": FORMS[tried.actions]}

    def train(make_env: MakeEnv, steps: int, seed: int, checkpoint: Checkpoint) -> PolicyLike:
        env = make_env(num_envs=tried.n_envs, api="sb3", **keywords)
        # No seed: SB3 would give the games seed + rank, and runs would share their dice.
        model = tried.build(env, gamma=1.0, seed=None)
        model.action_space.seed(seed)
        if "tensorboard_log" not in tried.settings:
            model.set_logger(Logger(None, []))
        checkpoint.watch(model)
        return model.learn(steps)

    return train


@dataclass(frozen=True)
class Stock:
    """A class with its default networks, and batches that suit a fast environment."""

    reference: str
    settings: Mapping[str, float]
    actions: str = "discrete"
    keywords: Mapping[str, str] = field(default_factory=dict)

    def function(self, settings: Mapping[str, Any]) -> AlgorithmFunction:
        algorithm = import_reference(self.reference)
        found = SB3Class(algorithm, {**self.settings, **settings}, self.actions)
        return class_function(found, **self.keywords)


_PPO = {"n_envs": 256, "n_steps": 8, "batch_size": 1024, "n_epochs": 4, "learning_rate": 3e-3}
_DQN = {
    "n_envs": 256,
    "train_freq": 1,
    "batch_size": 256,
    "learning_rate": 3e-3,
    "learning_starts": 2048,
    "buffer_size": 100_000,
    "target_update_interval": 4096,
    "exploration_fraction": 0.5,
}
_NEAREST = {"illegal": "nearest"}

LEARNERS = {
    "sb3-maskable-ppo": Stock("sb3_contrib:MaskablePPO", _PPO),
    "sb3-ppo": Stock("stable_baselines3:PPO", _PPO, keywords=_NEAREST),
    "sb3-dqn": Stock("stable_baselines3:DQN", _DQN, keywords=_NEAREST),
    "sb3-ppo-binary": Stock("stable_baselines3:PPO", _PPO),
    "sb3-dqn-binary": Stock("stable_baselines3:DQN", _DQN),
    "sb3-ppo-continuous": Stock("stable_baselines3:PPO", _PPO, "continuous"),
}
"""By the names that suites know them by."""
