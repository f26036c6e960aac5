"""`check`: tells the forms of learner apart, and hands each to its kind of check."""

from __future__ import annotations

import inspect
import os
import tempfile
from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any, TypeAlias

from stb_env.errors import StbError
from stb_env.utils.checks import check_int, short_repr
from stb_env.utils.references import import_reference, is_reference
from stb_training.checking import command
from stb_training.checking.result import CheckResult
from stb_training.learners.budget import AlgorithmFunction
from stb_training.learners.kinds import SB3Class, find_learner
from stb_training.learners.sb3_classes import try_class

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
    **settings: object,
) -> CheckResult:
    """Looks for bugs in a learner, by training it on tiny games whose answers are known.

    Args:
        algorithm: one of these:

            - A command, as a list of words. `{env}` is replaced by an id for `gym.make`, and
              `{steps}`, `{gamma}` and `{seed}` by their values. Only `{env}` is required.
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
    if not isinstance(algorithm, list | tuple):
        algorithm = resolve(algorithm)
        if timeout is not None and "timeout" in inspect.signature(algorithm).parameters:
            settings["timeout"] = timeout
    return run_check(algorithm, seed, steps, progress, timeout, settings)


def run_check(
    algorithm: Checkable,
    seed: int,
    steps: int | None,
    progress: bool,
    timeout: float | None,
    settings: Mapping[str, object],
) -> CheckResult:
    """`check`, for settings that may have the names of its own arguments."""
    seed = check_int("seed", seed, 0)
    steps = None if steps is None else check_int("steps", steps, 1, MAX_STEPS)
    if timeout is not None and not (isinstance(timeout, int | float) and timeout > 0):
        raise StbError(f"timeout must be a positive number of seconds, not {short_repr(timeout)}")
    if "gamma" in settings:
        raise StbError("each probe sets its own gamma; leave it out")
    with tempfile.TemporaryDirectory(prefix="stb-check-", ignore_cleanup_errors=True) as name:
        folder = Path(name)
        if isinstance(algorithm, list | tuple):
            if settings:
                raise StbError(f"a command takes no settings; put {min(settings)} in the command")
            words = [str(word) for word in algorithm]
        elif isinstance(learner := find_learner(algorithm, settings), SB3Class):
            words = list(try_class(learner).command(folder).words)
        else:
            function = resolve(algorithm)
            return _check_function(function, settings, seed, steps, progress, timeout)
        limits = steps or command.STEPS, timeout or TIMEOUT
        return command.CommandCheck(words, seed, *limits, folder, progress).result()


def resolve(algorithm: object) -> Any:
    """Returns the function or class that a reference or a config stands for."""
    if isinstance(algorithm, str) and is_reference(algorithm):
        return import_reference(algorithm)
    if isinstance(algorithm, str | os.PathLike) and (
        os.fspath(algorithm).endswith(".py") or "{env}" in os.fspath(algorithm)
    ):
        raise StbError(
            "to check a script, give its whole command as separate words, with {env} for the "
            "environment's id: stb check -- python "
            f"{algorithm if os.fspath(algorithm).endswith('.py') else 'ppo.py'} --env-id {{env}} "
            "--total-timesteps {steps} --gamma {gamma} --seed {seed}"
        )
    if isinstance(algorithm, str | os.PathLike | Mapping):
        from stb_training.learners.loop import config_function

        return config_function(algorithm)
    if not callable(algorithm):
        raise StbError(
            "an algorithm is a command, an SB3 class, a function, module:name or a config, "
            f"not {short_repr(algorithm)}"
        )
    return algorithm


def _check_function(
    function: AlgorithmFunction,
    settings: Mapping[str, object],
    seed: int,
    steps: int | None,
    progress: bool,
    timeout: float | None,
) -> CheckResult:
    from stb_training.checking.function import Ladder, signature_error
    from stb_training.checking.isolated import climb_in_process

    error = signature_error(function, settings)
    if error and signature_error(function, {**settings, "gamma": 1.0}):
        raise StbError(
            "an algorithm is called as fn(make_env, steps, seed, checkpoint, **settings), "
            f"but this one cannot be: {error}"
        )
    make_ladder = partial(Ladder, function, settings, seed, steps)
    if timeout is None:
        return make_ladder().climb(progress)
    return climb_in_process(make_ladder, progress, timeout)
