"""An agent's greedy policy in tensor operations alone, which torch can trace and export."""

import copy
from typing import Any

import numpy as np
import torch
from torch import nn

from stb_agents.common.networks import AfterstatePolicy
from stb_agents.common.sb3_learner import Sb3Agent
from stb_env import Game, Model, StbError
from stb_env.utils.checks import short_repr


def to_torch(agent: object) -> nn.Module:
    """Returns a copy of a PPO or DQN agent that `torch.export` and `torch.jit.trace` accept.

    Args:
        agent: from `stb_agents.load` or from a training run.

    Returns:
        A module on the CPU that maps float32 observations `[N, D]` and bool masks `[N, A]` to the
        greedy actions, int64 `[N]`.

    Raises:
        StbError: for anything but a PPO or DQN agent.

    Examples:
        >>> import gymnasium as gym
        >>> import stb_agents
        >>> import torch
        >>> module = stb_agents.to_torch(stb_agents.load("dqn"))
        >>> observation, info = gym.make("ShutTheBox-v0").reset(options={"roll": 2})
        >>> module(torch.tensor(observation[None]), torch.tensor(info["action_mask"][None] == 1))
        tensor([1])
    """
    if not isinstance(agent, Sb3Agent):
        raise StbError(
            f"{short_repr(agent)} is not a PPO or DQN agent of this package, so it has no network "
            "to export; any policy can be exported as a table, to a .csv file"
        )
    return _GreedyPolicy(copy.deepcopy(agent.model.policy), agent.game).cpu().eval()


class _GreedyPolicy(nn.Module):
    def __init__(self, policy: Any, game: Game) -> None:
        super().__init__()
        self.policy = policy
        self.afterstates = _Afterstates(game) if isinstance(policy, AfterstatePolicy) else None

    def forward(self, observations: torch.Tensor, masks: torch.Tensor) -> torch.Tensor:
        policy = self.policy
        if self.afterstates is not None:
            rows, actions = masks.nonzero().unbind(1)
            legal_scores = policy.score_features(self.afterstates(observations[rows], actions))
            scores = observations.new_zeros(masks.shape).index_put((rows, actions), legal_scores)
        elif hasattr(policy, "q_net"):
            scores = policy.q_net(observations)
        else:
            scores = policy.action_net(policy.mlp_extractor.forward_actor(observations))
        return torch.where(masks, scores, -torch.inf).argmax(dim=1)


class _Afterstates(nn.Module):
    """Computes the features of `stb_env.afterstates`, whose compiled code cannot be exported."""

    equal_tiles: torch.Tensor
    copies_needed: torch.Tensor
    flags: torch.Tensor

    def __init__(self, game: Game) -> None:
        super().__init__()
        model = Model(game)
        tiles = game.rules.tiles
        layout = model.observation_layout
        turn_parts = layout.keys() & {"tiles", "roll", "faces", "choosing_dice"}
        self._first_standing = max(layout[name].stop for name in turn_parts)
        self._tile_count = len(tiles)
        self._has_levels = game.levels is not None
        # Of equal tiles the last shuts first. So the n-th stays open if, before the move, at least
        # n more copies were open than the move shuts.
        places = [tiles[: index + 1].count(tile) for index, tile in enumerate(tiles)]
        shut = np.array([[move.count(tile) for tile in tiles] for move in model.moves])
        no_moves = [action for action, move in enumerate(model.moves) if not move]
        tables = {
            "equal_tiles": np.equal.outer(tiles, tiles),
            "copies_needed": shut + places,
            "flags": np.equal.outer(np.arange(len(model.moves)), no_moves),
        }
        for name, table in tables.items():
            self.register_buffer(name, torch.tensor(table, dtype=torch.float32))

    def forward(self, observations: torch.Tensor, actions: torch.Tensor) -> torch.Tensor:
        open_copies = observations[:, : self._tile_count] @ self.equal_tiles
        still_open = (open_copies >= self.copies_needed[actions]).float()
        standings = observations[:, self._first_standing :]
        if self._has_levels:  # a shut tile costs nothing, whatever its points
            standings = standings * still_open
        return torch.cat([still_open, self.flags[actions], standings], dim=1)
