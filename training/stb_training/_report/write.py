"""`report`."""

from __future__ import annotations

import os
from pathlib import Path
from typing import Any

from stb_env._support.extras import require_extra
from stb_training._files import write_csv, write_json, write_text
from stb_training._report.summary import Row, summarise

PAGE_FILE = "report.html"


def report(folder: str | os.PathLike[str]) -> dict[str, Any]:
    """Writes a benchmark's page and tables into its folder, from the finished runs.

    Args:
        folder: a folder that `benchmark` made.

    Returns:
        What `report.json` holds.

    Raises:
        StbError: if the folder is not a benchmark's.
    """
    folder = Path(folder).expanduser()
    summary: Row = summarise(folder) | {"page": str(folder / PAGE_FILE)}
    require_extra("train", "a report")
    from stb_training._report.page import page_of

    write_text(folder / PAGE_FILE, page_of(summary))
    write_json(folder / "report.json", summary | {"page": PAGE_FILE})
    write_csv(folder / "leaderboard.csv", map(_flat_scores, summary["leaderboard"]), mark_utf8=True)
    runs = [
        {k: v for k, v in run.items() if not isinstance(v, dict | list)} for run in summary["runs"]
    ]
    write_csv(folder / "runs.csv", runs, mark_utf8=True)
    return summary


def _flat_scores(row: Row) -> Row:
    scores = {
        f"{score}_{part}": (row[score] or {}).get(part)
        for score in ("final", "area")
        for part in ("iqm", "low", "high")
    }
    return {"algorithm": row["algorithm"], **scores, "runs": row["runs"], "planned": row["planned"]}
