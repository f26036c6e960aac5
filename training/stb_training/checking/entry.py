"""`check`: hands each kind of learner to its kind of check."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from typing import Literal, TypeAlias

from stb_env.errors import StbError
from stb_env.utils.checks import check_int, short_repr
from stb_training.checking.command import check_command
from stb_training.checking.function import check_function
from stb_training.checking.result import CheckResult
from stb_training.learners.budget import AlgorithmFunction
from stb_training.learners.kinds import Command, Function, SB3Class, find_learner

MAX_STEPS = 2**20
TIMEOUT = 600.0

Checkable: TypeAlias = (
    str | os.PathLike[str] | Sequence[str] | Mapping[str, object] | type | AlgorithmFunction
)


def check(
    algorithm: Checkable,
    seed: int = 0,
    *,
    steps: int | None = None,
    progress: bool = True,
    timeout: float | None = None,
    replace: str | Sequence[str] | None = None,
    actions: Literal["discrete", "continuous"] | None = None,
    **settings: object,
) -> CheckResult:
    """Looks for bugs in a learner, by training it on tiny games whose answers are known.

    Args:
        algorithm: one of these:

            - A command, as a list of words. `{env}` is replaced by an id for `gym.make`, and
              `{steps}`, `{gamma}` and `{seed}` by their values. It needs `{env}` or `replace`.
            - An algorithm class of stable-baselines3 or sb3-contrib, or its `"module:Class"`.
            - A function `fn(make_env, steps, seed, checkpoint, **settings) -> policy`, or its
              `"module:function"`. It is passed `gamma` if it takes that. The policy's `q_values`
              or `values` are checked where it has them.
            - A config's name or path.
        seed: passed to the learner.
        steps: the budget of the first run. Probes that stay undecided are run with twice and four
            times as many. The default is 40,000 for a command or class. For a function it is 8,192
            for each probe, or 256 for each of its environments if that is more.
        progress: whether to show progress on standard error.
        timeout: the most seconds for one run. A command or class has 600 by default. A function
            runs in the calling process, unless a timeout is given.
        replace: for a command, the id or ids in its script that are to stand for the probes.
        actions: the kind of action that a command takes, by default `"discrete"`. That of a class
            is found by trying it.
        **settings: passed on to the function or class.

    Returns:
        Each probe's verdict, and what could not be checked.

    Raises:
        StbError: if `algorithm` cannot be found or started, or does not take those arguments.

    Examples:
        >>> import stb_training
        >>> stb_training.check("qlearning", progress=False).passed
        True
    """
    learner = find_learner(algorithm, settings, replace, actions)
    return check_learner(learner, seed, steps, progress, timeout)


def check_learner(
    learner: Function | SB3Class | Command,
    seed: int,
    steps: int | None,
    progress: bool,
    timeout: float | None,
) -> CheckResult:
    """`check`, for a learner that has been found. Its settings may have any name."""
    seed = check_int("seed", seed, 0)
    if steps is not None:
        steps = check_int("steps", steps, 1, MAX_STEPS)
    check_timeout(timeout)
    if not isinstance(learner, Command) and "gamma" in learner.settings:
        raise StbError("each probe sets its own gamma; leave it out")
    if isinstance(learner, Function):
        return check_function(learner, seed, steps, timeout, progress)
    return check_command(learner, seed, steps, timeout or TIMEOUT, progress)


def check_timeout(timeout: object) -> None:
    if timeout is not None and not (isinstance(timeout, int | float) and 0 < timeout < 1e9):
        raise StbError(f"timeout must be a positive number of seconds, not {short_repr(timeout)}")
