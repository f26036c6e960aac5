"""SB3's `VecEnv` over the compiled vector environment."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
from gymnasium.vector import AutoresetMode, VectorEnv
from sb3_contrib.common.maskable.utils import get_action_masks
from stable_baselines3.common.vec_env import VecEnv
from stable_baselines3.common.vec_env.base_vec_env import VecEnvIndices, VecEnvStepReturn

from stb_agents._common.stepping import Step, step_and_restart
from stb_env import ShutTheBoxVectorEnv
from stb_env._support.checks import is_list
from stb_env._support.types import Array
from stb_env.errors import StbError


def make_vec_env(
    game: Any = "ShutTheBox-v0",
    n_envs: int = 1,
    seed: int | Sequence[int] | None = None,
    **keywords: Any,
) -> BoxVecEnv:
    """Games for SB3, in one compiled batch.

    Args:
        game: an id, a `Game`, a `Rules` or an environment.
        n_envs: how many.
        seed: game `i` gets `seed + i`; or a list with one seed a game.
        **keywords: those of `gym.make`.

    Returns:
        The environment.

    Raises:
        StbError: for an unknown keyword, or a value that it cannot have.
    """
    env = BoxVecEnv(ShutTheBoxVectorEnv(n_envs, game, autoreset_mode="Disabled", **keywords))
    if seed is not None:
        env.seed(seed)
    return env


class BoxVecEnv(VecEnv):
    """An SB3 `VecEnv` that behaves like `DummyVecEnv` over single environments, roll for roll.

    It has the game's attributes, such as `game` and `moves`.

    Args:
        vector_env: from `gym.make_vec(..., autoreset_mode="Disabled")`, wrapped or not.

    Raises:
        StbError: for another autoreset mode.
    """

    def __init__(self, vector_env: VectorEnv[Any, Any, Any]) -> None:
        if vector_env.metadata["autoreset_mode"] is not AutoresetMode.DISABLED:
            raise StbError('BoxVecEnv restarts games itself; pass autoreset_mode="Disabled"')
        self.vector_env, self.num_envs = vector_env, vector_env.num_envs
        self._actions = np.empty(0)
        self._masks: Array | None = None
        spaces = vector_env.single_observation_space, vector_env.single_action_space
        super().__init__(self.num_envs, *spaces)
        self.metadata = vector_env.metadata | self.metadata  # VecVideoRecorder reads render_fps

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or name in ("vector_env", "envs"):
            raise AttributeError(name)
        return getattr(self.vector_env.unwrapped, name)

    def seed(self, seed: Any = None) -> Sequence[int | None]:
        """As in SB3; a list gives each game its own seed."""
        if not is_list(seed):
            return super().seed(seed)
        self._seeds = list(seed)
        return self._seeds

    def reset(self) -> Any:
        envs: Any = self.vector_env  # ours takes a list of seeds, and one of options
        options = self._options if any(self._options) else None
        observations, info = envs.reset(seed=self._seeds, options=options)
        self._reset_seeds()
        self._reset_options()
        self.reset_infos, self._masks = _by_game(info), None
        return observations

    def step_async(self, actions: Array) -> None:
        self._actions = actions

    def step_wait(self) -> VecEnvStepReturn:
        step, last, fresh = step_and_restart(self.vector_env, self._actions)
        (final, _, _, truncated, info), self._masks = last, step.masks
        infos = _by_game(info | {"TimeLimit.truncated": truncated.tolist()})
        for game in np.flatnonzero(step.dones).tolist():
            infos[game]["terminal_observation"] = final[game]
            self.reset_infos[game] = {k: column[game] for k, column in fresh.items() if k[0] != "_"}
        return step.observations, step.rewards.astype(np.float32), step.dones, infos

    def action_masks(self) -> Array:
        """Returns the legal actions of every game, as a bool `[n_envs, A]`."""
        if self._masks is None:
            self._masks = self.vector_env.unwrapped.action_masks()  # type: ignore[attr-defined]
        return np.array(self._masks)

    def env_method(
        self, method_name: str, *args: Any, indices: VecEnvIndices = None, **kwargs: Any
    ) -> list[Any]:
        games = list(self._get_indices(indices))
        if method_name == "action_masks":
            return list(self.action_masks()[games])
        if method_name == "render":
            pictures: Any = self.vector_env.render()
            return [pictures[game] for game in games]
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
        self.vector_env.close()


def _by_game(info: dict[str, Any]) -> list[dict[str, Any]]:
    columns = {key: column for key, column in info.items() if key[0] != "_"}
    return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]


def current_masks(env: VecEnv) -> Array:
    return env.action_masks() if isinstance(env, BoxVecEnv) else get_action_masks(env)


def step_with_masks(env: VecEnv, actions: Array) -> tuple[Step, list[dict[str, Any]]]:
    """Steps any `VecEnv` that has masks; the compiled one gives no infos."""
    if isinstance(env, BoxVecEnv):
        step, _, _ = step_and_restart(env.vector_env, actions)
        env._masks = step.masks
        return step, []
    observations, rewards, dones, infos = env.step(actions)
    return Step(np.asarray(observations), get_action_masks(env), rewards, dones), infos
