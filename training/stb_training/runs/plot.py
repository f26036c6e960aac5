"""Regret curves. Figures are made without pyplot, so no display or global state is touched."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter, FuncFormatter, MaxNLocator, NullFormatter

from stb_env.utils.storage import atomic_file
from stb_env.utils.types import Array
from stb_training.learners.config import Config
from stb_training.runs.grader import CURVE_EPISODES, CURVE_LEVELS

COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#7a4a26", "#6a3d9a")
BASELINE_STYLES: dict[str, object] = {
    "random": ":",
    "highest-first": "-.",
    "fewest-tiles": "--",
    "lowest-score": (0, (8, 2)),
    "duel": (0, (4, 1, 1, 1, 1, 1)),
}
BASELINE_COLOUR = "#555555"


def style_curve_axes(axes: Axes, label: str, logarithmic: bool = True) -> None:
    if logarithmic:
        axes.set_yscale("log")
        axes.yaxis.set_major_formatter(FuncFormatter(lambda y, _: f"{y:g}"))
        low, high = axes.get_ylim()
        minor = FuncFormatter(lambda y, _: f"{y:g}" if f"{y:e}"[0] in "25" else "")
        axes.yaxis.set_minor_formatter(minor if high < 100 * low else NullFormatter())
    axes.xaxis.set_major_locator(MaxNLocator(5))
    axes.xaxis.set_major_formatter(EngFormatter(sep=""))
    axes.set(xlabel="environment steps", ylabel=label)
    axes.margins(x=0.02)
    axes.grid(color="#e6e6e6")
    axes.spines[["top", "right"]].set_visible(False)


def height_of(grade: Mapping[str, Any]) -> float:
    """Curves show the regret or, in a game that cannot be solved, the value."""
    return float(grade["value"] if grade["regret"] is None else grade["regret"])


def baseline_heights(result: Mapping[str, Any]) -> dict[str, float]:
    """Leaves out `duel` where it is perfect, since a regret of 0 would stretch a log scale."""
    return {
        name: height_of(grade)
        for name, grade in result["baselines"].items()
        if name != "duel" or grade["regret"] is None or grade["regret"] > 1e-9
    }


def plot_run(
    path: Path, config: Config, curve: Sequence[Mapping[str, Any]], result: Mapping[str, Any]
) -> None:
    figure = Figure(figsize=(7.5, 4.5), layout="constrained")
    axes = figure.subplots()
    solved = curve[0]["regret"] is not None
    name = f"{config.algorithm}, seed {config.run.seed}"
    lines = {name: [height_of(point) for point in curve]}
    if "train_regret" in curve[0]:
        assert config.game.levels
        own = min(len(config.game.levels.drawn), CURVE_LEVELS)
        lines = {f"{name}: {CURVE_LEVELS} test levels": lines[name]}
        own_name = "1 training level" if own == 1 else f"{own} training levels"
        lines[own_name] = [point["train_regret"] or 0.0 for point in curve]
    levels = baseline_heights(result)
    heights = [*chain(*lines.values()), *levels.values()]
    label = f"mean return, {CURVE_EPISODES:,} episodes a point"
    if solved:  # a log scale has no place for perfect play, so that is drawn at `floor`
        floor = 1e-6 * (max(heights) or 1.0)
        label = f"{'exact' if curve[0]['exact'] else 'estimated'} regret"
        if min(heights) < floor:
            label += f" (0 is drawn at {floor:.0e})"
        lines = {name: [max(y, floor) for y in line] for name, line in lines.items()}
        levels = {name: max(level, floor) for name, level in levels.items()}
    steps = [point["steps"] for point in curve]
    for (name, line), colour, style in zip(lines.items(), COLOURS, ("o-", "s--"), strict=False):
        axes.plot(steps, line, style, color=colour, markersize=3.5, label=name)
    for name, level in levels.items():
        axes.axhline(level, color=BASELINE_COLOUR, ls=BASELINE_STYLES[name], lw=1, label=name)
    if interval := result.get("value_interval"):
        error = (interval[1] - interval[0]) / 2
        final = "final agent, 95% interval"
        axes.errorbar(steps[-1], result["value"], error, fmt="D", color=COLOURS[1], label=final)
    style_curve_axes(axes, label, logarithmic=solved and max(heights) > min(heights))
    against = f" against {result['against']}" if "against" in result else ""
    axes.set_title(f"{config.game}{against}", wrap=True)
    figure.legend(loc="outside lower center", ncols=4 if len(lines) == 1 else 3, frameon=False)
    with atomic_file(path) as file:
        figure.savefig(file, format="png", dpi=130)


def colour_at(index: int) -> str:
    """Returns a colour of the palette or, once that is used up, an arbitrary dark one."""
    return COLOURS[index] if index < len(COLOURS) else f"#{index * 0x3F1D67 % 0xC00000:06x}"


def draw_seeds(axes: Axes, curves: Sequence[Array], colour: str, floor: float, band: bool) -> None:
    """Draws the median of several learning curves, and with `band` their range.

    Each curve has shape `[points, 2]`: steps and heights. Lower heights are drawn at `floor`.
    """
    steps = np.unique(np.concatenate(curves)[:, 0])
    heights = np.maximum([np.interp(steps, *curve.T) for curve in curves], floor)
    marker = "o" if all(len(curve) == 1 for curve in curves) else ""  # One point makes no line.
    axes.plot(steps, np.median(heights, 0), color=colour, lw=2 if band else 1, marker=marker)
    if band:
        axes.fill_between(steps, heights.min(0), heights.max(0), color=colour, alpha=0.15, lw=0)
