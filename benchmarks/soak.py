"""Resident memory over 100 million vector steps, and over a long training run."""

from collections.abc import Callable, Iterator

import gymnasium as gym
import psutil
import torch

import stb_env
from stb_training.learners.config import read_config
from stb_training.learners.loop import learner_for
from timing import header, row

PARTS = 10


def memory_row(what: str, run_part: Callable[[int], object]) -> str:
    sizes = []
    for part in range(1, PARTS + 1):
        run_part(part)
        sizes.append(psutil.Process().memory_info().rss / 2**20)
    return row(what, f"{sizes[0]:.0f} MiB", f"{sizes[-1]:.0f} MiB")


def soak() -> Iterator[str]:
    yield header("work", "after a tenth", "at the end")
    envs = gym.make_vec("ShutTheBox-v0", 1024)
    envs.reset(seed=0)

    def play(_: int) -> None:
        masks = envs.action_masks()
        for _ in range(10**8 // 1024 // PARTS + 1):
            masks = envs.step(masks.argmax(axis=1))[4]["action_mask"]

    yield memory_row("100 million vector steps", play)

    torch.set_num_threads(1)
    for name in ("ppo", "dqn"):
        config = read_config(name, {})
        learner = learner_for(config)

        def train(part: int, own: object = learner, steps: int = config.run.steps) -> None:
            own.learn(part * steps // PARTS)
            stb_env.evaluate(own.agent, progress=False)

        yield memory_row(
            f"`{name}`, {config.run.steps // 10**6} million steps, with grading", train
        )


if __name__ == "__main__":
    for line in soak():
        print(line, flush=True)
