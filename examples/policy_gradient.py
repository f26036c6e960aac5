"""The exact policy gradient, and the bias and variance of its usual estimators.

python examples/policy_gradient.py gradient.png
"""

import sys

import gymnasium as gym
import matplotlib.pyplot as plt
import numpy as np
import torch

import stb_env

GAME = stb_env.Game("ShutTheBox-v0", tiles=9)
BATCH, BATCHES, GROUP = 64, 400, 8
LAMBDAS = (0.0, 0.5, 0.8, 0.95, 1.0)

model = stb_env.Model(GAME)
shape = model.observation_space.shape[0], int(model.action_space.n)
weights = 0.3 * torch.randn(shape, dtype=torch.float64, generator=torch.Generator().manual_seed(0))
weights.requires_grad_()


def policy(observations: np.ndarray, masks: np.ndarray) -> torch.Tensor:
    logits = torch.as_tensor(observations).double() @ weights
    return logits.masked_fill(~torch.as_tensor(masks), -torch.inf).softmax(dim=1)


# The policy gradient theorem, summed over every decision of the game.
truth = stb_env.ground_truth(policy, GAME)
worth = torch.as_tensor(truth.visits[:, None] * truth.advantages)
(exact,) = torch.autograd.grad((policy(truth.observations, truth.masks) * worth).sum(), weights)
exact = exact.numpy().ravel()

# A critic with a realistic error: the best linear fit to the exact values.
root = np.sqrt(truth.visits)
fit = np.linalg.lstsq(truth.observations * root[:, None], truth.values * root)[0]
critic = truth.observations @ fit

# Whole episodes, as arrays [time, episode]. Those of a group share their dice.
episodes, generator = BATCH * BATCHES, np.random.default_rng(0)
envs = gym.make_vec(GAME.id, episodes, autoreset_mode="Disabled", **GAME.keywords())


def play(seeds: np.ndarray) -> list[np.ndarray]:
    observations, _ = envs.reset(seed=seeds.tolist())
    history, live = [], np.ones(episodes, bool)
    while live.any():
        rows = np.zeros(episodes, int)
        rows[live] = truth.index(observations[live])
        actions = (truth.probabilities[rows].cumsum(1) > generator.random((episodes, 1))).argmax(1)
        observations, rewards, terminated, _, _ = envs.step(actions)
        history.append((rows, actions, rewards * live, live))
        live = live & ~terminated
    return [np.array(column) for column in zip(*history, strict=True)]


def errors(played: list[np.ndarray], advantages: np.ndarray) -> tuple[float, float]:
    """The squared bias and the variance of a batch's estimate, over the gradient's squared norm."""
    rows, actions, _, live = (column.reshape(-1, BATCHES, BATCH) for column in played)
    scores = np.eye(shape[1])[actions] - truth.probabilities[rows]
    scores *= (advantages.reshape(live.shape) * live / BATCH)[..., None]
    estimates = np.einsum("tbed,tbea->bda", truth.observations[rows], scores, optimize=True)
    estimates = estimates.reshape(BATCHES, -1)
    variance = estimates.var(axis=0, ddof=1).sum()
    bias = ((estimates.mean(axis=0) - exact) ** 2).sum() - variance / BATCHES  # less its own noise
    return bias / (exact @ exact), variance / (exact @ exact)


def gae(played: list[np.ndarray], trace: float) -> np.ndarray:
    rows, _, rewards, live = played
    values = critic[rows] * live
    advantages = rewards - values
    for t in reversed(range(len(rows) - 1)):
        advantages[t] += values[t + 1] + trace * advantages[t + 1]
    return advantages


alone, grouped = play(np.arange(episodes)), play(np.arange(episodes) // GROUP)
returns = grouped[2].sum(axis=0).reshape(-1, GROUP)
above_group = (returns - returns.mean(axis=1, keepdims=True)).ravel()
results = {
    "REINFORCE": errors(alone, alone[2].sum(axis=0) * alone[3]),
    f"group mean, {GROUP} on the same dice": errors(grouped, above_group * grouped[3]),
    **{f"GAE, lambda {trace:g}": errors(alone, gae(alone, trace)) for trace in LAMBDAS[::-1]},
    "exact advantages": errors(alone, truth.advantages[alone[0], alone[1]]),
}
print(f"the critic's RMSE: {truth.critic_error(critic).rmse:.2f}")
for name, (bias, variance) in results.items():
    print(f"{name:32} squared bias {bias:7.3f}   variance {variance:6.2f}")

if len(sys.argv) > 1:
    figure, axes = plt.subplots(1, 2, figsize=(8, 3.2), sharey=True, layout="constrained")
    columns = zip(*results.values(), strict=True)
    for axis, title, column in zip(axes, ("squared bias", "variance"), columns, strict=True):
        bars = axis.barh(list(results), np.maximum(column, 0), color="#4477aa")
        axis.bar_label(bars, fmt="%.3g" if title == "variance" else "%.3f", padding=3)
        axis.set(title=title, xlim=(0, 1.18 * max(column)))
        axis.spines[["top", "right"]].set_visible(False)
    axes[0].invert_yaxis()
    figure.supxlabel(
        f"of {BATCH} episodes' estimate, over the exact gradient's squared norm", size=10
    )
    figure.savefig(sys.argv[1], dpi=120)
