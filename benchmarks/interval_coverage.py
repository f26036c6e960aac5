"""How often the benchmark's 95% interval holds the true score, and the true difference.

    python benchmarks/interval_coverage.py [TRIALS]

Scores are simulated: games lie evenly on a log scale over a factor of 30, and seeds scatter
around them in four ways. A difference is between such scores and others, twice as large.
"""

import sys
from itertools import product

import numpy as np

from stb_training.benchmarking.report.statistics import aggregate, difference, interquartile_mean

SCATTER = {
    "normal": lambda draw, shape: np.abs(draw.normal(1, 0.15, shape)),
    "uniform": lambda draw, shape: draw.random(shape),
    "log-normal": lambda draw, shape: draw.lognormal(0, 1, shape),
    "1 in 5 fails": lambda draw, shape: (
        draw.lognormal(0, 0.2, shape) * np.where(draw.random(shape) < 0.2, 10, 1)
    ),
}


def holds(score, truth):
    return score["low"] <= truth <= score["high"]


def coverage(games, seeds, scatter, trials):
    draw, levels = np.random.default_rng(2), np.geomspace(1, 30, games)[:, None]
    truth = interquartile_mean((levels * scatter(draw, (games, 400_000))).ravel())
    held = [
        (holds(aggregate(own), truth), holds(difference(2 * own, other), truth))
        for own, other in levels * scatter(draw, (trials, 2, games, seeds))
    ]
    return np.mean(held, axis=0)


if __name__ == "__main__":
    trials = int(sys.argv[1]) if sys.argv[1:] else 1_000
    print(f"| games | seeds | {' | '.join(SCATTER)} |\n{'| --: ' * (2 + len(SCATTER))}|")
    for games, seeds in product((1, 9), (3, 5, 10)):
        found = (coverage(games, seeds, scatter, trials) for scatter in SCATTER.values())
        cells = " | ".join(f"{score:.0%}, {between:.0%}" for score, between in found)
        print(f"| {games} | {seeds} | {cells} |", flush=True)
