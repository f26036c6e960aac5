"""Your own algorithm, checked and benchmarked: REINFORCE with a learnt baseline, in plain torch.

From the root of the clone:

    stb check examples.my_algorithm:reinforce
    stb benchmark core --algorithm examples.my_algorithm:reinforce
    stb benchmark core --algorithm examples.my_algorithm:reinforce --set games=64 --set games=128
"""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import nn

ROLLOUT = 8


class Policy(nn.Module):
    """One network: the last output is the baseline, and the others are the actions' logits."""

    def __init__(self, inputs: int, actions: int, gamma: float) -> None:
        super().__init__()
        hidden = nn.Linear(inputs, 128), nn.ReLU(), nn.Linear(128, 128), nn.ReLU()
        self.network = nn.Sequential(*hidden, nn.Linear(128, actions + 1))
        self.gamma = gamma  # the benchmark holds `values` against the truth at this discount
        self.scale = 0.0  # of the rewards, so that the baseline's output stays small

    def logits(self, outputs: torch.Tensor, masks: np.ndarray) -> torch.Tensor:
        return outputs[:, :-1].masked_fill(torch.as_tensor(masks == 0), -1e9)

    @torch.no_grad()
    def forward(self, observations: np.ndarray, masks: np.ndarray) -> np.ndarray:
        outputs = self.network(torch.as_tensor(observations))
        return self.logits(outputs, masks).argmax(dim=1).numpy()

    @torch.no_grad()
    def values(self, observations: np.ndarray, masks: Any = None) -> torch.Tensor:
        """In units of reward. A policy that has this gets its critic checked too."""
        return self.network(torch.as_tensor(observations))[:, -1] * self.scale


def reinforce(
    make_env: Callable[..., Any],
    steps: int,
    seed: int,
    checkpoint: Any,
    gamma: float = 1.0,
    games: int = 128,
    learning_rate: float = 3e-3,
) -> Policy:
    torch.manual_seed(seed)
    envs = make_env(num_envs=games, autoreset_mode="SameStep")
    policy = Policy(envs.single_observation_space.shape[0], int(envs.single_action_space.n), gamma)
    optimizer = torch.optim.Adam(policy.parameters(), lr=learning_rate)
    checkpoint.watch(policy)  # the harness grades it as it changes

    observations, info = envs.reset()
    for taken in range(0, steps, ROLLOUT * games):
        rollout = []
        for _ in range(ROLLOUT):
            outputs = policy.network(torch.as_tensor(observations))
            logits = policy.logits(outputs, info["action_mask"])
            choices = torch.distributions.Categorical(logits=logits, validate_args=False)
            chosen = choices.sample()
            observations, rewards, terminated, truncated, info = envs.step(chosen.numpy())
            policy.scale = max(policy.scale, float(np.abs(rewards).max()) / 4)
            rewards, done = torch.tensor(rewards), torch.tensor(terminated | truncated)
            if truncated.any():  # a time limit stops the episode, but its future has a value
                rewards[truncated] += gamma * policy.values(np.stack(info["final_obs"][truncated]))
            rollout.append((choices.log_prob(chosen), choices.entropy(), outputs, rewards, done))

        # Games that are still running count with the baseline's guess at their return.
        returns, loss = policy.values(observations), torch.zeros(())
        for log_prob, entropy, outputs, rewards, done in reversed(rollout):
            returns = rewards + gamma * returns * ~done
            advantage = returns / (policy.scale or 1.0) - outputs[:, -1]
            loss += (advantage**2 - log_prob * advantage.detach() - 0.02 * entropy).mean()
        optimizer.zero_grad()
        loss.backward()
        optimizer.param_groups[0]["lr"] = learning_rate * (1 - taken / steps)
        optimizer.step()
    return policy
