"""DQN's policies. Their Q-networks are evaluated only for legal actions."""

from typing import Any

import numpy as np
import torch
from stable_baselines3.dqn import policies

from stb_agents.common.afterstate_networks import AfterstateNetwork, refuse_export, to_numpy
from stb_agents.common.batches import LegalPairs, Observations
from stb_agents.common.networks import (
    MISSING_MASKS,
    AfterstatePolicy,
    MaskedPolicy,
)
from stb_env.errors import StbError
from stb_env.utils.types import Array


class MaskedQPolicy(MaskedPolicy, policies.DQNPolicy):
    """`MaskedDQN`'s `"MlpPolicy"`, with one output for each action."""

    __module__ = "stb_agents"  # saved models name it

    def score(
        self, observations: Observations, rows: Array, actions: Array, target: bool = False
    ) -> torch.Tensor:
        """Returns the online or target network's output `[P]` for pairs of a row and an action."""
        network = self.q_net_target if target else self.q_net
        table: torch.Tensor = network(self.as_tensors(observations))
        return table[torch.as_tensor(rows), torch.as_tensor(actions)]

    @torch.no_grad()
    def greedy(self, observations: Observations, masks: Array) -> Array:
        legal = LegalPairs.from_masks(masks)
        scores = to_numpy(self.score(observations, legal.rows, legal.actions))
        return np.asarray(legal.actions[legal.argmax(scores)])

    def predict(
        self,
        observation: Observations,
        state: tuple[Array, ...] | None = None,
        episode_start: Array | None = None,
        deterministic: bool = False,
        action_masks: Array | None = None,
    ) -> tuple[Array, tuple[Array, ...] | None]:
        """Chooses the greedy action. As in SB3, only the model's `predict` explores."""
        batch, masks, is_batch = self.prepare_batch(observation, action_masks)
        actions = self.greedy(batch, masks)
        return actions if is_batch else actions.squeeze(axis=0), state

    def _predict(self, obs: Observations, deterministic: bool = True) -> torch.Tensor:
        raise StbError(MISSING_MASKS)


class MaskedCnnQPolicy(MaskedQPolicy, policies.CnnPolicy):
    """`MaskedDQN`'s `"CnnPolicy"`, for images."""

    __module__ = "stb_agents"  # saved models name it


class MaskedMultiInputQPolicy(MaskedQPolicy, policies.MultiInputPolicy):
    """`MaskedDQN`'s `"MultiInputPolicy"`, for Dict observations."""

    __module__ = "stb_agents"  # saved models name it


class AfterstateQPolicy(AfterstatePolicy, MaskedQPolicy):
    """`MaskedDQN`'s `"AfterstatePolicy"`. Q(s, a) is the value of the action's afterstate."""

    __module__ = "stb_agents"  # saved models name it

    @property
    def network(self) -> AfterstateNetwork:  # type: ignore[override]
        return self.q_net  # type: ignore[return-value]

    def make_q_net(self) -> Any:
        return self._new_network(outputs=1)

    def score(
        self, observations: Observations, rows: Array, actions: Array, target: bool = False
    ) -> torch.Tensor:
        network = self.q_net_target if target else self.q_net
        assert isinstance(network, AfterstateNetwork)
        return network.score(observations, rows, actions)[0]

    def score_features(self, features: Array) -> torch.Tensor:
        """Returns the network's output `[K]` for the features of afterstates."""
        scores: torch.Tensor = self.q_net(features)
        return scores[:, 0]

    def _predict(self, obs: Observations, deterministic: bool = True) -> torch.Tensor:
        refuse_export()
        return super()._predict(obs, deterministic)
