"""Runs a test learner as a script: `as_command.py MODULE:FN ENV STEPS GAMMA SEED [BUG]`."""

import pkgutil
import sys

import gymnasium as gym
import numpy as np


class AllLegal(gym.Wrapper):
    def reset(self, **keywords):
        return self.env.reset(**keywords)[0], {"action_mask": np.ones(2, bool)}

    def step(self, action):
        return *self.env.step(action)[:4], {"action_mask": np.ones(2, bool)}


def command(reference, bug=None):
    placeholders = ["{env}", "{steps}", "{gamma}", "{seed}"]
    return [sys.executable, __file__, reference, *placeholders, *([bug] if bug else [])]


def main(reference, env_id, steps, gamma, seed, *bug):
    def make_env(num_envs=None, autoreset_mode="NextStep"):
        def single():
            return AllLegal(gym.make(env_id))

        envs = single()
        if num_envs:
            envs = gym.vector.SyncVectorEnv([single] * num_envs, autoreset_mode=autoreset_mode)
        envs.reset(seed=int(seed))
        return envs

    learner = pkgutil.resolve_name(reference)
    learner(make_env, int(steps), int(seed), None, float(gamma), *bug)


if __name__ == "__main__":
    main(*sys.argv[1:])
