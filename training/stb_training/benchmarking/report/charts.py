"""Charts of one game: learning curves and the distribution of scores.

Each function draws on axes that it is given, so that figures and HTML pages can share it.
"""

from collections.abc import Mapping
from itertools import chain
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator, PercentFormatter

from stb_env.utils.types import Array
from stb_training.benchmarking.report.ranking import iqm_of, regret_of
from stb_training.benchmarking.report.summary_types import Measure, Row, ScoredRun, Summary
from stb_training.runs.plot import (
    BASELINE_COLOUR,
    colour_at,
    draw_seeds,
    style_curve_axes,
)

LOWEST_DRAWN = 1e-4
"""A log scale cannot show 0, so lower scaled regrets are drawn at this value."""
AXIS_LABELS = {"final": "scaled regret", "online": "scaled online regret"}
PERFECT_COLOUR = "#d9d9d9"
_MOST_BARS = 60
_DASHES = ("--", "-.", ":", (0, (8, 2)), (0, (4, 1, 1, 1, 1, 1)))


def colours_of(summary: Summary) -> dict[str, str]:
    """Returns each row's colour. Those in the curves come first, to get the most distinct ones."""
    colours = {row["algorithm"]: BASELINE_COLOUR for row in summary["leaderboard"]}
    learners = [row["algorithm"] for row in summary["leaderboard"] if not row["fixed"]]
    names = dict.fromkeys(name for name in summary["curves"] + learners if name in learners)
    return colours | {name: colour_at(index) for index, name in enumerate(names)}


def rows_in_curves(summary: Summary) -> list[Row]:
    return [row for row in summary["leaderboard"] if row["algorithm"] in summary["curves"]]


def line_style(summary: Summary, row: Row) -> dict[str, Any]:
    """Returns the colour, dashes and width of a row's lines. The user's own are thicker."""
    style = {"color": colours_of(summary)[row["algorithm"]], "ls": "-", "lw": 1.0}
    if row["fixed"]:
        fixed = [other for other in summary["leaderboard"] if other["fixed"]]
        return style | {"ls": _DASHES[fixed.index(row) % len(_DASHES)]}
    return style if row["stored"] else style | {"lw": 1.6}


def runs_on(summary: Summary, game: str) -> dict[str, list[ScoredRun]]:
    """Returns each algorithm's runs on a game that have a final policy, in the order of rank."""
    found: dict[str, list[ScoredRun]] = {row["algorithm"]: [] for row in summary["leaderboard"]}
    for run in summary["runs"]:
        if run["game"] == game and run["regret"] is not None:
            found[run["algorithm"]].append(run)
    return {algorithm: runs for algorithm, runs in found.items() if runs}


def draw_curves(axes: Axes, summary: Summary, game: str, by: Measure) -> None:
    """Draws scaled regret against steps, with the fixed policies as levels.

    It is the regret of the policy at that step or, online, of the episodes that led up to it.
    """
    scale = regret_of("random", summary["games"][game])
    for row in rows_in_curves(summary):
        style = line_style(summary, row)
        runs = [
            r for r in summary["runs"] if (r["algorithm"], r["game"]) == (row["algorithm"], game)
        ]
        points = [_points(run, by) for run in runs]
        curves = [np.array(curve) / (1, scale) for curve in points if curve]
        if row["fixed"]:
            axes.axhline(max(iqm_of(row["by_game"][game], by), LOWEST_DRAWN), **style)
        elif curves:
            draw_seeds(axes, curves, style["color"], LOWEST_DRAWN, band=not row["stored"])
            axes.lines[-1].set(**style)
    style_curve_axes(axes, AXIS_LABELS[by])


def _points(run: ScoredRun, by: Measure) -> list[list[float]]:
    if by == "online":
        return run.get("online_curve") or []
    return [[point["steps"], point["regret"] or 0.0] for point in run["curve"]]


def draw_distributions(axes: Axes, summary: Summary, game: str) -> None:
    """Draws the distribution of a turn's score: bars for perfect play, and a line per algorithm."""
    perfect = summary["games"][game]["optimal"]["score_distribution"]
    by_algorithm = {
        algorithm: [run["score_distribution"] for run in runs]
        for algorithm, runs in runs_on(summary, game).items()
        if not runs[0]["stored"]
    }
    highest = max(map(int, chain(perfect, *chain(*by_algorithm.values()))), default=0)
    width = highest // _MOST_BARS + 1
    edges = np.arange(highest // width + 2) * float(width) - 0.5

    def binned(by_score: Mapping[str, float]) -> Array:
        return np.histogram(list(map(int, by_score)), edges, weights=list(by_score.values()))[0]

    axes.stairs(binned(perfect), edges, fill=True, color=PERFECT_COLOUR)
    for algorithm, distributions in by_algorithm.items():
        mean = np.mean(list(map(binned, distributions)), axis=0)
        axes.stairs(mean, edges, color=colours_of(summary)[algorithm], lw=1.2)
    bins = f", in bins of {width:,}" if width > 1 else ""
    axes.set(xlabel=f"score of a turn{bins}", ylabel="probability")
    axes.yaxis.set_major_formatter(PercentFormatter(1))
    axes.xaxis.set_major_locator(MaxNLocator(6, integer=True))
