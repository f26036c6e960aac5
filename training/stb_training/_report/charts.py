"""The charts of one game, drawn on axes that a figure or the page provides."""

from __future__ import annotations

from collections.abc import Mapping

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator, PercentFormatter

from stb_env._support.types import Array
from stb_training._report.ranking import Row
from stb_training._runs.plot import BASELINE_COLOUR, BASELINE_STYLES, COLOURS, style_curve_axes

LOWEST_DRAWN = 1e-4
"""A log scale has no place for perfect play, so lower scaled regrets are drawn here."""
PERFECT_COLOUR = "#d9d9d9"
_MOST_BARS = 60


def colours_of(summary: Row) -> dict[str, str]:
    """Stored rows first and by name, so that they look the same in every report."""
    learners = [row for row in summary["ranking"] if not row["fixed"]]
    learners.sort(key=lambda row: (not row["stored"], row["algorithm"] * row["stored"]))
    colours = dict.fromkeys((row["algorithm"] for row in summary["ranking"]), BASELINE_COLOUR)
    return colours | {
        row["algorithm"]: COLOURS[n] if n < len(COLOURS) else f"#{n * 0x3F1D67 % 0xC00000:06x}"
        for n, row in enumerate(learners)
    }


def runs_on(summary: Row, game: str) -> dict[str, list[Row]]:
    """By algorithm, best first."""
    runs: dict[str, list[Row]] = {row["algorithm"]: [] for row in summary["ranking"]}
    for run in summary["runs"]:
        runs[run["algorithm"]] += [run] * (run["game"] == game)
    return {algorithm: own for algorithm, own in runs.items() if own}


def draw_curves(axes: Axes, summary: Row, game: str) -> None:
    """The median over seeds; for what was run here, in a band from the best seed to the worst."""
    baselines, runs = summary["games"][game]["baselines"], runs_on(summary, game)
    scale, colours = baselines["random"]["regret"], colours_of(summary)
    for algorithm, own in runs.items():
        curves = [np.array([(p["steps"], p["regret"] / scale) for p in r["curve"]]).T for r in own]
        steps = np.unique(np.concatenate([curve[0] for curve in curves]))
        scores = np.maximum([np.interp(steps, *curve) for curve in curves], LOWEST_DRAWN)
        colour, stored = colours[algorithm], own[0]["stored"]
        marker = "o" * all(len(run["curve"]) == 1 for run in own)  # these would draw no line
        axes.plot(steps, np.median(scores, 0), color=colour, lw=1 if stored else 2, marker=marker)
        if not stored:
            axes.fill_between(steps, scores.min(0), scores.max(0), color=colour, alpha=0.15, lw=0)
    for name, grade in baselines.items():
        score = max(grade["regret"] / scale, LOWEST_DRAWN)
        axes.axhline(score, color=BASELINE_COLOUR, ls=BASELINE_STYLES[name], lw=1)
    exact = all(point["exact"] for own in runs.values() for run in own for point in run["curve"])
    style_curve_axes(axes, "scaled regret" if exact else "scaled regret, estimated")


def draw_distributions(axes: Axes, summary: Row, game: str) -> None:
    """Perfect play as bars, and each algorithm's mean over seeds as a line."""
    best, colours = summary["games"][game]["optimal"]["score_distribution"], colours_of(summary)
    found = {
        algorithm: [run["score_distribution"] for run in own]
        for algorithm, own in runs_on(summary, game).items()
        if not own[0]["stored"]
    }
    every = [best, *(chances for own in found.values() for chances in own)]
    highest = max((int(score) for chances in every for score in chances), default=0)
    width = highest // _MOST_BARS + 1
    edges = np.arange(highest // width + 2) * float(width) - 0.5

    def binned(chances: Mapping[str, float]) -> Array:
        return np.histogram(list(map(int, chances)), edges, weights=list(chances.values()))[0]

    axes.stairs(binned(best), edges, fill=True, color=PERFECT_COLOUR)
    for algorithm, own in found.items():
        axes.stairs(np.mean(list(map(binned, own)), 0), edges, color=colours[algorithm], lw=1.2)
    axes.set(
        xlabel="score of a turn" + (f", in bins of {width:,}" if width > 1 else ""), ylabel="chance"
    )
    axes.yaxis.set_major_formatter(PercentFormatter(1))
    axes.xaxis.set_major_locator(MaxNLocator(6, integer=True))
    axes.spines[["top", "right"]].set_visible(False)
