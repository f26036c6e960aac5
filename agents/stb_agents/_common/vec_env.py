"""SB3's `VecEnv` over the compiled vector environment."""

from __future__ import annotations

import time
from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np
from gymnasium.vector import AutoresetMode, VectorEnv
from stable_baselines3.common.monitor import Monitor
from stable_baselines3.common.vec_env import VecEnv
from stable_baselines3.common.vec_env.base_vec_env import VecEnvIndices, VecEnvStepReturn

from stb_agents._common.observations import take
from stb_agents._common.stepping import Info, Outcome, Step, step_and_reset, step_and_restart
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

    It reports episodes as `Monitor` does, and has the game's attributes, such as `moves`.

    Args:
        vector_env: from `gym.make_vec(..., autoreset_mode="Disabled")`, wrapped or not.

    Raises:
        StbError: for another autoreset mode, or `copy=False`.
    """

    def __init__(self, vector_env: VectorEnv[Any, Any, Any]) -> None:
        if vector_env.metadata["autoreset_mode"] is not AutoresetMode.DISABLED:
            raise StbError('BoxVecEnv restarts games itself; pass autoreset_mode="Disabled"')
        if not getattr(vector_env.unwrapped, "copy", True):
            raise StbError("SB3's models keep what a step returns, so copy=False would corrupt it")
        self.vector_env, self.num_envs = vector_env, vector_env.num_envs
        self._actions = np.empty(0)
        self._masks: Array | None = None
        self._started = time.time()
        self._returns, self._lengths = np.zeros(self.num_envs), np.zeros(self.num_envs, np.int64)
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
        self._returns[:], self._lengths[:] = 0, 0
        return observations

    def step_async(self, actions: Array) -> None:
        self._actions = actions

    def step_wait(self) -> VecEnvStepReturn:
        step, outcome, fresh = step_and_reset(self.vector_env, self._actions)
        infos = self._account(step, outcome)
        for game in np.flatnonzero(step.dones).tolist():
            self.reset_infos[game] = {k: column[game] for k, column in fresh.items() if k[0] != "_"}
        return step.observations, step.rewards.astype(np.float32), step.dones, list(infos)

    def _step(self, actions: Array) -> tuple[Step, _Infos]:
        """For our own models, which need no `reset_infos` and seldom any infos."""
        step, outcome = step_and_restart(self.vector_env, actions)
        return step, self._account(step, outcome)

    def _account(self, step: Step, outcome: Outcome) -> _Infos:
        returns, lengths = self._returns + step.rewards, self._lengths + 1
        self._returns, self._lengths = returns * ~step.dones, lengths * ~step.dones
        self._masks = step.masks
        return _Infos(outcome, (returns, lengths, time.time() - self._started))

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
        return [wrapper_class is Monitor for _ in self._get_indices(indices)]

    def close(self) -> None:
        self.vector_env.close()


class _Infos(Sequence[Info]):
    """A step's infos. They cost far more than the games do, so they are made when asked for."""

    def __init__(self, outcome: Outcome, episodes: tuple[Array, Array, float]) -> None:
        self._outcome, self._episodes = outcome, episodes

    def __len__(self) -> int:
        return len(self._outcome.rewards)

    def __getitem__(self, index: Any) -> Any:
        return self._all[index]

    def of_ended(self, games: Array) -> list[Info]:
        """Only what SB3's logger reads."""
        returns, lengths, seconds = self._episodes
        successes = self._outcome.info.get("is_success")
        return [
            {"episode": {"r": float(returns[game]), "l": int(lengths[game]), "t": seconds}}
            | ({} if successes is None else {"is_success": successes[game]})
            for game in games.tolist()
        ]

    @cached_property
    def _all(self) -> list[Info]:
        _, _, terminated, truncated, info, final, final_masks = self._outcome
        ended, masks = np.flatnonzero(terminated | truncated), info["action_mask"].copy()
        masks[ended] = final_masks
        cuts = (truncated & ~terminated).tolist()
        infos = _by_game(info | {"action_mask": masks, "TimeLimit.truncated": cuts})
        for row, (game, facts) in enumerate(zip(ended.tolist(), self.of_ended(ended), strict=True)):
            infos[game] |= facts | {"terminal_observation": take(final, row)}
        return infos


def _by_game(info: Info) -> list[Info]:
    columns = {key: column for key, column in info.items() if key[0] != "_"}
    return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]
