"""How soon the shipped configs learn, beside stock MaskablePPO, and where their time goes."""

import cProfile
import math
import pstats
import statistics
import time
from collections.abc import Callable, Iterator
from pathlib import Path

import gymnasium as gym
import torch
from sb3_contrib import MaskablePPO

import stb_agents
import stb_env
from stb_env.utils import jit
from stb_training.learners.config import read_config
from stb_training.learners.loop import learner_for
from timing import header, rate, row

SEEDS = range(3)
STOCK_STEPS = 50_000
GOOD_ENOUGH = 0.2

Curve = list[tuple[float, float]]


def curve_of(learn: Callable[[], bool], policy: object) -> Curve:
    """Seconds of learning and exact regret after each call of `learn`, until it returns False."""
    curve, spent, more = [], 0.0, True
    while more:
        started = time.perf_counter()
        more = learn()
        spent += time.perf_counter() - started
        curve.append((spent, stb_env.evaluate(policy, mistakes=False, progress=False).regret))
    return curve


def stock_curve(seed: int) -> Curve:
    model = MaskablePPO("MlpPolicy", gym.make("ShutTheBox-v0"), gamma=1, seed=seed, device="cpu")
    return curve_of(
        lambda: model.learn(2048, reset_num_timesteps=False).num_timesteps < STOCK_STEPS, model
    )


def own_curve(name: str, seed: int) -> Curve:
    config = read_config(name, {"seed": seed})
    learner = learner_for(config)

    def learn() -> bool:
        learner.learn(min(config.run.steps, int(learner.steps * 1.1) + 16_384))
        return learner.steps < config.run.steps

    return curve_of(learn, learner.agent)


def settles_at(curve: Curve) -> float:
    """When the regret is under the bar for good; infinity if it does not end there."""
    settled = math.inf
    for spent, regret in curve:
        settled = math.inf if regret >= GOOD_ENOUGH else min(settled, spent)
    return settled


def times_to_learn() -> Iterator[str]:
    torch.set_num_threads(1)
    for name in ("ppo", "dqn"):  # loads the compiled kernels
        learner_for(read_config(name, {})).learn(20_000)
    curves = [(stock_curve(seed), own_curve("ppo", seed), own_curve("dqn", seed)) for seed in SEEDS]
    yield header("learner", f"until regret stays under {GOOD_ENOUGH}")
    names = f"stock MaskablePPO, {STOCK_STEPS:,} steps", "`ppo`", "`dqn`"
    for name, runs in zip(names, zip(*curves, strict=True), strict=True):
        settled = statistics.median(map(settles_at, runs))
        whole = statistics.median(run[-1][0] for run in runs)
        yield row(name, f"over {whole:.0f} s" if settled == math.inf else f"{settled:.1f} s")


def share_row(name: str, learn: Callable[[], object], steps: int) -> str:
    profile = cProfile.Profile()
    profile.runcall(learn)
    stats, in_games, in_torch = pstats.Stats(profile), 0.0, 0.0
    for (file, _, function), (_, _, own, with_callees, _) in stats.stats.items():
        if Path(file).name == "vector_env.py" and function in ("step", "reset", "step_and_restart"):
            in_games += with_callees
        elif "torch" in file or "torch" in function or Path(file).name == "soap.py":
            in_torch += own
    parts = in_games, in_torch, stats.total_tt - in_games - in_torch
    return row(name, rate(stats.total_tt / steps), *(f"{p / stats.total_tt:.0%}" for p in parts))


def shares(steps: int = 2**19) -> Iterator[str]:
    torch.set_num_threads(1)
    yield header("learner", "steps a second", "environment", "torch", "the rest")
    batches = {"n_steps": 2, "batch_size": 4096, "n_epochs": 1, "device": "cpu"}
    stock = MaskablePPO("MlpPolicy", stb_agents.make_vec_env(n_envs=4096), **batches).learn(1)
    yield share_row("stock MaskablePPO on the compiled `VecEnv`", lambda: stock.learn(steps), steps)
    for name in ("ppo", "dqn"):
        learner = learner_for(read_config(name, {}))
        learner.learn(steps)
        yield share_row(f"`{name}`", lambda own=learner: own.learn(2 * steps), steps)


if __name__ == "__main__":
    jit.SMALL_CALL = -1  # compiled from the start, as after any long job
    print(*times_to_learn(), "", *shares(), sep="\n")
