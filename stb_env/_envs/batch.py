"""Many games in one array, stepped by the kernels. The vector environments are views of this."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from itertools import starmap
from typing import Any, NamedTuple, cast

import numpy as np
from gymnasium.error import ResetNeeded
from gymnasium.utils import seeding

from stb_env._envs import kernels
from stb_env._envs.classic_kernel import pack_classic, step_classic
from stb_env._envs.settings import Settings, key_streams, masked_out, read_action
from stb_env._game import play
from stb_env._game.positions import arrange_for_own_seat, position_in
from stb_env._game.state import ILLEGAL, LEVEL, PAID, REPLACED, TOTALS
from stb_env._support.answers import nearest_legal
from stb_env._support.checks import is_list, shown, whole
from stb_env._support.threads import in_parallel, share_out, split, thread_count
from stb_env._support.types import Array
from stb_env.errors import IllegalActionError, StbError, TooLargeError

ROWS_PER_THREAD = 8_192  # fewer, and waking a thread costs more than it saves
MAX_STEP_BYTES = 4 * 2**30

Arrays = tuple[Array, Array, Array, Array, Array, Array]
"""What the kernels fill, in the order that `_named` takes."""


class Outputs(NamedTuple):
    """Fresh arrays with one entry a game."""

    observations: Array
    rewards: Array
    terminated: Array
    truncated: Array
    info: dict[str, Array]


class Batch:
    def __init__(self, settings: Settings, size: int, threads: int | None = None) -> None:
        if settings.engine.game.players > 1 and settings.opponents is None:
            raise StbError("seat='all' is for single environments")
        self.settings = settings
        self.engine = engine = settings.engine
        self.size = size = whole("num_envs", size, 1)
        row_bytes = engine.tables.actions + 4 * engine.observation_size + 8 * engine.state_slots
        if size * row_bytes > MAX_STEP_BYTES:
            raise TooLargeError(
                f"num_envs={size:,} needs {size * row_bytes / 2**30:,.0f} GiB a step for "
                f"{engine.game}; the limit is {MAX_STEP_BYTES >> 30} GiB"
            )
        threads = thread_count() if threads is None else whole("threads", threads, 1, 256)
        self.states = np.zeros((size, engine.state_slots), np.int64)
        self._shares = [
            (first, last, np.empty(engine.tables.actions + engine.observation_size, np.int64))
            for first, last in split(size, min(threads, size // ROWS_PER_THREAD))
        ]
        self._stepped = np.zeros(size, np.bool_)
        self._ready = False
        plain = not (engine.contest or settings.dense_reward)
        self._classic = pack_classic(engine.tables) if plain else None
        self._strict = settings.illegal == "raise"
        self._layout = (
            ((size, engine.observation_size), np.dtype(np.float32)),
            ((size, engine.tables.actions), np.dtype(np.int8)),
            (size, np.dtype(np.float64)),
            ((kernels.FLAG_ROWS, size), np.dtype(np.bool_)),
            ((kernels.NUMBER_ROWS, size), np.dtype(np.int64)),
            ((size, engine.tables.dice), np.dtype(np.int64)),
        )

    def reset(
        self,
        seed: int | Sequence[int | None] | None = None,
        options: Mapping[str, Any] | Sequence[Mapping[str, Any]] | None = None,
        rows: Array | None = None,
        keyed: bool = False,
    ) -> Outputs:
        """Starts new games in `rows`, by default all. `options` may be a list, one a game.

        `keyed` says that the caller has filled the streams in `states` itself.
        """
        engine = self.engine
        self._ready |= keyed
        rows = np.arange(self.size) if rows is None else rows
        if not self._ready and len(rows) < self.size:
            raise ResetNeeded("the first reset() must cover every environment")
        seeds = self._seeds(seed)
        states = self.states.copy()  # a refused position leaves the games as they were
        if seed is not None or not self._ready:
            for row in rows.tolist():
                if seeds[row] is not None or not self._ready:
                    key_streams(states[row], seeding.np_random(seeds[row])[0])
        each = options if isinstance(options, Sequence) else [options]
        if positions := [position_in(one) for one in each] if any(each) else []:
            for row in rows.tolist():
                state = states[row].tolist()
                play.set_up(engine.tables, engine.contest, state, self.settings.seat)
                arrange_for_own_seat(engine, state, positions[row % len(positions)])
                play.start(engine.tables, engine.contest, state)
                states[row] = state
        else:
            kernels.restart_rows(engine.arrays, engine.contest, states, rows, self.settings.seat)
        self.states, self._ready = states, True
        return self.outputs()

    def restore(self, states: Array) -> Outputs:
        """Goes on from a copy of `states` taken earlier."""
        self.states[...] = states
        self._ready = True
        return self.outputs()

    def step(self, actions: Any, restart: bool) -> Outputs:
        """Plays one action a game; with `restart`, an ended game ignores it and starts anew.

        If an action is refused, no game has moved.
        """
        actions = self._as_actions(actions)
        if self.settings.illegal != "nearest":
            return self._step(actions, restart)
        # Those outside the space are left to be refused, or ignored.
        inside = actions.clip(0, self.engine.tables.actions - 1)
        nearest = nearest_legal(inside, self.outputs().info["action_mask"])
        replaced = (inside == actions) & (nearest != actions)
        if restart:
            replaced &= self.states[:, PAID] == 0
        outputs = self._step(np.where(replaced, nearest, actions), restart)
        self.states[replaced, ILLEGAL], outputs.info["illegal_action"][replaced] = REPLACED, True
        return outputs

    def _step(self, actions: Array, restart: bool) -> Outputs:
        states, shares, classic, strict = self.states, self._shares, self._classic, self._strict
        if classic is not None and len(shares) == 1:
            arrays = self._new_arrays()
            refused = step_classic(classic, states, actions, restart, strict, *arrays, 0, self.size)
            self._check(refused, actions)
            return _named(*arrays)
        engine, t = self.engine, self.engine.arrays
        self._check(
            kernels.first_refused(t, engine.contest, states, actions, restart, strict), actions
        )
        if classic is not None:
            arrays = self._new_arrays()
            game = classic, states, actions, restart, False
            parts = split(self.size, self.size // ROWS_PER_THREAD)
            share_out(lambda rows: step_classic(*game, *arrays, *rows), parts, len(shares))
            return _named(*arrays)
        how = actions, restart, self.settings.seat, self._stepped
        in_parallel(lambda s: kernels.advance(t, engine.contest, states, *how, *s[:2]), shares)
        return self._describe()

    def outputs(self) -> Outputs:
        """The games as they stand, with no reward."""
        if not self._ready:
            raise ResetNeeded("call reset() before using the environment")
        self._stepped[:] = False
        return self._describe()

    def _seeds(self, seed: Any) -> Sequence[int | None]:
        if seed is None:
            return [None] * self.size
        if not is_list(seed):
            first = whole("seed", seed, 0)
            return range(first, first + self.size)
        if len(seed) != self.size:
            raise StbError(f"{len(seed)} seeds were given for {self.size} environments")
        return [None if one is None else whole("each seed", one, 0) for one in seed]

    def _as_actions(self, given: Any) -> Array:
        """The one type of array that the kernels are compiled for."""
        if not self._ready:
            raise ResetNeeded("call reset() before using the environment")
        actions = np.asarray(given)
        if actions.shape != (self.size,) or actions.dtype.kind not in "iu":
            raise IllegalActionError(
                f"actions must be {self.size} integers, not {actions.dtype} of shape "
                f"{actions.shape}: {shown(given)}"
            )
        return actions.astype(np.int64, "C")

    def _check(self, refused: int, actions: Array) -> None:
        if refused == kernels.ALL_ACCEPTED:
            return
        try:
            action = read_action(int(actions[refused]), self.engine.tables.actions)
            why = masked_out(self.engine, self.states[refused].tolist(), action)
        except IllegalActionError as error:
            why = str(error)
        raise IllegalActionError(f"environment {refused}: {why}")

    def _new_arrays(self) -> Arrays:
        return cast(Arrays, tuple(starmap(np.empty, self._layout)))

    def _describe(self) -> Outputs:
        engine = self.engine
        if self.settings.opponents:
            self._play_opponents()
        arrays = self._new_arrays()
        game = engine.arrays, engine.contest, self.states
        how = self._stepped, self.settings.dense_reward, engine.scale_array
        flat = arrays[0], arrays[1].ravel(), *arrays[2:]
        in_parallel(lambda s: kernels.describe(*game, *how, s[2], *flat, *s[:2]), self._shares)
        outputs = _named(*arrays)
        if engine.contest:
            outputs.info["totals"] = self.states[:, TOTALS : TOTALS + engine.contest.players].copy()
        if engine.tables.levels:
            outputs.info["level"] = self.states[:, LEVEL].copy()
        return outputs

    def _play_opponents(self) -> None:
        engine, opponents = self.engine, self.settings.opponents
        assert engine.contest is not None and opponents is not None
        game = engine.arrays, engine.contest, self.states
        rows, actions = np.arange(self.size), np.empty(0, np.int64)
        while waiting := kernels.play_opponents(*game, rows, actions):
            rows = rows[:waiting]
            observations = np.zeros((waiting, engine.observation_size), np.float32)
            masks = np.zeros((waiting, engine.tables.actions), np.bool_)
            places, uniforms = np.empty(waiting, np.int64), np.empty(waiting)
            scratch = self._shares[0][2]
            kernels.describe_opponents(
                *game,
                rows,
                engine.scale_array,
                scratch,
                observations,
                masks.ravel(),
                places,
                uniforms,
            )
            actions = opponents.choose(places, observations, masks, uniforms)


def _named(
    observations: Array, masks: Array, rewards: Array, flags: Array, numbers: Array, faces: Array
) -> Outputs:
    info = {
        "action_mask": masks,
        "open": numbers[kernels.OPEN],
        "roll": faces,
        "score": numbers[kernels.SCORE],
        "is_success": flags[kernels.SUCCESS],
        "illegal_action": flags[kernels.WAS_ILLEGAL],
    }
    return Outputs(observations, rewards, flags[kernels.TERMINATED], flags[kernels.TRUNCATED], info)
