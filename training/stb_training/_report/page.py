"""The report as one HTML page that needs nothing else. The template escapes all text."""

from __future__ import annotations

import base64
import math
import re
from collections import Counter
from collections.abc import Iterator, Mapping
from functools import partial
from statistics import median

import jinja2

import stb_env
from stb_training._report import charts
from stb_training._report.figures import chart
from stb_training._report.ranking import Row, legend, remarks
from stb_training._report.scores import short
from stb_training._runs.config import game_of

# Which of a die's nine cells have a pip, in reading order.
_PIPS = {1: "4", 2: "26", 3: "246", 4: "0268", 5: "02468", 6: "023568"}


def page_of(summary: Row, pictures: Mapping[str, bytes]) -> str:
    """`pictures` are the report's figures, as SVG."""
    templates = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__, "."),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.filters.update(short=short, hue=_hue, url=_url, remarks=remarks)
    # A long module:function may wrap after its dots and colon.
    templates.filters["pieces"] = partial(re.split, r"(?<=:)|(?<=\D\.)")
    return templates.get_template("page.html.jinja").render(
        summary,
        pictures=pictures,
        legend=legend(summary["ranking"]),
        colours=charts.colours_of(summary),
        sections=[_section(summary, name) for name in summary["games"]],
        medians={key: _medians(summary, key) for key in ("overestimation", "critic_rmse")},
        versions={f"{name} {v}" for run in summary["runs"] for name, v in run["versions"].items()},
        pips=_PIPS,
    )


def _section(summary: Row, name: str) -> Row:
    model, runs = stb_env.Model(game_of(summary["games"][name])), charts.runs_on(summary, name)
    return {
        "name": name,
        "game": summary["games"][name],
        "model": model,
        "tiles": partial(_tiles, model),
        "median_runs": [sorted(r, key=lambda r: r["regret"])[len(r) // 2] for r in runs.values()],
        "curves": chart(charts.draw_curves, summary, name),
        "distributions": chart(charts.draw_distributions, summary, name),
    }


def _medians(summary: Row, key: str) -> dict[str, dict[str, float]]:
    """By algorithm and game, over the seeds that have the figure."""
    medians: dict[str, dict[str, float]] = {}
    for game in summary["games"]:
        for algorithm, runs in charts.runs_on(summary, game).items():
            if found := [run[key] for run in runs if run[key] is not None]:
                medians.setdefault(algorithm, {})[game] = median(found)
    return medians


def _url(svg: bytes) -> str:
    return f"data:image/svg+xml;base64,{base64.b64encode(svg).decode()}"


def _hue(score: float) -> int:
    """From green at 0.001 to red at 1."""
    return round(130 * min(1.0, max(0.0, -math.log10(max(score, 1e-9)) / 3)))


def _tiles(
    model: stb_env.Model, open_tiles: list[int], action: int, mark: str
) -> Iterator[tuple[int, str]]:
    """Each tile with its class: shut, open, or `mark` for one that the action shuts."""
    left, shutting = Counter(open_tiles), Counter(model.moves[action])
    for tile in model.rules.tiles:
        yield tile, "shut" if left[tile] <= 0 else mark if left[tile] <= shutting[tile] else "open"
        left[tile] -= 1
