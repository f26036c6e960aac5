"""Reads stable-baselines3 models, without importing that library."""

from __future__ import annotations

import inspect
from collections.abc import Callable
from typing import Any

import numpy as np
from gymnasium import spaces

from stb_env.errors import PolicyError
from stb_env.game.engine import Engine
from stb_env.policies.action_forms import ActionForm
from stb_env.policies.preprocessing.transforms import Observations
from stb_env.utils.policy_output import to_array
from stb_env.utils.types import Array

ESTIMATES = ("q_values", "values")
_LIBRARIES = ("stable_baselines3.", "sb3_contrib.", "stb_agents.")


def is_sb3_model(player: object) -> bool:
    return hasattr(player, "predict") and hasattr(player, "observation_space")


def _in_words(actions: spaces.Space[Any]) -> str:
    return (
        f"{actions.n} actions" if isinstance(actions, spaces.Discrete) else f"actions in {actions}"
    )


class Sb3Model:
    """A model's answers, as functions of the observations that it was trained on."""

    def __init__(self, model: Any, engine: Engine, form: ActionForm | None) -> None:
        expected = form.action_space if form else engine.action_space()
        if model.action_space != expected:
            raise PolicyError(
                f"the model has {_in_words(model.action_space)}, but {engine.game} has "
                f"{_in_words(expected)}"
            )
        self._is_continuous = isinstance(expected, spaces.Box)
        self._has_form = form is not None
        self._model, self._network = model, getattr(model, "policy", model)
        self._masked = "action_masks" in inspect.signature(model.predict).parameters
        self.is_stock = getattr(model.predict, "__module__", "").startswith(_LIBRARIES)
        self.is_recurrent = hasattr(self._network, "lstm_actor")
        self._memory: Any = None

    def extras(self) -> dict[str, Callable[..., object]]:
        """Those of `q_values`, `values` and `reset` that the model has."""
        if self.is_recurrent:
            return {"reset": self._forget}
        if self._has_form:  # its Q-values are not those of the game's actions
            has_values = hasattr(self._network, "predict_values") and not self._is_continuous
            return {"values": self._values} if has_values else {}
        found = {
            name: getattr(self._model, name) for name in ESTIMATES if hasattr(self._model, name)
        }
        if not found and hasattr(self._network, "predict_values"):
            return {"values": self._values}
        if not found and any(hasattr(self._network, name) for name in ("q_net", "quantile_net")):
            return {"q_values": self._q_values}
        return found

    def greedy(self, observations: Observations, masks: Array) -> Any:
        return self._predict(observations, masks, True)

    def stochastic(self, observations: Observations, masks: Array) -> Any:
        """Its probabilities; a recurrent or a continuous model samples."""
        if self.is_recurrent or self._is_continuous:
            return self._predict(observations, masks, False)
        if hasattr(self._network, "get_distribution"):
            asked = self._network.get_distribution(
                self._tensor(observations), **self._masking(masks)
            )
            return asked.distribution.probs
        # A value-based model explores by epsilon-greedy.
        epsilon = getattr(self._model, "exploration_rate", 0.0)
        explored = masks if self._masked else np.ones_like(masks)
        probabilities = epsilon * explored / explored.sum(axis=1, keepdims=True)
        probabilities[np.arange(len(masks)), self.greedy(observations, masks)] += 1 - epsilon
        return probabilities

    def _predict(self, observations: Any, masks: Array, deterministic: bool) -> Any:
        self._check_shape(observations)
        keywords = self._masking(masks) | ({"state": self._memory} if self.is_recurrent else {})
        actions, self._memory = self._model.predict(
            observations, deterministic=deterministic, **keywords
        )
        return actions

    def _forget(self) -> None:
        self._memory = None

    def _values(self, observations: Any, masks: Array) -> Array:
        return to_array(self._network.predict_values(self._tensor(observations)))[:, 0]

    def _q_values(self, observations: Any, masks: Array) -> Array:
        tensor = self._tensor(observations)
        if hasattr(self._network, "quantile_net"):
            return np.where(
                masks, to_array(self._network.quantile_net(tensor).mean(dim=1)), -np.inf
            )
        return np.where(masks, to_array(self._network.q_net(tensor)), -np.inf)

    def _masking(self, masks: Array) -> dict[str, Array]:
        return {"action_masks": masks} if self._masked else {}

    def _tensor(self, observations: Any) -> Any:
        self._check_shape(observations)
        self._network.set_training_mode(False)  # as `predict` does
        return self._network.obs_to_tensor(observations)[0]

    def _check_shape(self, observations: Any) -> None:
        expected = self._model.observation_space.shape
        if isinstance(observations, np.ndarray) and observations.shape[1:] != expected:
            raise PolicyError(
                f"the model observes {self._model.observation_space}, but this game's "
                f"observations have shape {observations.shape[1:]}; was it trained under a wrapper?"
            )
