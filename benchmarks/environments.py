"""Steps a second of the environments, beside their peers.

Legal random play is recorded first and then replayed from the same seed, so the clock covers the
whole public call (observations, masks, infos and resets) and no choosing of actions.
"""

import time
from collections.abc import Callable, Iterator
from typing import Any

import gymnasium as gym
import numpy as np

import stb_env  # noqa: F401
from stb_agents.common.stepping import step_and_restart
from timing import header, medians, rate, row, seconds

NINE = "ShutTheBox-v0"
LEARNING = {"autoreset_mode": "Disabled", "illegal": "raise"}


def step(envs: Any, actions: np.ndarray) -> None:
    envs.step(actions)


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
    "the match against perfect play": {"game": "ShutTheBoxMatch-v0"},
}


def random_actions(env: Any, generator: np.random.Generator) -> Any:
    if not hasattr(env.unwrapped, "action_masks"):
        return env.action_space.sample()
    masks = env.unwrapped.action_masks()
    return (masks * (1 + generator.random(masks.shape, np.float32))).argmax(axis=-1)


def single_timer(game: str, steps: int = 20_000) -> Callable[[], float]:
    env, generator, actions = gym.make(game), np.random.default_rng(0), []

    def play(action: int) -> None:
        _, _, terminated, truncated, _ = env.step(action)
        if terminated or truncated:
            env.reset()

    env.action_space.seed(0)
    env.reset(seed=0)
    for _ in range(steps):
        actions.append(int(random_actions(env, generator)))
        play(actions[-1])

    def timer() -> float:
        env.reset(seed=0)
        return seconds(lambda: [play(action) for action in actions], time.process_time) / steps

    return timer


def vector_timer(
    game: str = NINE,
    games: int = 1024,
    calls: int = 300,
    how: Callable[[Any, np.ndarray], object] = step,
    clock: Callable[[], float] = time.process_time,
    **keywords: Any,
) -> Callable[[], float]:
    """The timer gives the seconds that a step of one game takes."""
    envs = gym.make_vec(game, games, "vector_entry_point", **keywords)
    generator, recorded = np.random.default_rng(0), []
    envs.action_space.seed(0)
    envs.reset(seed=0)
    start = envs.snapshot() if hasattr(envs, "snapshot") else None  # quicker than seeding again
    for _ in range(calls):
        recorded.append(random_actions(envs, generator))
        how(envs, recorded[-1])

    def replay() -> None:
        for actions in recorded:
            how(envs, actions)

    def timer() -> float:
        _ = envs.reset(seed=0) if start is None else envs.restore(start)
        took = seconds(replay, clock)
        return took / (games * calls)

    return timer


def vector_table() -> Iterator[str]:
    timers = [vector_timer("CartPole-v1"), *(vector_timer(**case) for case in CASES.values())]
    times = medians(*timers, repeats=15)
    yield header("1,024 environments", "steps a second", "times CartPole")
    for name, took in zip(["CartPole-v1's native vector", *CASES], times, strict=True):
        yield row(name, rate(took), f"{times[0] / took:.2f}")


def other_sizes() -> Iterator[str]:
    yield header("classic", "steps a second", "beside", "steps a second", "ratio")
    ours, theirs = medians(single_timer(NINE), single_timer("FrozenLake-v1"), repeats=15)
    yield row("one environment", rate(ours), "FrozenLake-v1", rate(theirs), f"{theirs / ours:.2f}")
    big: dict[str, Any] = {"games": 65_536, "calls": 40, "clock": time.perf_counter}
    two, one = medians(*(vector_timer(threads=n, **big) for n in (2, 1)), repeats=21)
    yield row(
        "65,536 environments, 2 threads", rate(two), "1 thread", rate(one), f"{one / two:.2f}"
    )


if __name__ == "__main__":
    print(*vector_table(), "", *other_sizes(), sep="\n")
