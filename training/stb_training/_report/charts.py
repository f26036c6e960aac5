"""The page's charts, as data URLs. They hold no names: the legend is part of the page."""

from __future__ import annotations

import base64
import io
from collections.abc import Mapping, Sequence

import numpy as np
from matplotlib import rc_context
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, PercentFormatter

from stb_training._report.summary import Row
from stb_training._runs.plot import BASELINE_COLOUR, BASELINE_STYLES, style_curve_axes

LOWEST_SCALED_REGRET = 1e-5
_MOST_BARS = 60

RunsByColour = Mapping[str, Sequence[Row]]


def _new_axes() -> Axes:
    return Figure(figsize=(4.8, 3.2), layout="constrained").subplots()


def _as_url(axes: Axes) -> str:
    file = io.BytesIO()
    with rc_context({"svg.hashsalt": "stb"}):  # the same results give the same page
        axes.figure.savefig(file, format="svg", metadata={"Date": None, "Creator": None})  # type: ignore[union-attr]
    return f"data:image/svg+xml;base64,{base64.b64encode(file.getvalue()).decode()}"


def regret_chart(game: Row, runs: RunsByColour) -> str:
    """The median over seeds, in a band from the best seed to the worst."""
    axes = _new_axes()
    floor = LOWEST_SCALED_REGRET * game["baselines"]["random"]["regret"]
    for colour, own in runs.items():
        curves = [np.array([(p["steps"], p["regret"]) for p in run["curve"]]).T for run in own]
        steps = np.unique(np.concatenate([curve[0] for curve in curves]))
        regrets = np.maximum([np.interp(steps, *curve) for curve in curves], floor)
        axes.plot(
            steps, np.median(regrets, axis=0), color=colour, marker="o" * (len(steps) <= len(own))
        )
        axes.fill_between(
            steps, regrets.min(axis=0), regrets.max(axis=0), color=colour, alpha=0.15, lw=0
        )
    for name, grade in game["baselines"].items():
        axes.axhline(
            max(grade["regret"], floor), color=BASELINE_COLOUR, ls=BASELINE_STYLES[name], lw=1
        )
    exact = all(point["exact"] for own in runs.values() for run in own for point in run["curve"])
    style_curve_axes(axes, "exact regret" if exact else "estimated regret")
    return _as_url(axes)


def distribution_chart(game: Row, runs: RunsByColour) -> str:
    """Perfect play as bars, and each algorithm's mean over seeds as a line."""
    axes = _new_axes()
    best = game["optimal"]["score_distribution"]
    all_runs = [run["score_distribution"] for own in runs.values() for run in own]
    highest = max(int(score) for chances in (best, *all_runs) for score in chances)
    width = highest // _MOST_BARS + 1
    edges = np.arange(highest // width + 2) * width - 0.5

    def binned(chances: Mapping[str, float]) -> np.typing.NDArray[np.float64]:
        return np.histogram(list(map(int, chances)), edges, weights=list(chances.values()))[0]

    axes.stairs(binned(best), edges, fill=True, color="#d9d9d9")
    for colour, own in runs.items():
        mean = np.mean([binned(run["score_distribution"]) for run in own], axis=0)
        axes.stairs(mean, edges, color=colour, lw=1.2)
    axes.set(
        xlabel="score of a turn" + (f", in bins of {width:,}" if width > 1 else ""), ylabel="chance"
    )
    axes.yaxis.set_major_formatter(PercentFormatter(1))
    axes.xaxis.set_major_locator(MaxNLocator(6, integer=True))
    axes.spines[["top", "right"]].set_visible(False)
    return _as_url(axes)
