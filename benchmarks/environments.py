"""Steps a second of the environments, beside their peers.

Given the Python of another installation, it also compares the first match and a grade with that.
"""

import sys
import time
from collections.abc import Iterator
from typing import Any

import numpy as np

from first_call import beside_installation
from replays import GAMBLING, MATCH, ROUNDS, single_timer, vector_timer
from stb_agents.common.stepping import step_and_restart
from stb_env import policies
from stb_env.utils import jit
from timing import header, medians, rate, row

LEARNING = {"autoreset_mode": "Disabled", "illegal": "raise"}


def step_and_reset(envs: Any, actions: np.ndarray) -> None:
    _, _, terminated, truncated, _ = envs.step(actions)
    envs.reset(options={"reset_mask": terminated | truncated})


CASES: dict[str, dict[str, Any]] = {
    "classic": {},
    "classic, `copy=False`": {"copy": False},
    "classic, `SameStep`": {"autoreset_mode": "SameStep"},
    "classic, `SameStep` and `copy=False`": {"autoreset_mode": "SameStep", "copy": False},
    "classic, the stepping of our learners": {"how": step_and_restart, **LEARNING},
    "classic, `step` and a partial `reset`": {"how": step_and_reset, **LEARNING},
    "`dense_reward=True`": {"dense_reward": True},
    "`points`": {"points": [7, 1, 18, 3, 14, 5, 16, 2, 9]},
    '`illegal="nearest"`': {"illegal": "nearest"},
    "`out_of_box=0.1`": {"out_of_box": 0.1},
    '`flip="thai"`': {"flip": "thai"},
    '`one_die="may_low_sum"`': {"one_die": "may_low_sum"},
    "levels": {"game": "ShutTheBoxLevels-v0"},
    "solitaire": {"game": "ShutTheBoxSolitaire-v0"},
    "24 tiles": {"game": "ShutTheBox24-v0"},
}


def vector_table() -> Iterator[str]:
    timers = [vector_timer("CartPole-v1"), *(vector_timer(**case) for case in CASES.values())]
    times = medians(*timers, repeats=15)
    yield header("1,024 environments", "steps a second", "times CartPole")
    for name, took in zip(["CartPole-v1's native vector", *CASES], times, strict=True):
        yield row(name, rate(took), f"{times[0] / took:.2f}")


def multiplayer_table() -> Iterator[str]:
    """Each row is the range over the three games and all fixed opponents."""
    yield header("multiplayer games", "steps a second", "times the peer", "the slowest")
    cartpole, lake = vector_timer("CartPole-v1", calls=200), single_timer("FrozenLake-v1")
    for name, players, peer, make, calls in (
        ("one environment, 2 players", 2, lake, single_timer, 2_000),
        ("1,024 environments, 2 players", 2, cartpole, vector_timer, 200),
        ("1,024 environments, 3 players", 3, cartpole, vector_timer, 100),
        ("1,024 environments, 5 players", 5, cartpole, vector_timer, 100),
    ):
        results = []
        for game in (MATCH, ROUNDS, GAMBLING):
            names = [name for name in policies.NAMES if name != "optimal" or players == 2]
            timers = [make(game, calls=calls, players=players, opponents=one) for one in names]
            theirs, *times = medians(peer, *timers)
            for opponent, took in zip(names, times, strict=True):
                results.append((theirs / took, took, f"{game[10:-3]} against `{opponent}`"))
        (low, slow, case), (high, fast, _) = min(results), max(results)
        yield row(name, f"{rate(slow)} to {rate(fast)}", f"{low:.2f} to {high:.2f}", case)


def other_sizes() -> Iterator[str]:
    yield header("classic", "steps a second", "beside", "steps a second", "ratio")
    for name, keywords in (
        ("one environment", {"calls": 20_000}),
        ("with an `rgb_array` frame", {"calls": 200, "render_mode": "rgb_array"}),
    ):
        timers = single_timer(**keywords), single_timer("FrozenLake-v1", **keywords)
        ours, theirs = medians(*timers, repeats=11)
        yield row(name, rate(ours), "FrozenLake-v1", rate(theirs), f"{theirs / ours:.2f}")
    big: dict[str, Any] = {"games": 65_536, "calls": 40, "clock": time.perf_counter}
    two, one = medians(*(vector_timer(threads=n, **big) for n in (2, 1)), repeats=21)
    yield row(
        "65,536 environments, 2 threads", rate(two), "1 thread", rate(one), f"{one / two:.2f}"
    )


if __name__ == "__main__":
    jit.SMALL_CALL = -1  # compiled from the start, as after any long job
    for table in (vector_table(), other_sizes(), multiplayer_table()):
        print(*table, "", sep="\n", flush=True)
    for python in sys.argv[1:]:
        print(*beside_installation(python), sep="\n")
