"""`report`, which writes a benchmark's page, tables and figures."""

import os
from pathlib import Path

from stb_env import Model
from stb_env.utils.extras import require_extra
from stb_training.benchmarking.report.summary_types import Summary
from stb_training.common.files import write_csv, write_json, write_text
from stb_training.learners.config import game_of

PAGE_FILE = "report.html"


def report(folder: str | os.PathLike[str]) -> Summary:
    """Writes a benchmark's HTML page, tables and figures into its folder.

    [`benchmark`][stb_training.benchmark] calls this when it ends. Call it yourself to see the
    runs that have finished so far.

    Args:
        folder: a folder that `benchmark` made.

    Returns:
        The contents of `report.json`, as a dict. Its keys include `"leaderboard"` (best first),
        `"runs"`, `"games"`, `"improvement"`, `"profiles"`, `"failures"`, and `"page"`, which is
        the path of the HTML page.

    Raises:
        StbError: if the folder is not a benchmark's, or its `benchmark.json` is damaged.
    """
    require_extra("train", "a report")
    from stb_training.benchmarking.report import charts, figures, ranking, tables
    from stb_training.benchmarking.report.summary import summarise
    from stb_training.common.page import render

    folder = Path(folder).expanduser()
    summary = summarise(folder)
    write_json(folder / "report.json", {**summary, "page": PAGE_FILE})
    for name, rows in tables.csv_tables(summary).items():
        write_csv(folder / name, rows)
    write_text(folder / "leaderboard.md", tables.markdown(summary))
    write_text(folder / "leaderboard.tex", tables.latex(summary))
    pictures = figures.write_all(summary, folder / "figures")
    models = {name: Model(game_of(game)) for name, game in summary["games"].items()}
    versions = {f"{name} {v}" for run in summary["runs"] for name, v in run["versions"].items()}
    values = {"pictures": pictures, "models": models, "versions": versions}
    page = render("benchmark.html.jinja", summary=summary, charts=charts, ranking=ranking, **values)
    write_text(folder / PAGE_FILE, page)
    return {**summary, "page": str(folder / PAGE_FILE)}
