"""The environment that `gym.make_vec` gives."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import cache, cached_property
from typing import Any, Unpack

import numpy as np
from gymnasium.vector import AutoresetMode, VectorEnv
from gymnasium.vector.utils import batch_space

from stb_env.errors import StbError
from stb_env.game.games import DEFAULT_ID, GameLike
from stb_env.policies.opponents import ENV_KEYWORDS, VECTOR_KEYWORDS, read_settings
from stb_env.rendering.viewer import RENDER_FPS, Viewer
from stb_env.stepping.game_array import GameArray, info_in, new_results, new_views
from stb_env.stepping.kernels import SHOW_DECISIONS, Views
from stb_env.stepping.settings import Configured
from stb_env.utils.checks import check_bool, check_int, read_autoreset_mode, short_repr
from stb_env.utils.types import Array, GameKeywords, Info, Seated, names_game_keywords

_NEXT_STEP, _SAME_STEP = AutoresetMode.NEXT_STEP, AutoresetMode.SAME_STEP  # enums look up slowly


class ShutTheBoxVectorEnv(Configured, VectorEnv[Array, Array, Array]):
    """Compiled games that behave, roll for roll, like `SyncVectorEnv` over single ones.

    Args:
        num_envs: how many games.
        game: an id, a `Game`, a `Rules` or an environment.
        autoreset_mode: any of Gymnasium's three.
        threads: changes the speed of large batches, and never the results.
        copy: with False, `step` and `reset` return the same arrays every time, overwritten.
        max_episode_steps: truncates each episode after so many steps, as `TimeLimit` does.
        disable_env_checker: has no effect: Gymnasium has no checker for vector environments.
        illegal: as for `ShutTheBoxEnv`.
        dense_reward: as for `ShutTheBoxEnv`.
        seat: as for `ShutTheBoxEnv`, without `"all"`.
        opponents: as for `ShutTheBoxEnv`.
        render_mode: `"ansi"` or `"rgb_array"`.
        **rules: the keywords of `Rules`, and those of the id.

    Raises:
        StbError: for an unknown keyword, or a value that it cannot have.
    """

    @names_game_keywords
    def __init__(
        self,
        num_envs: int = 1,
        game: GameLike = DEFAULT_ID,
        *,
        autoreset_mode: AutoresetMode | str = AutoresetMode.NEXT_STEP,
        threads: int | None = None,
        copy: bool = True,
        max_episode_steps: int | None = None,
        disable_env_checker: bool | None = None,
        illegal: str = "forfeit",
        dense_reward: bool = False,
        seat: int | str | None = None,
        opponents: Seated = None,
        render_mode: str | None = None,
        **rules: Unpack[GameKeywords],
    ) -> None:
        values = illegal, dense_reward, seat, opponents, render_mode
        keywords = dict(zip(ENV_KEYWORDS, values, strict=True)) | rules
        self.settings = read_settings(game, keywords, also=VECTOR_KEYWORDS)
        if self.settings.render_mode == "human":
            raise StbError("a vector environment has no render_mode='human'; use 'rgb_array'")
        self._engine = self.settings.engine
        limit = _read_time_limit(max_episode_steps)
        self._games = GameArray(self.settings, num_envs, threads, check_bool("copy", copy), limit)
        self.num_envs = self._games.size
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
        return self._games.max_episode_steps

    @property
    def np_random(self) -> np.random.Generator:
        """Setting it keys the dice of every game from then on."""
        return super().np_random

    @np_random.setter
    def np_random(self, generator: np.random.Generator) -> None:
        if not isinstance(generator, np.random.Generator):
            raise StbError(f"np_random must be a numpy Generator, not {short_repr(generator)}")
        self._np_random, self._np_random_seed = generator, -1
        self._games.key(generator)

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
        outputs = self._games.reset(seed, options, chosen)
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
        games, mode = self._games, self.autoreset_mode
        views = games.views()
        rewards, terminated, truncated = games.play(
            actions, mode is _NEXT_STEP, games.results(), views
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
        games, views = self._games, new_views(self._engine, self.num_envs)
        results = games.play(actions, False, new_results(self.num_envs), views)
        info, (rows,) = games.info(views), games.ended.nonzero()
        final = views[0].take(rows, 0), info["action_mask"].take(rows, 0)
        games.restart(views, SHOW_DECISIONS)
        return views[0], *results, info, *final

    def allow_waiting(self) -> None:
        """From now on the action -1 leaves its game as it is. `VectorBinaryActions` calls this."""
        self._games.allows_waiting = True

    def snapshot(self) -> Array:
        """Returns every game with its coming dice, as an int64 `[num_envs, slots]`."""
        return self._games.snapshot()

    def restore(self, snapshot: Array) -> tuple[Array, Info]:
        """Goes on from an earlier moment.

        Args:
            snapshot: from `snapshot` of an environment with the same arguments.

        Returns:
            The observations and the info.

        Raises:
            StbError: for an array of another shape or type.
        """
        self._games.restore(snapshot)
        views = self._games.show()
        return views[0], self._info(views)

    def action_masks(self) -> Array:
        """The legal actions of every game, as bool."""
        return info_in(self._games.show())["action_mask"].view(np.bool_)

    def render(self) -> tuple[Any, ...]:
        """Returns a text or a picture for each game, as `render_mode` says."""
        self._games.check_ready()
        viewer = Viewer(self._engine)
        return tuple(viewer.render(self.render_mode, s, None) for s in self._games.states.tolist())

    @cached_property
    def _fixed_info(self) -> Info | None:
        """Where all of an info's arrays are reused, it need not be put together each time."""
        return None if self.copy or self._engine.scales else self._info(self._games.views())

    @cached_property
    def _final_room(self) -> tuple[Array, Array] | None:
        """Reused room for `final_obs`, and its rows, which are slow to make as objects."""
        room = np.empty((self.num_envs, self._engine.observation_size), np.float32)
        return None if self.copy else (room, np.fromiter(room, object, self.num_envs))

    def _info(self, views: Views) -> Info:
        return _with_companions(self._games.info(views), self._everyone)

    def _restart_ended(self, views: Views) -> Info:
        """Returns what `SameStep` adds to the info."""
        games, ended = self._games, self._games.ended.copy()
        (rows,) = ended.nonzero()
        if not len(rows):
            return {}
        if self._final_room:
            self._final_room[0][...] = views[0]
            observations = np.where(ended, self._final_room[1], None)  # type: ignore[call-overload]
        else:
            observations = np.empty(self.num_envs, object)
            observations[rows] = np.fromiter(views[0].take(rows, 0), object, len(rows))
        info = _with_companions(games.final_info(views[0]), ended)
        games.restart(views)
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
