"""`stb benchmark` and `stb report`."""

from __future__ import annotations

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated, Any

import typer

import stb_training
from stb_env import StbError
from stb_env._support.checks import printable
from stb_training._cli.options import Json
from stb_training._cli.output import print_json, print_table
from stb_training._process import stdout_to_stderr
from stb_training._typed import read_assignment, read_scalar

SOME_RUNS_FAILED = 1


def benchmark(
    suite: Annotated[str, typer.Argument(help="core, quick, full, or a suite's YAML file.")],
    out: Annotated[
        Path | None, typer.Option(help="The results' folder; by default runs/SUITE. It resumes.")
    ] = None,
    algorithm: Annotated[
        list[str] | None,
        typer.Option(help="Instead of the suite's: a config or module:function. May be repeated."),
    ] = None,
    settings: Annotated[
        list[str] | None,
        typer.Option(
            "--set",
            metavar="KEY=VALUE",
            help="A setting of each --algorithm. A key given several times makes a grid.",
        ),
    ] = None,
    game: Annotated[
        list[str] | None, typer.Option(help="Only this game of the suite. May be repeated.")
    ] = None,
    seeds: Annotated[int | None, typer.Option(help="Run seeds 0 to N - 1.", metavar="N")] = None,
    steps: Annotated[
        str | None, typer.Option(metavar="N", help="One budget for all games.")
    ] = None,
    workers: Annotated[
        int | None, typer.Option(help="Local processes; by default one a core.")
    ] = None,
    ray: Annotated[
        str | None, typer.Option(metavar="ADDRESS", help="Run on a Ray cluster.")
    ] = None,
    timeout: Annotated[
        float | None, typer.Option(metavar="SECONDS", help="Fail a run that takes longer.")
    ] = None,
    as_json: Json = False,
) -> None:
    """Run algorithms x games x seeds, and score each by its exact regret."""
    with stdout_to_stderr(), _printable_errors():  # a user's module may print as it is imported
        summary = stb_training.benchmark(
            suite,
            out=out,
            algorithms=_with_settings(algorithm, settings) if settings else algorithm or None,
            games=game or None,
            seeds=seeds,
            steps=None if steps is None else read_scalar(steps),
            workers=workers,
            ray=ray,
            timeout=timeout,
        )
    _print_summary(summary, as_json)
    if summary["failures"]:
        raise typer.Exit(SOME_RUNS_FAILED)


def report(
    folder: Annotated[Path, typer.Argument(metavar="DIR", help="A benchmark's folder.")],
    as_json: Json = False,
) -> None:
    """Write a benchmark's report: one HTML page, with tables and figures beside it."""
    with _printable_errors():
        _print_summary(stb_training.report(folder), as_json)


@contextmanager
def _printable_errors() -> Iterator[None]:
    """A refusal may quote names from a suite or a folder."""
    try:
        yield
    except StbError as error:
        raise StbError(printable(" ".join(str(error).split()))) from error


def _with_settings(algorithms: list[str] | None, settings: list[str]) -> dict[str, Any]:
    if not algorithms:
        raise StbError("--set needs an --algorithm to apply to")
    grid: dict[str, list[Any]] = {}
    for setting in settings:
        key, text = read_assignment(setting)
        grid.setdefault(key, []).append(read_scalar(text))
    return {name: {"grid": grid} for name in algorithms}


def _print_summary(summary: dict[str, Any], as_json: bool) -> None:
    from stb_training._report import ranking, tables

    for failure in summary["failures"]:
        where = f"{failure['algorithm']} on {failure['game']}, seed {failure['seed']}"
        print(f"failed: {where}: {failure['error']}", file=sys.stderr)
    if as_json:
        print_json(None, summary)
        return
    print(tables.CAPTION)
    print_table(tables.HEADERS, tables.leaderboard_cells(summary), left=3)
    print(*ranking.legend(summary["ranking"]), f"report: {summary['page']}", sep="\n")
