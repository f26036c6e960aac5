"""`stb check`."""

from __future__ import annotations

import signal
import sys
from dataclasses import asdict
from math import isfinite
from typing import Annotated

import typer

from stb_env.errors import StbError
from stb_env.utils.references import import_reference, is_reference
from stb_training.cli.options import Json, option
from stb_training.cli.output import print_json, print_table
from stb_training.common.parsing import read_assignment, read_scalar, read_setting
from stb_training.common.redirection import stdout_to_stderr

FAILED = 1
UNCLEAR = 3


def check(
    algorithm: Annotated[
        list[str] | None,
        typer.Argument(help="A command after --, an SB3 class, module:function or a config."),
    ] = None,
    *,
    estimator: Annotated[
        str | None, option("MODULE:FN", "Check an advantage estimator instead.")
    ] = None,
    seed: Annotated[int, option("N", "Passed to the learner.")] = 0,
    steps: Annotated[str | None, option("N", "The budget of the first run.")] = None,
    settings: Annotated[
        list[str] | None, option("KEY=VALUE", "Passed to the function or class.", "--set")
    ] = None,
    timeout: Annotated[float, option("SECONDS", "The time limit of one run.")] = 600,
    strict: Annotated[
        bool, option(None, "Exit with 3 if the check is unclear.", "--strict")
    ] = False,
    as_json: Json = False,
) -> None:
    """Look for bugs in a learner.

    In a command, {env} becomes an id for gym.make. {steps}, {gamma} and {seed} are optional. The
    exit status is 1 if a probe fails.

    Examples:
      stb check -- python ppo.py --env-id {env} --total-timesteps {steps} --gamma {gamma}
      stb check stable_baselines3:PPO --set n_steps=256
      stb check my_module:fn --strict
      stb check --estimator stb_env.estimators:grpo
    """
    if estimator is not None:
        if algorithm or steps or settings:
            raise StbError("--estimator takes no learner, --steps or --set")
        _check_estimator(estimator, seed, as_json)
        return
    if not algorithm:
        raise StbError("name a learner, as in: stb check -- python ppo.py --env-id {env}")
    from stb_training.checking.entry import run_check

    values = {}
    for setting in settings or []:
        key, text = read_assignment(setting, ("algorithm", "seed", "steps", "progress"))
        values[key] = read_setting(key, text)
    learner = algorithm[0] if len(algorithm) == 1 else algorithm
    budget = None if steps is None else read_scalar(steps)
    # Python's default action would end this process at once, and leave the learner running.
    handler = signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    try:
        with stdout_to_stderr():  # a learner's own printing is not the result
            result = run_check(learner, seed, budget, True, timeout, values)
    finally:
        signal.signal(signal.SIGTERM, handler)
    if as_json:
        print_json(None, result.to_dict())
    else:
        print(result)
    if result.failed:
        raise typer.Exit(FAILED)
    if strict and not result.passed:
        raise typer.Exit(UNCLEAR)


def _check_estimator(reference: str, seed: int, as_json: bool) -> None:
    from stb_training.checking.estimator import YOURS, check_estimator

    if not is_reference(reference):
        raise StbError(f"--estimator takes module:function, not {reference!r}")
    with stdout_to_stderr():
        result = check_estimator(import_reference(reference), seed)
    if as_json:
        cases = {
            case: {
                name: asdict(error) | ({} if isfinite(error.variance) else {"variance": None})
                for name, error in row.items()
            }
            for case, row in result.errors.items()
        }
        summary = {"passed": not result.not_uphill, "finding": result.finding()}
        print_json(None, summary | {"cases": cases})
    else:
        rows = [
            (
                case if name == YOURS else "",
                name,
                error.verdict,
                f"{error.cosine:.3f}",
                f"{error.scale:.3f}",
                f"{error.variance:,.0f}",
            )
            for case, row in result.errors.items()
            for name, error in row.items()
        ]
        print_table(("case", "estimator", "verdict", "cosine", "scale", "variance"), rows, left=3)
        print(
            "Verdicts come from statistical tests, not the rounded figures; --json has intervals."
        )
        print(result.finding())
    if result.not_uphill:
        raise typer.Exit(FAILED)
