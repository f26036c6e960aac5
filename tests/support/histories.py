"""Random stacks of wrappers and random histories of SB3 models, each with its true grade.

`python tests/support/histories.py 300` counts the outcomes of that many.
"""

import io
import random
import sys
import warnings
from collections import Counter

import gymnasium as gym
import numpy as np
from gymnasium import wrappers
from sb3_contrib import MaskablePPO
from stable_baselines3 import DQN, PPO
from stable_baselines3.common.vec_env import DummyVecEnv, VecNormalize

from stb_env import StbError, evaluate

UNBOUNDED = gym.spaces.Box(-np.inf, np.inf, (17,))
# Each keeps the space unbounded, so that SB3 lets a model move between any two stacks.
FUNCTIONS = {
    "rescale": lambda o: 2 * o - 1,
    "halve": lambda o: o / 2,
    "shift": lambda o: o + 3,
}
POINTS = (None, [5, 4, 3, 2, 1])


class Stack:
    """An environment, and what it does to observations, written by hand."""

    def __init__(self, dice, is_plain):
        self.rules = {"tiles": 5, "points": dice.choice(POINTS)}
        self.illegal = dice.choice(["forfeit", "nearest"])
        self.functions = [] if is_plain else dice.sample(sorted(FUNCTIONS), dice.randrange(3))
        self.is_plain, self.scales_rewards = is_plain, dice.random() < 0.2
        self.env = DummyVecEnv([self.single] * 2)
        if dice.random() < 0.4:
            self.env = VecNormalize(
                self.env, norm_obs=dice.random() < 0.8, clip_obs=dice.choice([1.5, 10])
            )

    def single(self):
        env = gym.make("ShutTheBox-v0", illegal=self.illegal, **self.rules)
        if not self.is_plain:
            env = wrappers.TransformObservation(env, lambda o: o, UNBOUNDED)
        for name in self.functions:
            env = wrappers.TransformObservation(env, FUNCTIONS[name], UNBOUNDED)
        return wrappers.TransformReward(env, lambda r: r / 15) if self.scales_rewards else env

    def true_value(self, model):
        def policy(observations, masks):
            for name in self.functions:
                observations = FUNCTIONS[name](observations)
            if isinstance(self.env, VecNormalize):
                observations = self.env.normalize_obs(observations)
            keywords = {"action_masks": masks} if isinstance(model, MaskablePPO) else {}
            return model.predict(observations, deterministic=True, **keywords)[0]

        return evaluate(policy, illegal=self.illegal, mistakes=False, **self.rules).value


def reloaded(model, env=None):
    model.save(file := io.BytesIO())
    file.seek(0)
    return type(model).load(file, env)


def outcome(seed):
    """Returns "right", "refused", "warned" or "wrong", and the history in words."""
    dice = random.Random(seed)
    kind, is_plain = dice.choice([PPO, MaskablePPO, DQN]), dice.random() < 0.4
    small = (
        {"buffer_size": 100} if kind is DQN else {"n_steps": 16, "batch_size": 32, "n_epochs": 1}
    )
    stack = Stack(dice, is_plain)
    model, history = kind("MlpPolicy", stack.env, seed=seed, **small).learn(32), [kind.__name__]
    for _ in range(dice.randrange(3)):
        stack = Stack(dice, is_plain)
        history.append(dice.choice(["load into another", "set_env"]))
        if history[-1] == "set_env":
            model.set_env(stack.env)
        else:
            model = reloaded(model, stack.env)
        model.learn(32)
    truth, keywords = stack.true_value(model), {}
    if dice.random() < 0.6:
        model = reloaded(model)
        history.append(dice.choice(["reload", "statistics", "environment", "policy"]))
        if history[-1] == "statistics" and isinstance(stack.env, VecNormalize):
            keywords = {"statistics": stack.env}
        elif history[-1] == "environment":
            keywords = {"game": stack.env}
        elif history[-1] == "policy":
            model = model.policy
    illegal = "forfeit" if stack.illegal == "forfeit" else "raise"
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        try:
            value = evaluate(model, mistakes=False, illegal=illegal, **keywords).value
        except StbError:
            return "refused", history
    if caught:
        return "warned", history
    return "right" if abs(value - truth) < 1e-9 else "wrong", history


if __name__ == "__main__":
    found = [outcome(seed) for seed in range(int(sys.argv[1]))]
    print(Counter(verdict for verdict, _ in found))
    print([(seed, history) for seed, (verdict, history) in enumerate(found) if verdict == "wrong"])
