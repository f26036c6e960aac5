"""Wrappers that put the action mask into a Dict observation, where most libraries expect it."""

from typing import Any, NamedTuple, SupportsFloat, TypeAlias

import gymnasium
import numpy as np
from gymnasium import spaces
from gymnasium.vector import VectorEnv
from gymnasium.vector.utils import batch_space

from stb_env.utils.checks import check_choice
from stb_env.utils.types import Array, Info
from stb_env.wrappers.base import BoxVectorWrapper

DictObservation: TypeAlias = dict[str, Array]


class _Preset(NamedTuple):
    """The keys and the mask dtype that one library expects."""

    observation_key: str
    mask_key: str
    dtype: type

    def space(self, observations: spaces.Space[Array], actions: Any) -> spaces.Space[Any]:
        mask = spaces.Box(0, 1, (int(actions.n),), self.dtype)
        return spaces.Dict({self.observation_key: observations, self.mask_key: mask})

    def pack(self, observation: Array, mask: Array) -> DictObservation:
        return {self.observation_key: observation, self.mask_key: mask.astype(self.dtype)}


_PRESETS = {
    "default": _Preset("observation", "action_mask", np.int8),
    "rllib": _Preset("observations", "action_mask", np.float32),
    "torchrl": _Preset("observation", "action_mask", np.bool_),
    "tianshou": _Preset("obs", "mask", np.bool_),
}


class MaskInObservation(
    gymnasium.Wrapper[Any, int, Array, int], gymnasium.utils.RecordConstructorArgs
):
    """Makes each observation a dict of the original observation and the action mask.

    | preset | keys | mask |
    | --- | --- | --- |
    | `default` | `observation`, `action_mask` | int8 |
    | `rllib` | `observations`, `action_mask` | float32 |
    | `torchrl` | `observation`, `action_mask` | bool |
    | `tianshou` | `obs`, `mask` | bool |

    Args:
        env: a Shut the Box environment.
        preset: the library whose keys and mask dtype to use.

    Examples:
        >>> import gymnasium as gym
        >>> from stb_env.wrappers import MaskInObservation
        >>> env = MaskInObservation(gym.make("ShutTheBox-v0"), "tianshou")
        >>> observation, info = env.reset(seed=0)
        >>> sorted(observation)
        ['mask', 'obs']
    """

    def __init__(self, env: gymnasium.Env[Any, int], preset: str = "default") -> None:
        gymnasium.utils.RecordConstructorArgs.__init__(self, preset=preset)
        gymnasium.Wrapper.__init__(self, env)
        self._preset = _PRESETS[check_choice("preset", preset, _PRESETS)]
        self.observation_space = self._preset.space(env.observation_space, env.action_space)

    def reset(
        self, *, seed: int | None = None, options: Info | None = None
    ) -> tuple[DictObservation, Info]:
        observation, info = self.env.reset(seed=seed, options=options)
        return self._preset.pack(observation, info["action_mask"]), info

    def step(self, action: int) -> tuple[DictObservation, SupportsFloat, bool, bool, Info]:
        observation, reward, terminated, truncated, info = self.env.step(action)
        packed = self._preset.pack(observation, info["action_mask"])
        return packed, reward, terminated, truncated, info

    def transform_batch(self, observations: Array, masks: Array) -> DictObservation:
        """Applies this wrapper to a batch of observations `[N, D]` and masks `[N, A]`."""
        return self._preset.pack(observations, masks)


class VectorMaskInObservation(BoxVectorWrapper):
    """`MaskInObservation` for a vector environment, in every autoreset mode.

    Args:
        env: a vector environment of Shut the Box.
        preset: as for `MaskInObservation`.
    """

    def __init__(self, env: VectorEnv[Any, Array, Array], preset: str = "default") -> None:
        super().__init__(env)
        self._preset = _PRESETS[check_choice("preset", preset, _PRESETS)]
        single = self._preset.space(env.single_observation_space, env.single_action_space)
        self.single_observation_space = single
        self.observation_space = batch_space(single, env.num_envs)
        self._masks = np.zeros(self.observation_space[self._preset.mask_key].shape, np.int8)  # type: ignore[index]

    def reset(
        self, *, seed: int | None = None, options: Info | None = None
    ) -> tuple[DictObservation, Info]:
        observations, info = self.env.reset(seed=seed, options=options)
        # After a partial reset, `info` has masks only for the environments that were reset.
        self._masks = np.where(info["_action_mask"][:, None], info["action_mask"], self._masks)
        return self._preset.pack(observations, self._masks), info

    def step(self, actions: Array) -> tuple[DictObservation, Array, Array, Array, Info]:
        observations, rewards, terminated, truncated, info = self.env.step(actions)
        self._masks = info["action_mask"]
        for game in np.flatnonzero(info.get("_final_obs", ())):
            final = info["final_obs"][game], info["final_info"]["action_mask"][game]
            info["final_obs"][game] = self._preset.pack(*final)
        return self._preset.pack(observations, self._masks), rewards, terminated, truncated, info

    def transform_batch(self, observations: Array, masks: Array) -> DictObservation:
        """Applies this wrapper to a batch of observations `[N, D]` and masks `[N, A]`."""
        return self._preset.pack(observations, masks)
