"""Exposes the compiled Gymnasium vector environment as an SB3 `VecEnv`."""

from __future__ import annotations

import time
from collections.abc import Sequence
from functools import cached_property
from typing import Any

import gymnasium
import numpy as np
from gymnasium.vector import AutoresetMode
from stable_baselines3.common.monitor import Monitor
from stable_baselines3.common.vec_env import VecEnv
from stable_baselines3.common.vec_env.base_vec_env import VecEnvIndices, VecEnvStepReturn

from stb_agents.common import stepping
from stb_agents.common.batches import Observations, take
from stb_agents.common.stepping import Envs, Info, RawStep, Step
from stb_env import GameLike, ShutTheBoxVectorEnv, StbError, wrappers
from stb_env.utils.types import Array


def make_vec_env(
    game: GameLike = "ShutTheBox-v0",
    n_envs: int = 1,
    seed: int | Sequence[int] | None = None,
    *,
    actions: str | None = None,
    **keywords: Any,
) -> BoxVecEnv:
    """Creates an SB3 `VecEnv` that steps all its games in one compiled call.

    Args:
        game: an id, a `Game`, a `Rules` or an environment.
        n_envs: the number of environments.
        seed: environment `i` is seeded with `seed + i`. A list gives each one its own seed.
        actions: `"binary"` or `"continuous"`, for a learner without masks. The ids
            `ShutTheBoxBinary-v0` and `ShutTheBoxContinuous-v0` imply it.
        **keywords: the keywords of `gym.make`, such as `tiles` or `opponents`.

    Returns:
        The environment.

    Raises:
        StbError: for an unknown keyword or an invalid value.

    Examples:
        >>> import stb_agents
        >>> env = stb_agents.make_vec_env("ShutTheBox-v0", n_envs=4, seed=0)
        >>> env.reset().shape, env.action_masks().shape
        ((4, 21), (4, 63))
    """
    spec = gymnasium.registry.get(game.removeprefix("stb_env:")) if isinstance(game, str) else None
    if spec and "actions" in spec.kwargs:
        if actions not in (None, spec.kwargs["actions"]):
            raise StbError(f"{game} does not have actions={actions!r}")
        game, actions = "ShutTheBox-v0", spec.kwargs["actions"]
    keywords = {"autoreset_mode": "Disabled", **keywords}
    if actions is None:
        env = BoxVecEnv(ShutTheBoxVectorEnv(n_envs, game, **keywords))
    else:
        env = BoxVecEnv(wrappers.make_vector_env(n_envs, actions, game, **keywords))
    if seed is not None:
        env.seed(seed)
    return env


