"""Your own algorithm in a benchmark: REINFORCE with a learnt baseline, in plain torch.

From the root of the clone:

    stb benchmark core --algorithm examples.my_algorithm:reinforce
    stb benchmark core --algorithm examples.my_algorithm:reinforce --set games=64 --set games=128
"""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import nn


def reinforce(
    make_env: Callable[..., Any],
    steps: int,
    seed: int,
    checkpoint: Any,
    games: int = 512,
    learning_rate: float = 3e-3,
) -> Callable[[np.ndarray, np.ndarray], np.ndarray]:
    torch.manual_seed(seed)
    envs = make_env(num_envs=games, autoreset_mode="SameStep")
    inputs, actions = envs.single_observation_space.shape[0], int(envs.single_action_space.n)
    # The last output is the baseline; the others are the actions' logits.
    network = nn.Sequential(
        nn.Linear(inputs, 128),
        nn.ReLU(),
        nn.Linear(128, 128),
        nn.ReLU(),
        nn.Linear(128, actions + 1),
    )
    optimizer = torch.optim.Adam(network.parameters(), lr=learning_rate)

    def forward(observations: np.ndarray, masks: np.ndarray) -> tuple[torch.Tensor, torch.Tensor]:
        outputs = network(torch.as_tensor(observations))
        return outputs[:, :-1].masked_fill(torch.as_tensor(masks == 0), -1e9), outputs[:, -1]

    @torch.no_grad()
    def policy(observations: np.ndarray, masks: np.ndarray) -> np.ndarray:
        return forward(observations, masks)[0].argmax(dim=1).numpy()

    checkpoint.watch(policy)  # the harness grades it as it changes
    observations, info = envs.reset()
    taken, scale = 0, 0.0
    while taken < steps:
        rollout = []
        for _ in range(min(8, -(-(steps - taken) // games))):
            logits, baseline = forward(observations, info["action_mask"])
            choices = torch.distributions.Categorical(logits=logits, validate_args=False)
            chosen = choices.sample()
            observations, rewards, terminated, truncated, info = envs.step(chosen.numpy())
            scale = max(scale, np.abs(rewards).max() / 4)
            outcome = torch.as_tensor(rewards), torch.as_tensor(terminated | truncated)
            rollout.append((choices.log_prob(chosen), choices.entropy(), baseline, *outcome))
            taken += games

        # Games that are still running count with the baseline's guess at their return.
        returns = forward(observations, info["action_mask"])[1].detach()
        loss = torch.zeros(())
        for log_prob, entropy, baseline, rewards, ended in reversed(rollout):
            returns = rewards / (scale or 1.0) + returns * ~ended
            advantage = returns - baseline
            loss += (advantage**2 - log_prob * advantage.detach() - 0.02 * entropy).mean()
        optimizer.zero_grad()
        loss.backward()
        optimizer.param_groups[0]["lr"] = learning_rate * max(0.0, 1 - taken / steps)
        optimizer.step()
    return policy
