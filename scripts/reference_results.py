"""Updates the reference results of `core`, and the manual's tables and figures of them.

    python scripts/reference_results.py [FOLDER]

FOLDER is a finished benchmark on all the games of `core`. Its algorithms are added to the
reference results, where they replace those with the same names. An algorithm keeps its other stored
seeds if the seeds in FOLDER have given the stored regrets again. Without a folder, only the manual
is updated.
"""

import json
import re
import shutil
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import stb_training
from stb_training.benchmarking import store
from stb_training.benchmarking.jobs import perform
from stb_training.benchmarking.report import figures, tables
from stb_training.benchmarking.report.results import POINT_COLUMNS, RUN_COLUMNS
from stb_training.benchmarking.report.summary import summarise
from stb_training.benchmarking.suite import SUITES, read_suite
from stb_training.common.page import style

DOCS = Path(__file__).parents[1] / "docs"


def rounded(value, digits):
    if isinstance(value, list):
        return [rounded(item, 4) for item in value]
    return float(f"{value:.{digits}g}") if isinstance(value, float) else value


def describe_algorithm(name, runs, plan, rows):
    """Returns the notes and library versions of an algorithm's runs, and how to repeat them."""
    runs = [run for run in runs if run["algorithm"] == name]
    if any(run["versions"] != runs[0]["versions"] for run in runs):
        sys.exit(f"the runs of {name} were made with different library versions")
    function = next(job for job in plan.jobs if job.algorithm == name).config.get("function", name)
    return {
        "argument": name if function == name else f"{name}={function}",
        "seeds": 1 + max(row[2] for row in rows if row[0] == name),
        "notes": sorted({note for run in runs for note in run["notes"]}),
        "versions": runs[0]["versions"],
    }


def store_results(folder, path):
    """Adds the algorithms of a benchmark's folder to the results file at `path`."""
    core = read_suite("core")
    plan = store.read_plan(folder)
    summary = summarise(folder)
    runs = [run for run in summary["runs"] if not run["stored"]]
    names = dict.fromkeys(run["algorithm"] for run in runs)
    if summary["failures"] or summary["unfinished"] or any(run["flag"] for run in runs):
        sys.exit(f"{folder} has runs that failed, are flagged or have not finished")
    if plan.games != core.games or any(row["missing_games"] for row in summary["leaderboard"]):
        sys.exit(f"{folder} does not have every algorithm on exactly the games of core")

    old = json.loads(path.read_bytes()) if path.exists() else {"algorithms": {}, "runs": []}
    stored = {tuple(row[:3]): row for row in old["runs"]}
    made = {}
    for run in runs:
        curve = [[rounded(point[column], 4) for column in POINT_COLUMNS] for point in run["curve"]]
        row = [*(rounded(run[column], 6) for column in RUN_COLUMNS), curve]
        made[tuple(row[:3])] = row
    regret = RUN_COLUMNS.index("regret")
    changed = {key[0] for key in made.keys() & stored if made[key][regret] != stored[key][regret]}
    print(f"results that differ from the stored ones: {', '.join(sorted(changed)) or 'none'}")
    rows = list(({key: stored[key] for key in stored if key[0] not in changed} | made).values())
    head = {
        "suite": core.name,
        "version": core.version,
        "games": core.games,
        "algorithms": old["algorithms"]
        | {n: describe_algorithm(n, runs, plan, rows) for n in names},
        "columns": [*RUN_COLUMNS, POINT_COLUMNS],
    }
    # One run a line keeps the file's diffs readable.
    rows.sort(key=lambda row: row[:3])
    lines = [f'"{key}": {json.dumps(value)},' for key, value in head.items()]
    body = ",\n".join(json.dumps(row, separators=(",", ":")) for row in rows)
    path.write_text("\n".join(["{", *lines, '"runs": [', body, "]}", ""]), "utf-8")


def replace_table(page, markdown):
    """Replaces the table that follows this script's marker in a page of the manual."""
    table = "".join(re.findall(r"^\|.*\n", markdown, re.MULTILINE))
    pattern = r"(?<=<!-- written by scripts/reference_results.py -->\n\n)(\|.*\n)+"
    text, found = re.subn(pattern, lambda _: table, page.read_text("utf-8"))
    if found != 1:
        sys.exit(f"{page} must have one marked table")
    page.write_text(text, "utf-8")
    print(table)


def correlation_table(correlations):
    rows = [["", *map(str, range(1, len(correlations) + 1))], ["---", *["--:"] * len(correlations)]]
    for number, (game, own) in enumerate(correlations.items(), 1):
        rows.append([f"{number}. {game}", *(f"{value:.2f}" for value in own.values())])
    return "".join(f"| {' | '.join(row)} |\n" for row in rows)


def update_manual(folder):
    """Reports on a benchmark in `folder` that has only the fixed policies and the stored rows."""
    core = read_suite("core")
    store.write_plan(folder, core.model_copy(update={"jobs": []}))
    for name, game in core.games.items():
        store.write_result(folder, core.baseline_job(name), perform(game))
    summary = stb_training.report(folder)
    replace_table(DOCS / "benchmarking.md", tables.markdown(summary))
    correlations = correlation_table(summary["game_correlations"])
    replace_table(DOCS / "background" / "benchmark-statistics.md", correlations)
    shutil.copy(folder / "figures" / "scorecard.png", DOCS / "img" / "scorecard.png")
    with style():
        figures.curves(summary, "final").savefig(DOCS / "img" / "core-curves.png", dpi=150)


if __name__ == "__main__":
    if sys.argv[1:]:
        results = SUITES / f"core-v{read_suite('core').version}.results.json"
        store_results(Path(sys.argv[1]), results)
    with TemporaryDirectory() as scratch:
        update_manual(Path(scratch))
