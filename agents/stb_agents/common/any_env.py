"""Steps any SB3 `VecEnv` that has action masks, and returns the masks with each step.

A learner that bootstraps from a truncated episode needs the mask of the episode's final
observation. SB3's vector environments do not report that mask, so this module obtains it.
"""

import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import gymnasium
import numpy as np
from sb3_contrib.common.maskable.utils import get_action_masks
from stable_baselines3.common.type_aliases import GymStepReturn
from stable_baselines3.common.vec_env import DummyVecEnv, VecEnv

from stb_agents.common.observations import map_arrays
from stb_agents.common.stepping import Info, Step, Truncated
from stb_agents.common.vec_env import BoxVecEnv
from stb_env.utils.types import Array

_FINAL_MASK = "terminal_action_mask"


def current_masks(env: VecEnv) -> Array:
    """Returns the legal actions of every environment, as bool `[n_envs, A]`."""
    if isinstance(env, BoxVecEnv):
        return env.action_masks()
    return get_action_masks(env).astype(np.bool_).reshape(env.num_envs, -1)


def step_with_masks(
    env: VecEnv, actions: Array, masks: Array, logged: int, needs_final_masks: bool
) -> tuple[Step, Sequence[Info], list[Info]]:
    """Takes one step in every environment.

    Args:
        env: the environments.
        actions: `[n_envs]`.
        masks: the masks before the step. They replace a final mask that cannot be obtained.
        logged: how many finished episodes SB3's logger keeps. Earlier ones may be left out.
        needs_final_masks: whether to warn about such a replacement.

    Returns:
        The step, the infos of all environments, and the infos of the episodes that ended.
    """
    if isinstance(env, BoxVecEnv):
        step, lazy_infos = env._step(actions)
        return step, lazy_infos, lazy_infos.episodes(np.flatnonzero(step.dones)[-logged:])
    with _reporting_final_masks(env):
        observations, rewards, dones, infos = env.step(actions)
    truncated = None
    if rows := [row for row in np.flatnonzero(dones) if infos[row].get("TimeLimit.truncated")]:
        finals = (infos[row]["terminal_observation"] for row in rows)
        stacked = map_arrays(lambda *parts: np.stack(parts), *finals)
        final_masks = [_final_mask(infos[row], masks[row], needs_final_masks) for row in rows]
        truncated = Truncated(np.array(rows), stacked, np.stack(final_masks))
    step = Step(observations, current_masks(env), rewards, dones, truncated)
    return step, infos, [info for row, info in enumerate(infos) if dones[row] or "episode" in info]


def _final_mask(info: Info, previous: Array, needed: bool) -> Array:
    mask = info.get(_FINAL_MASK, info.get("action_mask"))
    if mask is None and needed:
        warnings.warn(
            "an episode was truncated in another process, which does not report its final action "
            'mask, so the previous mask is used instead; put the mask into info["action_mask"]',
            stacklevel=1,
        )
    return np.asarray(mask, np.bool_).ravel() if mask is not None and np.any(mask) else previous


class _FinalMask(gymnasium.Wrapper[Any, object, Any, object]):
    """Adds the action mask to the info of a step that truncates the episode."""

    def step(self, action: object) -> GymStepReturn:
        observation, reward, terminated, truncated, info = self.env.step(action)
        if truncated:
            info = info | {_FINAL_MASK: np.array(get_action_masks(self.env))}
        return observation, float(reward), terminated, truncated, info


@contextmanager
def _reporting_final_masks(env: VecEnv) -> Iterator[None]:
    """Wraps the environments of a `DummyVecEnv` in `_FinalMask` for the duration of the block.

    `DummyVecEnv` resets a truncated episode within its step, so the mask is gone afterwards.
    """
    inner = env.unwrapped
    if not isinstance(inner, DummyVecEnv):
        yield
        return
    originals = inner.envs
    inner.envs = [_FinalMask(original) for original in originals]
    try:
        yield
    finally:
        inner.envs = originals
