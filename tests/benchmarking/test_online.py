"""The online score is the mean of the solver's losses over the episodes that were played."""

import copy

import gymnasium as gym
import numpy as np
import pytest

from helpers import GAMBLING, random_legal
from stb_env import Evaluator, Game, StbError, evaluate, wrappers
from stb_training.benchmarking import online
from stb_training.benchmarking.jobs import perform
from stb_training.benchmarking.suite import read_suite
from stb_training.learners.budget import Harness, builder_for

SMALL = Game(tiles=6)


def measured(game, steps=1000, inner=lambda env: env):
    """A `make_env` whose episodes are measured, and that measure."""

    def build(num_envs, **keywords):
        env = inner(builder_for(game)(num_envs, **keywords))
        return regret.watching(env, keywords.get("illegal", "forfeit"))

    harness = Harness(build, steps, seed=0)
    regret = online.OnlineRegret(Evaluator(game).solution, harness)
    return harness, regret


@pytest.mark.parametrize("mode", ["NextStep", "SameStep", "Disabled"])
@pytest.mark.parametrize(
    ("actions", "illegal"),
    [("plain", "forfeit"), ("plain", "nearest"), ("binary", "forfeit"), ("continuous", "forfeit")],
)
def test_it_is_the_mean_over_whole_episodes(mode, actions, illegal, monkeypatch):
    monkeypatch.setattr(online, "_BATCH", 70)  # so that episodes span batches
    harness, regret = measured(SMALL, 2000, wrappers.VectorExactRegret)
    envs = harness.make_env(10, actions=actions, autoreset_mode=mode, illegal=illegal)
    envs.action_space.seed(0)
    envs.reset()
    sums, finished = np.zeros(10), []
    for step in range(100):
        _, _, terminated, truncated, info = envs.step(envs.action_space.sample())
        ended = terminated | truncated
        sums += info["regret"]
        finished += sums[ended].tolist()
        sums[ended] = 0
        if step == 50:  # the episodes under way are abandoned
            envs.reset()
            sums[:] = 0
        elif mode == "Disabled" and ended.any():
            envs.reset(options={"reset_mask": ended})
    mean, curve = regret.result()
    assert len(finished) > 100 and mean == pytest.approx(np.mean(finished))
    assert [steps for steps, _ in curve[:3]] == [100, 200, 300]


def test_a_single_environment_counts_and_a_copy_adds_only_its_own_episodes():
    harness, regret = measured(SMALL, inner=wrappers.ExactRegret)
    generator = np.random.default_rng(0)

    def finish(env, info):
        total, ended = 0.0, False
        while not ended:
            action = generator.choice(np.flatnonzero(info["action_mask"]))
            _, _, ended, _, info = env.step(action)
            total += info["regret"]
        return total

    env = harness.make_env()
    assert regret.result() == (None, [])
    totals = []
    for _ in range(10):
        _, info = env.reset()
        other = copy.deepcopy(env)
        finish(other, info)
        totals += [finish(env, info), finish(other, other.reset()[1])]
    assert regret.result()[0] == pytest.approx(np.mean(totals))


@pytest.mark.slow
def test_the_quick_step_in_a_game_for_two_gives_the_exact_regret_of_random_play():
    game = Game(GAMBLING, tiles=5, sides=3, limit=8, stack=3)
    harness, regret = measured(game, 100_000)
    envs = harness.make_env(64, autoreset_mode="Disabled")
    generator = np.random.default_rng(0)
    _, info = envs.reset()
    while harness.used < harness.steps:
        info = envs.step_and_restart(random_legal(generator, info["action_mask"]))[4]
    assert regret.result()[0] == pytest.approx(evaluate("random", game).regret, rel=0.04)


def says_yes(make_env, steps, seed, checkpoint):
    def policy(observations, masks):
        return np.ones(len(observations), int)

    envs = make_env(50, actions="binary", autoreset_mode="SameStep")
    checkpoint.watch(policy)
    envs.reset()
    for _ in range(steps // 50):
        envs.step(np.ones(50, int))
    return policy


def run_of(algorithm, steps):
    games = {"six": {"tiles": 6, "steps": steps, "evaluations": 1}}
    (job,) = read_suite({"games": games, "seeds": 1}, {"it": algorithm}).jobs
    result = perform(job.config)
    assert not hasattr(result, "error"), result.traceback
    return result


def test_a_function_in_the_binary_form_is_graded_in_it():
    result = run_of(says_yes, 20_000)
    exact = evaluate("highest-first", SMALL).regret
    assert (result.actions, result.steps) == ("binary", 20_000)
    assert result.final.regret == pytest.approx(exact)
    assert result.online == pytest.approx(exact, rel=0.25)


def test_one_run_keeps_to_one_form():
    harness, _ = measured(SMALL)
    assert harness.make_env(actions="binary").action_space == gym.spaces.Discrete(2)
    with pytest.raises(StbError, match="binary actions and with plain"):
        harness.make_env()


@pytest.mark.parametrize(
    ("reference", "settings", "form"),
    [
        ("sb3_contrib:MaskablePPO", {"n_steps": 32, "n_epochs": 1}, "plain"),
        ("stable_baselines3:A2C", {}, "binary"),
        ("stable_baselines3:A2C", {"actions": "continuous"}, "continuous"),
        ("sb3-ppo-continuous", {"batch_size": 64}, "continuous"),
        ("stable_baselines3:SAC", {"policy_kwargs": {"net_arch": [8]}}, "continuous"),
    ],
)
def test_an_sb3_class_gets_the_form_that_it_can_learn(reference, settings, form):
    result = run_of({"function": reference, "n_envs": 8, **settings}, 256)
    assert result.actions == form and len(result.curve) == 2
    assert result.online > 0 and result.final.illegal_probability == 0
