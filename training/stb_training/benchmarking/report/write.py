"""The public functions that write reports, on a benchmark and on training runs."""

import os
from collections.abc import Sequence
from pathlib import Path

from stb_env.errors import StbError
from stb_env.utils.extras import require_extra
from stb_training.benchmarking.report.summary_types import Summary
from stb_training.benchmarking.store import PLAN_FILE
from stb_training.common.files import write_csv, write_json, write_text
from stb_training.runs.folder import load_run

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
    from stb_training.benchmarking.report import figures, page, tables
    from stb_training.benchmarking.report.summary import summarise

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


def report_runs(
    runs: Sequence[str | os.PathLike[str]], out: str | os.PathLike[str] | None = None
) -> Path:
    """Writes one HTML page that compares training runs.

    It overlays their learning curves, with runs that differ only in the seed as one group. It also
    shows the settings that differ, and where each run loses against perfect play.

    Args:
        runs: the folders of finished runs.
        out: the folder for the page. For a single run, it is the run's own by default.

    Returns:
        The path of the page.

    Raises:
        StbError: if a folder is not a finished run, or `out` holds a benchmark.
    """
    require_extra("train", "a report")
    from stb_training.benchmarking.report.runs import runs_page

    loaded = [load_run(folder) for folder in dict.fromkeys(map(Path, runs))]
    if not loaded or (out is None and len(loaded) > 1):
        raise StbError("name one run, or several and a folder for their page with --out")
    folder = loaded[0].path if out is None else Path(out).expanduser()
    if (folder / PLAN_FILE).exists():
        raise StbError(f"{folder} holds a benchmark and its report; choose another --out")
    page = runs_page(loaded)
    folder.mkdir(parents=True, exist_ok=True)
    write_text(folder / PAGE_FILE, page)
    return folder / PAGE_FILE
