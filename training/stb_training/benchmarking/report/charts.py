"""Charts of one game: learning curves and the distribution of scores.

Each function draws on axes that it is given, so that figures and HTML pages can share it.
"""

from collections.abc import Mapping
from itertools import chain

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator, PercentFormatter

from stb_env.utils.types import Array
from stb_training.benchmarking.report.ranking import regret_of
from stb_training.benchmarking.report.summary_types import ScoredRun, Summary
from stb_training.runs.plot import (
    BASELINE_COLOUR,
    BASELINE_STYLES,
    colour_at,
    draw_seeds,
    style_curve_axes,
)

LOWEST_DRAWN = 1e-4
"""A log scale cannot show 0, so lower scaled regrets are drawn at this value."""
PERFECT_COLOUR = "#d9d9d9"
_MOST_BARS = 60


def colours_of(summary: Summary) -> dict[str, str]:
    """Returns each row's colour. Stored rows come first, so theirs are the same in every report."""
    learners = [row for row in summary["ranking"] if not row["fixed"]]
    learners.sort(key=lambda row: (0, row["algorithm"]) if row["stored"] else (1, ""))
    colours = {row["algorithm"]: BASELINE_COLOUR for row in summary["ranking"]}
    return colours | {row["algorithm"]: colour_at(index) for index, row in enumerate(learners)}


def runs_on(summary: Summary, game: str) -> dict[str, list[ScoredRun]]:
    """Returns each algorithm's runs on a game, in the order of the ranking."""
    by_algorithm: dict[str, list[ScoredRun]] = {row["algorithm"]: [] for row in summary["ranking"]}
    for run in summary["runs"]:
        if run["game"] == game:
            by_algorithm[run["algorithm"]].append(run)
    return {algorithm: runs for algorithm, runs in by_algorithm.items() if runs}


def draw_curves(axes: Axes, summary: Summary, game: str) -> None:
    """Draws each algorithm's scaled regret against steps, with the fixed policies as levels."""
    entry = summary["games"][game]
    scale = regret_of("random", entry)
    exact = True
    for algorithm, runs in runs_on(summary, game).items():
        curves = [np.array([(p["steps"], p["regret"]) for p in run["curve"]]) for run in runs]
        scaled = [curve / (1, scale) for curve in curves]
        draw_seeds(
            axes, scaled, colours_of(summary)[algorithm], LOWEST_DRAWN, not runs[0]["stored"]
        )
        exact &= all(point["exact"] for run in runs for point in run["curve"])
    for name in entry["baselines"]:
        score = max(regret_of(name, entry) / scale, LOWEST_DRAWN)
        axes.axhline(score, color=BASELINE_COLOUR, ls=BASELINE_STYLES[name], lw=1)
    style_curve_axes(axes, "scaled regret" if exact else "scaled regret, estimated")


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
