"""The subcommands `stb benchmark` and `stb report`."""

import sys
from pathlib import Path
from typing import Annotated

import typer

import stb_training
from stb_env import StbError
from stb_training.benchmarking.report.summary_types import Summary
from stb_training.cli.options import Json, option
from stb_training.cli.output import print_json, print_table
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
    _print_summary(summary, as_json)
    if summary["failures"]:
        raise typer.Exit(SOME_RUNS_FAILED)


def report(
    folder: Annotated[
        list[Path], typer.Argument(metavar="DIR...", help="A benchmark's folder, or run folders.")
    ],
    out: Annotated[Path | None, option("DIR", "The folder for a page on runs.")] = None,
    as_json: Json = False,
) -> None:
    """Write an HTML page on a benchmark, or one that compares training runs.

    Examples:
      stb report runs/core
      stb report runs/ppo runs/ppo-2 runs/dqn --out comparison
    """
    from stb_training.runs.folder import RUN_FILE

    if len(folder) == 1 and out is None and not (folder[0] / RUN_FILE).exists():
        _print_summary(stb_training.report(folder[0]), as_json)
    elif as_json:
        print_json(None, {"page": str(stb_training.report_runs(folder, out))})
    else:
        print(f"report: {stb_training.report_runs(folder, out)}")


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


def _print_summary(summary: Summary, as_json: bool) -> None:
    from stb_training.benchmarking.report import ranking, tables

    for failure in summary["failures"]:
        where = f"{failure['algorithm']} on {failure['game']}, seed {failure['seed']}"
        print(f"failed: {where}: {failure['error']}", file=sys.stderr)
    if as_json:
        print_json(None, summary)
        return
    print(tables.caption(summary))
    print_table(tables.HEADERS, tables.leaderboard_cells(summary), left=3)
    print(*ranking.legend(summary["ranking"]), f"report: {summary['page']}", sep="\n")
