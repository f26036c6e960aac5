"""Stands in for the `ppo.py` of the manual's commands. It is model-written, and plays at random."""

import argparse

import gymnasium as gym

parser = argparse.ArgumentParser()
parser.add_argument("--env-id", default="CartPole-v1")
parser.add_argument("--total-timesteps", type=int, default=200)
parser.add_argument("--gamma", type=float)
parser.add_argument("--seed", type=int, default=0)
arguments = parser.parse_args()

env = gym.make(arguments.env_id)
env.reset(seed=arguments.seed)
env.action_space.seed(arguments.seed)
for _ in range(arguments.total_timesteps):
    *_, terminated, truncated, _ = env.step(env.action_space.sample())
    if terminated or truncated:
        env.reset()
