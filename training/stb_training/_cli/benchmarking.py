"""`stb benchmark` and `stb report`."""

from __future__ import annotations

import sys
from pathlib import Path
from typing import Annotated, Any

import typer

import stb_training
from stb_training._cli.options import Json
from stb_training._cli.output import print_json, print_table
from stb_training._typed import read_scalar

SOME_RUNS_FAILED = 1


def benchmark(
    suite: Annotated[str, typer.Argument(help="quick, full, or a suite's YAML file.")],
    out: Annotated[
        Path | None, typer.Option(help="The results' folder; by default runs/SUITE. It resumes.")
    ] = None,
    algorithm: Annotated[
        list[str] | None,
        typer.Option(help="Instead of the suite's: a config or module:function. May be repeated."),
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
    as_json: Json = False,
) -> None:
    """Run algorithms x games x seeds, and score each by its exact regret."""
    summary = stb_training.benchmark(
        suite,
        out=out,
        algorithms=algorithm or None,
        games=game or None,
        seeds=seeds,
        steps=None if steps is None else read_scalar(steps),
        workers=workers,
        ray=ray,
    )
    _print_summary(summary, as_json)
    if summary["failures"]:
        raise typer.Exit(SOME_RUNS_FAILED)


def report(
    folder: Annotated[Path, typer.Argument(metavar="DIR", help="A benchmark's folder.")],
    as_json: Json = False,
) -> None:
    """Write a benchmark's report: one HTML page, with CSV and JSON beside it."""
    _print_summary(stb_training.report(folder), as_json)


def _print_summary(summary: dict[str, Any], as_json: bool) -> None:
    from stb_training._report.scores import with_interval

    for failure in summary["failures"]:
        where = f"{failure['algorithm']} on {failure['game']}, seed {failure['seed']}"
        print(f"failed: {where}: {failure['error']}", file=sys.stderr)
    if as_json:
        print_json(None, summary)
        return
    print("Scaled regret (random play 1, perfect play 0): interquartile mean [95% interval]")
    rows = [
        (
            row["algorithm"],
            *map(with_interval, (row["final"], row["area"])),
            f"{row['runs']}/{row['planned']}",
        )
        for row in summary["leaderboard"]
    ]
    print_table(("algorithm", "at the end", "area under the curve", "runs"), rows)
    print(f"report: {summary['page']}")
