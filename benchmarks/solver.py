"""The solver beside a plain loop, exact evaluation beside sampling, and the solver by box size."""

import tracemalloc
from collections.abc import Iterator

import gymnasium as gym
import numba
import numpy as np
from sb3_contrib import MaskablePPO
from sb3_contrib.common.maskable.evaluation import evaluate_policy
from stable_baselines3.common.monitor import Monitor

import stb_env
from stb_env.solver import grid, methods
from stb_env.utils import jit
from timing import header, medians, row, seconds

BIG = "ShutTheBox24-v0"


@numba.njit
def plain_loop(tiles: int, needs: np.ndarray, first: np.ndarray, chances: np.ndarray) -> float:
    """Every box, every total, every move."""
    values = np.zeros(1 << tiles)
    for box in range(1, 1 << tiles):
        score = 0
        for tile in range(tiles):
            score += (tile + 1) * (box >> tile & 1)
        for total in range(len(chances)):
            best = -float(score)
            for move in needs[first[total] : first[total + 1]]:
                if box & move == move:
                    best = max(best, values[box ^ move])
            values[box] += chances[total] * best
    return values[-1]


def plain_value(tiles: int) -> float:
    moves = gym.make(BIG, tiles=tiles).unwrapped.moves[1:]
    needs = np.array([sum(1 << tile - 1 for tile in move) for move in moves])
    chances = np.ones(1)
    for _ in range(4):
        chances = np.convolve(chances, [0, *[1 / 6] * 6])
    return plain_loop(tiles, needs, np.searchsorted(list(map(sum, moves)), range(26)), chances)


def fresh_value(game: str, **rules: int) -> float:
    """Solves from nothing; only the compiled code is kept."""
    methods._solved.clear()
    grid.grid_for.cache_clear()
    return stb_env.solve(game, progress=False, **rules).value


def beside_peers() -> Iterator[str]:
    yield header("work", "time", "beside", "time", "times faster")
    assert abs(plain_value(15) - fresh_value(BIG, tiles=15)) < 1e-10  # this also compiles both
    timers = (lambda: seconds(lambda: fresh_value(BIG)), lambda: seconds(lambda: plain_value(24)))
    ours, plain = medians(*timers, repeats=3, warm_up=False)
    times = f"{ours:.2f} s", "a plain numba loop", f"{plain:.1f} s"
    yield row("`solve`, 24 tiles", *times, f"{plain / ours:.0f}")

    env = Monitor(gym.make("ShutTheBox-v0"))
    model = MaskablePPO("MlpPolicy", env, seed=0).learn(2048)
    exact, sampled = medians(
        lambda: seconds(lambda: stb_env.evaluate(model, progress=False)),
        lambda: seconds(lambda: evaluate_policy(model, env, 1000)),
        repeats=5,
    )
    times = (
        f"{exact * 1e3:.1f} ms",
        "maskable `evaluate_policy`, 1,000 episodes",
        f"{sampled:.2f} s",
    )
    yield row("`evaluate` of an MLP, 9 tiles", *times, f"{sampled / exact:.0f}")


def sizes() -> Iterator[str]:
    yield header("work", "time", "peak memory", "bytes a box")
    for tiles in (20, 22, 26):
        (took,) = medians(
            lambda n=tiles: seconds(lambda: fresh_value(BIG, tiles=n)), repeats=3, warm_up=False
        )
        tracemalloc.start()
        fresh_value(BIG, tiles=tiles)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        memory = f"{peak / 2**20:.0f} MiB", f"{peak / 2**tiles:.1f}"
        yield row(f"`solve`, {tiles} tiles, 4 dice", f"{took:.2f} s", *memory)
    for name in ("Solitaire", "Match", "Rounds", "Gambling"):
        (took,) = medians(
            lambda n=name: seconds(lambda: fresh_value(f"ShutTheBox{n}-v0")), repeats=3
        )
        yield row(f"`solve`, {name}", f"{took:.2f} s", "", "")
    stb_env.evaluate("fewest-tiles", BIG, tiles=15, progress=False), fresh_value(BIG)
    took = seconds(lambda: stb_env.evaluate("fewest-tiles", BIG, progress=False))
    yield row("`evaluate` of fewest-tiles, 24 tiles, once solved", f"{took:.1f} s", "", "")


if __name__ == "__main__":
    jit.SMALL_CALL = -1  # compiled from the start, as after any long job
    print(*beside_peers(), "", *sizes(), sep="\n")
