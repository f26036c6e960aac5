import copy
import pickle
import runpy
from pathlib import Path

import numpy as np
import pytest

from stb_env import Game, StbError, evaluate
from stb_training._harness import Harness, builder_for

EXAMPLES = Path(__file__).parents[1] / "examples"
SMALL = {"tiles": 6, "steps": 2048, "evaluations": 4}


def harness(steps, points=1):
    recorded = []

    def record(policy, steps):
        recorded.append((steps, policy() if callable(policy) else policy))

    return Harness(builder_for(Game("ShutTheBox-v0")), steps, 0, record, points), recorded


def test_steps_are_counted_in_every_kind_of_environment_and_in_copies():
    def algorithm(make_env, steps, seed, checkpoint):
        single, same_step = make_env(), make_env(num_envs=8, autoreset_mode="SameStep")
        next_step, sb3 = make_env(num_envs=100), make_env(num_envs=3, api="sb3")
        copy.deepcopy(single).step(0), single.step(0), sb3.reset()
        checkpoint("early")
        for _ in range(4):
            same_step.step([0] * 8)  # a forfeit ends every game, so next_step restarts in turn
            next_step.step([0] * 100)
            sb3.step(np.zeros(3, int))
        with pytest.raises(StbError, match="another process"):
            pickle.dumps(single)
        return "late"

    counted, recorded = harness(1000)
    counted.run(algorithm)
    assert recorded == [(2, "early"), (2 + 4 * 8 + 2 * 100 + 4 * 3, "late")]


def test_a_watched_policy_is_graded_on_the_grid_before_it_learns_from_later_steps():
    def algorithm(make_env, steps, seed, checkpoint, batch):
        envs, seen = make_env(num_envs=batch, autoreset_mode="SameStep"), 0
        checkpoint.watch(lambda: seen)
        while seen < steps:
            envs.step([0] * batch)
            seen += batch
        return seen

    for batch, seen in ((5, [0, 25, 50, 75]), (60, [0, 0, 0, 60])):
        counted, recorded = harness(100, points=4)
        last = counted.run(algorithm, batch=batch)
        assert recorded == [*zip([0, 25, 50, 75], seen, strict=True), (last, last)]


def test_the_plain_torch_example_learns_within_its_budget():
    reinforce = runpy.run_path(str(EXAMPLES / "my_algorithm.py"))["reinforce"]
    regrets = []

    def record(policy, steps):
        regrets.append(evaluate(policy).regret)

    Harness(builder_for(Game("ShutTheBox-v0")), 100_000, 0, record, 20).run(reinforce)
    assert len(regrets) == 21 and regrets[-1] < 1 < regrets[0]
