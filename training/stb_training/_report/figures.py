"""Figures for a paper. Scores span orders of magnitude, so they are on log scales."""

from __future__ import annotations

import io
import textwrap
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib import rc_context
from matplotlib.axes import Axes
from matplotlib.colors import LogNorm, Normalize
from matplotlib.figure import Figure
from matplotlib.layout_engine import ConstrainedLayoutEngine
from matplotlib.lines import Line2D
from matplotlib.ticker import FuncFormatter, NullFormatter, PercentFormatter

from stb_env._support.storage import atomic_file
from stb_training._report.charts import (
    LOWEST_DRAWN,
    PERFECT_COLOUR,
    colours_of,
    draw_curves,
    draw_distributions,
)
from stb_training._report.ranking import Row, remarks
from stb_training._runs.plot import BASELINE_STYLES

Draw = Callable[[Axes, Row, str], None]

_MOST_COMPARED = 20  # the best rows; the CSV has every pair
_UNDATED: dict[str, Any] = {"svg": {"Date": None}, "pdf": {"CreationDate": None}, "png": {}}
_PLAIN = FuncFormatter(lambda number, _: f"{number:g}")


@contextmanager
def style() -> Iterator[None]:
    """Names stay text, fonts are of the kind that publishers take, and equal results look alike."""
    text = {"text.parse_math": False, "text.usetex": False, "font.size": 9}
    files = {"svg.hashsalt": "stb", "svg.fonttype": "none", "pdf.fonttype": 42}
    with rc_context(text | files), warnings.catch_warnings():  # type: ignore[arg-type]
        warnings.filterwarnings("ignore", "Glyph .* missing")
        yield


def as_bytes(figure: Figure, kind: str) -> bytes:
    file = io.BytesIO()
    figure.savefig(file, format=kind, metadata=_UNDATED[kind], dpi=150)
    figure.set_layout_engine("none")  # it is settled, and costs as much as the drawing
    return file.getvalue()


def write_all(summary: Row, folder: Path) -> dict[str, bytes]:
    """Writes each figure as PDF and SVG, and the scorecard as PNG too. Returns the SVGs by name."""
    makers: dict[str, Callable[[Row], Figure]] = {
        "scorecard": scorecard,
        "improvement": improvement,
        "profiles": profiles,
        "curves": partial(panels, draw_curves),
        "distributions": partial(panels, draw_distributions),
    }
    folder.mkdir(exist_ok=True)
    pictures = {}
    with style():
        for name, make in makers.items() if summary["games"] else ():
            figure = make(summary)
            # The first one settles the layout, and a PNG's text is the widest.
            for kind in (*["png"] * (name == "scorecard"), "pdf", "svg"):
                with atomic_file(folder / f"{name}.{kind}") as file:
                    file.write(picture := as_bytes(figure, kind))
                if kind == "svg":
                    pictures[name] = picture
    return pictures


def scorecard(summary: Row) -> Figure:
    """Each algorithm's score over all games with its interval, and its score on each game."""
    rows, games = [row for row in summary["ranking"] if row["final"]], list(summary["games"])
    width = max(2.0, 0.66 * len(games))
    figure = _figure(5.6 + width, 1.3 + 0.42 * len(rows))
    overall, by_game = figure.subplots(1, 2, width_ratios=(3.2, width))
    colours = colours_of(summary)
    for height, row in enumerate(rows):
        score, colour = row["final"], colours[row["algorithm"]]
        overall.plot(max(score["iqm"], LOWEST_DRAWN), height, "o", color=colour)
        if score["low"] is not None:
            ends = np.maximum([score["low"], score["high"]], LOWEST_DRAWN)
            overall.plot(ends, [height, height], color=colour, lw=2)
    _log_scores(overall, "scaled regret over all games, 95% interval")
    # An interval that reaches 0 runs off the edge, rather than squeeze all the others.
    best = min(row["final"]["iqm"] for row in rows)
    overall.set_xlim(left=max(overall.get_xlim()[0], best / 10))
    overall.set_ylim(len(rows) - 0.5, -0.5)
    _name_rows(overall, rows)
    version = f" v{summary['version']}" if summary["version"] else ""
    overall.set_title(f"{_name(summary['suite'])}{version}\nperfect play 0, random play 1", size=9)
    finals = [[row["by_game"][game]["final"] or {"iqm": np.nan} for game in games] for row in rows]
    cells = np.array([[score["iqm"] for score in row] for row in finals])
    _heatmap(by_game, cells, games, "YlGnBu_r", LogNorm(1e-3, 1, clip=True))
    by_game.set(yticks=[], xlabel="on each game; darker is better")
    return figure


def improvement(summary: Row) -> Figure:
    rows = [row for row in summary["ranking"] if row["rank"]][:_MOST_COMPARED]
    figure = _figure(3.6 + 0.72 * len(rows), 1.4 + 0.42 * len(rows))
    axes, chances = figure.subplots(), summary["improvement"]
    names = [row["algorithm"] for row in rows]
    cells = np.array([[chances[name][other] for other in names] for name in names])
    np.fill_diagonal(cells, np.nan)
    columns = [name.rpartition(":")[2] or name for name in names]  # a module would not fit
    _heatmap(axes, cells, columns, "RdBu", Normalize(0, 1))
    _name_rows(axes, rows)
    axes.set_xlabel("probability that a run of the row beats one of the column")
    return figure


