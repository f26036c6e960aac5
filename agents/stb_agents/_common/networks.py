"""The afterstate network, the scaling of returns, and the base classes of the policies.

An afterstate is the position after a player's action and before the next roll of the dice (Sutton
and Barto, section 6.8). It consists of the tiles left open and the standing, which is the part of
the observation that holds the players' totals, the seat, the round and the stakes. Many (state,
action) pairs share an afterstate, and they all have the same action value.
"""

from functools import partial
from typing import Any, Self

import numpy as np
import torch
from stable_baselines3.common.policies import BasePolicy
from stable_baselines3.common.torch_layers import FlattenExtractor, create_mlp
from stable_baselines3.common.type_aliases import PyTorchObs
from torch import nn

from stb_agents._common.agent import space_sizes
from stb_agents._common.observations import Observations, map_arrays
from stb_env import Game, Model, StbError, afterstates
from stb_env._support.types import Array

MISSING_MASKS = (
    "predict needs action_masks=; SB3's own evaluate_policy and EvalCallback drop masks, so use "
    "stb_env.evaluate or the ones in sb3_contrib.common.maskable"
)
_STANDING_BINS = 8
_ROWS_IN_CACHE = 1024  # the activations of a larger batch would not fit the CPU's cache


class MaskedPolicy(BasePolicy):
    """The base class of the policies of `MaskedPPO` and `MaskedDQN`."""

    values_actions = True
    """Whether the network estimates Q(s, a). If not, it estimates V(s)."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.return_scale = ReturnScale()

    def prepare_batch(
        self, observation: Observations, masks: Array | None
    ) -> tuple[Observations, Array, bool]:
        """Turns the arguments of `predict` into a batch, and says whether they already were one."""
        if masks is None:
            raise StbError(MISSING_MASKS)
        self.set_training_mode(False)
        batch, is_batch = self.obs_to_tensor(observation)
        rows = len(next(iter(batch.values())) if isinstance(batch, dict) else batch)
        return map_arrays(to_numpy, batch), np.asarray(masks, np.bool_).reshape(rows, -1), is_batch

    def as_tensors(self, observations: Observations) -> PyTorchObs:
        tensors: PyTorchObs = map_arrays(partial(torch.as_tensor, device=self.device), observations)
        return tensors


class AfterstatePolicy(BasePolicy):
    """A mixin for policies that score each action by its afterstate. They need the game's rules."""

    def __init__(self, *args: Any, game: Game, **kwargs: Any) -> None:
        if kwargs.get("features_extractor_class", FlattenExtractor) is not FlattenExtractor:
            raise StbError(
                "AfterstatePolicy makes its own features, so it takes no features_extractor_class; "
                "use MlpPolicy"
            )
        self.game = game
        super().__init__(*args, **kwargs)

    def _get_constructor_parameters(self) -> dict[str, object]:
        return super()._get_constructor_parameters() | {"game": self.game}


def refuse_export() -> None:
    """Raises an error if torch is tracing or exporting the model."""
    if torch.jit.is_tracing() or torch.compiler.is_exporting():  # type: ignore[attr-defined,no-untyped-call]
        raise StbError(
            "AfterstatePolicy cannot be traced or exported to ONNX: it computes afterstates "
            "outside torch, so the graph would be a constant; train with MlpPolicy to export"
        )


class _Concatenated(nn.ModuleList):
    """Applies several networks to the same input, and concatenates their outputs."""

    def forward(self, inputs: torch.Tensor) -> torch.Tensor:
        return torch.cat([network(inputs) for network in self], dim=1)


