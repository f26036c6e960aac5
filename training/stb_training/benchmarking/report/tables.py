"""Formats a benchmark's summary as tables: CSV rows, Markdown and LaTeX."""

import re
from collections.abc import Iterator
from itertools import chain

from stb_training.benchmarking.report import differences
from stb_training.benchmarking.report.ranking import legend, rank_text, regret_of, remarks
from stb_training.benchmarking.report.results import pick
from stb_training.benchmarking.report.statistics import with_interval
from stb_training.benchmarking.report.summary_types import Row, Summary
from stb_training.runs.records import CRITIC_COLUMNS

HEADERS = ("rank", "algorithm", "notes", "at the end", "area under the curve", "online", "runs")
SCORE_NAMES = {"final": "the score at the end", "online": "the online score"}

_RUN_COLUMNS = (
    *("algorithm", "game", "kind", "seed", "steps", "seconds", "value", "optimal_value"),
    *("regret", "illegal_probability", "scaled_regret", "scaled_area", "overestimation"),
    *(*CRITIC_COLUMNS, "flag", "stored", "online", "scaled_online"),
)
_LATEX_ESCAPES = str.maketrans(
    {character: f"\\{character}" for character in "#$%&_{}"}
    | {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"}
    | {"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}"}
    | {"[": "{[}", "]": "{]}", "*": "{*}"}  # After \\, LaTeX would read these as its options.
)


def caption(summary: Summary) -> str:
    """Says what the leaderboard shows, and on which games."""
    games = ", ".join(f"{name} ({g['steps']:,} steps)" for name, g in summary["games"].items())
    return (
        f"Results on {summary['title']}: {games}. Scores are scaled regrets (random play 1, "
        "perfect play 0): interquartile mean [95% interval]. "
        f"Ranks and counts of runs are for {SCORE_NAMES[summary['ranked_by']]}."
    )


def leaderboard_cells(summary: Summary) -> list[list[str]]:
    """Returns the text of the leaderboard, with the columns of `HEADERS`."""
    return [
        [
            rank_text(row),
            row["algorithm"],
            remarks(row),
            *map(with_interval, (row["final"], row["area"], row["online"])),
            "-" if row["fixed"] else f"{row['runs']}/{row['planned']}",
        ]
        for row in summary["leaderboard"]
    ]


def difference_cells(summary: Summary) -> list[list[str]]:
    """Returns each game's difference from the baseline, for the rows that the user ran."""
    rows = summary["leaderboard"]
    own = [row["algorithm"] for row in rows if not (row["stored"] or row["fixed"])]
    return [
        [
            row["algorithm"],
            row["game"] or "overall",
            differences.as_text(row),
            differences.verdict(row),
        ]
        for row in summary["differences"]
        if row["algorithm"] in own and (row["game"] or len(summary["games"]) > 1)
    ]


def markdown(summary: Summary) -> str:
    """Returns the leaderboard as a Markdown table, followed by its caption and notes."""
    rows = [HEADERS, ("--:", "---", "---", "--:", "--:", "--:", "--:"), *leaderboard_cells(summary)]
    lines = [f"| {' | '.join(map(_escape_markdown, row))} |" for row in rows]
    notes = [f"- {_escape_markdown(line)}" for line in legend(summary)]
    lines += ["", _escape_markdown(caption(summary)), "", *notes, ""]
    for name in differences.by_algorithm(summary):
        lines += [_escape_markdown(differences.sentence(summary, name)), ""]
    return "\n".join(lines)


def _escape_markdown(text: str) -> str:
    # An interval at the end of a cell cannot start a link, so its bracket is left as it is.
    return re.sub(r"[\\`*_<>|&~$#!]|\[(?![\d., ]+\]$)", r"\\\g<0>", text)


def latex(summary: Summary) -> str:
    """Returns the leaderboard as a booktabs `tabular`, whose last row is its caption and notes."""
    head, *rows = (
        " & ".join(cell.translate(_LATEX_ESCAPES) for cell in row) + r" \\"
        for row in (HEADERS, *leaderboard_cells(summary))
    )
    notes = " ".join([caption(summary), *legend(summary)]).translate(_LATEX_ESCAPES)
    foot = rf"\multicolumn{{7}}{{p{{0.95\linewidth}}}}{{\footnotesize {notes}}} \\"
    table = [r"\begin{tabular}{rllrrrr}", r"\toprule", head, r"\midrule", *rows, r"\bottomrule"]
    return "\n".join([*table, foot, r"\end{tabular}", ""])


def csv_tables(summary: Summary) -> dict[str, list[dict[str, object]]]:
    """Returns the rows of each CSV file, by file name. The last column is the notes."""
    notes = {row["algorithm"]: remarks(row) for row in summary["leaderboard"]}
    tables: dict[str, list[dict[str, object]]] = {
        "leaderboard.csv": list(map(_leaderboard_row, summary["leaderboard"])),
        "runs.csv": [pick(run, *_RUN_COLUMNS) for run in summary["runs"]],
        "curves.csv": list(_curve_rows(summary)),
        "online_curves.csv": list(_online_curve_rows(summary)),
        "differences.csv": [
            {**row, "baseline": summary["baseline"], "verdict": differences.verdict(row)}
            for row in summary["differences"]
        ],
        "improvement.csv": [
            {"algorithm": name, "over": other, "probability": probability}
            for name, probabilities in summary["improvement"].items()
            for other, probability in probabilities.items()
            if other != name
        ],
        "profiles.csv": [
            {"algorithm": name, "scaled_regret": threshold, "share_of_runs_below": share}
            for name, shares in summary["profiles"]["shares"].items()
            for threshold, share in zip(summary["profiles"]["thresholds"], shares, strict=True)
        ],
    }
    for row in chain(*tables.values()):
        row["notes"] = notes[str(row["algorithm"])]
    return tables


def _leaderboard_row(row: Row) -> dict[str, object]:
    cells = pick(row, "algorithm")
    for name, score in (("final", row["final"]), ("area", row["area"]), ("online", row["online"])):
        cells |= {f"{name}_{part}": score and score.get(part) for part in ("iqm", "low", "high")}
    ranks = zip(("best_rank", "worst_rank"), row["rank_range"] or (None, None), strict=True)
    return cells | pick(row, "runs", "planned", "rank", "stored") | dict(ranks)


def _curve_rows(summary: Summary) -> Iterator[dict[str, object]]:
    for run in summary["runs"]:
        scale = regret_of("random", summary["games"][run["game"]])
        for point in run["curve"]:
            added = {"scaled_regret": (point["regret"] or 0) / scale, "stored": run["stored"]}
            yield {**pick(run, "algorithm", "game", "seed"), **point, **added}


def _online_curve_rows(summary: Summary) -> Iterator[dict[str, object]]:
    for run in summary["runs"]:
        scale = regret_of("random", summary["games"][run["game"]])
        for steps, regret in run.get("online_curve") or ():
            point = {"steps": steps, "regret": regret, "scaled_regret": regret / scale}
            yield pick(run, "algorithm", "game", "seed") | point | pick(run, "stored")
