"""Gives a test learner the check of a command, but in this process, which is faster."""

import runpy
from contextlib import redirect_stdout, suppress
from unittest.mock import patch

import gymnasium as gym
import numpy as np

from stb_training.checking.judges.behaviour import BehaviourCheck


class RunIsOverError(Exception):
    pass


class Served(gym.Wrapper):
    """Ends the learner when a run is over, and gives it a mask that allows both actions."""

    def __init__(self, run):
        super().__init__(run.make_env())
        self._run = run

    def reset(self, **keywords):
        return self.env.reset(**keywords)[0], {"action_mask": np.ones(2, bool)}

    def step(self, action):
        if self._run.is_over:
            raise RunIsOverError
        return *self.env.step(action)[:4], {"action_mask": np.ones(2, bool)}


def check_as_command(learner, seed=0, *, steps=None, actions="discrete", **settings):
    """`learner` has the form of a checked function."""

    def train(run):
        def make_env(num_envs=None, autoreset_mode="NextStep"):
            env = Served(run)
            if num_envs:
                makers = [lambda: Served(run)] * num_envs
                env = gym.vector.SyncVectorEnv(makers, autoreset_mode=autoreset_mode)
            env.reset(seed=1000 * run.seed)
            return env

        with suppress(RunIsOverError):
            learner(make_env, run.budget, run.seed, None, run.gamma, **settings)

    return BehaviourCheck(train, seed, steps, actions, takes_gamma=True).result()


def script_as_learner(path, *arguments):
    """Returns a learner that runs a script with CleanRL's flags, in this process."""

    def learner(make_env, steps, seed, checkpoint, gamma):
        gym.registry.pop("Probes-v0", None)
        gym.register("Probes-v0", lambda: make_env(), disable_env_checker=True)
        flags = f"--env-id Probes-v0 --total-timesteps {steps} --gamma {gamma} --seed {seed}"
        with patch("sys.argv", [path, *flags.split(), *arguments]), redirect_stdout(None):
            runpy.run_path(str(path), run_name="__main__")

    return learner
