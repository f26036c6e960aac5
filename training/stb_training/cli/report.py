"""The subcommand `stb report`."""

import re
import sys
from pathlib import Path
from typing import Annotated, cast

import typer

import stb_training
from stb_env import StbError
from stb_training.benchmarking.report.summary_types import Measure, Summary
from stb_training.cli.options import Json, option
from stb_training.cli.output import print_json, print_table


def report(
    folder: Annotated[
        list[Path], typer.Argument(metavar="DIR...", help="A benchmark's folder, or run folders.")
    ],
    only: Annotated[list[str] | None, option("ROW", "Show only this row of a benchmark.")] = None,
    rename: Annotated[list[str] | None, option("OLD=NEW", "Show a row under a new name.")] = None,
    baseline: Annotated[str | None, option("ROW", "Compare every other row with this one.")] = None,
    score: Annotated[str | None, option("final|online", "The score to rank by.")] = None,
    out: Annotated[Path | None, option("DIR", "The folder for the report.")] = None,
    as_json: Json = False,
) -> None:
    """Write an HTML page on a benchmark, or one that compares training runs.

    --only and --rename may be repeated.

    Examples:
      stb report runs/core
      stb report runs/core --only mine --only ppo --rename ppo=PPO --baseline PPO --out paper
      stb report runs/ppo runs/ppo-2 runs/dqn --out comparison
    """
    from stb_training.runs.folder import RUN_FILE

    if len(folder) == 1 and not (folder[0] / RUN_FILE).exists():
        by = cast(Measure | None, score)
        summary = stb_training.report(folder[0], only, _new_names(rename or []), baseline, out, by)
        print_summary(summary, as_json)
        return
    if only or rename or baseline or score:
        raise StbError("--only, --rename, --baseline and --score are for one benchmark's folder")
    page = stb_training.report_runs(folder, out)
    if as_json:
        print_json(None, {"page": str(page)})
    else:
        print(f"report: {page}")


def _new_names(assignments: list[str]) -> dict[str, str]:
    """The rows of a grid have names such as `dqn (n_envs=64)`, so `=` in brackets is skipped."""
    names: dict[str, str] = {}
    for text in assignments:
        match = re.fullmatch(r"((?:[^=(]|\([^)]*\))+)=(.*)", text, re.DOTALL)
        if not match:
            raise StbError(f"--rename takes OLD=NEW, not {text!r}")
        if match[1].strip() in names:
            raise StbError(f"--rename has the row {match[1].strip()!r} twice")
        names[match[1].strip()] = match[2].strip()
    return names


def print_summary(summary: Summary, as_json: bool) -> None:
    """Prints a benchmark's failures and its leaderboard."""
    from stb_training.benchmarking.report import differences, ranking, tables

    for failure in summary["failures"]:
        where = f"{failure['algorithm']} on {failure['game']}, seed {failure['seed']}"
        print(f"failed: {where}: {failure['error']}", file=sys.stderr)
    if as_json:
        print_json(None, summary)
        return
    print(tables.caption(summary))
    print_table(tables.HEADERS, tables.leaderboard_cells(summary), left=3)
    for line in ranking.legend(summary):
        print(line)
    if cells := tables.difference_cells(summary):
        print(f"\nEach score minus that of {summary['baseline']}; negative is better.")
        print_table(("algorithm", "game", "difference [95% interval]", "verdict"), cells, left=2)
    for name in differences.by_algorithm(summary):
        if name in summary["curves"]:
            print(differences.sentence(summary, name))
    print(f"report: {summary['page']}")
