"""`report`."""

from __future__ import annotations

import os
from pathlib import Path
from typing import Any

from stb_env._support.extras import require_extra
from stb_training._files import write_csv, write_json, write_text

PAGE_FILE = "report.html"


def report(folder: str | os.PathLike[str]) -> dict[str, Any]:
    """Writes a benchmark's page, tables and figures into its folder, from the finished runs.

    Args:
        folder: a folder that [`benchmark`][stb_training.benchmark] made.

    Returns:
        What `report.json` holds: the `"leaderboard"`, best first; every run under `"runs"`; the
        `"games"`; `"improvement"` and `"profiles"`; the `"failures"`; and the `"page"`'s path.

    Raises:
        StbError: if the folder is not a benchmark's, or its plan is damaged.
    """
    require_extra("train", "a report")
    from stb_training._report import figures, tables
    from stb_training._report.page import page_of
    from stb_training._report.summary import summarise

    folder = Path(folder).expanduser()
    summary = summarise(folder)
    write_json(folder / "report.json", summary | {"page": PAGE_FILE})
    for name, rows in tables.csv_tables(summary).items():
        write_csv(folder / name, rows, mark_utf8=True)
    write_text(folder / "leaderboard.md", tables.markdown(summary))
    write_text(folder / "leaderboard.tex", tables.latex(summary))
    write_text(folder / PAGE_FILE, page_of(summary, figures.write_all(summary, folder / "figures")))
    return summary | {"page": str(folder / PAGE_FILE)}
