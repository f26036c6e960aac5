"""A benchmark's figures, ready for a paper.

Scores are scaled regrets, which span orders of magnitude, so they are drawn on log scales.
"""

import textwrap
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import LogNorm, Normalize
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import PercentFormatter

from stb_env.utils.storage import atomic_file
from stb_env.utils.types import Array
from stb_training.benchmarking.report import charts
from stb_training.benchmarking.report.charts import LOWEST_DRAWN, colours_of
from stb_training.benchmarking.report.ranking import final_iqm, remarks
from stb_training.benchmarking.report.summary_types import Row, Summary
from stb_training.common.page import as_bytes, short, style
from stb_training.runs.plot import BASELINE_STYLES

_MOST_COMPARED = 20  # The figure of improvement shows the best rows. Its CSV has every pair.


def write_all(summary: Summary, folder: Path) -> dict[str, bytes]:
    """Writes each figure as PDF and SVG, and the scorecard also as PNG. Returns the SVGs."""
    makers: dict[str, Callable[[Summary], Figure]] = {
        "scorecard": scorecard,
        "improvement": improvement,
        "profiles": profiles,
        "curves": partial(panels, charts.draw_curves),
        "distributions": partial(panels, charts.draw_distributions),
    }
    folder.mkdir(exist_ok=True)
    pictures = {}
    with style():
        for name, make in makers.items() if summary["games"] else ():
            figure = make(summary)
            # The first format fixes the layout, and text is widest in a PNG. SVG comes last.
            for kind in ("png", "pdf", "svg") if name == "scorecard" else ("pdf", "svg"):
                pictures[name] = as_bytes(figure, kind)
                with atomic_file(folder / f"{name}.{kind}") as file:
                    file.write(pictures[name])
    return pictures


def scorecard(summary: Summary) -> Figure:
    """Draws each algorithm's overall score with its interval, beside its score on each game."""
    rows = [row for row in summary["ranking"] if row["final"]]
    games = list(summary["games"])
    width = max(2.0, 0.66 * len(games))
    figure = Figure((5.6 + width, 1.3 + 0.42 * len(rows)), layout="constrained")
    overall, by_game = figure.subplots(1, 2, width_ratios=(3.2, width))
    for height, row in enumerate(rows):
        colour = colours_of(summary)[row["algorithm"]]
        overall.plot(max(final_iqm(row), LOWEST_DRAWN), height, "o", color=colour)
        if (score := row["final"]) and score["low"] is not None:
            ends = np.array([score["low"], score["high"]]).clip(LOWEST_DRAWN)
            overall.plot(ends, [height, height], color=colour, lw=2)
    _log_x_axis(overall, "scaled regret over these games, 95% interval")
    # An interval that reaches 0 runs off the edge, so that it does not squeeze the others.
    overall.set_xlim(left=max(overall.get_xlim()[0], min(map(final_iqm, rows)) / 10))
    _label_rows(overall, rows)
    overall.set_title(f"{_shorten(summary['title'])}\nperfect play 0, random play 1", size=9)
    cells = np.array([[final_iqm(row["by_game"][game]) for game in games] for row in rows])
    _heatmap(by_game, cells, games, "YlGnBu_r", LogNorm(1e-3, 1, clip=True))
    by_game.set(yticks=[], xlabel="on each game; darker is better")
    return figure


def improvement(summary: Summary) -> Figure:
    """Draws the probability of improvement for each pair of ranked algorithms."""
    rows = [row for row in summary["ranking"] if row["rank"]][:_MOST_COMPARED]
    figure = Figure((3.6 + 0.72 * len(rows), 1.4 + 0.42 * len(rows)), layout="constrained")
    axes = figure.subplots()
    names = [row["algorithm"] for row in rows]
    cells = np.array([[summary["improvement"][name][other] for other in names] for name in names])
    np.fill_diagonal(cells, np.nan)
    columns = [name.rpartition(":")[2] or name for name in names]  # A module would not fit.
    _heatmap(axes, cells, columns, "RdBu", Normalize(0, 1))
    _label_rows(axes, rows)
    axes.set_xlabel("probability that a run of the row beats one of the column")
    return figure


