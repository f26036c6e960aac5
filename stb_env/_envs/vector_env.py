"""The compiled Gymnasium vector environment."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import lru_cache
from typing import Any

import numpy as np
from gymnasium.vector import AutoresetMode, VectorEnv
from gymnasium.vector.utils import batch_space

from stb_env._envs.batch import Batch, Outputs
from stb_env._envs.settings import Settings
from stb_env._envs.traits import Configured
from stb_env._render.viewer import RENDER_FPS, Viewer
from stb_env._support.checks import shown, unknown
from stb_env._support.types import Array
from stb_env.errors import StbError

_NEXT_STEP, _SAME_STEP = AutoresetMode.NEXT_STEP, AutoresetMode.SAME_STEP  # enums look up slowly


class CompiledVectorEnv(Configured, VectorEnv[Array, Array, Array]):
    """A `Batch` under Gymnasium's conventions."""

    def __init__(
        self, settings: Settings, num_envs: int, autoreset_mode: Any, threads: int | None
    ) -> None:
        self.settings = settings
        if self.settings.render_mode == "human":
            raise StbError("a vector environment has no render_mode='human'; use 'rgb_array'")
        self._engine = self.settings.engine
        self._batch = Batch(self.settings, num_envs, threads)
        self.num_envs = self._batch.size
        self.render_mode = self.settings.render_mode
        self.autoreset_mode = _read_mode(autoreset_mode)
        self.metadata = {
            "autoreset_mode": self.autoreset_mode,
            "render_modes": ["rgb_array", "ansi"],
            "render_fps": RENDER_FPS,
        }
        self.single_observation_space = self._engine.observation_space()
        self.single_action_space = self._engine.action_space()
        self.observation_space = batch_space(self.single_observation_space, self.num_envs)
        self.action_space = batch_space(self.single_action_space, self.num_envs)

    def reset(
        self,
        *,
        seed: int | Sequence[int | None] | None = None,
        options: dict[str, Any] | Sequence[dict[str, Any]] | None = None,
    ) -> tuple[Array, dict[str, Any]]:
        """Starts new games.

        Args:
            seed: game `i` gets `seed + i`; or a list with one seed a game.
            options: a position for all games, or a list of them. `reset_mask` picks the games.

        Returns:
            The observations and the info.
        """
        chosen = options.get("reset_mask") if isinstance(options, Mapping) else None
        if chosen is not None:
            chosen = np.asarray(chosen)
            if chosen.shape != (self.num_envs,) or chosen.dtype != np.bool_:
                raise StbError(f"reset_mask must be {self.num_envs} bools, not {shown(chosen)}")
        outputs = self._batch.reset(seed, options, None if chosen is None else chosen.nonzero()[0])
        if isinstance(seed, int):
            super().reset(seed=seed)
        return outputs.observations, _with_companions(outputs.info, chosen)

    def step(self, actions: Array) -> tuple[Array, Array, Array, Array, dict[str, Any]]:
        outputs = self._batch.step(actions, self.autoreset_mode is _NEXT_STEP)
        if self.autoreset_mode is _SAME_STEP:
            return self._restart_ended(outputs)
        observations, rewards, terminated, truncated, info = outputs
        return observations, rewards, terminated, truncated, _with_companions(info)

    def snapshot(self) -> Array:
        """Returns every game with its coming dice, as an int64 `[num_envs, slots]`."""
        return self._batch.states.copy()

    def restore(self, snapshot: Array) -> tuple[Array, dict[str, Any]]:
        """Goes on from an earlier moment.

        Args:
            snapshot: from `snapshot` of an environment with the same arguments.

        Returns:
            The observations and the info.
        """
        outputs = self._batch.restore(snapshot)
        return outputs.observations, _with_companions(outputs.info)

    def action_masks(self) -> Array:
        """The legal actions of every game, as bool."""
        return self._batch.outputs().info["action_mask"].view(np.bool_)

    def render(self) -> tuple[Any, ...]:
        viewer = Viewer(self._engine)
        return tuple(viewer.render(self.render_mode, s, None) for s in self._batch.states.tolist())

    def _restart_ended(self, last: Outputs) -> tuple[Array, Array, Array, Array, dict[str, Any]]:
        ended = last.terminated | last.truncated
        (rows,) = ended.nonzero()
        fresh = self._batch.reset(rows=rows) if len(rows) else last
        info = _with_companions(fresh.info)
        if len(rows):
            info["final_obs"] = np.full(self.num_envs, None, object)
            info["final_obs"][rows] = np.fromiter(last.observations[rows], object, len(rows))
            for values in last.info.values():
                values[~ended] = 0
            info["final_info"] = _with_companions(last.info, ended)
            info["_final_obs"], info["_final_info"] = ended, ended.copy()
        return fresh.observations, last.rewards, last.terminated, last.truncated, info


def _with_companions(info: dict[str, Any], present: Array | None = None) -> dict[str, Any]:
    """Adds Gymnasium's `_key` arrays, which say for which games each key is given."""
    keys, everyone = _companions(tuple(info), len(info["open"]))
    info.update(zip(keys, everyone.copy() if present is None else everyone & present))  # noqa: B905
    return info


@lru_cache(maxsize=8)
def _companions(keys: tuple[str, ...], count: int) -> tuple[list[str], Array]:
    return ["_" + key for key in keys], np.ones((len(keys), count), np.bool_)


def _read_mode(mode: Any) -> AutoresetMode:
    for known in AutoresetMode:
        if mode in (known, known.value, known.name, known.name.lower()):
            return known
    raise unknown("autoreset_mode", mode, [known.value for known in AutoresetMode])
