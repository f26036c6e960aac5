"""The bias and variance of the usual advantage estimators, against the exact policy gradient.

python examples/policy_gradient.py gradient.png
"""

import sys
from functools import partial

import matplotlib.pyplot as plt
import numpy as np

import stb_env
from stb_env import estimators

truth = stb_env.ground_truth("random", "ShutTheBox-v0", tiles=6, dense_reward=True)
poor_critic = truth.values + np.random.default_rng(0).normal(0, 1, len(truth.values))
measure = partial(truth.estimator_error, group_size=8, episodes=1_000_000)
errors = {
    "reward to go": measure(estimators.reward_to_go),
    "value baseline": measure(estimators.value_baseline),
    "GAE, lambda 0": measure(partial(estimators.gae, gae_lambda=0)),
    "GAE, lambda 0, poor critic": measure(
        partial(estimators.gae, gae_lambda=0), critic=poor_critic
    ),
    "RLOO": measure(estimators.rloo),
    "group mean": measure(estimators.group_mean),
    "GRPO": measure(estimators.grpo),
    "GRPO, length normalised": measure(estimators.grpo_length_normalised),
}
for name, error in errors.items():
    print(f"{name:27} {error}")

if len(sys.argv) > 1:
    figure, axes = plt.subplots(figsize=(7.5, 4), layout="constrained")
    for (name, error), marker in zip(errors.items(), "osD^v+Px", strict=True):
        angle, most, least = np.degrees(np.arccos([error.cosine, *error.cosine_interval]))
        spread = [[angle - least], [most - angle]]
        axes.errorbar(error.variance, angle, spread, fmt=marker, lw=1, label=name)
    axes.set(
        xscale="log", xlabel="variance", ylabel="bias: angle to the exact gradient, in degrees"
    )
    axes.set_xticks([20, 50, 100, 200, 400], ["20", "50", "100", "200", "400"])
    axes.minorticks_off()
    figure.legend(loc="outside right center", frameon=False)
    figure.savefig(sys.argv[1], dpi=120)
