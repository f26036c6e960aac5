"""Makes the figure of generalisation.md, and prints its numbers.

python scripts/generalisation.py [--steps 5e4] [--seeds 2]
"""

import argparse
from functools import cache
from pathlib import Path

import numpy as np
import torch
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter

from stb_env import Evaluator, Game
from stb_training.learners.config import read_config
from stb_training.learners.loop import learner_for

LEVELS = (1, 10, 100, 1_000, 10_000)
GRADED = 200  # levels of each kind
AGENTS = {"plain MLP": "dqn-mlp-levels", "afterstates": "dqn-levels"}
CURVES = (("test levels", "#0072b2", "o-"), ("training levels", "#d55e00", "s--"))
FIGURE = Path(__file__).parents[1] / "docs" / "img" / "generalisation.png"


@cache
def evaluator(levels: range) -> Evaluator:
    return Evaluator("ShutTheBoxLevels-v0", levels=len(levels), start_level=levels.start)


def regret(policy: object, levels: range) -> float:
    return evaluator(levels[:GRADED]).evaluate(policy, mistakes=False).regret


def test_and_training_regret(name: str, levels: int, seed: int, steps: int) -> tuple[float, float]:
    own = {"levels": levels, "start_level": seed * max(LEVELS)}  # each seed has its own levels
    config = read_config(name, {"steps": steps, "seed": seed, **own})
    learner = learner_for(config)
    learner.learn(steps)
    return regret(learner.agent, Game.TEST_LEVELS), regret(learner.agent, config.game.levels.drawn)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=lambda text: int(float(text)), default=50_000)
    parser.add_argument("--seeds", type=int, default=2)
    arguments = parser.parse_args()
    torch.set_num_threads(1)

    figure = Figure(figsize=(9, 4.2), layout="constrained")
    panels = figure.subplots(1, len(AGENTS), sharey=True)
    for axes, (title, config) in zip(panels, AGENTS.items(), strict=True):
        results = [
            [test_and_training_regret(config, levels, seed, arguments.steps) for levels in LEVELS]
            for seed in range(arguments.seeds)
        ]
        for (label, colour, style), regrets in zip(CURVES, np.moveaxis(results, 2, 0), strict=True):
            medians = np.median(regrets, axis=0)
            axes.plot(LEVELS, medians, style, color=colour, label=label)
            axes.fill_between(
                LEVELS, regrets.min(0), regrets.max(0), color=colour, alpha=0.15, lw=0
            )
            print(f"| {title}, {label} | {' | '.join(f'{median:.2f}' for median in medians)} |")
        for name, style in (("random", ":"), ("fewest-tiles", "--")):
            height = regret(name, Game.TEST_LEVELS)
            axes.axhline(height, color="#555555", ls=style, lw=1, label=f"{name}, test levels")
        axes.set(title=f"DQN, {title}", xlabel="training levels", xscale="log", yscale="log")
        for axis in (axes.xaxis, axes.yaxis):
            axis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:,g}"))
        axes.grid(color="#e6e6e6")
        axes.spines[["top", "right"]].set_visible(False)
    panels[0].set_ylabel(f"exact regret after {arguments.steps:,} steps")
    figure.legend(
        *panels[0].get_legend_handles_labels(), loc="outside lower center", ncols=4, frameon=False
    )
    figure.savefig(FIGURE, dpi=130)


if __name__ == "__main__":
    main()
