"""Steps any SB3 `VecEnv` that has action masks, and returns the masks with each step.

A learner that bootstraps from a truncated episode needs the mask of the episode's final
observation. SB3's vector environments do not report that mask, so this module obtains it.
"""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import gymnasium
import numpy as np
from sb3_contrib.common.maskable.utils import get_action_masks
from stable_baselines3.common.type_aliases import GymStepReturn
from stable_baselines3.common.vec_env import DummyVecEnv, VecEnv

from stb_agents.common.batches import map_arrays
from stb_agents.common.stepping import Info, Step, Truncated
from stb_agents.common.vec_env import BoxVecEnv
from stb_env import Game, StbError
from stb_env.utils.types import Array

_FINAL_MASK = "terminal_action_mask"
_NO_FINAL_MASK = (
    "an episode was truncated, and its legal actions at that point, which are needed to bootstrap, "
    'are unknown; have step() return them as info["action_mask"], or use a DummyVecEnv whose '
    "action_masks() still gives them"
)


def current_masks(env: VecEnv) -> Array:
    """Returns the legal actions of every environment, as bool `[n_envs, A]`."""
    if isinstance(env, BoxVecEnv):
        return env.action_masks()
    return get_action_masks(env).astype(np.bool_).reshape(env.num_envs, -1)


def step_with_masks(
    env: VecEnv, actions: Array, logged: int, needs_final_masks: bool
) -> tuple[Step, Sequence[Info], list[Info]]:
    """Takes one step in every environment.

    Args:
        env: the environments.
        actions: `[n_envs]`.
        logged: how many finished episodes SB3's logger keeps. Earlier ones may be left out.
        needs_final_masks: whether the learner's value of a state depends on its mask.

    Returns:
        The step, the infos of all environments, and the infos of the episodes that ended.

    Raises:
        StbError: if a final mask is needed and the environment does not report it.
    """
    if isinstance(env, BoxVecEnv):
        step, lazy_infos = env._step(actions)
        return step, lazy_infos, lazy_infos.episodes(np.flatnonzero(step.dones)[-logged:])
    observations, rewards, dones, infos = env.step(actions)
    step = Step(observations, current_masks(env), rewards, dones)
    rows = np.flatnonzero([info.get("TimeLimit.truncated", False) for info in infos])
    if len(rows):
        finals = (infos[row]["terminal_observation"] for row in rows)
        stacked = map_arrays(lambda *parts: np.stack(parts), *finals)
        masks = np.ones_like(step.masks[rows])
        for index, row in enumerate(rows):
            mask = infos[row].get(_FINAL_MASK, infos[row].get("action_mask"))
            if mask is not None and np.any(mask):
                masks[index] = np.ravel(mask)
            elif needs_final_masks:
                raise StbError(_NO_FINAL_MASK)
        truncated = Truncated(rows, stacked, masks)
        is_ours = env.has_attr("game") and isinstance(env.get_attr("game", 0)[0], Game)
        step = step._replace(truncated=truncated.unfinished() if is_ours else truncated)
    return step, infos, [info for row, info in enumerate(infos) if dones[row] or "episode" in info]


class _FinalMask(gymnasium.Wrapper[Any, object, Any, object]):
    """Adds the action mask to the info of a step that truncates the episode."""

    def step(self, action: object) -> GymStepReturn:
        observation, reward, terminated, truncated, info = self.env.step(action)
        if truncated:
            info = info | {_FINAL_MASK: np.array(get_action_masks(self.env))}
        return observation, float(reward), terminated, truncated, info

    def __setattr__(self, name: str, value: object) -> None:
        if name == "env" or name.startswith("_"):
            super().__setattr__(name, value)
        else:  # a callback's `set_attr` is meant for the user's environment
            setattr(self.env, name, value)


@contextmanager
def reporting_final_masks(env: VecEnv | None) -> Iterator[None]:
    """Wraps the environments of a `DummyVecEnv` in `_FinalMask` while a model learns.

    `DummyVecEnv` resets a truncated episode within its step, so the mask is gone afterwards.
    """
    inner = env.unwrapped if env else None
    if not isinstance(inner, DummyVecEnv):
        yield
        return
    originals = inner.envs
    inner.envs = [_FinalMask(original) for original in originals]
    try:
        yield
    finally:
        inner.envs = originals
