"""Renders a report as one self-contained HTML page. The templates escape all text."""

import base64
import math
import re
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from functools import partial

import jinja2
import numpy as np
from matplotlib import rc_context
from matplotlib.figure import Figure

from stb_env import Model
from stb_training.benchmarking.report import charts, figures, ranking
from stb_training.benchmarking.report.scores import short
from stb_training.benchmarking.report.summary_types import Summary
from stb_training.learners.config import game_of


def render(template: str, **values: object) -> str:
    """Fills in one of the templates in this folder."""
    templates = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__, "."),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.filters.update(short=short, hue=_hue, url=_data_url, median=np.median)
    # A long `module:function` name may wrap after its dots and its colon.
    templates.filters["pieces"] = partial(re.split, r"(?<=:)|(?<=\D\.)")
    templates.globals.update(chart=_chart, tiles=_tiles, charts=charts, ranking=ranking)
    return templates.get_template(template).render(values)


def benchmark_page(summary: Summary, pictures: Mapping[str, bytes]) -> str:
    """Returns a benchmark's page. `pictures` are its figures, as SVG."""
    models = {name: Model(game_of(game)) for name, game in summary["games"].items()}
    versions = {f"{name} {v}" for run in summary["runs"] for name, v in run["versions"].items()}
    values = {"pictures": pictures, "models": models, "versions": versions}
    return render("benchmark.html.jinja", summary=summary, **values)


def _chart(draw: Callable[..., None], *arguments: object) -> bytes:
    """Calls `draw(axes, *arguments)`, and returns the chart as SVG. Its legend is in the HTML."""
    with figures.style(), rc_context({"font.size": 10}):
        figure = Figure(figsize=(4.8, 3.2))
        draw(figure.add_axes((0.19, 0.15, 0.78, 0.82)), *arguments)
        return figures.as_bytes(figure, "svg")


def _data_url(svg: bytes) -> str:
    return f"data:image/svg+xml;base64,{base64.b64encode(svg).decode()}"


def _hue(score: float) -> int:
    """Maps a scaled regret to a hue, from green at 0.001 to red at 1."""
    return round(130 * min(1.0, max(0.0, -math.log10(max(score, 1e-9)) / 3)))


def _tiles(model: Model, box: list[int], action: int, mark: str) -> Iterator[tuple[int, str]]:
    """Yields each tile with its CSS class: shut, open, or `mark` if the action shuts it."""
    left = Counter(box)
    in_move = Counter(model.moves[action])
    for tile in model.rules.tiles:
        yield tile, "shut" if left[tile] <= 0 else mark if left[tile] <= in_move[tile] else "open"
        left[tile] -= 1
