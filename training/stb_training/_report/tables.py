"""The report's tables, as rows for CSV and as Markdown and LaTeX."""

from __future__ import annotations

import re
from collections.abc import Iterator

from stb_training._critic import CRITIC_COLUMNS
from stb_training._report.ranking import Row, legend, remarks
from stb_training._report.scores import with_interval

CAPTION = "Scaled regret (random play 1, perfect play 0): interquartile mean [95% interval]"
HEADERS = ("rank", "algorithm", "notes", "at the end", "area under the curve", "runs")

_LATEX = str.maketrans(
    {character: f"\\{character}" for character in "#$%&_{}"}
    | {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"}
    | {"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}"}
    | {"[": "{[}", "]": "{]}", "*": "{*}"}  # after a line break, these would be its options
)


def leaderboard_cells(summary: Row) -> list[list[str]]:
    return [
        [
            str(row["rank"] or "-"),
            row["algorithm"],
            remarks(row),
            *map(with_interval, (row["final"], row["area"])),
            "-" if row["fixed"] else f"{row['runs']}/{row['planned']}",
        ]
        for row in summary["ranking"]
    ]


def markdown(summary: Row) -> str:
    def text(cell: str) -> str:
        # Brackets make a link only before a parenthesis, and intervals read better unescaped.
        return re.sub(r"[\\`*_<>|&~$#!]|\[(?![\d., ]+\]$|95% interval\]$)", r"\\\g<0>", cell)

    rows = [HEADERS, ("--:", "---", "---", "--:", "--:", "--:"), *leaderboard_cells(summary)]
    lines = [f"| {' | '.join(map(text, row))} |" for row in rows]
    notes = [f"- {text(line)}" for line in legend(summary["ranking"])]
    return "\n".join([*lines, "", f"{CAPTION}.", "", *notes, ""])


def latex(summary: Row) -> str:
    """A `tabular` that needs only booktabs; the caption's facts are comments above it."""
    head, *rows = (
        " & ".join(cell.translate(_LATEX) for cell in row) + r" \\"
        for row in (HEADERS, *leaderboard_cells(summary))
    )
    notes = [f"% {line}" for line in (f"{CAPTION}.", *legend(summary["ranking"]))]
    table = [r"\begin{tabular}{rllrrr}", r"\toprule", head, r"\midrule", *rows, r"\bottomrule"]
    return "\n".join([*notes, *table, r"\end{tabular}", ""])


def csv_tables(summary: Row) -> dict[str, list[Row]]:
    """By file name. In each, a row is one observation, and its notes come last."""
    notes = {row["algorithm"]: remarks(row) for row in summary["ranking"]}
    profiles = summary["profiles"]
    tables = {
        "leaderboard": list(map(_flat_scores, summary["leaderboard"])),
        "runs": list(map(_flat_run, summary["runs"])),
        "curves": list(_points(summary)),
        "improvement": [
            {"algorithm": name, "over": other, "probability": chance}
            for name, chances in summary["improvement"].items()
            for other, chance in chances.items()
            if other != name
        ],
        "profiles": [
            {"algorithm": name, "scaled_regret": threshold, "share_of_runs_below": share}
            for name, shares in profiles["shares"].items()
            for threshold, share in zip(profiles["thresholds"], shares, strict=True)
        ],
    }
    return {
        f"{name}.csv": [row | {"notes": notes[row["algorithm"]]} for row in rows]
        for name, rows in tables.items()
    }


def _flat_scores(row: Row) -> Row:
    scores = {
        f"{score}_{part}": (row[score] or {}).get(part)
        for score in ("final", "area")
        for part in ("iqm", "low", "high")
    }
    rest = {key: row[key] for key in ("runs", "planned", "rank", "stored")}
    return {"algorithm": row["algorithm"], **scores, **rest}


def _flat_run(run: Row) -> Row:
    columns = (
        *("algorithm", "game", "kind", "seed", "steps", "seconds", "value", "optimal_value"),
        *("regret", "illegal_probability", "scaled_regret", "scaled_area", "overestimation"),
        *(*CRITIC_COLUMNS, "flag", "stored"),
    )
    return {column: run[column] for column in columns}


def _points(summary: Row) -> Iterator[Row]:
    for run in summary["runs"]:
        scale = summary["games"][run["game"]]["baselines"]["random"]["regret"]
        for point in run["curve"]:
            yield (
                {key: run[key] for key in ("algorithm", "game", "seed")}
                | point
                | {"scaled_regret": point["regret"] / scale, "stored": run["stored"]}
            )
