"""Timers of environments. Each returns the seconds that a step of one game takes.

Legal random play is recorded first and then replayed from the same seed, so the clock covers the
whole public call (observations, masks, infos and resets) and no choosing of actions.
"""

import time
from collections.abc import Callable
from typing import Any

import gymnasium as gym
import numpy as np

import stb_env  # noqa: F401
from timing import seconds

Timer = Callable[[], float]
NINE = "ShutTheBox-v0"
MATCH, ROUNDS, GAMBLING = (f"ShutTheBox{name}-v0" for name in ("Match", "Rounds", "Gambling"))


def random_legal(masks: np.ndarray, generator: np.random.Generator) -> Any:
    return (masks * (1 + generator.random(masks.shape, np.float32))).argmax(axis=-1)


def random_actions(env: Any, generator: np.random.Generator) -> Any:
    if hasattr(env.unwrapped, "action_masks") and env.action_space is env.unwrapped.action_space:
        return random_legal(env.unwrapped.action_masks(), generator)
    return env.action_space.sample()


def replay_timer(
    start: Callable[[], object],
    choose: Callable[[], Any],
    play: Callable[[Any], object],
    calls: int,
    games: int = 1,
    clock: Timer = time.thread_time,
) -> Timer:
    start()
    recorded = []
    for _ in range(calls):
        recorded.append(choose())
        play(recorded[-1])

    def replay() -> None:
        for action in recorded:
            play(action)

    def timer() -> float:
        start()
        return seconds(replay, clock) / (games * calls)

    return timer


def single_timer(game: str = NINE, calls: int = 5_000, **keywords: Any) -> Timer:
    """With a `render_mode`, each step is followed by a frame."""
    env, generator = gym.make(game, **keywords), np.random.default_rng(0)
    renders = "render_mode" in keywords

    def choose() -> Any:
        action = random_actions(env, generator)
        return action if np.ndim(action) else int(action)

    def play(action: Any) -> None:
        _, _, terminated, truncated, _ = env.step(action)
        if renders:
            env.render()
        if terminated or truncated:
            env.reset()

    env.action_space.seed(0)
    return replay_timer(lambda: env.reset(seed=0), choose, play, calls)


def vector_timer(
    game: str = NINE,
    games: int = 1024,
    calls: int = 300,
    how: Callable[[Any, np.ndarray], object] | None = None,
    clock: Timer = time.thread_time,
    **keywords: Any,
) -> Timer:
    """`how` takes the place of `step`."""
    envs: Any = gym.make_vec(game, games, "vector_entry_point", **keywords)
    generator = np.random.default_rng(0)
    envs.action_space.seed(0)
    envs.reset(seed=0)
    snapshot = envs.snapshot() if hasattr(envs, "snapshot") else None  # quicker than seeding again
    return replay_timer(
        lambda: envs.reset(seed=0) if snapshot is None else envs.restore(snapshot),
        lambda: random_actions(envs, generator),
        (lambda actions: how(envs, actions)) if how else envs.step,
        calls,
        games,
        clock,
    )
