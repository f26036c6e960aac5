"""SB3's `VecEnv` over the compiled kernel."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import gymnasium
import numpy as np
from sb3_contrib.common.maskable.utils import get_action_masks
from stable_baselines3.common.vec_env import VecEnv
from stable_baselines3.common.vec_env.base_vec_env import VecEnvIndices, VecEnvStepReturn

from stb_agents._games import Step, masks_of, step_and_restart
from stb_env._envs.batch import Batch, Outputs
from stb_env._envs.settings import Settings
from stb_env._envs.traits import GameTraits
from stb_env._game.games import DEFAULT_ID
from stb_env._policies.seating import read_settings
from stb_env._render.viewer import RENDER_FPS, Viewer
from stb_env._support.checks import is_list
from stb_env._support.types import Array
from stb_env.errors import StbError


def make_vec_env(
    game: Any = DEFAULT_ID,
    n_envs: int = 1,
    seed: int | Sequence[int] | None = None,
    **keywords: Any,
) -> BoxVecEnv:
    """`n_envs` games for SB3, in one compiled batch. `keywords` are those of `gym.make`."""
    env = BoxVecEnv(read_settings(game, keywords), n_envs)
    if seed is not None:
        env.seed(seed)
    return env


class BoxVecEnv(GameTraits, VecEnv):
    """Behaves like `DummyVecEnv` over single environments, roll for roll."""

    def __init__(self, settings: Settings, n_envs: int) -> None:
        if settings.render_mode == "human":
            raise StbError("a vector environment has no render_mode='human'; use 'rgb_array'")
        self.settings, self._engine = settings, settings.engine
        self.batch = Batch(settings, n_envs)
        self.render_mode = settings.render_mode
        self.num_envs = self.batch.size
        self._masks: Array | None = None
        self._actions = np.empty(0)
        spaces = self._engine.observation_space(), self._engine.action_space()
        super().__init__(self.batch.size, *spaces)
        facts: dict[str, Any] = self.metadata
        facts["render_fps"] = RENDER_FPS  # for VecVideoRecorder

    def seed(self, seed: Any = None) -> Sequence[int | None]:
        """Takes effect at the next reset. A list gives each game its own seed."""
        if not is_list(seed):
            return super().seed(seed)
        self._seeds = list(seed)
        return self._seeds

    def reset(self) -> Array:
        outputs = self.batch.reset(self._seeds, self._options)
        self._reset_seeds()
        self._reset_options()
        self.reset_infos = _by_game(outputs)
        self._masks = masks_of(outputs).copy()
        return outputs.observations

    def restore(self, states: Array) -> Array:
        """Goes on from a copy of `batch.states`, and returns the observations."""
        outputs = self.batch.restore(states)
        self._masks = masks_of(outputs)
        return outputs.observations

    def step_async(self, actions: Array) -> None:
        self._actions = actions

    def step_wait(self) -> VecEnvStepReturn:
        step, last, fresh = step_and_restart(self.batch, self._actions)
        self._masks = step.masks.copy()
        infos = _by_game(last, **{"TimeLimit.truncated": last.truncated.tolist()})
        for game in np.flatnonzero(step.dones).tolist():
            infos[game]["terminal_observation"] = last.observations[game]
            self.reset_infos[game] = {key: values[game] for key, values in fresh.info.items()}
        return step.observations, step.rewards.astype(np.float32), step.dones, infos

    def step_arrays(self, actions: Array) -> Step:
        """A step without the list of dicts, which costs far more than the games themselves."""
        step, _, _ = step_and_restart(self.batch, actions)
        self._masks = step.masks
        return step

    def action_masks(self) -> Array:
        if self._masks is None:
            raise gymnasium.error.ResetNeeded("call reset() before using the environment")
        return self._masks.copy()

    def env_method(
        self, method_name: str, *args: Any, indices: VecEnvIndices = None, **kwargs: Any
    ) -> list[Any]:
        games = list(self._get_indices(indices))
        if method_name == "action_masks":
            return list(self.action_masks()[games])
        if method_name == "render":
            viewer, states = Viewer(self._engine), self.batch.states[games].tolist()
            return [viewer.render(self.render_mode, state, None) for state in states]
        raise AttributeError(f"the compiled environments have no method {method_name!r}")

    def get_images(self) -> Sequence[Array | None]:
        return self.env_method("render")

    def get_attr(self, attr_name: str, indices: VecEnvIndices = None) -> list[Any]:
        return [getattr(self, attr_name)] * len(list(self._get_indices(indices)))

    def set_attr(self, attr_name: str, value: Any, indices: VecEnvIndices = None) -> None:
        raise AttributeError(f"cannot set {attr_name!r}: the compiled environments share one game")

    def env_is_wrapped(self, wrapper_class: type, indices: VecEnvIndices = None) -> list[bool]:
        return [False for _ in self._get_indices(indices)]

    def close(self) -> None:
        """There is nothing to release."""


def _by_game(outputs: Outputs, **more: list[Any]) -> list[dict[str, Any]]:
    columns = outputs.info | more
    return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]


def current_masks(env: VecEnv) -> Array:
    return env.action_masks() if isinstance(env, BoxVecEnv) else get_action_masks(env)


def step_with_masks(env: VecEnv, actions: Array) -> tuple[Step, list[dict[str, Any]]]:
    """Steps any `VecEnv` that has masks; the compiled one gives no infos."""
    if isinstance(env, BoxVecEnv):
        return env.step_arrays(actions), []
    observations, rewards, dones, infos = env.step(actions)
    return Step(np.asarray(observations), get_action_masks(env), rewards, dones), infos
