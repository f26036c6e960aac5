"""Importance sampling and doubly robust estimates from a dataset, against the exact value.

python examples/off_policy_evaluation.py estimates.png
"""

import os
import sys
import tempfile

import matplotlib.pyplot as plt
import minari
import numpy as np
from matplotlib import ticker

import stb_env
from stb_training import dataset

GAME = stb_env.Game("ShutTheBox-v0", points=[7, 1, 18, 3, 14, 5, 16, 2, 9])
EPISODES, SIZES, RESAMPLES = 2000, (10, 30, 100, 300), 1000

with tempfile.TemporaryDirectory() as os.environ["MINARI_DATASETS_PATH"]:
    made = dataset("optimal", GAME, episodes=EPISODES, error_rate=0.25)
    episodes = list(minari.load_dataset(made["dataset_id"]))

target = stb_env.ground_truth("optimal", GAME)
# The doubly robust estimate needs a model, which may be wrong. This one has the Q-values of
# random play, not of the target.
model_q = np.where(target.masks, stb_env.ground_truth("random", GAME).q_values, 0)
model_v = (target.probabilities * model_q).sum(axis=1)

by_episode = []
for episode in episodes:
    rows, actions = target.index(episode.observations[:-1]), episode.actions
    ratios = target.probabilities[rows, actions] / episode.infos["action_probability"][:-1]
    weights, values = ratios.cumprod(), model_v[rows]
    errors = episode.rewards + np.append(values[1:], 0) - model_q[rows, actions]
    by_episode.append((weights[-1], weights @ episode.rewards, values[0], weights @ errors))
weight, weighted_return, direct, correction = np.array(by_episode).T


def estimates(chosen: np.ndarray) -> dict[str, np.ndarray]:
    """For each row of episode numbers."""
    importance, mean_weight = weighted_return[chosen].mean(axis=-1), weight[chosen].mean(axis=-1)
    return {
        "importance sampling": importance,
        "weighted importance sampling": importance / np.maximum(mean_weight, 1e-12),
        "the model alone": direct[chosen].mean(axis=-1),
        "doubly robust": (direct + correction)[chosen].mean(axis=-1),
    }


print(f"{'exact value':30} {target.value:7.2f}")
for name, estimate in estimates(np.arange(EPISODES)).items():
    print(f"{name:30} {estimate:7.2f}")

if len(sys.argv) > 1:
    generator = np.random.default_rng(0)
    by_size = [estimates(generator.integers(EPISODES, size=(RESAMPLES, n))) for n in SIZES]
    figure, axis = plt.subplots(figsize=(6.4, 3.6), layout="constrained")
    for name, marker in zip(by_size[0], "os^D", strict=True):
        rmse = [np.sqrt(np.mean((each[name] - target.value) ** 2)) for each in by_size]
        axis.loglog(SIZES, rmse, marker=marker, label=name)
    axis.set(xlabel="episodes", ylabel="RMSE against the exact value, in points")
    axis.set_xticks(SIZES, map(str, SIZES))
    axis.yaxis.set_major_locator(ticker.LogLocator(subs=(1, 2, 5)))
    axis.yaxis.set_major_formatter("{x:g}")
    axis.minorticks_off()
    axis.spines[["top", "right"]].set_visible(False)
    figure.legend(loc="outside upper center", ncols=2, frameon=False)
    figure.savefig(sys.argv[1], dpi=120)
