"""Ships a finished benchmark of `core` as its reference results, and prints the manual's tables.

    python benchmarks/reference_results.py [FOLDER]

Without a folder, it only prints the tables and draws the manual's figures again.
"""

import json
import shutil
import sys
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

import stb_env
import stb_training
from stb_training._benchmark import store
from stb_training._benchmark.jobs import perform
from stb_training._benchmark.suite import SUITES, read_suite
from stb_training._report import figures, tables
from stb_training._report.charts import draw_curves
from stb_training._report.reference import POINT_COLUMNS, RUN_COLUMNS
from stb_training._report.summary import summarise
from stb_training._runs.config import game_of

HARDNESS = ["game", "decisions", "legal moves", "median gap", "rule of thumb", "one step"]
PICTURES = Path(__file__).parents[1] / "docs" / "img"


def rounded(value, digits):
    return float(f"{value:.{digits}g}") if isinstance(value, float) else value


def commands_for(runs):
    seeds = {run["algorithm"]: run["seed"] + 1 for run in sorted(runs, key=lambda run: run["seed"])}
    return [
        f"stb benchmark core --out runs/reference --seeds {count}"
        + "".join(f" --algorithm {name}" for name in seeds if seeds[name] == count)
        for count in sorted(set(seeds.values()))
    ] + ["python benchmarks/reference_results.py runs/reference"]


def ship(folder):
    summary, core = summarise(folder), read_suite("core")
    runs = [run for run in summary["runs"] if not run["stored"]]
    if summary["failures"] or summary["unfinished"] or any(run["flag"] for run in runs):
        sys.exit(f"{folder} has runs that failed, are flagged or have not finished")
    if store.read_plan(folder).games != core.games:
        sys.exit(f"{folder} does not hold the games of core")
    (versions,) = {json.dumps(run["versions"]) for run in runs}
    head = {
        "suite": core.name,
        "version": core.version,
        "commands": commands_for(runs),
        "versions": json.loads(versions),
        "games": core.games,
        "notes": {run["algorithm"]: run["notes"] for run in runs},
        "columns": [*RUN_COLUMNS, POINT_COLUMNS],
    }
    rows = [
        [
            *(rounded(run[column], 6) for column in RUN_COLUMNS),
            [[rounded(point[column], 4) for column in POINT_COLUMNS] for point in run["curve"]],
        ]
        for run in sorted(runs, key=lambda run: (run["algorithm"], run["game"], run["seed"]))
    ]
    lines = [f'"{key}": {json.dumps(value)},' for key, value in head.items()]
    body = ",\n".join(json.dumps(row, separators=(",", ":")) for row in rows)
    text = "\n".join(["{", *lines, '"runs": [', body, "]}", ""])
    (SUITES / f"core-v{core.version}.results.json").write_text(text, "utf-8")


def print_table(headers, rows):
    lines = [headers, ["---", *["--:"] * (len(headers) - 1)], *rows]
    print(*(f"| {' | '.join(line)} |" for line in lines), "", sep="\n")


def hardness_row(name, game):
    """It is of the first hundred test levels and of seat 0, but the rules' score is of them all."""
    played = game_of(game | {"levels": 0} if "levels" in game else game)
    random, *rules = (grade["regret"] for grade in game["baselines"].values())
    rule = f"{min(rules) / random:.2g}"
    found = stb_env.hardness(played, opponents=game.get("opponents"))
    sizes = f"{found.decisions:,}", f"{found.mean_legal_moves:.1f}", f"{found.median_gap:.2g}"
    return [name, *sizes, rule, f"{found.one_step:.2g}"]


def describe(folder):
    """`folder` gets a benchmark of `core` in which nothing but the fixed policies has run."""
    core = read_suite("core")
    store.write_plan(folder, replace(core, jobs=[]))
    for name, game in core.games.items():
        store.write_result(folder, core.baseline_job(name), perform(game))
    summary = stb_training.report(folder)
    print(tables.markdown(summary))
    print_table(
        ["", *map(str, range(1, len(core.games) + 1))],
        [
            [f"{number}. {game}", *(f"{value:.2f}" for value in own.values())]
            for number, (game, own) in enumerate(summary["game_correlations"].items(), 1)
        ],
    )
    print_table(HARDNESS, [hardness_row(name, game) for name, game in summary["games"].items()])
    shutil.copy(folder / "figures" / "scorecard.png", PICTURES / "scorecard.png")
    with figures.style():
        figures.panels(draw_curves, summary).savefig(PICTURES / "core-curves.png", dpi=100)


if __name__ == "__main__":
    if sys.argv[1:]:
        ship(Path(sys.argv[1]))
    with TemporaryDirectory() as scratch:
        describe(Path(scratch))
