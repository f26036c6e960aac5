"""Networks that score afterstates.

An afterstate is the position after a player's action and before the next roll of the dice (Sutton
and Barto, section 6.8). It consists of the tiles left open and the standing, which is the part of
the observation that holds the players' totals, the seat, the round and the stakes. Many (state,
action) pairs share an afterstate, and they all have the same action value.
"""

import numpy as np
import torch
from stable_baselines3.common.torch_layers import create_mlp
from torch import nn

from stb_agents.common.agent import space_sizes
from stb_agents.common.batches import Observations
from stb_env import Game, Model, Rules, StbError, afterstates, lookahead
from stb_env.utils.types import Array

_ROWS_IN_CACHE = 1024  # the activations of a larger batch would not fit the CPU's cache
_STANDING_BINS = 8
_FINE_BINS = 16
_ENDING_LAYERS = [64, 64]
_LARGEST_SUM = 31  # so that no product in `_SubsetSums` overflows


def _ramps(inputs: torch.Tensor, bins: int) -> torch.Tensor:
    """Encodes each input in [0, 1] as `bins` piecewise linear features.

    They let a value change sharply, as it does where a total nears the limit.
    """
    steps = torch.arange(bins, device=inputs.device)
    return (inputs[:, :, None] * bins - steps).clamp(0, 1).flatten(1)


class _Concatenated(nn.ModuleList):
    """Applies several networks to the same input, and concatenates their outputs."""

    def forward(self, inputs: torch.Tensor) -> torch.Tensor:
        return torch.cat([network(inputs) for network in self], dim=1)


class _FineRamps(nn.Module):
    """Encodes inputs in [0, 1] or, if `signed`, in [-1, 1] with the finest steps near 0."""

    def __init__(self, inputs: int, signed: bool) -> None:
        super().__init__()
        self._signed = signed
        self.size = inputs * _FINE_BINS * (1 + signed)

    def forward(self, inputs: torch.Tensor) -> torch.Tensor:
        if self._signed:
            inputs = torch.cat([inputs, -inputs], dim=1).relu().sqrt()
        return 2 * _ramps(inputs, _FINE_BINS) - 1


class _SubsetSums(nn.Module):
    """Puts before the features a flag for each total of the dice that some open tiles add up to."""

    def __init__(self, rules: Rules) -> None:
        super().__init__()
        self.size = min(rules.dice * rules.sides, _LARGEST_SUM)
        self._tiles = [tile for tile in rules.tiles if tile <= self.size]

    def forward(self, features: torch.Tensor) -> torch.Tensor:
        # Bit s of a row's number says whether s can be made. A product shifts the bits.
        sums = torch.ones_like(features[:, 0], dtype=torch.int64)
        for column, tile in enumerate(self._tiles):
            shifted = sums * features[:, column].long() * 2**tile
            sums = (sums | shifted) & (2 ** (self.size + 1) - 1)
        bits = sums.new_tensor([2**total for total in range(1, self.size + 1)])
        return torch.cat([(sums[:, None] & bits != 0).float(), features], dim=1)


