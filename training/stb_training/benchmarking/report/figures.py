"""A benchmark's figures, ready for a paper.

Scores are scaled regrets, which span orders of magnitude, so they are drawn on log scales.
"""

import textwrap
from collections.abc import Callable
from functools import partial

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import LogNorm, Normalize
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import PercentFormatter

from stb_env.utils.types import Array
from stb_training.benchmarking.report import charts
from stb_training.benchmarking.report.charts import LOWEST_DRAWN, colours_of
from stb_training.benchmarking.report.differences import by_algorithm
from stb_training.benchmarking.report.ranking import iqm_of, remarks
from stb_training.benchmarking.report.summary_types import Measure, Row, Summary
from stb_training.common.page import as_bytes, short, style

TEXT_WIDTH = 5.5  # inches: the text block of a typical one-column paper
_MOST_COMPARED = 20  # The figure of improvement shows the best rows. Its CSV has every pair.


_NAMES = ["scorecard", "improvement", "profiles", "differences"]
_NAMES += ["curves", "online_curves", "distributions"]
FILES = ["scorecard.png", *(f"{name}.{kind}" for name in _NAMES for kind in ("pdf", "svg"))]
"""Every file that `draw_all` may return."""


def draw_all(summary: Summary) -> dict[str, bytes]:
    """Returns the figures' files by name: each as PDF and SVG, and the scorecard also as PNG."""
    rows = summary["leaderboard"]
    makers: dict[str, Callable[[Summary], Figure]] = {}
    if any(row["rank"] for row in rows):
        makers = {"scorecard": scorecard, "improvement": improvement, "profiles": profiles}
    learners = [row for row in charts.rows_in_curves(summary) if not row["fixed"]]
    if any(row["final"] for row in learners):
        makers |= {"curves": partial(curves, by="final"), "distributions": distributions}
    if any(row["online"] for row in learners):
        makers["online_curves"] = partial(curves, by="online")
    if any(row["algorithm"] in summary["curves"] for row in summary["differences"]):
        makers["differences"] = differences
    files = {}
    with style():
        for name, make in makers.items():
            figure = make(summary)
            # The first format fixes the layout, and text is widest in a PNG.
            for kind in ("png", "pdf", "svg") if name == "scorecard" else ("pdf", "svg"):
                files[f"{name}.{kind}"] = as_bytes(figure, kind)
    return files


def scorecard(summary: Summary) -> Figure:
    """Draws each algorithm's overall score with its interval, beside its score on each game."""
    by = summary["ranked_by"]
    rows = [row for row in summary["leaderboard"] if row[by]]
    games = list(summary["games"])
    width = max(2.0, 0.66 * len(games))
    figure = Figure(
        (3.2 + _label_width(rows) + width, 1.3 + 0.42 * len(rows)), layout="constrained"
    )
    overall, by_game = figure.subplots(1, 2, width_ratios=(3.2, width))
    for height, row in enumerate(rows):
        colour = colours_of(summary)[row["algorithm"]]
        overall.plot(max(iqm_of(row, by), LOWEST_DRAWN), height, "o", color=colour)
        if (score := row[by]) and score["low"] is not None:
            ends = np.array([score["low"], score["high"]]).clip(LOWEST_DRAWN)
            overall.plot(ends, [height, height], color=colour, lw=2)
    _log_x_axis(overall, f"{charts.AXIS_LABELS[by]} over these games, 95% interval")
    # An interval that reaches 0 runs off the edge, so that it does not squeeze the others.
    overall.set_xlim(left=max(overall.get_xlim()[0], min(iqm_of(row, by) for row in rows) / 10))
    _label_rows(overall, rows)
    overall.set_title(f"{_wrap(summary['title'], 44)}\nperfect play 0, random play 1", size=9)
    cells = np.array([[iqm_of(row["by_game"][game], by) for game in games] for row in rows])
    _heatmap(by_game, cells, games, "YlGnBu_r", LogNorm(1e-3, 1, clip=True))
    by_game.set(yticks=[], xlabel="on each game; darker is better")
    return figure


