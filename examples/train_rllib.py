"""Trains RLlib's PPO with masked logits on Shut the Box, then grades it exactly.

Needs `pip install "ray[rllib]" torch`. Run: python examples/train_rllib.py [--steps N]
"""

import argparse
import os
from typing import Any
from unittest import mock

# Keeps Ray on loopback, on every system. Ray reads this on import.
os.environ["RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER"] = "0"
os.environ["RAY_USAGE_STATS_ENABLED"] = "0"

import gymnasium as gym
import numpy as np
import ray
import torch
from ray.rllib.algorithms.ppo import PPOConfig
from ray.rllib.core.rl_module import RLModule, RLModuleSpec
from ray.rllib.examples.rl_modules.classes.action_masking_rlm import ActionMaskingTorchRLModule
from ray.tune import register_env

import stb_env
from stb_env.wrappers import MaskInObservation

GAME = "ShutTheBox-v0"
SEED = 0
BATCH = 1024


def make_env(config: Any = None) -> gym.Env[dict[str, Any], Any]:
    return MaskInObservation(gym.make(GAME, illegal="raise"), "rllib")


def train(steps: int) -> RLModule:
    register_env("masked-box", make_env)
    network = {"fcnet_hiddens": [64, 64], "vf_share_layers": False}
    ppo = (
        PPOConfig()
        .environment("masked-box")
        .env_runners(num_env_runners=0, num_envs_per_env_runner=16)
        .rl_module(rl_module_spec=RLModuleSpec(ActionMaskingTorchRLModule, model_config=network))
        .training(
            gamma=1.0,
            lambda_=0.95,
            lr=2e-3,
            train_batch_size_per_learner=BATCH,
            minibatch_size=256,
            num_epochs=4,
            vf_clip_param=45.0**2,  # caps the squared error, and scores reach 45
        )
        .debugging(seed=SEED)
        .build_algo()
    )
    for _ in range(0, steps, BATCH):
        ppo.train()
    module = ppo.get_module()
    ppo.stop()
    return module


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, default=20_000, help="environment steps to train for")
    steps = parser.parse_args().steps
    torch.set_num_threads(1)
    # Even with the dashboard and usage statistics off, Ray starts the dashboard's process, which
    # calls cloud metadata addresses. No setting prevents that, and training does not need it.
    with mock.patch("ray._private.node.Node.start_api_server"):
        ray.init(address="local", num_cpus=1, include_dashboard=False)
    try:
        module = train(steps)
    finally:
        ray.shutdown()

    def policy(observations: dict[str, np.ndarray], masks: np.ndarray) -> torch.Tensor:
        batch = {"obs": {key: torch.tensor(value) for key, value in observations.items()}}
        return module.forward_inference(batch)["action_dist_inputs"].argmax(dim=1)

    # Given a wrapped environment, `evaluate` shows the policy what that wrapper would.
    report = stb_env.evaluate(policy, make_env())
    print(
        f"exact regret: {report.regret:.4f} "
        f"(value {report.value:.4f}, optimal {report.optimal_value:.4f})"
    )


if __name__ == "__main__":
    main()
