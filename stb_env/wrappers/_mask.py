"""The mask inside a Dict observation, where most libraries want it."""

from __future__ import annotations

from typing import Any, NamedTuple

import gymnasium
import numpy as np
from gymnasium import spaces
from gymnasium.vector import VectorEnv
from gymnasium.vector.utils import batch_space

from stb_env._support.checks import check_choice
from stb_env._support.types import Array
from stb_env.wrappers._base import BoxVectorWrapper


class _Preset(NamedTuple):
    observation_key: str
    mask_key: str
    dtype: type

    def space(self, observations: spaces.Space[Any], actions: Any) -> spaces.Dict:
        mask = spaces.Box(0, 1, (int(actions.n),), self.dtype)
        return spaces.Dict({self.observation_key: observations, self.mask_key: mask})

    def pack(self, observation: Any, mask: Array) -> dict[str, Any]:
        return {self.observation_key: observation, self.mask_key: mask.astype(self.dtype)}


_PRESETS = {
    "default": _Preset("observation", "action_mask", np.int8),
    "rllib": _Preset("observations", "action_mask", np.float32),
    "torchrl": _Preset("observation", "action_mask", np.bool_),
    "tianshou": _Preset("obs", "mask", np.bool_),
}


class MaskInObservation(
    gymnasium.Wrapper[dict[str, Any], Any, Any, Any], gymnasium.utils.RecordConstructorArgs
):
    """Observes a dict of the observation and the mask.

    | preset | keys | mask |
    | --- | --- | --- |
    | `default` | `observation`, `action_mask` | int8 |
    | `rllib` | `observations`, `action_mask` | float32 |
    | `torchrl` | `observation`, `action_mask` | bool |
    | `tianshou` | `obs`, `mask` | bool |
    """

    def __init__(self, env: gymnasium.Env[Any, Any], preset: str = "default") -> None:
        gymnasium.utils.RecordConstructorArgs.__init__(self, preset=preset)
        gymnasium.Wrapper.__init__(self, env)
        self._preset = _PRESETS[check_choice("preset", preset, _PRESETS)]
        self.observation_space = self._preset.space(env.observation_space, env.action_space)

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[dict[str, Any], dict[str, Any]]:
        observation, info = self.env.reset(seed=seed, options=options)
        return self._preset.pack(observation, info["action_mask"]), info

    def step(self, action: Any) -> tuple[dict[str, Any], Any, bool, bool, dict[str, Any]]:
        observation, reward, terminated, truncated, info = self.env.step(action)
        packed = self._preset.pack(observation, info["action_mask"])
        return packed, reward, terminated, truncated, info

    def transform_batch(self, observations: Any, masks: Array) -> dict[str, Any]:
        return self._preset.pack(observations, masks)


class VectorMaskInObservation(BoxVectorWrapper):
    """`MaskInObservation` for a vector environment, in every autoreset mode."""

    def __init__(self, env: VectorEnv[Any, Any, Any], preset: str = "default") -> None:
        super().__init__(env)
        self._preset = _PRESETS[check_choice("preset", preset, _PRESETS)]
        single = self._preset.space(env.single_observation_space, env.single_action_space)
        self.single_observation_space = single
        self.observation_space = batch_space(single, env.num_envs)
        self._masks = np.zeros(self.observation_space[self._preset.mask_key].shape, np.int8)  # type: ignore[index]

    def reset(
        self, *, seed: Any = None, options: dict[str, Any] | None = None
    ) -> tuple[dict[str, Any], dict[str, Any]]:
        observations, info = self.env.reset(seed=seed, options=options)
        # After a partial reset, info has only the games that were reset.
        self._masks = np.where(info["_action_mask"][:, None], info["action_mask"], self._masks)
        return self._preset.pack(observations, self._masks), info

    def step(self, actions: Any) -> tuple[dict[str, Any], Any, Any, Any, dict[str, Any]]:
        observations, rewards, terminated, truncated, info = self.env.step(actions)
        self._masks = info["action_mask"]
        for game in np.flatnonzero(info.get("_final_obs", ())):
            final = info["final_obs"][game], info["final_info"]["action_mask"][game]
            info["final_obs"][game] = self._preset.pack(*final)
        return self._preset.pack(observations, self._masks), rewards, terminated, truncated, info

    def transform_batch(self, observations: Any, masks: Array) -> dict[str, Any]:
        return self._preset.pack(observations, masks)
