"""What a new process waits for, with the compiler's cache empty and with it filled."""

import compileall
import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from functools import partial
from statistics import median

import stb_env
import stb_training
from timing import header, medians, row

REPEATS = 3
ONE_LINE = "import numba; numba.njit(lambda x: x + 1)(1)"
COMMAND = "import sys; sys.argv[1:] = {!r}.split(); from stb_training.__main__ import main; main()"
VECTOR = (
    "import gymnasium; envs = gymnasium.make_vec('stb_env:ShutTheBox-v0', 1024)\n"
    "envs.reset(seed=0)\nfor _ in range({}): envs.step(envs.action_masks().argmax(axis=1))"
)
MATCH = (
    "import gymnasium; env = gymnasium.make('stb_env:ShutTheBoxMatch-v0'); env.reset(seed=0)\n"
    "while not env.step(env.unwrapped.action_masks().argmax())[2]: pass"
)
GRADE = "import stb_agents, stb_env; stb_env.evaluate(stb_agents.load('ppo-gambling'))"
JOBS = {
    "importing numba and compiling one line": ONE_LINE,
    '`gym.make("FrozenLake-v1")`': "import gymnasium; gymnasium.make('FrozenLake-v1')",
    '`gym.make("ShutTheBox-v0")`': "import gymnasium; gymnasium.make('stb_env:ShutTheBox-v0')",
    "`stb advise`": COMMAND.format("advise --open 1,2,3,5,8 --roll 8"),
    "`stb evaluate fewest-tiles`": COMMAND.format("evaluate fewest-tiles"),
    "a match against perfect play": MATCH,
    "a step of 1,024 environments": VECTOR.format(1),
    "1,000 such steps, which compile": VECTOR.format(1000),
}


def processor_seconds(script: str, cache: str | None = None, python: str = sys.executable) -> float:
    variables = os.environ | ({"NUMBA_CACHE_DIR": cache} if cache else {})
    before = os.times()
    # -P keeps the current folder, which may be another checkout, out of the search for modules.
    subprocess.run([python, "-P", "-c", script], env=variables, check=True, capture_output=True)
    after = os.times()
    return sum(after[2:4]) - sum(before[2:4])  # the children's user and system time


def beside_installation(python: str) -> Iterator[str]:
    def first_match(python: str) -> float:
        with tempfile.TemporaryDirectory() as cache:
            return processor_seconds(MATCH, cache, python)

    def grade(python: str) -> float:
        return processor_seconds(GRADE, python=python)

    yield header("a new process", "this installation", "the other", "times faster")
    for name, job, repeats in (
        ("the first match, with an empty cache", first_match, REPEATS),
        ("`evaluate` of `ppo-gambling`", grade, 1),
    ):
        timers = partial(job, sys.executable), partial(job, python)
        ours, theirs = medians(*timers, repeats=repeats, warm_up=job is grade)
        yield row(name, f"{ours:.1f} s", f"{theirs:.1f} s", f"{theirs / ours:.1f}")


def first_and_second(script: str) -> tuple[float, float]:
    with tempfile.TemporaryDirectory() as cache:
        return processor_seconds(script, cache), processor_seconds(script, cache)


def table() -> Iterator[str]:
    for package in (stb_env, stb_training):
        compileall.compile_dir(package.__path__[0], quiet=1)  # as pip does
    rounds = [list(map(first_and_second, JOBS.values())) for _ in range(REPEATS)]
    times = [list(map(median, zip(*job, strict=True))) for job in zip(*rounds, strict=True)]
    yield header("a new process", "the first time", "times the first row", "the second time")
    for name, (first, second) in zip(JOBS, times, strict=True):
        yield row(name, f"{first:.2f} s", f"{first / times[0][0]:.2f}", f"{second:.2f} s")


if __name__ == "__main__":
    print(*table(), sep="\n")
