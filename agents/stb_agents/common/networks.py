"""The base classes of the policies, and the scaling of returns."""

from functools import partial
from typing import Any

import numpy as np
import torch
from stable_baselines3.common.policies import BasePolicy
from stable_baselines3.common.torch_layers import FlattenExtractor
from stable_baselines3.common.type_aliases import PyTorchObs
from torch import nn
from torch.nn import functional

from stb_agents.common.afterstate_networks import AfterstateNetwork, to_numpy
from stb_agents.common.batches import Observations, map_arrays
from stb_env import Game, StbError
from stb_env.utils.types import Array

MISSING_MASKS = (
    "predict needs action_masks=; SB3's own evaluate_policy and EvalCallback drop masks, so use "
    "stb_env.evaluate or the ones in sb3_contrib.common.maskable"
)


class MaskedPolicy(BasePolicy):
    """The base class of the policies of `MaskedPPO` and `MaskedDQN`."""

    values_actions = True
    """Whether the network estimates Q(s, a). If not, it estimates V(s)."""
    expected_backups = False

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


class AfterstatePolicy(MaskedPolicy):
    """A mixin for policies that score each action by its afterstate.

    Its keywords are those of `AfterstateNetwork`.
    """

    network: AfterstateNetwork

    def __init__(
        self,
        *args: object,
        game: Game,
        rank: int = 0,
        expected_backups: bool = False,
        subset_sums: bool = False,
        **kwargs: object,
    ) -> None:
        if kwargs.get("features_extractor_class", FlattenExtractor) is not FlattenExtractor:
            raise StbError(
                "AfterstatePolicy makes its own features, so it takes no features_extractor_class; "
                "use MlpPolicy"
            )
        self.game = game
        self.expected_backups = expected_backups
        self._options: dict[str, Any] = {
            "rank": rank,
            "expected_backups": expected_backups,
            "subset_sums": subset_sums,
        }
        super().__init__(*args, **kwargs)

    def _get_constructor_parameters(self) -> dict[str, object]:
        return super()._get_constructor_parameters() | {"game": self.game} | self._options

    def _new_network(self, outputs: int) -> AfterstateNetwork:
        layers = self.net_arch, self.activation_fn
        return AfterstateNetwork(self.game, *layers, outputs, **self._options)  # type: ignore[arg-type]


class ReturnScale(nn.Module):
    """Normalises returns, so that the same hyperparameters suit returns of -150 and of 0 or 1.

    The networks learn `(return - offset) / scale`. Both numbers are estimated once, from the first
    rewards at the end of an episode. In Shut the Box those are the only rewards that are not 0.
    """

    offset = 0.0
    scale = 0.0
    """It is 0 until it has been estimated."""
    logistic = False
    """Whether the networks' scores are the log-odds of normalised returns, which lie in [0, 1]."""

    def fit_once(
        self, rewards: Array, terminated: Array, gamma: float, include_zero: bool = False
    ) -> None:
        lowest = self.offset - 1e-6  # a buffer rounds rewards to float32
        if self.logistic and not lowest <= rewards.min() <= rewards.max() <= 1:
            raise StbError(
                f"value_head='logistic' needs returns from {self.offset:.3g} to 1; use 'linear'"
            )
        final = rewards[terminated]
        if self.scale or len(final) < 2:
            return
        if include_zero:
            final = np.array([min(final.min(), 0), max(final.max(), 0)])
        self.scale = float(np.ptp(final) or max(abs(final[0]), 1.0)) / 4
        # Shifting every final reward keeps the optimal policy only if there is no discount.
        self.offset = float(final.mean()) if gamma == 1 else 0.0

    def use_log_odds(self, lowest: float) -> None:
        """Makes the scores the log-odds of a return of 1 against a return of `lowest`."""
        self.logistic = True
        self.offset = lowest
        self.scale = 1 - lowest

    def disable(self) -> None:
        self.scale = 1.0

    def normalize(self, rewards: Array, terminated: Array) -> Array:
        """Converts rewards to the network's units. The offset applies once, at termination."""
        return np.asarray((rewards - self.offset * terminated) / (self.scale or 1.0))

    def denormalize(self, values: Array) -> Array:
        """Converts the network's values to the environment's units of reward."""
        return values.astype(np.float64) * (self.scale or 1.0) + self.offset

    def values(self, scores: torch.Tensor) -> Array:
        """Converts a network's scores to values on the normalised scale."""
        return to_numpy(scores.sigmoid() if self.logistic else scores)

    def loss(self, scores: torch.Tensor, targets: Array) -> torch.Tensor:
        """Returns here are skewed, so SB3's Huber loss would not learn their mean."""
        wanted = torch.as_tensor(targets, dtype=torch.float32, device=scores.device)
        if self.logistic:
            return functional.binary_cross_entropy_with_logits(scores, wanted)
        return functional.mse_loss(scores, wanted)

    def _save_to_state_dict(self, destination: Any, prefix: str, keep_vars: bool) -> None:
        """Stores each number as three float32 terms, whose sum is exact.

        SB3 loads every saved tensor onto the device, and Apple's GPUs have no float64.
        """
        for name in ("offset", "scale"):
            terms = torch.zeros(3, dtype=torch.float32)
            for index in range(len(terms)):
                terms[index] = getattr(self, name) - float(terms.double().sum())
            destination[prefix + name] = terms

    def _load_from_state_dict(self, state_dict: Any, prefix: str, *_: object) -> None:
        for name in ("offset", "scale"):
            if prefix + name in state_dict:
                setattr(self, name, float(state_dict[prefix + name].cpu().double().sum()))
