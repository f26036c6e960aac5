"""Checks a function in a process of its own, which reports before each training run."""

from __future__ import annotations

import queue
from collections.abc import Callable
from functools import partial

from stb_env.errors import StbError
from stb_training.checking.function import WITH_CRITIC, Ladder
from stb_training.checking.result import CRASH, CheckResult, ProbeResult
from stb_training.learners.process import Channel, Worker, describe_exit


def climb_in_process(
    make_ladder: Callable[..., Ladder], progress: bool, timeout: float
) -> CheckResult:
    """A learner that dies, or spends `timeout` seconds on one run, fails its current probe."""
    name = "policy"
    results: list[ProbeResult] = []
    with Worker(partial(_climb, make_ladder, progress)) as worker:
        try:
            while isinstance(message := worker.receive(timeout), tuple):
                name, results = message
        except queue.Empty:
            how = f"hangs, or is slow: one run took more than the timeout of {timeout:g} s"
        except EOFError:
            how = describe_exit(worker.stop())
        else:
            if isinstance(message, CheckResult):
                return message
            raise StbError(message)
    results.append(ProbeResult(name, "fail", f"the learner {how}", CRASH))
    rest = ", ".join(each for each in WITH_CRITIC if each not in [r.name for r in results])
    return CheckResult(tuple(results), (f"{rest} (the learner did not finish)",))


def _climb(make_ladder: Callable[..., Ladder], progress: bool, channel: Channel) -> None:
    try:
        channel.send(make_ladder(lambda *state: channel.send(state)).climb(progress))
    except StbError as error:
        channel.send(str(error))
