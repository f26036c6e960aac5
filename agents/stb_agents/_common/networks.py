"""The network that scores an action by the box it leaves, and the scaling of returns."""

from __future__ import annotations

from typing import Any, Self

import numpy as np
import torch
from stable_baselines3.common.policies import BasePolicy
from stable_baselines3.common.torch_layers import FlattenExtractor, create_mlp
from torch import nn

from stb_agents._common.agent import widths_of
from stb_agents._common.observations import Observations, each
from stb_env import Game, Model, StbError, afterstates
from stb_env._support.types import Array

STANDING_BINS = 8
NEEDS_MASK = (
    "predict needs action_masks=; SB3's own evaluate_policy and EvalCallback drop masks, so use "
    "stb_env.evaluate or the ones in sb3_contrib.common.maskable"
)
_ROWS_IN_CACHE = 1024


class AfterstatePolicy(BasePolicy):
    """Mixed into a policy that scores each action by the box it leaves."""

    def __init__(self, *args: Any, game: Game, **kwargs: Any) -> None:
        if kwargs.get("features_extractor_class", FlattenExtractor) is not FlattenExtractor:
            raise StbError(
                "AfterstatePolicy makes its own features, so it takes no features_extractor_class; "
                "use MlpPolicy"
            )
        self.game = game
        super().__init__(*args, **kwargs)

    def _get_constructor_parameters(self) -> dict[str, Any]:
        return super()._get_constructor_parameters() | {"game": self.game}


def refuse_export() -> None:
    if torch.jit.is_tracing() or torch.compiler.is_exporting():  # type: ignore[attr-defined,no-untyped-call]
        raise StbError(
            "AfterstatePolicy cannot be traced or exported to ONNX: it finds the boxes outside "
            "torch, so the graph would be a constant; train with MlpPolicy to export"
        )


class _SideBySide(nn.ModuleList):
    def forward(self, inputs: torch.Tensor) -> torch.Tensor:
        return torch.cat([network(inputs) for network in self], dim=1)


class AfterstateNetwork(nn.Module):
    """`outputs` numbers for each distinct afterstate of a batch.

    With a `net_arch` of `vf` and `pi`, each of two outputs has a network of its own.
    """

    def __init__(
        self,
        game: Game,
        net_arch: list[int] | dict[str, list[int]],
        activation: type[nn.Module],
        outputs: int = 1,
    ) -> None:
        super().__init__()
        self.game, self._tiles = game, len(game.rules.tiles)
        observations, masks = (np.empty((0, width)) for width in widths_of(game))
        features = afterstates(observations, masks, game).features.shape[1]
        standing = features - self._tiles - Model(game).moves.count(())
        self._standing = 0 if game.levels else standing  # points have no limit to bend at
        inputs = features + self._standing * STANDING_BINS

        def mlp(hidden: list[int], outputs: int) -> nn.Module:
            return nn.Sequential(*create_mlp(inputs, outputs, hidden, activation))

        self.layers = (
            _SideBySide(mlp(net_arch.get(part, []), 1) for part in ("vf", "pi"))
            if isinstance(net_arch, dict)
            else mlp(net_arch, outputs)
        )
        for layer in self.layers.modules():
            if isinstance(layer, nn.ReLU):
                layer.inplace = True
        self.register_buffer("_bins", torch.arange(STANDING_BINS), persistent=False)

    def forward(self, features: Array) -> torch.Tensor:
        refuse_export()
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

    def score(self, observations: Observations, rows: Array, actions: Array) -> list[torch.Tensor]:
        """Each output, for each pair of a row and an action."""
        if isinstance(observations, torch.Tensor):
            observations = to_numpy(observations)
        tiles = observations[:, : self._tiles]
        if (tiles * tiles != tiles).any():
            raise StbError(
                "AfterstatePolicy reads the game's plain observations, where a tile is 0 or 1; "
                "these are rescaled or normalised, which only MlpPolicy takes"
            )
        features, which, _, _ = afterstates(observations, (rows, actions), self.game)
        return [spread(output, which) for output in self(features).unbind(1)]


def as_tensors(observations: Observations, device: torch.device) -> Any:
    return each(lambda part: torch.as_tensor(part, device=device), observations)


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

    def _apply(self, fn: Any, recurse: bool = True) -> Self:
        """Stays on the CPU, where it is read: Apple's GPUs have no float64."""
        return self

    def fit_once(self, rewards: Array, ends: Array, gamma: float) -> None:
        final = rewards[ends]
        if self.scale or len(final) < 2:
            return
        self.scale.fill_(float(np.ptp(final) or max(abs(final[0]), 1.0)) / 4)
        # Moving the last reward changes no choice, unless it is discounted.
        self.offset.fill_(float(final.mean()) if gamma == 1 else 0.0)

    def keep_as_is(self) -> None:
        self.scale.fill_(1.0)

    def shrink(self, rewards: Array, ends: Array) -> Array:
        return np.asarray((rewards - float(self.offset) * ends) / (float(self.scale) or 1.0))

    def restore(self, values: Array) -> Array:
        return values.astype(np.float64) * (float(self.scale) or 1.0) + float(self.offset)