def improvement(summary: Summary) -> Figure:
    """Draws the probability of improvement for each pair of ranked algorithms."""
    rows = [row for row in summary["leaderboard"] if row["rank"]][:_MOST_COMPARED]
    figure = Figure(
        (1.2 + _label_width(rows) + 0.72 * len(rows), 1.4 + 0.42 * len(rows)), layout="constrained"
    )
    axes = figure.subplots()
    names = [row["algorithm"] for row in rows]
    cells = np.array([[summary["improvement"][name][other] for other in names] for name in names])
    np.fill_diagonal(cells, np.nan)
    _heatmap(axes, cells, names, "RdBu", Normalize(0, 1))
    _label_rows(axes, rows)
    axes.set_xlabel("probability that a run of the row beats one of the column")
    return figure


def profiles(summary: Summary) -> Figure:
    """Draws the performance profiles: each ranked algorithm's distribution of scores."""
    rows = [row for row in summary["leaderboard"] if row["rank"]]
    figure = Figure((TEXT_WIDTH, 3), layout="constrained")
    axes = figure.subplots()
    for row in rows:
        by_game = list(row["scaled_regrets"].values())
        weights = [1 / len(scores) for scores in by_game for _ in scores]
        heights = np.concatenate(by_game).clip(LOWEST_DRAWN)
        axes.ecdf(heights, weights, **charts.line_style(summary, row))
    _log_x_axis(axes, charts.AXIS_LABELS[summary["ranked_by"]])
    axes.set(ylabel="runs with a lower scaled regret", xlim=axes.dataLim.intervalx * (0.77, 1.3))
    axes.yaxis.set_major_formatter(PercentFormatter(1))
    _add_legend(figure, summary, rows, {})
    return figure


def curves(summary: Summary, by: Measure) -> Figure:
    """Draws the learning curves in each game."""
    figure = _panels(summary, partial(charts.draw_curves, by=by))
    rows = [row for row in charts.rows_in_curves(summary) if row[by] or row["missing_games"]]
    _add_legend(figure, summary, rows, {})
    return figure


def distributions(summary: Summary) -> Figure:
    """Draws the distribution of a turn's score in each game."""
    figure = _panels(summary, charts.draw_distributions)
    rows = [r for r in summary["leaderboard"] if r["final"] and not (r["stored"] or r["fixed"])]
    perfect = Line2D([], [], color=charts.PERFECT_COLOUR, lw=8)
    _add_legend(figure, summary, rows, {"perfect play": perfect})
    return figure


def differences(summary: Summary) -> Figure:
    """Draws the differences from the baseline with their intervals, a line for each game."""
    found = by_algorithm(summary)
    rows = [row for row in charts.rows_in_curves(summary) if row["algorithm"] in found]
    rows = [row for row in rows if not (row["stored"] or row["fixed"])] or rows
    games = [*summary["games"], None]
    height = 0.7 + len(games) * (0.12 + 0.1 * len(rows))
    figure = Figure((TEXT_WIDTH, height), layout="constrained")
    axes = figure.subplots()
    for index, row in enumerate(rows):
        colour = colours_of(summary)[row["algorithm"]]
        offset = 0.7 * ((index + 0.5) / len(rows) - 0.5)
        for game, difference in found[row["algorithm"]].items():
            level = games.index(game) + offset
            axes.plot(difference["difference"], level, "o", color=colour, markersize=4)
            ends = np.array([difference["low"], difference["high"]], float)
            axes.plot(ends, [level, level], color=colour)
    axes.axvline(0, color="#555555", lw=1)
    axes.set_yticks(range(len(games)), [_wrap(game or "overall", 30) for game in games])
    label = f"scaled regret minus that of {summary['baseline']}, 95% interval; lower is better"
    axes.set(ylim=(len(games) - 0.5, -0.5), xlabel=_wrap(label, 70))
    axes.grid(axis="x", color="#e6e6e6")
    _add_legend(figure, summary, rows, {})
    return figure