class AfterstateNetwork(nn.Module):
    """An MLP over the features of an afterstate.

    Args:
        game: the game, whose rules give each action's afterstate.
        net_arch: the sizes of the hidden layers. With a dict, each of two outputs has its own MLP,
            and the keys `vf` and `pi` give their layers.
        activation: the activation function.
        outputs: the number of outputs.
    """

    _bins: torch.Tensor

    def __init__(
        self,
        game: Game,
        net_arch: list[int] | dict[str, list[int]],
        activation: type[nn.Module],
        outputs: int = 1,
    ) -> None:
        super().__init__()
        self.game = game
        observations, masks = (np.empty((0, size)) for size in space_sizes(game))
        features = afterstates(observations, masks, game).features.shape[1]
        standing = features - len(game.rules.tiles) - Model(game).moves.count(())
        # With levels, these features are the tiles' points, in which the value is nearly linear.
        self._binned = 0 if game.levels else standing
        inputs = features + self._binned * _STANDING_BINS

        def mlp(hidden: list[int], outputs: int) -> nn.Module:
            return nn.Sequential(*create_mlp(inputs, outputs, hidden, activation))

        self.layers = (
            _Concatenated(mlp(net_arch.get(part, []), 1) for part in ("vf", "pi"))
            if isinstance(net_arch, dict)
            else mlp(net_arch, outputs)
        )
        for layer in self.layers.modules():
            if isinstance(layer, nn.ReLU):
                layer.inplace = True
        self.register_buffer("_bins", torch.arange(_STANDING_BINS), persistent=False)

    def forward(self, features: Array) -> torch.Tensor:
        """Maps the features `[K, F]` from `stb_env.afterstates` to `[K, outputs]`."""
        refuse_export()
        if len(features) > _ROWS_IN_CACHE and not torch.is_grad_enabled() and self._bins.is_cpu:
            parts = np.array_split(features, -(-len(features) // _ROWS_IN_CACHE))
            return torch.cat([self.forward(part) for part in parts])
        inputs = torch.as_tensor(features, device=self._bins.device)
        if self._binned:
            # A piecewise linear encoding of the standing lets the value change sharply, as it does
            # where a total nears the limit.
            ramps = inputs[:, -self._binned :, None].abs() * _STANDING_BINS - self._bins
            inputs = torch.cat([inputs, ramps.clamp(0, 1).flatten(1)], dim=1)
        scores: torch.Tensor = self.layers(2 * inputs - 1)
        return scores

    def score(self, observations: Observations, rows: Array, actions: Array) -> list[torch.Tensor]:
        """Returns a `[P]` tensor for each output, for `P` pairs of a batch's row and an action.

        The MLP is applied once to each distinct afterstate.
        """
        batch = to_numpy(torch.as_tensor(observations))
        tiles = batch[:, : len(self.game.rules.tiles)]
        if (tiles * tiles != tiles).any():
            raise StbError(
                "AfterstatePolicy reads the game's plain observations, where a tile is 0 or 1; "
                "these are rescaled or normalised, which only MlpPolicy takes"
            )
        features, index, _, _ = afterstates(batch, (rows, actions), self.game)
        return [gather(output, index) for output in self(features).unbind(1)]

    def set_training_mode(self, mode: bool) -> None:
        """SB3's `DQNPolicy` calls this on its Q-networks."""
        self.train(mode)


def gather(tensor: torch.Tensor, index: Array) -> torch.Tensor:
    """Returns `tensor[index]`. The gradient of `index_select` is faster than that of indexing."""
    return tensor.index_select(0, torch.as_tensor(index, device=tensor.device))


def to_numpy(tensor: torch.Tensor) -> Array:
    return tensor.detach().cpu().numpy()


class ReturnScale(nn.Module):
    """Normalises returns, so that the same hyperparameters suit returns of -150 and of 0 or 1.

    The networks learn `(return - offset) / scale`. Both numbers are estimated once, from the first
    rewards at the end of an episode. In Shut the Box those are the only rewards that are not 0.
    """

    offset: torch.Tensor
    scale: torch.Tensor
    """It is 0 until it has been estimated."""

    def __init__(self) -> None:
        super().__init__()
        self.register_buffer("offset", torch.zeros((), dtype=torch.float64))
        self.register_buffer("scale", torch.zeros((), dtype=torch.float64))

    def _apply(self, fn: object, recurse: bool = True) -> Self:
        """Keeps the buffers on the CPU when the model is moved. Apple's GPUs have no float64."""
        return self

    def fit_once(self, rewards: Array, terminated: Array, gamma: float) -> None:
        final = rewards[terminated]
        if self.scale or len(final) < 2:
            return
        self.scale.fill_(float(np.ptp(final) or max(abs(final[0]), 1.0)) / 4)
        # Shifting every final reward keeps the optimal policy only if there is no discount.
        self.offset.fill_(float(final.mean()) if gamma == 1 else 0.0)

    def disable(self) -> None:
        self.scale.fill_(1.0)

    def normalize(self, rewards: Array, terminated: Array) -> Array:
        """Converts rewards to the network's units. The offset applies once, at termination."""
        return np.asarray((rewards - float(self.offset) * terminated) / (float(self.scale) or 1.0))

    def denormalize(self, values: Array) -> Array:
        """Converts the network's values to the environment's units of reward."""
        return values.astype(np.float64) * (float(self.scale) or 1.0) + float(self.offset)
