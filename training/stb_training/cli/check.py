"""`stb check`."""

from __future__ import annotations

from contextlib import suppress
from typing import TYPE_CHECKING, Annotated

import typer

from stb_env.errors import StbError
from stb_env.utils.references import import_reference, is_reference
from stb_training.cli.options import Json, option
from stb_training.cli.output import print_json
from stb_training.common.parsing import read_assignment, read_scalar, read_setting
from stb_training.common.redirection import stdout_to_stderr

if TYPE_CHECKING:
    from stb_training.checking.estimator import EstimatorCheck
    from stb_training.checking.result import CheckResult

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
    replace: Annotated[
        list[str] | None, option("ID", "An id in the script that is to stand for the probes.")
    ] = None,
    actions: Annotated[
        str | None, option("KIND", "What a command takes: discrete (default) or continuous.")
    ] = None,
    timeout: Annotated[float, option("SECONDS", "The time limit of one run.")] = 600,
    strict: Annotated[bool, option(None, "Whether an unclear check exits with 3, or 0.")] = True,
    as_json: Json = False,
) -> None:
    """Look for bugs in a learner.

    In a command, {env} becomes an id for gym.make. {steps}, {gamma} and {seed} are optional. The
    exit status is 0 for a pass, 1 for a failure, 2 if the learner could not be run, and 3 if the
    check is unclear.

    Examples:
      stb check -- python ppo.py --env-id "{env}" --total-timesteps "{steps}" --gamma "{gamma}"
      stb check --replace CartPole-v1 -- python dqn.py
      stb check --actions continuous -- python sac.py --env-id "{env}"
      stb check stable_baselines3:PPO --set n_steps=256
      stb check my_module:fn
      stb check --estimator stb_env.estimators:grpo
    """
    from stb_training.checking.entry import check_learner, check_timeout
    from stb_training.checking.estimator import check_estimator
    from stb_training.learners.kinds import find_learner

    check_timeout(timeout)
    values = {}
    for setting in settings or []:
        key, text = read_assignment(setting, ("algorithm", "seed", "steps", "progress"))
        values[key] = read_setting(key, text)
    result: CheckResult | EstimatorCheck
    with stdout_to_stderr():  # a learner's own printing is not the result
        if estimator is not None:
            if algorithm or steps or settings or replace or actions:
                raise StbError(
                    "--estimator takes no learner, --steps, --set, --replace or --actions"
                )
            if not is_reference(estimator):
                raise StbError(f"--estimator takes module:function, not {estimator!r}")
            result = check_estimator(import_reference(estimator), seed, timeout)
        elif algorithm:
            source = algorithm[0] if len(algorithm) == 1 and not replace else algorithm
            learner = find_learner(source, values, replace, actions)
            budget = None if steps is None else read_scalar(steps)
            result = check_learner(learner, seed, budget, True, timeout)
        else:
            raise StbError('name a learner, as in: stb check -- python ppo.py --env-id "{env}"')
    with suppress(BrokenPipeError):  # the verdict decides the exit status, read or not
        if as_json:
            print_json(None, result.to_dict())
        else:
            print(result)
    if result.failed:
        raise typer.Exit(FAILED)
    if strict and not result.passed:
        raise typer.Exit(UNCLEAR)
