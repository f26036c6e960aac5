"""PPO's policies: SB3's MLP, and one that scores each action by its afterstate."""

from typing import Any, NamedTuple

import numpy as np
import torch
from gymnasium import spaces
from sb3_contrib.common.maskable import policies
from sb3_contrib.common.maskable.distributions import MaskableDistribution
from stable_baselines3.common.policies import BasePolicy
from stable_baselines3.common.type_aliases import PyTorchObs, Schedule
from torch import nn

from stb_agents.common.afterstate_networks import gather, refuse_export, to_numpy
from stb_agents.common.batches import LegalPairs, Observations
from stb_agents.common.networks import (
    MISSING_MASKS,
    AfterstatePolicy,
    MaskedPolicy,
)
from stb_env.errors import StbError
from stb_env.utils.types import Array


class ActorCriticOutput(NamedTuple):
    """Tensors of shape `[P]`, with an entry for each legal pair of a row and an action."""

    log_probs: torch.Tensor
    values: torch.Tensor


def log_softmax(logits: torch.Tensor, legal: LegalPairs) -> torch.Tensor:
    """Returns log-probabilities `[P]`, normalised over each row's legal actions."""
    rows = torch.as_tensor(legal.rows, device=logits.device)
    highest = np.maximum.reduceat(to_numpy(logits), legal.first)
    shifted = logits - torch.as_tensor(highest[legal.rows], device=logits.device)
    sums = shifted.new_zeros(len(legal.first)).index_add(0, rows, shifted.exp())
    return shifted - sums.log().index_select(0, rows)


class MaskedActorCriticPolicy(MaskedPolicy, policies.MaskableActorCriticPolicy):
    """`MaskedPPO`'s `"MlpPolicy"`. Its critic estimates V(s)."""

    __module__ = "stb_agents"  # saved models name it

    values_actions = False

    def logits(self, observations: Observations, legal: LegalPairs) -> torch.Tensor:
        inputs = self.as_tensors(observations)
        features = BasePolicy.extract_features(self, inputs, self.pi_features_extractor)
        table: torch.Tensor = self.action_net(self.mlp_extractor.forward_actor(features))
        return table[torch.as_tensor(legal.rows), torch.as_tensor(legal.actions)]

    def actor_critic(self, observations: Observations, legal: LegalPairs) -> ActorCriticOutput:
        values = self.predict_values(self.as_tensors(observations))[:, 0]
        return ActorCriticOutput(
            log_softmax(self.logits(observations, legal), legal), gather(values, legal.rows)
        )

    def evaluate_actions(
        self, obs: torch.Tensor, actions: torch.Tensor, action_masks: torch.Tensor | None = None
    ) -> tuple[torch.Tensor, torch.Tensor, torch.Tensor | None]:
        if action_masks is None:
            raise StbError(MISSING_MASKS)
        if not isinstance(self.action_space, spaces.Discrete):
            return super().evaluate_actions(obs, actions, action_masks)
        legal = LegalPairs.from_masks(to_numpy(torch.as_tensor(action_masks)))
        taken = np.flatnonzero(legal.actions == to_numpy(actions).ravel()[legal.rows])
        log_probs, values = self.actor_critic(obs, legal)
        rows = torch.as_tensor(legal.rows, device=self.device)
        entropy = log_probs.new_zeros(len(taken)).index_add(0, rows, -log_probs.exp() * log_probs)
        return gather(values, taken), gather(log_probs, taken), entropy

    def _predict(
        self,
        observation: PyTorchObs,
        deterministic: bool = False,
        action_masks: Array | None = None,
    ) -> torch.Tensor:
        if action_masks is None:
            raise StbError(MISSING_MASKS)
        return super()._predict(observation, deterministic, action_masks)

    def _get_constructor_parameters(self) -> dict[str, object]:
        shared = {"share_features_extractor": self.share_features_extractor}
        return super()._get_constructor_parameters() | shared


class MaskedCnnPolicy(MaskedActorCriticPolicy, policies.MaskableActorCriticCnnPolicy):
    """`MaskedPPO`'s `"CnnPolicy"`, for images."""

    __module__ = "stb_agents"  # saved models name it


class MaskedMultiInputPolicy(MaskedActorCriticPolicy, policies.MaskableMultiInputActorCriticPolicy):
    """`MaskedPPO`'s `"MultiInputPolicy"`, for Dict observations."""

    __module__ = "stb_agents"  # saved models name it


class AfterstateActorCriticPolicy(AfterstatePolicy, MaskedActorCriticPolicy):
    """`MaskedPPO`'s `"AfterstatePolicy"`.

    The actor and the critic both take an action's afterstate, so the critic estimates Q(s, a).
    The logit is `preference + exp(log_sharpness) * Q(s, a)`, where all three parts are learnt. A
    plain softmax policy gets almost no gradient for an action whose probability is near 0. With the
    second term, such an action is tried again as soon as the critic values it highly.
    """

    __module__ = "stb_agents"  # saved models name it

    values_actions = True

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **{"activation_fn": nn.ReLU, "net_arch": [128, 128], **kwargs})

    def _build(self, lr_schedule: Schedule) -> None:
        self.network = self._new_network(outputs=2)
        self.log_sharpness = nn.Parameter(torch.tensor(1.0))
        settings: dict[str, Any] = {"lr": lr_schedule(1), **self.optimizer_kwargs}
        self.optimizer = self.optimizer_class(self.parameters(), **settings)

    def forward(
        self, obs: torch.Tensor, deterministic: bool = False, action_masks: Array | None = None
    ) -> tuple[torch.Tensor, torch.Tensor, torch.Tensor]:
        actions = self.get_distribution(obs, action_masks).get_actions(deterministic)
        values, log_probs, _ = self.evaluate_actions(obs, actions, torch.as_tensor(action_masks))
        return actions, values[:, None], log_probs

    def get_distribution(
        self, obs: PyTorchObs, action_masks: Array | None = None
    ) -> MaskableDistribution:
        refuse_export()
        if action_masks is None:
            raise StbError(MISSING_MASKS)
        masks = to_numpy(torch.as_tensor(action_masks)).reshape(len(obs), -1)
        legal = LegalPairs.from_masks(masks)
        table = torch.zeros(masks.shape, device=self.device)
        table[legal.rows, legal.actions] = self.logits(obs, legal)
        distribution = self.action_dist.proba_distribution(table)
        distribution.apply_masking(masks)
        return distribution

    def predict_values(self, obs: PyTorchObs) -> torch.Tensor:
        raise StbError("this critic estimates Q(s, a), so it needs masks; use model.values")

    def logits(self, observations: Observations, legal: LegalPairs) -> torch.Tensor:
        return self._heads(observations, legal)[0]

    def actor_critic(self, observations: Observations, legal: LegalPairs) -> ActorCriticOutput:
        logits, values = self._heads(observations, legal)
        return ActorCriticOutput(log_softmax(logits, legal), values)

    def _heads(
        self, observations: Observations, legal: LegalPairs
    ) -> tuple[torch.Tensor, torch.Tensor]:
        values, preferences = self.network.score(observations, legal.rows, legal.actions)
        return self._logits(values, preferences), values

    def _logits(self, values: torch.Tensor, preferences: torch.Tensor) -> torch.Tensor:
        return preferences + self.log_sharpness.exp() * values.detach()

    def score_features(self, features: Array) -> torch.Tensor:
        """Returns the logits `[K]` for the features of afterstates."""
        return self._logits(*self.network(features).unbind(1))
