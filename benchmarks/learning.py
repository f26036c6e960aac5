"""How soon the shipped configs learn, beside stock MaskablePPO, and where their time goes."""

import cProfile
import pstats
import statistics
import time
from collections.abc import Callable, Iterator

import gymnasium as gym
import torch
from sb3_contrib import MaskablePPO

import stb_agents
import stb_env
from stb_training._runs.config import read_config
from stb_training._runs.loop import learner_for
from timing import HEADER, Row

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
    """When the regret is under the bar for good; the whole time if it does not end there."""
    last_above = max(
        (at for at, (_, regret) in enumerate(curve) if regret >= GOOD_ENOUGH), default=-1
    )
    return curve[min(last_above + 1, len(curve) - 1)][0]


def rows() -> Iterator[Row]:
    torch.set_num_threads(1)
    for name in ("ppo", "dqn"):  # loads the compiled kernels
        learner_for(read_config(name, {})).learn(20_000)
    curves = [(stock_curve(seed), own_curve("ppo", seed), own_curve("dqn", seed)) for seed in SEEDS]
    stock, ppo, dqn = (statistics.median(map(settles_at, own)) for own in zip(*curves, strict=True))
    took, regret = (statistics.median(run[0][-1][part] for run in curves) for part in (0, 1))
    note = f"stock takes {took:.0f} s for {STOCK_STEPS:,} steps and ends at {regret:.2f}"
    theirs = f"{'over ' * (regret >= GOOD_ENOUGH)}{stock:.0f} s"
    for name, ours in (("PPO", ppo), ("DQN", dqn)):
        what = f"{name}, until regret stays under {GOOD_ENOUGH}"
        yield Row(what, f"{ours:.1f} s", "stock MaskablePPO", theirs, ours / stock, 0.1, note, True)
        note = ""


def share_row(name: str, learn: Callable[[], object], steps: int) -> str:
    profile = cProfile.Profile()
    profile.runcall(learn)
    stats = pstats.Stats(profile)
    shares = dict.fromkeys(("environment", "per-game", "torch"), 0.0)
    for (file, _, function), (_, _, own, with_callees, _) in stats.stats.items():
        if function == "step_and_restart":
            shares["environment"] += with_callees
        elif function in ("_by_game", "get_action_masks", "_update_info_buffer"):
            shares["per-game"] += with_callees
        elif function == "step_wait" or (function == "collect_rollouts" and "sb3_contrib" in file):
            shares["per-game"] += own
        elif "torch" in file or "torch" in function or "_soap" in file:
            shares["torch"] += own
    cells = [
        f"{spent / stats.total_tt:.0%}"
        for spent in (*shares.values(), stats.total_tt - sum(shares.values()))
    ]
    return f"| {name} | {steps / stats.total_tt / 1e3:.0f}k/s | {' | '.join(cells)} |"


def shares(steps: int = 2**19) -> Iterator[str]:
    torch.set_num_threads(1)
    yield "| learner | steps | environment | per-game Python loops | torch | numpy and the rest |"
    yield "| --- " * 6 + "|"
    batches = {"n_steps": 2, "batch_size": 4096, "n_epochs": 1, "device": "cpu"}
    stock = MaskablePPO("MlpPolicy", stb_agents.make_vec_env(n_envs=4096), **batches).learn(1)
    yield share_row("stock MaskablePPO on the compiled `VecEnv`", lambda: stock.learn(steps), steps)
    for name in ("ppo", "dqn"):
        learner = learner_for(read_config(name, {}))
        learner.learn(steps)
        yield share_row(f"`{name}`", lambda own=learner: own.learn(2 * steps), steps)


if __name__ == "__main__":
    for line in (HEADER, *rows(), "", *shares()):
        print(line)
