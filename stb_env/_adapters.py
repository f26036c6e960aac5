"""Makes a policy out of whatever users have: a name, a reference, an SB3 model or a function."""

from __future__ import annotations

import inspect
from typing import Any

import numpy as np

from stb_env import policies
from stb_env._checks import import_reference, is_reference, shown
from stb_env._game.engine import Engine
from stb_env._types import Array, Policy
from stb_env.errors import PolicyError


def as_policy(player: Any, engine: Engine, deterministic: bool = True) -> Policy:
    if isinstance(player, str):
        if not is_reference(player):
            return policies.make(player, engine.game)
        player = import_reference(player)
    if hasattr(player, "policy_for"):  # knows the game it was made for, and checks the fit
        fitted: Policy = player.policy_for(engine.game, deterministic)
        return fitted
    if is_sb3_model(player):
        return Sb3Policy(player, engine, deterministic)
    if not callable(player):
        raise PolicyError(
            "a policy is a function (observations, masks) -> actions, an SB3 model or a name "
            f"from stb_env.policies, not {shown(player)}"
        )
    _check_signature(player)
    function: Policy = player
    return function


def is_sb3_model(player: Any) -> bool:
    return hasattr(player, "predict") and hasattr(player, "observation_space")


def _check_signature(function: Any) -> None:
    try:
        signature = inspect.signature(function)
    except ValueError:  # some built-ins have none
        return
    try:
        signature.bind(None, None)
    except TypeError:
        raise PolicyError(
            f"a policy takes (observations, masks), but this one takes {signature}"
        ) from None


class Sb3Policy:
    def __init__(self, model: Any, engine: Engine, deterministic: bool) -> None:
        actions = getattr(model.action_space, "n", None)
        if actions != engine.tables.actions:
            raise PolicyError(
                f"the model has {actions} actions, but {engine.game} has {engine.tables.actions}"
            )
        parameters = inspect.signature(model.predict).parameters
        self._model = model
        self._network = getattr(model, "policy", model)
        self._masked = "action_masks" in parameters
        self._deterministic = deterministic
        if hasattr(self._network, "lstm_actor"):
            raise PolicyError("a recurrent model has a memory; only memoryless policies are graded")

    def __call__(self, observations: Any, masks: Array) -> Any:
        expected = self._model.observation_space.shape
        if isinstance(observations, np.ndarray) and observations.shape[1:] != expected:
            raise PolicyError(
                f"the model observes {self._model.observation_space}, but this game's "
                f"observations have shape {observations.shape[1:]}"
            )
        masking = {"action_masks": masks} if self._masked else {}
        if not self._deterministic and hasattr(self._network, "get_distribution"):
            tensor, _ = self._network.obs_to_tensor(observations)
            return self._network.get_distribution(tensor, **masking).distribution.probs
        greedy, _ = self._model.predict(observations, deterministic=True, **masking)
        if self._deterministic:
            return greedy
        # A value-based model explores by epsilon-greedy.
        epsilon = getattr(self._model, "exploration_rate", 0.0)
        explored = masks if self._masked else np.ones_like(masks)
        probabilities = epsilon * explored / explored.sum(axis=1, keepdims=True)
        probabilities[np.arange(len(masks)), greedy] += 1 - epsilon
        return probabilities
