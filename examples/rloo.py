"""RLOO, a policy gradient with no critic, in plain torch (Ahmadian et al., 2024).

Episodes are played in groups that start from the same seed, as a language model answers one prompt
several times. An episode's advantage is its return minus the mean return of the rest of its group.

From the root of the clone:

    stb benchmark core --algorithm examples.rloo:rloo
"""

import numpy as np
import torch
from torch import nn


class Policy(nn.Module):
    def __init__(self, inputs: int, actions: int) -> None:
        super().__init__()
        hidden = nn.Linear(inputs, 128), nn.ReLU(), nn.Linear(128, 128), nn.ReLU()
        self.network = nn.Sequential(*hidden, nn.Linear(128, actions))

    def log_probs(self, observations: np.ndarray, masks: np.ndarray) -> torch.Tensor:
        logits = self.network(torch.as_tensor(observations))
        return logits.masked_fill(torch.as_tensor(masks == 0), -1e9).log_softmax(dim=1)

    @torch.no_grad()
    def forward(self, observations: np.ndarray, masks: np.ndarray) -> np.ndarray:
        """The greedy actions, which are what the benchmark grades."""
        return self.log_probs(observations, masks).argmax(dim=1).numpy()


@torch.no_grad()
def play(policy: Policy, envs: list, seeds: list[int], generator: np.random.Generator) -> tuple:
    """Plays one episode in each environment.

    Returns the episodes' returns, and each step's episode number, observation, mask and action.
    """
    running = {number: env.reset(seed=seeds[number]) for number, env in enumerate(envs)}
    returns = np.zeros(len(envs))
    history = []
    while running:
        numbers = list(running)
        observations = np.array([observation for observation, _ in running.values()])
        masks = np.array([info["action_mask"] for _, info in running.values()])
        cumulative = policy.log_probs(observations, masks).exp().numpy().cumsum(axis=1)
        draws = generator.random((len(numbers), 1)) * cumulative[:, -1:]
        actions = (cumulative > draws).argmax(axis=1)
        history.append((numbers, observations, masks, actions))
        running = {}
        for number, action in zip(numbers, actions.tolist(), strict=True):
            observation, reward, terminated, truncated, info = envs[number].step(action)
            returns[number] += reward
            if not (terminated or truncated):
                running[number] = observation, info
    return returns, *map(np.concatenate, zip(*history, strict=True))


def rloo(
    make_env,
    steps: int,
    seed: int,
    checkpoint,
    groups: int = 32,
    group_size: int = 4,
    learning_rate: float = 3e-3,
    entropy_weight: float = 0.05,
) -> Policy:
    torch.manual_seed(seed)
    generator = np.random.default_rng(seed)
    envs = [make_env() for _ in range(groups * group_size)]
    policy = Policy(envs[0].observation_space.shape[0], int(envs[0].action_space.n))
    optimizer = torch.optim.Adam(policy.parameters(), lr=learning_rate)
    checkpoint.watch(policy)  # the benchmark grades it as it changes

    taken = 0
    while taken < steps:
        seeds = generator.integers(2**63, size=groups).repeat(group_size).tolist()
        returns, episodes, observations, masks, actions = play(policy, envs, seeds, generator)

        returns = returns.reshape(groups, group_size)
        others = (returns.sum(axis=1, keepdims=True) - returns) / (group_size - 1)
        advantages = (returns - others).ravel()
        # One factor for the whole batch, so that one entropy weight suits every game's rewards.
        advantages /= advantages.std() + 1e-8

        log_probs = policy.log_probs(observations, masks)
        chosen = log_probs[np.arange(len(actions)), actions]
        entropy = -(log_probs.exp() * log_probs).sum(dim=1)
        loss = -(torch.as_tensor(advantages[episodes]) * chosen + entropy_weight * entropy).mean()
        optimizer.zero_grad()
        loss.backward()
        optimizer.param_groups[0]["lr"] = learning_rate * (1 - taken / steps)
        optimizer.step()
        taken += len(actions)
    return policy