def profiles(summary: Row) -> Figure:
    rows = [row for row in summary["ranking"] if row["rank"]]
    figure = _figure(9, max(3.6, 0.36 * len(rows)))
    axes, lines = figure.subplots(), _lines(summary, rows)
    every = []
    for row, line in zip(rows, lines, strict=True):
        scores = np.maximum(np.concatenate(list(row["scaled_regrets"].values())), LOWEST_DRAWN)
        weights = [1 / len(own) for own in row["scaled_regrets"].values() for _ in own]
        look: Any = {"ls": line.get_linestyle(), "lw": line.get_linewidth()}
        axes.ecdf(scores, weights, color=line.get_color(), **look)
        every += list(scores)
    _log_scores(axes, "scaled regret")
    axes.set(ylabel="runs with a lower scaled regret", xlim=(min(every) / 1.3, max(every) * 1.3))
    axes.yaxis.set_major_formatter(PercentFormatter(1))
    figure.legend(lines, list(map(_label, rows)), loc="outside right center", frameon=False)
    return figure


def panels(draw: Draw, summary: Row) -> Figure:
    """One chart a game, three abreast."""
    games = list(summary["games"])
    rows = [
        row
        for row in summary["ranking"]
        if draw is draw_curves or not (row["stored"] or row["fixed"])
    ]
    across, down = min(3, len(games)), -(-len(games) // 3)
    figure = _figure(max(6, 3.4 * across), 2.5 * down + 0.38 * (1 + len(rows) // max(2, across)))
    for index, game in enumerate(games):
        axes = figure.add_subplot(down, across, index + 1, title=_name(game))
        draw(axes, summary, game)
    lines, labels = _lines(summary, rows), list(map(_label, rows))
    if draw is draw_distributions:
        lines, labels = (
            [*lines, Line2D([], [], color=PERFECT_COLOUR, lw=8)],
            [*labels, "perfect play"],
        )
    if lines:
        figure.legend(
            lines, labels, loc="outside lower center", ncols=max(2, across), frameon=False
        )
    return figure


def chart(draw: Draw, summary: Row, game: str) -> bytes:
    """One game's chart for the page, whose legend is the page's own."""
    with style(), rc_context({"font.size": 10}):
        figure = Figure(figsize=(4.8, 3.2))
        draw(figure.add_axes((0.15, 0.15, 0.82, 0.82)), summary, game)
        return as_bytes(figure, "svg")


def _figure(width: float, height: float) -> Figure:
    # The padding leaves room for a viewer of SVG whose font is a little wider.
    return Figure(figsize=(width, height), layout=ConstrainedLayoutEngine(w_pad=0.1))


def _name(name: str, most: int = 44) -> str:
    return name if len(name) <= most else f"\N{HORIZONTAL ELLIPSIS}{name[1 - most :]}"


def _label(row: Row) -> str:
    return _name(row["algorithm"]) + (f"\n({said})" if (said := remarks(row)) else "")


def _lines(summary: Row, rows: list[Row]) -> list[Line2D]:
    colours = colours_of(summary)
    return [
        Line2D(
            [],
            [],
            color=colours[row["algorithm"]],
            ls=BASELINE_STYLES[row["algorithm"].split()[0]] if row["fixed"] else "-",
            lw=1 if row["stored"] or row["fixed"] else 2,
        )
        for row in rows
    ]


def _name_rows(axes: Axes, rows: list[Row]) -> None:
    axes.set_yticks([])
    place: dict[str, Any] = {"xycoords": axes.get_yaxis_transform(), "textcoords": "offset points"}
    for height, row in enumerate(rows):
        said, weight = remarks(row), "normal" if row["stored"] or row["fixed"] else "bold"
        name, at = _name(row["algorithm"]), (0, height)
        axes.annotate(name, at, (-6, 1 if said else -3), ha="right", weight=weight, **place)
        axes.annotate(said, at, (-6, -8), ha="right", size=7, color="#555555", **place)


def _log_scores(axes: Axes, label: str) -> None:
    axes.set(xscale="log", xlabel=label)
    low, high = axes.get_xlim()
    minor = FuncFormatter(lambda x, _: f"{x:g}" if f"{x:e}"[0] in "25" else "")
    axes.xaxis.set_major_formatter(_PLAIN)
    axes.xaxis.set_minor_formatter(minor if high < 100 * low else NullFormatter())
    axes.grid(color="#e6e6e6")
    axes.spines[["top", "right"]].set_visible(False)


def _heatmap(axes: Axes, cells: Any, columns: list[str], colours: str, norm: Normalize) -> None:
    shown = np.ma.masked_invalid(np.maximum(cells, LOWEST_DRAWN))
    mesh = axes.pcolormesh(
        *(np.arange(size + 1) - 0.5 for size in cells.shape[::-1]),
        shown,
        cmap=colours,
        norm=norm,
        edgecolors="white",
    )
    dark = mesh.to_rgba(shown)[..., :3] @ [0.3, 0.59, 0.11] < 0.5
    for (row, column), cell in np.ndenumerate(cells):
        if np.isfinite(cell):
            text = np.format_float_positional(round(cell, 4), 2, fractional=False, trim="-")
            colour = "white" if dark[row, column] else "black"
            axes.text(column, row, text, ha="center", va="center", color=colour, in_layout=False)
    labels = [textwrap.fill(_name(name, 36), 10) for name in columns]
    axes.set_xticks(range(len(columns)), labels, size=8)
    axes.set_ylim(len(cells) - 0.5, -0.5)
    axes.tick_params(length=0, labeltop=True, labelbottom=False)
    axes.spines[:].set_visible(False)
