"""`report`, which writes a benchmark's page, tables and figures."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path

from stb_env import Model, StbError
from stb_env.utils.checks import check_choice
from stb_env.utils.extras import require_extra
from stb_env.utils.storage import atomic_file
from stb_training.benchmarking.report.summary_types import Measure, Summary
from stb_training.common.files import write_csv, write_json, write_text
from stb_training.learners.config import game_of


def report(
    folder: str | os.PathLike[str],
    only: str | Sequence[str] | None = None,
    rename: Mapping[str, str] | None = None,
    baseline: str | None = None,
    out: str | os.PathLike[str] | None = None,
    score: Measure | None = None,
) -> Summary:
    """Writes a benchmark's HTML page, tables and figures.

    [`benchmark`][stb_training.benchmark] calls this when it ends. Call it yourself to choose what
    is shown, or to see the runs that have finished so far. The stored runs are never changed.

    Args:
        folder: a folder that `benchmark` made.
        only: the rows to show, besides the baseline. By default, all.
        rename: a new name for some rows, by their old one. `only` and `baseline` take either.
        baseline: the row that every other is compared with, in each game and overall.
        out: the folder for the report. By default, it is `folder`.
        score: what to rank and compare by, `"final"` or `"online"`. By default it is the final
            score, unless a row is a command, which has only an online score.

    Returns:
        The contents of `report.json`, as a dict. Its keys include `"leaderboard"` (best first),
        `"differences"`, `"runs"`, `"games"`, `"improvement"`, `"profiles"`, `"failures"`, and
        `"page"`, which is the path of the HTML page.

    Raises:
        StbError: if the folder is not a benchmark's or is damaged, if a row is unknown, or if
            the report would replace a file that no earlier report wrote.
    """
    require_extra("train", "a report")
    from stb_training.benchmarking.report import charts, differences, figures, ranking, tables
    from stb_training.benchmarking.report.summary import summarise
    from stb_training.common.page import PAGE_FILE, check_is_our_page, render

    if score is not None:
        check_choice("score", score, ("final", "online"))
    folder = Path(folder).expanduser()
    rows = [only] if isinstance(only, str) else only or []
    summary = summarise(folder, rows, rename, baseline, score)
    target = folder if out is None else Path(out).expanduser()
    csv_files = tables.csv_tables(summary)
    files = ["report.json", "leaderboard.md", "leaderboard.tex", *csv_files]
    files += [f"figures/{name}" for name in figures.FILES]
    check_is_our_page(target / PAGE_FILE, "Benchmark")
    if target.resolve() != folder.resolve() and not (target / PAGE_FILE).exists():
        for name in files:
            if (target / name).exists():
                raise StbError(f"{target / name} is in the way; move it, or choose another --out")

    pictures = figures.draw_all(summary)
    page = render(
        "benchmark.html.jinja",
        summary=summary,
        pictures=pictures,
        models={name: Model(game_of(game)) for name, game in summary["games"].items()},
        versions={f"{name} {v}" for run in summary["runs"] for name, v in run["versions"].items()},
        charts=charts,
        differences=differences,
        ranking=ranking,
    )
    (target / "figures").mkdir(parents=True, exist_ok=True)
    write_text(target / PAGE_FILE, page)
    for name in files:  # A file of an earlier report must not pass for part of this one.
        (target / name).unlink(missing_ok=True)
    write_json(target / "report.json", {**summary, "page": PAGE_FILE})
    write_text(target / "leaderboard.md", tables.markdown(summary))
    write_text(target / "leaderboard.tex", tables.latex(summary))
    for name, table in csv_files.items():
        if table:
            write_csv(target / name, table)
    for name, picture in pictures.items():
        with atomic_file(target / "figures" / name) as file:
            file.write(picture)
    return {**summary, "page": str(target / PAGE_FILE)}
