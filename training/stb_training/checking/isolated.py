"""Checks a function in a process of its own, which reports its state through a file."""

from __future__ import annotations

import pickle
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

from stb_env.errors import StbError
from stb_env.utils.storage import atomic_file
from stb_training.checking.function import WITH_CRITIC, Ladder
from stb_training.checking.result import CRASH, CheckResult, ProbeResult
from stb_training.learners.process import describe_exit, polls, python_command, running

_STANDARD_ERROR = 2


def climb_in_process(
    make_ladder: Callable[..., Ladder], progress: bool, timeout: float, folder: Path
) -> CheckResult:
    """A learner that dies, or spends `timeout` seconds on one run, fails its current probe."""
    path = folder / "state.pickle"
    _write(path, ("policy", []))
    command = python_command(partial(_climb, make_ladder, progress, path), folder)
    with running(command, _STANDARD_ERROR) as process:
        has_hung = any(time.time() - path.stat().st_mtime > timeout for _ in polls(process))
    state = pickle.loads(path.read_bytes())
    if isinstance(state, CheckResult):
        return state
    if isinstance(state, StbError):
        raise state
    name, results = state
    how = describe_exit(process.returncode)
    if has_hung:
        how = f"hangs, or is slow: one run took more than the timeout of {timeout:g} s"
    results.append(ProbeResult(name, "fail", f"the learner {how}", CRASH))
    rest = ", ".join(each for each in WITH_CRITIC if each not in [r.name for r in results])
    return CheckResult(tuple(results), (f"{rest} (the learner did not finish)",))


def _climb(make_ladder: Callable[..., Ladder], progress: bool, path: Path) -> None:
    try:
        _write(path, make_ladder(lambda *state: _write(path, state)).climb(progress))
    except StbError as error:
        _write(path, StbError(str(error)))


def _write(path: Path, state: object) -> None:
    with atomic_file(path) as file:
        pickle.dump(state, file)
