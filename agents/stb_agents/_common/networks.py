"""The network that scores an action by the box it leaves, and the scaling of returns."""

from __future__ import annotations

import numpy as np
import torch
from stable_baselines3.common.torch_layers import create_mlp
from torch import nn

from stb_agents._common.agent import widths_of
from stb_env import Game, Model, afterstates
from stb_env._support.types import Array

STANDING_BINS = 8
_ROWS_IN_CACHE = 1024


class AfterstateNetwork(nn.Module):
    """`outputs` numbers for each distinct afterstate of a batch."""

    def __init__(
        self, game: Game, net_arch: list[int], activation: type[nn.Module], outputs: int = 1
    ) -> None:
        super().__init__()
        self.game = game
        observations, masks = (np.empty((0, width)) for width in widths_of(game))
        features = afterstates(observations, masks, game).features.shape[1]
        self._standing = features - len(game.rules.tiles) - Model(game).moves.count(())
        inputs = features + self._standing * STANDING_BINS
        self.layers = nn.Sequential(*create_mlp(inputs, outputs, net_arch, activation))
        for layer in self.layers:
            if isinstance(layer, nn.ReLU):
                layer.inplace = True
        self.register_buffer("_bins", torch.arange(STANDING_BINS), persistent=False)

    def forward(self, features: Array) -> torch.Tensor:
        bins = self.get_buffer("_bins")
        if len(features) > _ROWS_IN_CACHE and not torch.is_grad_enabled() and bins.is_cpu:
            parts = np.array_split(features, -(-len(features) // _ROWS_IN_CACHE))
            return torch.cat([self.forward(part) for part in parts])
        inputs = torch.as_tensor(features, device=bins.device)
        if self._standing:
            # Ramps over each part of the standing let the network bend sharply near a limit.
            ramps = (inputs[:, -self._standing :, None].abs() * STANDING_BINS - bins).clamp(0, 1)
            inputs = torch.cat([inputs, ramps.flatten(1)], dim=1)
        scores: torch.Tensor = self.layers(2 * inputs - 1)
        return scores

    def score(self, observations: Array, rows: Array, actions: Array) -> list[torch.Tensor]:
        """Each output, for each pair of a row and an action."""
        features, which, _, _ = afterstates(observations, (rows, actions), self.game)
        return [spread(output, which) for output in self(features).unbind(1)]


def spread(distinct: torch.Tensor, which: Array) -> torch.Tensor:
    return distinct.index_select(0, torch.as_tensor(which, device=distinct.device))


def to_numpy(tensor: torch.Tensor) -> Array:
    return tensor.detach().cpu().numpy()


class ReturnScale(nn.Module):
    """Networks learn `(return - offset) / scale`, fitted once to the first rewards seen.

    So the same settings serve returns of -150 and of 0 or 1.
    """

    offset: torch.Tensor
    scale: torch.Tensor

    def __init__(self) -> None:
        super().__init__()
        self.register_buffer("offset", torch.zeros((), dtype=torch.float64))
        self.register_buffer("scale", torch.zeros((), dtype=torch.float64))  # 0: not yet fitted

    def fit_once(self, rewards: Array, dones: Array, gamma: float) -> None:
        final = rewards[dones]
        if self.scale or len(final) < 2:
            return
        self.scale.fill_(float(np.ptp(final) or max(abs(final[0]), 1.0)) / 4)
        # Moving the last reward changes no choice, unless it is discounted.
        self.offset.fill_(float(final.mean()) if gamma == 1 else 0.0)

    def keep_as_is(self) -> None:
        self.scale.fill_(1.0)

    def shrink(self, rewards: Array, dones: Array) -> Array:
        return np.asarray((rewards - float(self.offset) * dones) / (float(self.scale) or 1.0))

    def restore(self, values: Array) -> Array:
        return values.astype(np.float64) * (float(self.scale) or 1.0) + float(self.offset)
