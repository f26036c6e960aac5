"""The subcommand `stb benchmark`."""

from pathlib import Path
from typing import Annotated

import typer

import stb_training
from stb_env import StbError
from stb_training.cli.options import Json, option
from stb_training.cli.report import print_summary
from stb_training.common.parsing import read_assignment, read_scalar
from stb_training.common.redirection import stdout_to_stderr

SOME_RUNS_FAILED = 1


def benchmark(
    suite: Annotated[str, typer.Argument(help="core, quick, full, or a suite's YAML file.")],
    out: Annotated[Path | None, option("DIR", "The results folder; by default runs/SUITE.")] = None,
    algorithm: Annotated[
        list[str] | None,
        option("[NAME=]ALGORITHM", "Run this config or module:function instead of the suite's."),
    ] = None,
    settings: Annotated[
        list[str] | None, option("KEY=VALUE", "A setting for each --algorithm.", "--set")
    ] = None,
    game: Annotated[list[str] | None, option("NAME", "Run only this game of the suite.")] = None,
    seeds: Annotated[int | None, option("N", "Run seeds 0 to N - 1.")] = None,
    steps: Annotated[str | None, option("N", "Use this step budget in every game.")] = None,
    workers: Annotated[int | None, option("N", "Local processes; by default one per core.")] = None,
    ray: Annotated[str | None, option("ADDRESS", "Run on a Ray cluster.")] = None,
    timeout: Annotated[float | None, option("SECONDS", "Fail any run that takes longer.")] = None,
    as_json: Json = False,
) -> None:
    """Run algorithms on a suite of games, and rank them by regret.

    --algorithm, --game and --set may be repeated. Setting one key several times runs a grid.
    Repeating a command runs only what the results folder does not have yet.

    Examples:
      stb benchmark core --algorithm my_module:train
      stb benchmark core --algorithm "my DQN=my_module:train" --game classic --seeds 5
      stb benchmark quick --algorithm dqn --set n_envs=64 --set n_envs=256
    """
    with stdout_to_stderr():  # A user's module may print while it is imported.
        summary = stb_training.benchmark(
            suite,
            out=out,
            algorithms=_suite_entries(algorithm or [], settings or []) or None,
            games=game or None,
            seeds=seeds,
            steps=None if steps is None else read_scalar(steps),
            workers=workers,
            ray=ray,
            timeout=timeout,
        )
    print_summary(summary, as_json)
    if summary["failures"]:
        raise typer.Exit(SOME_RUNS_FAILED)


def _suite_entries(algorithms: list[str], settings: list[str]) -> dict[str, object]:
    """Returns a suite entry for each algorithm, with the values of `--set` as its grid."""
    if settings and not algorithms:
        raise StbError("--set needs an --algorithm to apply to")
    grid: dict[str, list[object]] = {}
    for key, text in map(read_assignment, settings):
        grid.setdefault(key, []).append(read_scalar(text))
    entries: dict[str, object] = {}
    for given in algorithms:
        # A file's own name may contain "=", and so may a row's name.
        named = "=" in given and not Path(given).is_file()
        name, source = map(str.strip, given.rsplit("=", 1) if named else (given, given))
        if name in entries:
            raise StbError(f"--algorithm has the name {name!r} twice")
        if not source:
            raise StbError(f"--algorithm takes ALGORITHM or NAME=ALGORITHM, not {given!r}")
        entries[name] = {"config": source, "grid": grid}
    return entries
