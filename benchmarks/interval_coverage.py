"""How often the benchmark's 95% interval holds the true interquartile mean.

    python benchmarks/interval_coverage.py [TRIALS]

Scores are simulated: games lie evenly on a log scale over a factor of 30, and seeds scatter
around them in four ways. The percentile bootstrap is given beside it, on the same scores.
"""

import sys

import numpy as np

from stb_training.benchmarking.report.scores import RESAMPLES, aggregate, interquartile_mean

SCATTER = {
    "normal": lambda draw, shape: np.abs(draw.normal(1, 0.15, shape)),
    "uniform": lambda draw, shape: draw.random(shape),
    "log-normal": lambda draw, shape: draw.lognormal(0, 1, shape),
    "1 in 5 fails": lambda draw, shape: (
        draw.lognormal(0, 0.2, shape) * np.where(draw.random(shape) < 0.2, 10, 1)
    ),
}


def percentile_bootstrap(scores, draw):
    draws = np.hstack([draw.choice(own, (RESAMPLES, len(own))) for own in scores])
    return np.quantile(interquartile_mean(draws), (0.025, 0.975))


def coverage(games, seeds, scatter, trials):
    draw, levels = np.random.default_rng(2), np.geomspace(1, 30, games)[:, None]
    truth = interquartile_mean((levels * scatter(draw, (games, 400_000))).ravel())
    held = []
    for scores in levels * scatter(draw, (trials, games, seeds)):
        ours, (low, high) = aggregate(scores), percentile_bootstrap(scores, draw)
        held.append((ours["low"] <= truth <= ours["high"], low <= truth <= high))
    return np.mean(held, axis=0)


if __name__ == "__main__":
    trials = int(sys.argv[1]) if sys.argv[1:] else 1_000
    print(f"| games | seeds | {' | '.join(SCATTER)} |\n{'| --: ' * (2 + len(SCATTER))}|")
    for games, seeds in ((1, 3), (1, 5), (1, 10), (6, 3), (9, 2), (9, 3), (9, 5), (9, 10)):
        found = (coverage(games, seeds, scatter, trials) for scatter in SCATTER.values())
        cells = " | ".join(f"{ours:.0%} ({other:.0%})" for ours, other in found)
        print(f"| {games} | {seeds} | {cells} |", flush=True)
