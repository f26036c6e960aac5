"""`stb check`."""

from __future__ import annotations

from typing import Annotated

import typer

import stb_training
from stb_training._cli.options import Json
from stb_training._cli.output import print_json
from stb_training._process import stdout_to_stderr
from stb_training._typed import read_assignment, read_scalar, read_setting

FAILED = 1


def check(
    algorithm: Annotated[
        str, typer.Argument(help="module:function, or a config: ppo, dqn, qlearning or a file.")
    ],
    *,
    seed: Annotated[int, typer.Option(help="Passed to the learner.")] = 0,
    steps: Annotated[
        str | None, typer.Option(metavar="N", help="For each probe's first run.")
    ] = None,
    settings: Annotated[
        list[str] | None, typer.Option("--set", metavar="KEY=VALUE", help="Passed to the learner.")
    ] = None,
    as_json: Json = False,
) -> None:
    """Look for bugs in a learner. The exit status is 1 if a probe fails."""
    values = {}
    for setting in settings or []:
        key, text = read_assignment(setting, ("algorithm", "seed", "steps", "progress"))
        values[key] = read_setting(key, text)
    with stdout_to_stderr():  # a learner's own printing is not the result
        result = stb_training.check(
            algorithm, seed, steps=None if steps is None else read_scalar(steps), **values
        )
    if as_json:
        print_json(None, result.to_dict())
    else:
        print(result)
    if result.failed:
        raise typer.Exit(FAILED)
