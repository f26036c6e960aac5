"""Q-networks that are asked only about legal actions."""

from __future__ import annotations

from typing import Any

import torch
from stable_baselines3.dqn.policies import DQNPolicy

from stb_agents._common.networks import AfterstateNetwork, ReturnScale
from stb_env import Game
from stb_env._support.types import Array
from stb_env.errors import StbError


class MaskedQPolicy(DQNPolicy):
    """SB3's plain MLP, with one output an action."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.return_scale = ReturnScale()

    def score(
        self, observations: Array, rows: Array, actions: Array, target: bool = False
    ) -> torch.Tensor:
        """The raw output for each pair of a row and an action."""
        network = self.q_net_target if target else self.q_net
        table: torch.Tensor = network(torch.as_tensor(observations, device=self.device))
        return table[torch.as_tensor(rows), torch.as_tensor(actions)]

    def _predict(self, obs: Any, deterministic: bool = True) -> torch.Tensor:
        raise StbError("this policy never acts without a mask; use model.predict(action_masks=...)")


class _AfterstateQNetwork(AfterstateNetwork):
    def set_training_mode(self, mode: bool) -> None:
        self.train(mode)


class AfterstateQPolicy(MaskedQPolicy):
    """Values an action by the box that it leaves."""

    def __init__(self, *args: Any, game: Game, **kwargs: Any) -> None:
        self.game = game
        super().__init__(*args, **kwargs)

    def make_q_net(self) -> Any:
        return _AfterstateQNetwork(self.game, self.net_arch, self.activation_fn)

    def score(
        self, observations: Array, rows: Array, actions: Array, target: bool = False
    ) -> torch.Tensor:
        network = self.q_net_target if target else self.q_net
        assert isinstance(network, AfterstateNetwork)
        return network.score(observations, rows, actions)[0]

    def score_features(self, features: Array) -> torch.Tensor:
        """The raw output for each afterstate."""
        scores: torch.Tensor = self.q_net(features)
        return scores[:, 0]