class AfterstateNetwork(nn.Module):
    """Maps the features of an afterstate to one or two numbers.

    Args:
        game: the game, whose rules give each action's afterstate.
        net_arch: the sizes of the hidden layers. With a dict, each of two outputs has its own MLP,
            and the keys `vf` and `pi` give their layers.
        activation: the activation function.
        outputs: the number of outputs.
        rank: 0 for one MLP over all features. Otherwise, in a game of several turns, an output is
            the dot product `f(tiles) . g(standing)` of two MLPs with this many outputs each. That
            is the form of the true value: the probability of each score, times what it is worth.
        expected_backups: whether to add `ending_values`, the network that such backups need.
        subset_sums: whether it also sees which totals the open tiles can make. In a large box, an
            MLP is slow to learn that from the tiles.
    """

    def __init__(
        self,
        game: Game,
        net_arch: list[int] | dict[str, list[int]],
        activation: type[nn.Module],
        outputs: int = 1,
        rank: int = 0,
        expected_backups: bool = False,
        subset_sums: bool = False,
    ) -> None:
        super().__init__()
        self.game = game
        self._rank = 0 if game.one_turn else rank
        observations, masks = (np.empty((0, size)) for size in space_sizes(game))
        features = afterstates(observations, masks, game).features.shape[1]
        self._flags = len(game.rules.tiles) + Model(game).moves.count(())
        # With levels, the standing is the tiles' points, in which the value is nearly linear.
        self._binned = 0 if game.levels else features - self._flags

        def mlp(inputs: int, outputs: int, hidden: list[int]) -> nn.Sequential:
            return nn.Sequential(*create_mlp(inputs, outputs, hidden, activation))

        def mlp_over_ramps(inputs: int, outputs: int, hidden: list[int]) -> nn.Module:
            ramps = _FineRamps(inputs, signed="leads" in Model(game).observation_layout)
            return nn.Sequential(ramps, *mlp(ramps.size, outputs, hidden))

        self._sums = _SubsetSums(game.rules) if subset_sums else None
        sums = self._sums.size if self._sums else 0
        inputs = sums + features + self._binned * _STANDING_BINS
        self.layers: nn.Module
        if isinstance(net_arch, dict):
            self._rank = 0
            self.layers = _Concatenated(mlp(inputs, 1, net_arch.get(k, [])) for k in ("vf", "pi"))
        elif self._rank:
            self.layers = mlp(sums + self._flags, rank, net_arch)
            self.standing_layers = mlp_over_ramps(self._binned, rank * outputs, net_arch)
        else:
            self.layers = mlp(inputs, outputs, net_arch)
        if expected_backups:
            endings = lookahead(observations, np.empty(0), game).endings.shape[1]
            self.ending_values = mlp_over_ramps(endings, 1, _ENDING_LAYERS)
        for layer in self.modules():
            if isinstance(layer, nn.ReLU):
                layer.inplace = True

    def forward(self, features: Array | torch.Tensor | tuple[Array, Array]) -> torch.Tensor:
        """Maps the features `[K, F]` from `stb_env.afterstates` to `[K, outputs]`.

        A tensor goes through torch's operations alone, which can be exported. An array is quicker.
        With a `rank`, a pair of `B` boxes and `T` standings stands for all `T * B` combinations.
        """
        if isinstance(features, torch.Tensor):
            if not self._rank:
                return self._outputs(self._with_sums(features))
            by_box = self._by_box(features[:, : self._flags])
            return (self._by_standing(features[:, self._flags :]) * by_box).sum(dim=2)
        refuse_export()
        device = next(self.parameters()).device
        if isinstance(features, tuple):
            boxes, standings = (torch.as_tensor(part, device=device) for part in features)
            products = self._by_standing(standings) @ self._by_box(boxes)[:, 0].T
            return products.transpose(1, 2).flatten(0, 1)
        if self._rank:
            return self._dot_products(features, device)
        inputs = self._with_sums(torch.as_tensor(features, device=device))
        if len(inputs) > _ROWS_IN_CACHE and not torch.is_grad_enabled() and device.type == "cpu":
            parts = inputs.tensor_split(-(-len(inputs) // _ROWS_IN_CACHE))
            return torch.cat([self._outputs(part) for part in parts])
        return self._outputs(inputs)

    def _with_sums(self, features: torch.Tensor) -> torch.Tensor:
        return self._sums.forward(features) if self._sums else features

    def _outputs(self, inputs: torch.Tensor) -> torch.Tensor:
        if self._binned:
            ramps = _ramps(inputs[:, -self._binned :].abs(), _STANDING_BINS)
            inputs = torch.cat([inputs, ramps], dim=1)
        scores: torch.Tensor = self.layers(2 * inputs - 1)
        return scores

    def _dot_products(self, features: Array, device: torch.device) -> torch.Tensor:
        """Applies each MLP once to each distinct box, and to each run of equal standings."""
        flags, standings = features[:, : self._flags], features[:, self._flags :]
        keys = flags.astype(np.int64) @ (1 << np.arange(self._flags) % 63)
        _, first, box_index = np.unique(keys, return_index=True, return_inverse=True)
        is_new = np.r_[True, (standings[1:] != standings[:-1]).any(axis=1)][: len(features)]
        by_box = self._by_box(torch.as_tensor(flags[first], device=device))
        by_standing = self._by_standing(torch.as_tensor(standings[is_new], device=device))
        by_standing = gather(by_standing, is_new.cumsum() - 1)
        scores: torch.Tensor = torch.linalg.vecdot(by_standing, gather(by_box, box_index))
        return scores

    def _by_box(self, flags: torch.Tensor) -> torch.Tensor:
        """Returns `f(tiles)`, with shape `[K, 1, rank]`."""
        return torch.unsqueeze(self.layers(2 * self._with_sums(flags) - 1), 1)

    def _by_standing(self, standings: torch.Tensor) -> torch.Tensor:
        """Returns `g(standing)`, with shape `[K, outputs, rank]`."""
        return torch.unflatten(self.standing_layers(standings), 1, (-1, self._rank))

    def score(self, observations: Observations, rows: Array, actions: Array) -> list[torch.Tensor]:
        """Returns a `[P]` tensor for each output, for `P` pairs of a batch's row and an action.

        The network is applied once to each distinct afterstate.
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


def refuse_export() -> None:
    """Raises an error if torch is tracing or exporting the model."""
    if torch.jit.is_tracing() or torch.compiler.is_exporting():  # type: ignore[attr-defined,no-untyped-call]
        raise StbError(
            "AfterstatePolicy computes afterstates outside torch, so its trace would be a "
            "constant; use stb_agents.to_torch(agent), or stb_training.export for ONNX"
        )