class BoxVecEnv(VecEnv):
    """An SB3 `VecEnv` that gives the same episodes as a `DummyVecEnv` of single environments.

    It reports episode returns and lengths as `Monitor` does. It also has the attributes of the
    game's environment, such as `moves`.

    Args:
        vector_env: from `gym.make_vec(..., autoreset_mode="Disabled")`, with or without wrappers.

    Raises:
        StbError: if the environment has another autoreset mode, or `copy=False`.
    """

    def __init__(self, vector_env: Envs) -> None:
        if vector_env.metadata["autoreset_mode"] is not AutoresetMode.DISABLED:
            raise StbError('BoxVecEnv resets episodes itself; pass autoreset_mode="Disabled"')
        if not getattr(vector_env.unwrapped, "copy", True):
            raise StbError("SB3's models keep what a step returns, so copy=False would corrupt it")
        self.vector_env = vector_env
        self._masks: Array | None = None
        self._started = time.time()
        self._returns = np.zeros(vector_env.num_envs)
        self._lengths = np.zeros(vector_env.num_envs, np.int64)
        spaces = vector_env.single_observation_space, vector_env.single_action_space
        super().__init__(vector_env.num_envs, *spaces)
        self.metadata = vector_env.metadata | self.metadata  # VecVideoRecorder reads render_fps

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or name in ("vector_env", "envs"):
            raise AttributeError(name)
        return getattr(self.vector_env.unwrapped, name)

    def seed(self, seed: int | Sequence[int] | None = None) -> Sequence[int | None]:
        """Seeds the next reset, as in SB3. A list gives each environment its own seed."""
        if not isinstance(seed, Sequence | np.ndarray):
            return super().seed(seed)
        self._seeds = list(seed)
        return self._seeds

    def reset(self) -> Observations:
        envs: Any = self.vector_env  # unlike Gymnasium's, it takes lists of seeds and of options
        options = self._options if any(self._options) else None
        observations, info = envs.reset(seed=self._seeds, options=options)
        self._reset_seeds()
        self._reset_options()
        self.reset_infos = _split_info(info)
        self._masks = info["action_mask"].astype(np.bool_)
        self._returns[:] = self._lengths[:] = 0
        return observations

    def step_async(self, actions: Array) -> None:
        self._actions = actions

    def step_wait(self) -> VecEnvStepReturn:
        step, raw, reset_info = stepping.step_and_reset(self.vector_env, self._actions)
        infos = self._record(step, raw)
        for row in np.flatnonzero(step.dones).tolist():
            self.reset_infos[row] = {k: v[row] for k, v in reset_info.items() if k[0] != "_"}
        return step.observations, step.rewards.astype(np.float32), step.dones, list(infos)

    def _step(self, actions: Array) -> tuple[Step, _LazyInfos]:
        """A faster `step` for this package's models. It does not update `reset_infos`."""
        step, raw = stepping.step_and_restart(self.vector_env, actions)
        return step, self._record(step, raw)

    def _record(self, step: Step, raw: RawStep) -> _LazyInfos:
        """Updates the episode statistics and the cached masks, and returns the step's infos."""
        returns = self._returns + step.rewards
        lengths = self._lengths + 1
        self._returns = returns * ~step.dones
        self._lengths = lengths * ~step.dones
        self._masks = step.masks
        return _LazyInfos(raw, (returns, lengths, time.time() - self._started))

    def action_masks(self) -> Array:
        """Returns the legal actions of every environment, as bool `[n_envs, A]`."""
        if self._masks is None:
            self._masks = self.vector_env.unwrapped.action_masks()  # type: ignore[attr-defined]
        return np.array(self._masks)

    def env_method(
        self, method_name: str, *args: object, indices: VecEnvIndices = None, **kwargs: object
    ) -> list[Any]:
        if method_name not in ("action_masks", "render"):
            raise AttributeError(f"the compiled environments have no method {method_name!r}")
        results = self.get_images() if method_name == "render" else self.action_masks()
        return [results[row] for row in self._get_indices(indices)]

    def get_images(self) -> Sequence[Array | None]:
        return list(self.vector_env.render() or ())  # type: ignore[arg-type]

    def get_attr(self, attr_name: str, indices: VecEnvIndices = None) -> list[Any]:
        return [getattr(self, attr_name)] * len(list(self._get_indices(indices)))

    def set_attr(self, attr_name: str, value: object, indices: VecEnvIndices = None) -> None:
        raise AttributeError(f"cannot set {attr_name!r}: the compiled environments share one game")

    def env_is_wrapped(self, wrapper_class: type, indices: VecEnvIndices = None) -> list[bool]:
        return [wrapper_class is Monitor for _ in self._get_indices(indices)]

    def close(self) -> None:
        self.vector_env.close()


class _LazyInfos(Sequence[Info]):
    """SB3's list of info dicts, built on first access because it costs more than the step does."""

    def __init__(self, raw: RawStep, statistics: tuple[Array, Array, float]) -> None:
        self._raw = raw
        self._statistics = statistics

    def __len__(self) -> int:
        return len(self._raw.rewards)

    def __getitem__(self, index: int | slice) -> Any:
        return self._infos[index]

    def episodes(self, rows: Array) -> list[Info]:
        """Returns only the entries that SB3's logger reads, for episodes that have just ended."""
        returns, lengths, seconds = self._statistics
        successes = self._raw.info.get("is_success")
        return [
            {"episode": {"r": float(returns[row]), "l": int(lengths[row]), "t": seconds}}
            | ({} if successes is None else {"is_success": successes[row]})
            for row in rows.tolist()
        ]

    @cached_property
    def _infos(self) -> list[Info]:
        _, _, terminated, truncated, info, final_observations, final_masks = self._raw
        ended = np.flatnonzero(terminated | truncated)
        masks = info["action_mask"].copy()
        masks[ended] = final_masks
        timeouts = (truncated & ~terminated).tolist()
        infos = _split_info(info | {"action_mask": masks, "TimeLimit.truncated": timeouts})
        for index, episode in enumerate(self.episodes(ended)):
            final = take(final_observations, index)
            infos[ended[index]] |= episode | {"terminal_observation": final}
        return infos


def _split_info(info: Info) -> list[Info]:
    """Turns Gymnasium's dict of arrays into SB3's list of dicts."""
    columns = {key: column for key, column in info.items() if key[0] != "_"}
    return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]
