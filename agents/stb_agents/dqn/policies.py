"""Q-networks that are asked only about legal actions."""

from __future__ import annotations

from typing import Any

import numpy as np
import torch
from stable_baselines3.dqn import policies

from stb_agents._common.legal import Legal
from stb_agents._common.networks import (
    NEEDS_MASK,
    AfterstateNetwork,
    AfterstatePolicy,
    ReturnScale,
    as_tensors,
    refuse_export,
    to_numpy,
)
from stb_agents._common.observations import Observations
from stb_env._support.types import Array
from stb_env.errors import StbError


class MaskedQPolicy(policies.DQNPolicy):
    """SB3's plain MLP, with one output an action."""

    values_actions = True

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.return_scale = ReturnScale()

    def score(
        self, observations: Observations, rows: Array, actions: Array, target: bool = False
    ) -> torch.Tensor:
        """The raw output for each pair of a row and an action."""
        network = self.q_net_target if target else self.q_net
        table: torch.Tensor = network(as_tensors(observations, self.device))
        return table[torch.as_tensor(rows), torch.as_tensor(actions)]

    @torch.no_grad()
    def greedy(self, observations: Observations, masks: Array) -> Array:
        legal = Legal.of(masks)
        scores = to_numpy(self.score(observations, legal.rows, legal.actions))
        return np.asarray(legal.actions[legal.best(scores)])

    def predict(
        self,
        observation: Observations,
        state: Any = None,
        episode_start: Any = None,
        deterministic: bool = False,
        action_masks: Array | None = None,
    ) -> tuple[Array, Any]:
        """Always greedy, as SB3's is: exploring is the model's part."""
        if action_masks is None:
            raise StbError(NEEDS_MASK)
        self.set_training_mode(False)
        batch, is_batch = self.obs_to_tensor(observation)
        masks = np.asarray(action_masks, np.bool_).reshape(-1, self.action_space.n)  # type: ignore[attr-defined]
        actions = self.greedy(batch, masks)
        return actions if is_batch else actions.squeeze(axis=0), state

    def _predict(self, obs: Any, deterministic: bool = True) -> torch.Tensor:
        raise StbError(NEEDS_MASK)


class MaskedCnnQPolicy(MaskedQPolicy, policies.CnnPolicy):
    """For images."""


class MaskedMultiInputQPolicy(MaskedQPolicy, policies.MultiInputPolicy):
    """For Dict observations."""


class _AfterstateQNetwork(AfterstateNetwork):
    def set_training_mode(self, mode: bool) -> None:
        self.train(mode)


class AfterstateQPolicy(AfterstatePolicy, MaskedQPolicy):
    """Values an action by the box that it leaves."""

    def make_q_net(self) -> Any:
        return _AfterstateQNetwork(self.game, self.net_arch, self.activation_fn)

    def score(
        self, observations: Observations, rows: Array, actions: Array, target: bool = False
    ) -> torch.Tensor:
        network = self.q_net_target if target else self.q_net
        assert isinstance(network, AfterstateNetwork)
        return network.score(observations, rows, actions)[0]

    def score_features(self, features: Array) -> torch.Tensor:
        """The raw output for each afterstate."""
        scores: torch.Tensor = self.q_net(features)
        return scores[:, 0]

    def _predict(self, obs: Any, deterministic: bool = True) -> torch.Tensor:
        refuse_export()
        return super()._predict(obs, deterministic)
