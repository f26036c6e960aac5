"""The compiled Gymnasium vector environment."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import cache, cached_property
from typing import Any

import numpy as np
from gymnasium.vector import AutoresetMode, VectorEnv
from gymnasium.vector.utils import batch_space

from stb_env.errors import StbError
from stb_env.rendering.viewer import RENDER_FPS, Viewer
from stb_env.stepping.batch import Batch
from stb_env.stepping.kernels import SHOW_DECISIONS
from stb_env.stepping.outputs import Views, info_in, new_results, new_views
from stb_env.stepping.settings import Settings
from stb_env.stepping.traits import Configured
from stb_env.utils.checks import check_bool, check_int, read_autoreset_mode, short_repr
from stb_env.utils.types import Array, Info

_NEXT_STEP, _SAME_STEP = AutoresetMode.NEXT_STEP, AutoresetMode.SAME_STEP  # enums look up slowly


class CompiledVectorEnv(Configured, VectorEnv[Array, Array, Array]):
    """A `Batch` under Gymnasium's conventions."""

    def __init__(
        self,
        settings: Settings,
        num_envs: int,
        autoreset_mode: object,
        threads: int | None,
        copy: bool,
        max_episode_steps: int | None,
    ) -> None:
        self.settings = settings
        if self.settings.render_mode == "human":
            raise StbError("a vector environment has no render_mode='human'; use 'rgb_array'")
        self._engine = self.settings.engine
        limit = _read_time_limit(max_episode_steps)
        self._batch = Batch(self.settings, num_envs, threads, check_bool("copy", copy), limit)
        self.num_envs = self._batch.size
        self._everyone = np.ones(self.num_envs, np.bool_)
        self.copy = copy
        self.render_mode = self.settings.render_mode
        self.autoreset_mode = read_autoreset_mode(autoreset_mode)
        self.metadata = {
            "autoreset_mode": self.autoreset_mode,
            "render_modes": ["rgb_array", "ansi"],
            "render_fps": RENDER_FPS,
        }
        self.single_observation_space = self._engine.observation_space()
        self.single_action_space = self._engine.action_space()
        self.observation_space = batch_space(self.single_observation_space, self.num_envs)
        self.action_space = batch_space(self.single_action_space, self.num_envs)

    def __getstate__(self) -> dict[str, object]:
        """Views would lose their base in a copy, so it makes its own."""
        return {k: v for k, v in vars(self).items() if k not in ("_fixed_info", "_final_room")}

    @property
    def max_episode_steps(self) -> int | None:
        """The steps after which an episode is truncated, if there is such a limit."""
        return self._batch.max_episode_steps

    @property
    def np_random(self) -> np.random.Generator:
        """Setting it keys the dice of every game from then on."""
        return super().np_random

    @np_random.setter
    def np_random(self, generator: np.random.Generator) -> None:
        if not isinstance(generator, np.random.Generator):
            raise StbError(f"np_random must be a numpy Generator, not {short_repr(generator)}")
        self._np_random, self._np_random_seed = generator, -1
        self._batch.key(generator)

    def reset(
        self,
        *,
        seed: int | Sequence[int | None] | None = None,
        options: Info | Sequence[Info] | None = None,
    ) -> tuple[Array, Info]:
        """Starts new games.

        Args:
            seed: game `i` gets `seed + i`; or a list with one seed a game.
            options: a position for all games, or a list of them. `reset_mask` picks the games.

        Returns:
            The observations and the info.
        """
        chosen = options.get("reset_mask") if isinstance(options, Mapping) else None
        chosen = np.array(self._everyone if chosen is None else chosen)
        if chosen.shape != (self.num_envs,) or chosen.dtype != np.bool_:
            raise StbError(f"reset_mask must be {self.num_envs} bools, not {short_repr(chosen)}")
        outputs = self._batch.reset(seed, options, chosen)
        if isinstance(seed, int):
            super().reset(seed=seed)
        return outputs.observations, _with_companions(outputs.info, chosen)

    def step(self, actions: Array) -> tuple[Array, Array, Array, Array, Info]:
        """Plays one action in each game.

        Args:
            actions: `num_envs` integers.

        Returns:
            The observations, the rewards, terminated, truncated and the info.

        Raises:
            IllegalActionError: as for a single environment; then no game has moved.
        """
        batch, mode = self._batch, self.autoreset_mode
        views = batch.views()
        rewards, terminated, truncated = batch.play(
            actions, mode is _NEXT_STEP, batch.results(), views
        )
        final = self._restart_ended(views) if mode is _SAME_STEP else None
        info = self._fixed_info.copy() if self._fixed_info else self._info(views)
        return views[0], rewards, terminated, truncated, info | final if final else info

    def step_and_restart(
        self, actions: Array
    ) -> tuple[Array, Array, Array, Array, dict[str, Array], Array, Array]:
        """The quickest step for a learner: `step`, and a `reset` of the ended games, in one.

        Wrappers do not see it, nor does a subclass's `step`. All that it returns is in new arrays.

        Args:
            actions: `num_envs` integers.

        Returns:
            The observations, the rewards, terminated, truncated and the info; then the last
                observations and masks of the games that ended, a row for each. The observations
                and `info["action_mask"]` are those of the next decisions. The rest of the info is
                from before the restart, and has no `_key` arrays.

        Raises:
            IllegalActionError: as for `step`.
        """
        batch, views = self._batch, new_views(self._engine, self.num_envs)
        results = batch.play(actions, False, new_results(self.num_envs), views)
        info, (rows,) = batch.info(views), batch.ended.nonzero()
        final = views[0].take(rows, 0), info["action_mask"].take(rows, 0)
        batch.restart(views, SHOW_DECISIONS)
        return views[0], *results, info, *final

    def allow_waiting(self) -> None:
        """From now on the action -1 leaves its game as it is. `VectorBinaryActions` calls this."""
        self._batch.allows_waiting = True

    def snapshot(self) -> Array:
        """Returns every game with its coming dice, as an int64 `[num_envs, slots]`."""
        return self._batch.snapshot()

    def restore(self, snapshot: Array) -> tuple[Array, Info]:
        """Goes on from an earlier moment.

        Args:
            snapshot: from `snapshot` of an environment with the same arguments.

        Returns:
            The observations and the info.

        Raises:
            StbError: for an array of another shape or type.
        """
        self._batch.restore(snapshot)
        views = self._batch.show()
        return views[0], self._info(views)

    def action_masks(self) -> Array:
        """The legal actions of every game, as bool."""
        return info_in(self._batch.show())["action_mask"].view(np.bool_)

    def render(self) -> tuple[Any, ...]:
        """Returns a text or a picture for each game, as `render_mode` says."""
        self._batch.check_ready()
        viewer = Viewer(self._engine)
        return tuple(viewer.render(self.render_mode, s, None) for s in self._batch.states.tolist())

    @cached_property
    def _fixed_info(self) -> Info | None:
        """Where all of an info's arrays are reused, it need not be put together each time."""
        return None if self.copy or self._engine.scales else self._info(self._batch.views())

    @cached_property
    def _final_room(self) -> tuple[Array, Array] | None:
        """Reused room for `final_obs`, and its rows, which are slow to make as objects."""
        room = np.empty((self.num_envs, self._engine.observation_size), np.float32)
        return None if self.copy else (room, np.fromiter(room, object, self.num_envs))

    def _info(self, views: Views) -> Info:
        return _with_companions(self._batch.info(views), self._everyone)

    def _restart_ended(self, views: Views) -> Info:
        """Returns what `SameStep` adds to the info."""
        batch, ended = self._batch, self._batch.ended.copy()
        (rows,) = ended.nonzero()
        if not len(rows):
            return {}
        if self._final_room:
            self._final_room[0][...] = views[0]
            observations = np.where(ended, self._final_room[1], None)  # type: ignore[call-overload]
        else:
            observations = np.empty(self.num_envs, object)
            observations[rows] = np.fromiter(views[0].take(rows, 0), object, len(rows))
        info = _with_companions(batch.final_info(views[0]), ended)
        batch.restart(views)
        return {
            "final_obs": observations,
            "_final_obs": ended,
            "final_info": info,
            "_final_info": ended.copy(),
        }


def _with_companions(info: Info, present: Array) -> Info:
    """Adds Gymnasium's `_key` arrays, which say for which games each key is given."""
    info |= dict.fromkeys(_companions(*info), present.copy())
    return info


@cache
def _companions(*keys: str) -> list[str]:
    return ["_" + key for key in keys]


def _read_time_limit(steps: object) -> int | None:
    """`gym.make` takes -1 for no limit, too."""
    is_off = steps is None or (isinstance(steps, int) and steps == -1)
    return None if is_off else check_int("max_episode_steps", steps, 1)
