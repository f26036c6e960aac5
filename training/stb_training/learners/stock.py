"""Stable-Baselines3's own algorithms as benchmark functions, with one setting for all games.

Their default networks, with batches that suit a fast environment and no discount.
"""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from sb3_contrib import MaskablePPO
from stable_baselines3 import DQN, PPO
from stable_baselines3.common.logger import Logger

from stb_env import PolicyLike
from stb_training.learners.budget import AlgorithmFunction, Checkpoint, MakeEnv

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


def _function(
    algorithm: type[PPO | MaskablePPO | DQN], illegal: str, defaults: Mapping[str, float]
) -> AlgorithmFunction:
    def train(
        make_env: MakeEnv, steps: int, seed: int, checkpoint: Checkpoint, **settings: Any
    ) -> PolicyLike:
        settings = {"gamma": 1.0, **defaults, **settings}
        env = make_env(num_envs=settings.pop("n_envs"), api="sb3", illegal=illegal)
        # No `seed`: SB3 would give the games seed + rank, and runs would share their dice.
        model = algorithm("MlpPolicy", env, device="cpu", **settings)
        model.action_space.seed(seed)
        model.set_logger(Logger(None, []))
        checkpoint.watch(model)
        return model.learn(steps)

    return train


maskable_ppo = _function(MaskablePPO, "raise", _PPO)
ppo = _function(PPO, "nearest", _PPO)
dqn = _function(DQN, "nearest", _DQN)
