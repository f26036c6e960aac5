"""Trains Tianshou's DQN with masks on Shut the Box, then grades it exactly.

Needs `pip install tianshou`. Run: python examples/train_tianshou.py [--steps N]
"""

import argparse
from typing import Any

import gymnasium as gym
import numpy as np
import torch
from tianshou.algorithm import DQN
from tianshou.algorithm.modelfree.dqn import DiscreteQLearningPolicy
from tianshou.algorithm.optim import AdamOptimizerFactory
from tianshou.data import Batch, Collector, VectorReplayBuffer
from tianshou.env import DummyVectorEnv
from tianshou.trainer import OffPolicyTrainerParams
from tianshou.utils.net.common import Net

import stb_env
from stb_env.wrappers import MaskInObservation

GAME = "ShutTheBox-v0"
SEED = 0
GAMES = 32


def make_env() -> gym.Env[dict[str, Any], Any]:
    # Tianshou looks for the mask in the observation, and ignores the one in `info`.
    return MaskInObservation(gym.make(GAME, illegal="raise"), "tianshou")


def train(steps: int) -> DiscreteQLearningPolicy[Net]:
    env, games = make_env(), DummyVectorEnv([make_env] * GAMES)
    games.seed(SEED)
    network = Net(
        state_shape=env.observation_space["obs"].shape,
        action_shape=env.action_space.n,
        hidden_sizes=[128, 128],
    )
    # Exploration by epsilon keeps to the mask; a warm-up by `collect(random=True)` would not.
    greedy = DiscreteQLearningPolicy(model=network, action_space=env.action_space, eps_training=0.3)
    dqn = DQN(policy=greedy, optim=AdamOptimizerFactory(lr=1e-3), gamma=1.0, target_update_freq=100)
    collector = Collector(dqn, games, VectorReplayBuffer(100_000, GAMES), exploration_noise=True)
    dqn.run_training(
        OffPolicyTrainerParams(
            training_collector=collector,
            max_epochs=1,
            epoch_num_steps=steps,
            collection_step_num_env_steps=8 * GAMES,
            update_step_num_gradient_steps_per_sample=1 / 32,
            batch_size=256,
            show_progress=False,
            verbose=False,
        )
    )
    return greedy


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, default=30_000, help="environment steps to train for")
    steps = parser.parse_args().steps
    torch.set_num_threads(1)
    torch.manual_seed(SEED)
    np.random.seed(SEED)  # Tianshou explores with NumPy's global generator
    greedy = train(steps)

    def policy(observations: dict[str, np.ndarray], masks: np.ndarray) -> np.ndarray:
        with torch.no_grad():
            return greedy(Batch(obs=observations, info={})).act

    # Given a wrapped environment, `evaluate` shows the policy what that wrapper would.
    report = stb_env.evaluate(policy, make_env())
    print(
        f"exact regret: {report.regret:.4f} "
        f"(value {report.value:.4f}, optimal {report.optimal_value:.4f})"
    )


if __name__ == "__main__":
    main()
