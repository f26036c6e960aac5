"""Steps per second of the environments, beside their peers.

Legal random play is recorded first and then replayed from the same seed, so the clock covers the
whole public call (fresh observations, masks, infos and resets) and no choosing of actions.
"""

import compileall
import subprocess
import sys
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import gymnasium as gym
import numpy as np

import stb_env
from stb_env._support.threads import in_parallel
from timing import HEADER, Row, medians, seconds

NINE = "ShutTheBox-v0"


def random_actions(env: Any, info: dict[str, Any], generator: np.random.Generator) -> Any:
    if "action_mask" not in info:
        return env.action_space.sample()
    masks = info["action_mask"]
    return (masks * (1 + generator.random(masks.shape, np.float32))).argmax(axis=-1)


def single_timer(game: str, steps: int = 20_000) -> Callable[[], float]:
    env, generator, actions = gym.make(game), np.random.default_rng(0), []
    env.action_space.seed(0)
    _, info = env.reset(seed=0)
    for _ in range(steps):
        actions.append(int(random_actions(env, info, generator)))
        _, _, terminated, truncated, info = env.step(actions[-1])
        if terminated or truncated:
            _, info = env.reset()

    def replay() -> None:
        for action in actions:
            _, _, terminated, truncated, _ = env.step(action)
            if terminated or truncated:
                env.reset()

    def timer() -> float:
        env.reset(seed=0)
        return seconds(replay) / steps

    return timer


class VectorReplay:
    """Calling it gives the seconds a step of one game takes."""

    def __init__(self, game: str, games: int, calls: int, **keywords: Any) -> None:
        self.envs = gym.make_vec(game, games, "vector_entry_point", **keywords)
        self.envs.action_space.seed(0)
        generator, (_, info) = np.random.default_rng(0), self.envs.reset(seed=0)
        self.actions, ends = [], 0
        for _ in range(calls):
            self.actions.append(random_actions(self.envs, info, generator))
            *self.outputs, info = self.envs.step(self.actions[-1])
            ends += np.sum(self.outputs[2] | self.outputs[3])
        self.outputs += info.values()
        self.steps = games * calls
        self.autoresets = f"{ends / self.steps:.0%} autoreset steps"

    def __call__(self) -> float:
        self.envs.reset(seed=0)

        def replay() -> None:
            for actions in self.actions:
                self.envs.step(actions)

        return seconds(replay) / self.steps

    def copying(self) -> float:
        """The limit: allocating and copying the same outputs, and nothing else."""
        return seconds(lambda: self._copy(self.outputs)) / self.steps

    def copying_in_halves(self) -> float:
        """The same on two threads, which shows how much faster the memory gets with a second."""
        halves = list(zip(*(np.split(array, 2) for array in self.outputs), strict=True))
        return seconds(lambda: in_parallel(self._copy, halves)) / self.steps

    def _copy(self, arrays: Sequence[np.ndarray]) -> None:
        for _ in self.actions:
            [array.copy() for array in arrays]


def rate(step_seconds: float) -> str:
    return (
        f"{1e-6 / step_seconds:.1f}M/s" if step_seconds < 1e-6 else f"{1e-3 / step_seconds:.0f}k/s"
    )


def faster(
    what: str, ours: float, beside: str, theirs: float, target: float, note: str = ""
) -> Row:
    return Row(what, rate(ours), beside, rate(theirs), theirs / ours, target, note)


def start_up(game: str) -> float:
    """From a fresh interpreter's first import to a made environment."""
    script = (
        "import time; started = time.perf_counter(); import gymnasium; "
        f"gymnasium.make({game!r}); print(time.perf_counter() - started)"
    )
    return float(subprocess.check_output([sys.executable, "-c", script]))


def rows() -> Iterator[Row]:
    ours, theirs = medians(single_timer(NINE), single_timer("FrozenLake-v1"), repeats=15)
    yield faster("one environment, `gym.make`", ours, "FrozenLake-v1", theirs, 2)

    nine, cartpole = VectorReplay(NINE, 1024, 1000), VectorReplay("CartPole-v1", 1024, 1000)
    ours, theirs, limit = medians(nine, cartpole, nine.copying, repeats=15)
    notes = f"{nine.autoresets}; CartPole {cartpole.autoresets}"
    yield faster("1,024 environments", ours, "CartPole-v1's native vector", theirs, 6, notes)
    yield faster("1,024 environments", ours, "copying its outputs", limit, 1 / 3)

    two, one = (VectorReplay(NINE, 65_536, 60, threads=threads) for threads in (2, 1))
    ours, theirs, halves, whole = medians(two, one, one.copying_in_halves, one.copying, repeats=31)
    notes = f"{two.autoresets}; copying its outputs gains {whole / halves:.2f}"
    yield faster("65,536 environments, 2 threads", ours, "1 thread", theirs, 1.5, notes)

    big = VectorReplay("ShutTheBox24-v0", 1024, 300)
    ours, limit = medians(big, big.copying, repeats=15)
    yield faster(
        "1,024 environments, 24 tiles", ours, "copying its outputs", limit, 0.2, big.autoresets
    )

    compileall.compile_dir(stb_env.__path__[0], quiet=1)  # as pip does, and did for Gymnasium
    ours, theirs = medians(
        lambda: start_up(f"stb_env:{NINE}"), lambda: start_up("FrozenLake-v1"), repeats=11
    )
    times = f"{ours * 1e3:.0f} ms", "FrozenLake-v1", f"{theirs * 1e3:.0f} ms"
    yield Row("import and `gym.make`", *times, ours / theirs, 1.2, lower_is_better=True)


if __name__ == "__main__":
    print(HEADER)
    for row in rows():
        print(row, flush=True)