def profiles(summary: Summary) -> Figure:
    """Draws the performance profiles: each ranked algorithm's distribution of scores."""
    rows = [row for row in summary["ranking"] if row["rank"]]
    figure = Figure((7, 3.6), layout="constrained")
    axes = figure.subplots()
    for row in rows:
        by_game = list(row["scaled_regrets"].values())
        weights = [1 / len(scores) for scores in by_game for _ in scores]
        line = axes.ecdf(np.concatenate(by_game).clip(LOWEST_DRAWN), weights)
        _style_line(line, summary, row)
    _log_x_axis(axes, "scaled regret")
    axes.set(ylabel="runs with a lower scaled regret", xlim=axes.dataLim.intervalx * (0.77, 1.3))
    axes.yaxis.set_major_formatter(PercentFormatter(1))
    _add_legend(figure, summary, rows, {})
    return figure


def panels(draw: Callable[[Axes, Summary, str], None], summary: Summary) -> Figure:
    """Draws one chart per game, in three columns, with a shared legend."""
    rows = summary["ranking"]
    lines = {}
    if draw is charts.draw_distributions:
        rows = [row for row in rows if not (row["stored"] or row["fixed"])]
        lines["perfect play"] = Line2D([], [], color=charts.PERFECT_COLOUR, lw=8)
    across = min(3, len(summary["games"]))
    down = -(-len(summary["games"]) // 3)
    figure = Figure((max(7, 3.4 * across), 1 + 2.4 * down), layout="constrained")
    for index, game in enumerate(summary["games"], 1):
        draw(figure.add_subplot(down, across, index, title=_shorten(game)), summary, game)
    _add_legend(figure, summary, rows, lines)
    return figure


def _add_legend(figure: Figure, summary: Summary, rows: list[Row], more: dict[str, Line2D]) -> None:
    """Adds a legend above the charts. The rows' remarks become numbered footnotes below them."""
    footnotes = list(dict.fromkeys(filter(None, map(remarks, rows))))
    labels = list(more)
    for row in rows:
        mark = f" [{footnotes.index(remarks(row)) + 1}]" if remarks(row) else ""
        labels.append(_shorten(row["algorithm"]) + mark)
    lines = [*more.values(), *(_style_line(Line2D([], []), summary, row) for row in rows)]
    characters = int(17 * figure.get_figwidth())  # About this many fit in a line of small print.
    columns = max(1, characters // (max(map(len, labels)) + 7))
    figure.legend(
        lines, labels, loc="outside upper center", ncols=columns, frameon=False, fontsize=8
    )
    small_print = " ".join(f"[{number}] {text}." for number, text in enumerate(footnotes, 1))
    figure.supxlabel(textwrap.fill(small_print, characters), color="#555555", fontsize=8)
    figure.set_figheight(figure.get_figheight() + 0.17 * (2 + len(labels) // columns))


def _shorten(name: str, most: int = 44) -> str:
    """Keeps the end of a long name, which is where `module:function` names differ."""
    return name if len(name) <= most else f"\N{HORIZONTAL ELLIPSIS}{name[1 - most :]}"


def _style_line(line: Line2D, summary: Summary, row: Row) -> Line2D:
    """Gives a line the colour, dashes and width of its row. Local results are thicker."""
    dashes = BASELINE_STYLES[row["algorithm"].split()[0]] if row["fixed"] else "-"
    width = 1 if row["stored"] or row["fixed"] else 2
    line.set(color=colours_of(summary)[row["algorithm"]], ls=dashes, lw=width)
    return line


def _label_rows(axes: Axes, rows: list[Row]) -> None:
    """Writes each row's name left of the axes, top to bottom, with its remarks in small print."""
    axes.set(yticks=[], ylim=(len(rows) - 0.5, -0.5))
    place = axes.get_yaxis_transform()
    write = partial(axes.annotate, xycoords=place, textcoords="offset points", ha="right")
    for height, row in enumerate(rows):
        weight = "normal" if row["stored"] or row["fixed"] else "bold"
        write(
            _shorten(row["algorithm"]), (0, height), (-6, 1 if remarks(row) else -3), weight=weight
        )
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
    labels = [textwrap.fill(_shorten(name, 36), 10) for name in columns]
    axes.set_xticks(range(len(columns)), labels, size=8)
    axes.set_ylim(len(cells) - 0.5, -0.5)
    axes.tick_params(length=0, labeltop=True, labelbottom=False)
    axes.spines[:].set_visible(False)
