"""Charts of training runs: their learning curves, and where they lose against perfect play."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from contextlib import suppress
from itertools import product
from typing import Protocol

import gymnasium
import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import ListedColormap
from matplotlib.ticker import MaxNLocator, PercentFormatter

import stb_env
from stb_training.learners.config import game_of
from stb_training.runs.folder import Run
from stb_training.runs.plot import (
    BASELINE_COLOUR,
    BASELINE_STYLES,
    baseline_heights,
    draw_seeds,
    height_of,
    style_curve_axes,
)

BET_COLOURS = {"see": "#d9d9d9", "fold": "#d55e00", "raise": "#0072b2"}
_AXIS_LABELS = {
    "decision": "kind of decision",
    "open_tiles": "open tiles",
    "roll": "total of the roll (0 is none)",
    "totals": "total so far",
}
_MOST_TOTALS = 50  # along each side of a map of bets
_LOWEST_SHARE = 1e-6  # of the highest regret; a log scale cannot show 0


class _Group(Protocol):
    colour: str
    runs: list[Run]


def draw_curves(axes: Axes, groups: Sequence[_Group]) -> None:
    """Draws each group's median and range over seeds, with the fixed policies as levels."""
    first = groups[0].runs[0]
    key = "value" if first.result["regret"] is None else "regret"
    levels = baseline_heights(first.result)
    floor = _LOWEST_SHARE * (max(levels.values()) or 1) if key == "regret" else -np.inf
    for group in groups:
        curves = [np.array([(p["steps"], height_of(p)) for p in run.curve]) for run in group.runs]
        draw_seeds(axes, curves, group.colour, floor, band=True)
    for name, level in levels.items():
        style = BASELINE_STYLES[name]
        axes.axhline(max(level, floor), color=BASELINE_COLOUR, ls=style, lw=1, label=name)
    label = key if first.curve[0]["exact"] else f"estimated {key}"
    style_curve_axes(axes, label, logarithmic=key == "regret")
    axes.legend(fontsize=7, framealpha=0.8, handlelength=3.5)


def draw_parts(axes: Axes, name: str, parts: Mapping[str, float], colour: str) -> None:
    """Draws one split of the regret as bars or, for two totals, as a map."""
    shares = np.array(list(parts.values())) / sum(parts.values())
    if name != "decision":
        places = np.array([key.split(",") for key in parts], int)
    if name == "totals" and places.shape[1] == 2:
        edges = [
            np.linspace(t.min() - 0.5, t.max() + 0.5, min(np.ptp(t), 60) + 2) for t in places.T
        ]
        image = axes.hist2d(
            places[:, 0], places[:, 1], bins=edges, weights=shares, cmap="magma_r", rasterized=True
        )[3]
        axes.set(xlabel="own total", ylabel="opponent's total")
        axes.figure.colorbar(image, ax=axes, format=PercentFormatter(1), fraction=0.2, pad=0.03)
        return
    axes.bar(list(parts) if name == "decision" else places[:, 0], shares, color=colour)
    axes.set(xlabel=_AXIS_LABELS[name], ylabel="share of the regret")
    axes.yaxis.set_major_formatter(PercentFormatter(1, decimals=0))
    axes.yaxis.set_major_locator(MaxNLocator(6, steps=[1, 2, 5, 10]))
    if name != "decision":
        axes.xaxis.set_major_locator(MaxNLocator(12, integer=True))


def draw_bets(axes: Axes, run: Run, optimal: bool, facing_a_raise: bool) -> None:
    """Draws a bet for each pair of totals: the first of a game, or the reply to a first raise."""
    game = game_of(run.config)
    rules = game.keywords()
    seat = int(facing_a_raise)
    env = gymnasium.make(game.id, **rules, seat="all")
    stakes = [rules["ante"] + seat * rules["raise_size"], rules["ante"]]
    position = {"betting": True, "seat": seat, "stakes": stakes, "raises": seat}
    totals = range(0, rules["limit"], -(-rules["limit"] // _MOST_TOTALS))
    shown = {}
    for own, other in product(totals[1:], repeat=2):  # a total of 0 has won already
        with suppress(stb_env.StbError):  # the rules do not allow this position
            by_seat = [other, own] if seat else [own, other]
            shown[own, other] = env.reset(options=position | {"totals": by_seat})
    grid = np.full((len(totals), len(totals)), np.nan)
    if shown:
        observations = np.array([observation for observation, _ in shown.values()])
        masks = np.array([info["action_mask"] for _, info in shown.values()], np.bool_)
        actions = stb_env.as_policy("optimal" if optimal else run.policy, game)(observations, masks)
        names = stb_env.Model(game).action_names
        for (own, other), action in zip(shown, actions, strict=True):
            grid[other // totals.step, own // totals.step] = list(BET_COLOURS).index(names[action])
    colours = ListedColormap(list(BET_COLOURS.values()))
    axes.pcolormesh(totals, totals, grid, cmap=colours, vmin=-0.5, vmax=2.5, rasterized=True)
    axes.set(xlabel="own total", ylabel="opponent's total")
