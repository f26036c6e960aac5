"""The report as one HTML page that needs nothing else. The template escapes all text."""

from __future__ import annotations

import math
import re
from collections import Counter
from collections.abc import Iterator
from functools import partial
from statistics import median

import jinja2

import stb_env
from stb_training._report import charts
from stb_training._report.scores import short
from stb_training._report.summary import Row
from stb_training._runs.config import game_of
from stb_training._runs.plot import COLOURS

# Which of a die's nine cells have a pip, in reading order.
_PIPS = {1: "4", 2: "26", 3: "246", 4: "0268", 5: "02468", 6: "023568"}


def page_of(summary: Row) -> str:
    templates = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__, "."),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    # A long module:function may wrap after its dots and colon.
    templates.filters.update(short=short, hue=_hue, pieces=partial(re.split, r"(?<=[.:])"))
    colours = {
        row["algorithm"]: COLOURS[rank]
        if rank < len(COLOURS)
        else f"#{rank * 0x3F1D67 % 0xC00000:06x}"
        for rank, row in enumerate(summary["leaderboard"])
    }
    sections = [_section(summary, name, colours) for name in summary["games"]]
    versions = {f"{name} {v}" for run in summary["runs"] for name, v in run["versions"].items()}
    return templates.get_template("page.html.jinja").render(
        summary, colours=colours, sections=sections, versions=versions, pips=_PIPS
    )


def _section(summary: Row, name: str, colours: dict[str, str]) -> Row:
    game = summary["games"][name]
    model = stb_env.Model(game_of(game))
    runs = {
        algorithm: own
        for algorithm in colours
        if (own := [r for r in summary["runs"] if (r["algorithm"], r["game"]) == (algorithm, name)])
    }
    by_colour = {colours[algorithm]: own for algorithm, own in runs.items()}
    return {
        "name": name,
        "game": game,
        "model": model,
        "tiles": partial(_tiles, model),
        "median_runs": [sorted(r, key=lambda r: r["regret"])[len(r) // 2] for r in runs.values()],
        "overestimation": {
            algorithm: median(found)
            for algorithm, own in runs.items()
            if (found := [r["overestimation"] for r in own if r["overestimation"] is not None])
        },
        "regret_chart": charts.regret_chart(game, by_colour),
        "distribution_chart": charts.distribution_chart(game, by_colour),
    }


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
