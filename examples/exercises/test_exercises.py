"""Applies the tutorial's pass marks to the file `answers.py` in the current folder."""

import importlib

import gymnasium as gym
import pytest

import stb_env
import stb_training
from stb_env.wrappers import DiscreteObservation

MARKS = {1: 0.5, 2: 1e-9, 3: 0.5, 4: 0.5, 5: 1.0, 7: 0.1}
STEPS = {3: 60_000, 4: 20_000, 5: 50_000, 7: 60_000}
UNEVEN = stb_env.Game(tiles=6, points=[8, 4, 7, 9, 1, 6])
MATCH = stb_env.Game("ShutTheBoxMatch-v0", tiles=5, sides=3, limit=10, points=[5, 4, 3, 2, 1])


def make_env(num_envs=None, **keywords):
    if num_envs is None:
        return gym.make(UNEVEN.id, **UNEVEN.keywords(), **keywords)
    return gym.make_vec(UNEVEN.id, num_envs, **UNEVEN.keywords(), **keywords)


def grade(lesson, answer, seed=0):
    """Returns the regret, or the exploitability, of the policy that an answer returns."""
    if lesson == 1:
        return stb_env.evaluate(answer()).regret
    if lesson == 2:
        env = DiscreteObservation(gym.make("ShutTheBox-v0", tiles=7, objective="shut"))
        return stb_env.evaluate(answer(env), env).regret
    if lesson == 7:
        return stb_env.exploitability(answer(MATCH, STEPS[lesson], seed), MATCH)
    return stb_env.evaluate(answer(make_env, STEPS[lesson], seed), UNEVEN).regret


@pytest.mark.parametrize("lesson", range(1, 8))
def test_exercise(lesson):
    answer = getattr(importlib.import_module("answers"), f"exercise_{lesson}", None)
    if answer is None:
        pytest.skip(f"answers.py has no exercise_{lesson}")
    if lesson == 6:
        result = stb_training.check(answer, progress=False)
        print(f"\nexercise 6:\n{result}")
        assert result.passed
    else:
        result = grade(lesson, answer)
        print(f"\nexercise {lesson}: {result:.4g}, with a pass mark of {MARKS[lesson]:g}")
        assert result < MARKS[lesson]
