"""The subcommand `stb report`."""

import sys
from pathlib import Path
from typing import Annotated

import typer

import stb_training
from stb_training.benchmarking.report.summary_types import Summary
from stb_training.cli.options import Json, option
from stb_training.cli.output import print_json, print_table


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
        print_summary(stb_training.report(folder[0]), as_json)
    elif as_json:
        print_json(None, {"page": str(stb_training.report_runs(folder, out))})
    else:
        print(f"report: {stb_training.report_runs(folder, out)}")


def print_summary(summary: Summary, as_json: bool) -> None:
    """Prints a benchmark's failures and its leaderboard."""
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
