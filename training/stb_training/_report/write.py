"""The public function `report`, which writes all the files of a benchmark's report."""

import os
from pathlib import Path

from stb_env._support.extras import require_extra
from stb_training._files import write_csv, write_json, write_text
from stb_training._report.records import Summary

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
    from stb_training._report import figures, page, tables
    from stb_training._report.summary import summarise

    folder = Path(folder).expanduser()
    summary = summarise(folder)
    write_json(folder / "report.json", {**summary, "page": PAGE_FILE})
    for name, rows in tables.csv_tables(summary).items():
        write_csv(folder / name, rows, mark_utf8=True)
    write_text(folder / "leaderboard.md", tables.markdown(summary))
    write_text(folder / "leaderboard.tex", tables.latex(summary))
    pictures = figures.write_all(summary, folder / "figures")
    write_text(folder / PAGE_FILE, page.benchmark_page(summary, pictures))
    return {**summary, "page": str(folder / PAGE_FILE)}