def _panels(summary: Summary, draw: Callable[[Axes, Summary, str], None]) -> Figure:
    """Draws one chart per game, in up to three columns. Only the outer ones label their axes."""
    games = list(summary["games"])
    across = 2 if len(games) == 4 else min(3, len(games))
    down = -(-len(games) // across)
    figure = Figure((TEXT_WIDTH, 0.5 + down * (2.4, 1.8, 1.4)[across - 1]), layout="constrained")
    for index, game in enumerate(games):
        axes = figure.add_subplot(down, across, index + 1)
        draw(axes, summary, game)
        axes.set_title(_wrap(game, 66 // across), size=8)
        axes.tick_params(which="both", labelsize=7)
        axes.locator_params(axis="x", nbins=9 // across)
        if index % across:
            axes.set_ylabel("")
        if index + across < len(games):
            axes.set_xlabel("")
    return figure


def _add_legend(figure: Figure, summary: Summary, rows: list[Row], more: dict[str, Line2D]) -> None:
    """Adds a legend above the charts. The rows' remarks become numbered footnotes below them."""
    characters = int(16 * figure.get_figwidth())  # About this many fit in a line of small print.
    footnotes = list(dict.fromkeys(filter(None, map(remarks, rows))))
    labels = list(more)
    lines = list(more.values())
    for row in rows:
        mark = f" [{footnotes.index(remarks(row)) + 1}]" if remarks(row) else ""
        labels.append(_wrap(row["algorithm"] + mark, characters - 10))
        lines.append(Line2D([], [], **charts.line_style(summary, row)))
    columns = max(1, characters // (max(map(len, labels)) + 7))
    figure.legend(lines, labels, loc="outside upper center", ncols=columns, frameon=False)
    small_print = " ".join(f"[{number}] {text}." for number, text in enumerate(footnotes, 1))
    figure.supxlabel(textwrap.fill(small_print, characters), color="#555555", fontsize=7)
    figure.set_figheight(figure.get_figheight() + 0.17 * (2 + len(labels) // columns))


def _wrap(name: str, width: int) -> str:
    """Breaks a long name into lines. Nothing is left out, since users choose these names."""
    return textwrap.fill(name, width, break_on_hyphens=False)


def _label_width(rows: list[Row]) -> float:
    """Returns the inches that `_label_rows` needs."""
    return max(0.08 * len(row["algorithm"]) for row in rows) + 1.5


def _label_rows(axes: Axes, rows: list[Row]) -> None:
    """Writes each row's name left of the axes, top to bottom, with its remarks in small print."""
    axes.set(yticks=[], ylim=(len(rows) - 0.5, -0.5))
    place = axes.get_yaxis_transform()
    write = partial(axes.annotate, xycoords=place, textcoords="offset points", ha="right")
    for height, row in enumerate(rows):
        weight = "normal" if row["stored"] or row["fixed"] else "bold"
        write(row["algorithm"], (0, height), (-6, 1 if remarks(row) else -3), weight=weight)
        write(remarks(row), (0, height), (-6, -8), size=7, color="#555555")


def _log_x_axis(axes: Axes, label: str) -> None:
    """Sets a log scale with plain numbers. A short axis is also labelled at 2 and 5."""
    axes.set(xscale="log", xlabel=label)
    low, high = axes.get_xlim()
    axes.xaxis.set_major_formatter("{x:g}")
    axes.xaxis.set_minor_formatter(
        lambda x, _: f"{x:g}" if high < 100 * low and f"{x:e}"[0] in "25" else ""
    )
    axes.grid(color="#e6e6e6")


def _heatmap(axes: Axes, cells: Array, columns: list[str], colours: str, norm: Normalize) -> None:
    """Draws a table of numbers, `[rows, columns]`, on a colour scale. NaN leaves a cell empty."""
    shown = np.ma.masked_invalid(np.maximum(cells, LOWEST_DRAWN))
    edges = (np.arange(size + 1) - 0.5 for size in cells.shape[::-1])
    mesh = axes.pcolormesh(*edges, shown, cmap=colours, norm=norm, edgecolors="white")
    is_dark = mesh.to_rgba(shown)[..., :3] @ [0.3, 0.59, 0.11] < 0.5
    for row, column in np.argwhere(np.isfinite(cells)):
        text = short(round(cells[row, column], 4), digits=2)
        colour = "white" if is_dark[row, column] else "black"
        axes.text(column, row, text, ha="center", va="center", color=colour, in_layout=False)
    labels = [textwrap.fill(name, 10) for name in columns]
    axes.set_xticks(range(len(columns)), labels, size=8)
    axes.set_ylim(len(cells) - 0.5, -0.5)
    axes.tick_params(length=0, labeltop=True, labelbottom=False)
    axes.spines[:].set_visible(False)
