"""Steps any `VecEnv` that has masks, and finds out which game it plays."""

from __future__ import annotations

import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import gymnasium
import numpy as np
from sb3_contrib.common.maskable.utils import get_action_masks, is_masking_supported
from stable_baselines3.common.vec_env import DummyVecEnv, VecEnv

from stb_agents._common.observations import each
from stb_agents._common.stepping import Cut, Info, Step
from stb_agents._common.vec_env import BoxVecEnv
from stb_env import Game, StbError
from stb_env._support.types import Array

_FINAL_MASK = "terminal_action_mask"


def game_of(env: VecEnv) -> Game | None:
    game = env.get_attr("game", 0)[0] if env.has_attr("game") else None
    return game if isinstance(game, Game) else None


def require_masks(env: VecEnv) -> None:
    if not is_masking_supported(env):
        raise StbError("the environment has no action_masks(); sb3-contrib's ActionMasker adds it")


def current_masks(env: VecEnv) -> Array:
    if isinstance(env, BoxVecEnv):
        return env.action_masks()
    return get_action_masks(env).astype(np.bool_).reshape(env.num_envs, -1)


def step_with_masks(
    env: VecEnv, actions: Array, masks: Array, logged: int, needs_final_masks: bool
) -> tuple[Step, Sequence[Info], list[Info]]:
    """The step, its infos, and those of the last `logged` episodes that ended in it."""
    if isinstance(env, BoxVecEnv):
        step, lazy = env._step(actions)
        return step, lazy, lazy.of_ended(np.flatnonzero(step.dones)[-logged:])
    with _reporting_final_masks(env):
        observations, rewards, dones, infos = env.step(actions)
    ended, cut = np.flatnonzero(dones).tolist(), None
    if rows := [row for row in ended if infos[row].get("TimeLimit.truncated")]:
        finals = (infos[row]["terminal_observation"] for row in rows)
        final_masks = [_final_mask(infos[row], masks[row], needs_final_masks) for row in rows]
        stacked = each(lambda *parts: np.stack(parts), *finals)
        cut = Cut(np.array(rows), stacked, np.array(final_masks, np.bool_).reshape(len(rows), -1))
    step = Step(observations, current_masks(env), rewards, dones, cut)
    return step, infos, [info for row, info in enumerate(infos) if dones[row] or "episode" in info]


def _final_mask(info: Info, earlier: Array, needed: bool) -> Any:
    mask = info.get(_FINAL_MASK, info.get("action_mask"))
    if mask is None and needed:
        warnings.warn(
            "an episode was cut in another process, which does not tell its last mask, so the one "
            'before stands in for it; put the mask into info["action_mask"]',
            stacklevel=1,
        )
    return mask if mask is not None and np.any(mask) else earlier


class _FinalMask(gymnasium.Wrapper[Any, Any, Any, Any]):
    def step(self, action: Any) -> Any:
        observation, reward, terminated, truncated, info = self.env.step(action)
        if truncated:
            info = info | {_FINAL_MASK: np.array(get_action_masks(self.env))}
        return observation, reward, terminated, truncated, info


@contextmanager
def _reporting_final_masks(env: VecEnv) -> Iterator[None]:
    """`DummyVecEnv` resets a cut episode within the step, before its mask can be asked for."""
    inner = env.unwrapped
    if not isinstance(inner, DummyVecEnv):
        yield
        return
    own, inner.envs = inner.envs, [_FinalMask(one) for one in inner.envs]
    try:
        yield
    finally:
        inner.envs = own
