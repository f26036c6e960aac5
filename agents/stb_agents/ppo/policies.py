"""PPO's policies: SB3's plain MLP, and one that scores each action by the box it leaves."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np
import torch
from gymnasium import spaces
from sb3_contrib.common.maskable import policies
from sb3_contrib.common.maskable.distributions import MaskableDistribution
from stable_baselines3.common.policies import BasePolicy
from stable_baselines3.common.type_aliases import Schedule
from torch import nn

from stb_agents._common.legal import Legal
from stb_agents._common.networks import (
    NEEDS_MASK,
    AfterstateNetwork,
    AfterstatePolicy,
    ReturnScale,
    as_tensors,
    refuse_export,
    spread,
    to_numpy,
)
from stb_agents._common.observations import Observations
from stb_env._support.types import Array
from stb_env.errors import StbError


class ActorCriticOutput(NamedTuple):
    """For each legal pair of a row and an action."""

    log_probs: torch.Tensor
    values: torch.Tensor


def log_softmax(logits: torch.Tensor, legal: Legal) -> torch.Tensor:
    """Over each row's legal actions."""
    rows = torch.as_tensor(legal.rows, device=logits.device)
    highest = np.maximum.reduceat(to_numpy(logits), legal.first)
    shifted = logits - torch.as_tensor(highest[legal.rows], device=logits.device)
    sums = shifted.new_zeros(len(legal.first)).index_add(0, rows, shifted.exp())
    return shifted - sums.log().index_select(0, rows)


class MaskedActorCriticPolicy(policies.MaskableActorCriticPolicy):
    """SB3's plain MLP. Its critic values the observation, whatever the action."""

    values_actions = False

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.return_scale = ReturnScale()

    def logits(self, observations: Observations, legal: Legal) -> torch.Tensor:
        inputs = as_tensors(observations, self.device)
        features = BasePolicy.extract_features(self, inputs, self.pi_features_extractor)
        table: torch.Tensor = self.action_net(self.mlp_extractor.forward_actor(features))
        return table[torch.as_tensor(legal.rows), torch.as_tensor(legal.actions)]

    def actor_critic(self, observations: Observations, legal: Legal) -> ActorCriticOutput:
        values = self.predict_values(as_tensors(observations, self.device))[:, 0]
        return ActorCriticOutput(
            log_softmax(self.logits(observations, legal), legal), spread(values, legal.rows)
        )

    def evaluate_actions(
        self, obs: torch.Tensor, actions: torch.Tensor, action_masks: torch.Tensor | None = None
    ) -> tuple[torch.Tensor, torch.Tensor, Any]:
        if action_masks is None:
            raise StbError(NEEDS_MASK)
        if not isinstance(self.action_space, spaces.Discrete):
            return super().evaluate_actions(obs, actions, action_masks)
        legal = Legal.of(to_numpy(torch.as_tensor(action_masks)))
        taken = np.flatnonzero(legal.actions == to_numpy(actions).ravel()[legal.rows])
        log_probs, values = self.actor_critic(obs, legal)
        rows = torch.as_tensor(legal.rows, device=self.device)
        entropy = log_probs.new_zeros(len(taken)).index_add(0, rows, -log_probs.exp() * log_probs)
        return spread(values, taken), spread(log_probs, taken), entropy

    def _predict(
        self, observation: Any, deterministic: bool = False, action_masks: Any = None
    ) -> Any:
        if action_masks is None:
            raise StbError(NEEDS_MASK)
        return super()._predict(observation, deterministic, action_masks)

    def _get_constructor_parameters(self) -> dict[str, Any]:
        shared = {"share_features_extractor": self.share_features_extractor}
        return super()._get_constructor_parameters() | shared


class MaskedCnnPolicy(MaskedActorCriticPolicy, policies.MaskableActorCriticCnnPolicy):
    """For images."""


class MaskedMultiInputPolicy(MaskedActorCriticPolicy, policies.MaskableMultiInputActorCriticPolicy):
    """For Dict observations."""


class AfterstateActorCriticPolicy(AfterstatePolicy, MaskedActorCriticPolicy):
    """Both the actor and the critic look at the box that an action leaves.

    The actor's logit is a learnt multiple of the critic's value plus a preference of its own. A
    softmax alone gets no gradient for a move that it has once ruled out; this way such a move
    comes back as soon as the critic rates it.
    """

    values_actions = True

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **{"activation_fn": nn.ReLU, "net_arch": [128, 128], **kwargs})

    def _build(self, lr_schedule: Schedule) -> None:
        self.network = AfterstateNetwork(self.game, self.net_arch, self.activation_fn, outputs=2)
        self.log_sharpness = nn.Parameter(torch.tensor(1.0))
        settings: dict[str, Any] = {"lr": lr_schedule(1), **self.optimizer_kwargs}
        self.optimizer = self.optimizer_class(self.parameters(), **settings)

    def forward(
        self, obs: torch.Tensor, deterministic: bool = False, action_masks: Any = None
    ) -> tuple[torch.Tensor, torch.Tensor, torch.Tensor]:
        actions = self.get_distribution(obs, action_masks).get_actions(deterministic)
        values, log_probs, _ = self.evaluate_actions(obs, actions, torch.as_tensor(action_masks))
        return actions, values[:, None], log_probs

    def get_distribution(self, obs: Any, action_masks: Any = None) -> MaskableDistribution:
        refuse_export()
        if action_masks is None:
            raise StbError(NEEDS_MASK)
        masks = to_numpy(torch.as_tensor(action_masks)).reshape(len(obs), -1)
        legal = Legal.of(masks)
        table = torch.zeros(masks.shape, device=self.device)
        table[legal.rows, legal.actions] = self.logits(obs, legal)
        distribution = self.action_dist.proba_distribution(table)
        distribution.apply_masking(masks)
        return distribution

    def predict_values(self, obs: Any) -> torch.Tensor:
        raise StbError("this critic values actions, so it needs masks; use model.values")

    def logits(self, observations: Observations, legal: Legal) -> torch.Tensor:
        return self._heads(observations, legal)[0]

    def actor_critic(self, observations: Observations, legal: Legal) -> ActorCriticOutput:
        logits, values = self._heads(observations, legal)
        return ActorCriticOutput(log_softmax(logits, legal), values)

    def _heads(self, observations: Observations, legal: Legal) -> tuple[torch.Tensor, torch.Tensor]:
        values, preferences = self.network.score(observations, legal.rows, legal.actions)
        return self._logits(values, preferences), values

    def _logits(self, values: torch.Tensor, preferences: torch.Tensor) -> torch.Tensor:
        return preferences + self.log_sharpness.exp() * values.detach()

    def score_features(self, features: Array) -> torch.Tensor:
        """The logit of each afterstate."""
        return self._logits(*self.network(features).unbind(1))
