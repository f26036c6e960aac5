"""Random stacks of wrappers and random histories of SB3 models, each with its true grade.

`python tests/support/histories.py 300` counts the outcomes of that many.
"""

import io
import random
import sys
from collections import Counter
from unittest import mock

import gymnasium as gym
import numpy as np
from gymnasium import wrappers
from sb3_contrib import MaskablePPO
from stable_baselines3 import DQN, PPO
from stable_baselines3.common.vec_env import DummyVecEnv, VecNormalize

from stb_agents import MaskedDQN, MaskedPPO
from stb_env import Game, StbError, evaluate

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
        self.game = Game(**self.rules)
        self.env = self.inner = DummyVecEnv([self.single] * 2)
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
            keywords = {} if type(model) in (PPO, DQN) else {"action_masks": masks}
            return model.predict(observations, deterministic=True, **keywords)[0]

        return evaluate(policy, illegal=self.illegal, mistakes=False, **self.rules).value


def reloaded(model, env=None):
    model.save(file := io.BytesIO())
    file.seek(0)
    return type(model).load(file, env)


@mock.patch("stb_env.policies.preprocessing.setup.TRIAL_STEPS", 100)  # these wrappers need no more
def outcome(seed):
    """Returns "right", "refused" or "wrong", whether a refusal is a fault, and the history.

    Only the grade in the environment of the last training is right. A warning excuses nothing.
    """
    dice = random.Random(seed)
    kind = dice.choice([PPO, MaskablePPO, DQN, MaskedPPO, MaskedDQN])
    is_plain = dice.random() < 0.4
    small = {"n_steps": 16, "batch_size": 32, "n_epochs": 1}
    if kind in (DQN, MaskedDQN):
        small = {"buffer_size": 100}
    stack = Stack(dice, is_plain)
    model = kind("MlpPolicy", stack.env, seed=seed, policy_kwargs={"net_arch": [16]}, **small)
    history = [kind.__name__]
    model.learn(64)
    for _ in range(dice.randrange(3)):
        stack = Stack(dice, is_plain)
        history.append(dice.choice(["load into another", "set_env"]))
        if history[-1] == "set_env":
            model.set_env(stack.env)
        else:
            model = reloaded(model, stack.env)
        model.learn(64)
    truth = stack.true_value(model)
    history.append(dice.choice(sorted(CALLS)))
    call, is_common = CALLS[history[-1]]
    model, keywords = call(model, stack)
    try:
        value = evaluate(model, mistakes=False, illegal=stack.illegal, **keywords).value
    except StbError as error:
        return "refused", is_common(model, stack), [*history, str(error)[:80]]
    return "right" if abs(value - truth) < 1e-9 else "wrong", False, history


def always(model, stack):
    return True


def never(model, stack):
    return False


def if_unwrapped(model, stack):
    return stack.is_plain and stack.inner is stack.env


def if_ours_and_unwrapped(model, stack):
    return hasattr(model, "game") and if_unwrapped(model, stack)


def if_only_normalised(model, stack):
    return stack.is_plain


def statistics_of(stack):
    return stack.env if isinstance(stack.env, VecNormalize) else False


def fresh_statistics(stack):
    env = VecNormalize(stack.inner)
    env.reset()
    return env


# How a model reaches `evaluate`, and when that is a common workflow, which must not be refused.
CALLS = {
    "live": (lambda m, s: (m, {}), always),
    "live, game": (lambda m, s: (m, {"game": s.game}), always),
    "live, environment": (lambda m, s: (m, {"game": s.env}), always),
    "live, no normaliser": (lambda m, s: (m, {"game": s.inner}), if_unwrapped),
    "live, fresh statistics": (lambda m, s: (m, {"game": fresh_statistics(s)}), never),
    "saved": (lambda m, s: (reloaded(m), {}), if_ours_and_unwrapped),
    "saved, game": (lambda m, s: (reloaded(m), {"game": s.game}), if_unwrapped),
    "saved, statistics": (
        lambda m, s: (reloaded(m), {"game": s.game, "statistics": statistics_of(s)}),
        if_only_normalised,
    ),
    "saved, environment": (lambda m, s: (reloaded(m), {"game": s.env}), always),
    "saved, no normaliser": (lambda m, s: (reloaded(m), {"game": s.inner}), if_unwrapped),
    "saved, fresh statistics": (lambda m, s: (reloaded(m), {"game": fresh_statistics(s)}), never),
    "loaded into its environment": (lambda m, s: (reloaded(m, s.env), {}), always),
    "loaded into fresh statistics": (lambda m, s: (reloaded(m, fresh_statistics(s)), {}), never),
    "policy": (lambda m, s: (m.policy, {}), never),
    "policy, game": (lambda m, s: (m.policy, {"game": s.game}), never),
    "policy, environment": (lambda m, s: (m.policy, {"game": s.env}), always),
}

if __name__ == "__main__":
    found = [outcome(seed) for seed in range(int(sys.argv[1]))]
    print(Counter(verdict for verdict, _, _ in found))
    for seed, (verdict, is_fault, history) in enumerate(found):
        if verdict == "wrong" or is_fault:
            print(seed, verdict, history)
