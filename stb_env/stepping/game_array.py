"""Many games in one array, stepped by the kernels. The vector environments are views of this."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from gymnasium.error import ResetNeeded
from gymnasium.utils import seeding
from numpy.typing import ArrayLike

from stb_env.compiled.packed import pack
from stb_env.errors import IllegalActionError, StbError, TooLargeError
from stb_env.game import play
from stb_env.game.engine import Engine
from stb_env.game.positions import arrange_for_own_seat, position_in
from stb_env.game.state import GAME_OVER, LEVEL, PAID, PHASE, TOTALS
from stb_env.game.tables import PASS
from stb_env.stepping import kernels
from stb_env.stepping.compiled_opponents import CompiledOpponents
from stb_env.stepping.kernels import (
    ACT,
    ALL_ACCEPTED,
    CHECK,
    ONLY_CHOSEN,
    RESTART,
    REWARD,
    SHOW,
    Results,
    Views,
)
from stb_env.stepping.settings import ForfeitCounter, Settings, key_streams, masked_out, read_action
from stb_env.utils.checks import check_int, is_list, short_repr
from stb_env.utils.threads import run_work_queue, split_range, thread_count
from stb_env.utils.types import Array, Info

ROWS_PER_THREAD = 8_192  # fewer, and waking a thread costs more than it saves
MAX_STEP_BYTES = 4 * 2**30
WAIT = -1  # with `allows_waiting`, the action that leaves its game as it is

_BOOL, _INT8, _INT64, _FLOAT32 = map(np.dtype, (np.bool_, np.int8, np.int64, np.float32))
_NO_ACTIONS = np.empty(0, np.int64)
_NO_RESULTS = np.empty(0), np.empty(0, _BOOL), np.empty(0, _BOOL)


class GameArray:
    """With `copy=False`, `step` and `reset` write into the same arrays every time."""

    def __init__(
        self,
        settings: Settings,
        size: int,
        threads: int | None = None,
        copy: bool = True,
        max_episode_steps: int | None = None,
    ) -> None:
        if settings.engine.game.players > 1 and settings.opponents is None:
            raise StbError("seat='all' is for single environments")
        self.settings, self.max_episode_steps = settings, max_episode_steps
        self.engine = engine = settings.engine
        self.size = size = check_int("num_envs", size, 1)
        row_bytes = engine.tables.actions + 4 * engine.observation_size + 8 * engine.state_slots
        if size * row_bytes > MAX_STEP_BYTES:
            raise TooLargeError(
                f"num_envs={size:,} needs {size * row_bytes / 2**30:,.0f} GiB a step for "
                f"{engine.game}; the limit is {MAX_STEP_BYTES >> 30} GiB"
            )
        threads = thread_count() if threads is None else check_int("threads", threads, 1, 256)
        self._threads = max(1, min(threads, size // ROWS_PER_THREAD))
        self.states: Array = np.zeros((size, engine.state_slots), np.int64)
        self.ended = np.zeros(size, np.bool_)
        """Whose episode has been reported as terminated or truncated."""
        self._game = (pack(engine), engine.contest, self.states)
        self._parts = [self._part(*rows) for rows in split_range(size, size // ROWS_PER_THREAD)]
        self._check = CHECK | kernels.STRICT * (settings.illegal == "raise")
        self._act = ACT | kernels.REPLACED_ILLEGAL * (settings.illegal == "nearest")
        self._reward = REWARD | kernels.DENSE * settings.dense_reward
        self._in_one_call = not (
            settings.opponents or settings.illegal == "nearest" or len(self._parts) > 1
        )
        self._lengths = np.zeros(size, np.int64)  # counted only under a time limit
        self._nobody, self._no_views = np.zeros(size, np.bool_), new_views(engine, 0)
        self._reused = None if copy else (new_results(size), new_views(engine, size))
        self._keyed = self._ready = self.allows_waiting = False
        self._forfeits = ForfeitCounter(settings)

    @cached_property
    def _opponents(self) -> CompiledOpponents:
        return CompiledOpponents(self.settings)

    def key(self, generator: np.random.Generator) -> None:
        """All dice from now on follow from `generator`."""
        for state in self.states:
            key_streams(state, generator)
        self._keyed = True

    def reset(
        self,
        seed: int | Sequence[int | None] | None = None,
        options: Mapping[str, object] | Sequence[Mapping[str, object]] | None = None,
        chosen: Array | None = None,
        keyed: bool = False,
    ) -> Outputs:
        """Starts new games where `chosen`, by default all. `options` may be a list, one a game.

        `keyed` says that the caller has filled the streams in `states` itself.
        """
        chosen = ~self._nobody if chosen is None else chosen
        if not self._ready and not chosen.all():
            raise ResetNeeded("the first reset() must cover every environment")
        if not (self._keyed or keyed or isinstance(seed, int)):
            self.key(np.random.default_rng())
        each: list[Any] = [options]
        if isinstance(options, list | tuple):
            each = list(options)
            if len(each) != self.size:
                raise StbError(f"{len(each)} options were given for {self.size} environments")
            if any(isinstance(one, Mapping) and "reset_mask" in one for one in each):
                raise StbError("reset_mask goes in one dict of options, not in a list of them")
        positions = [position_in(one) for one in each]
        if seed is not None or any(positions):
            self.states[...] = self._prepared(np.flatnonzero(chosen), seed, positions)
        self._keyed = self._ready = True
        views = self.views()
        self._start(chosen, SHOW if any(positions) else RESTART | SHOW, views)
        return Outputs(views[0], *new_results(self.size, np.zeros), self.info(views))

    def restart(self, views: Views, show: int = SHOW) -> None:
        """Starts the ended games anew, and brings their rows of `views` up to date."""
        self._start(self.ended, RESTART | ONLY_CHOSEN | show, views)

    def snapshot(self) -> Array:
        """The states and, under a time limit, one more column with each episode's steps."""
        self.check_ready()
        if self.max_episode_steps:
            return np.column_stack([self.states, self._lengths])
        return self.states.copy()

    def restore(self, snapshot: ArrayLike) -> None:
        slots, limit = self.engine.state_slots, self.max_episode_steps
        snapshot, shape = np.asarray(snapshot), (self.size, slots + bool(limit))
        if snapshot.shape != shape or snapshot.dtype != np.int64:
            raise StbError(
                f"a snapshot of these environments is int64 of shape {shape}, "
                f"not {snapshot.dtype} of shape {snapshot.shape}"
            )
        self.states[...] = snapshot[:, :slots]
        self.ended[:] = self.states[:, PAID]
        if limit:
            self._lengths[:] = snapshot[:, slots]
            self.ended |= self._lengths >= limit
        self._keyed = self._ready = True

    def step(self, actions: ArrayLike, restart: bool) -> Outputs:
        """Plays one action a game; with `restart`, an ended game ignores it and starts anew.

        If an action is refused, no game has moved.
        """
        views = self.views()
        results = self.play(actions, restart, self.results(), views)
        return Outputs(views[0], *results, self.info(views))

    def play(self, given: ArrayLike, restart: bool, results: Results, views: Views) -> Results:
        """`step`, into these arrays."""
        actions, fresh = self._as_actions(given), self.ended if restart else self._nobody
        lengths = np.where(fresh, 0, self._lengths + 1) if self.max_episode_steps else None
        stages = self._check | RESTART | self._act | self._reward | SHOW
        if self.allows_waiting:
            self._step_unless_waiting(stages & ~SHOW, fresh, actions, results)
            self._run(SHOW, self._nobody, views=views)
        else:
            if not self._in_one_call:
                stages = self._begin_step(stages, fresh, actions)
            self._run(stages, fresh, actions, results, views)
        if lengths is not None:
            self._lengths, truncated = lengths, results[2]
            truncated |= lengths >= self.max_episode_steps
            self.ended |= truncated
        return results

    def show(self) -> Views:
        """The games as they stand, in new arrays."""
        self.check_ready()
        views = new_views(self.engine, self.size)
        self._run(SHOW, self._nobody, views=views)
        return views

    def final_info(self, observations: Array) -> dict[str, Array]:
        """The info of the ended games, with zeros for the others, given what all observe now."""
        views = new_views(self.engine, self.size, np.zeros, observations)
        self._run(SHOW | ONLY_CHOSEN, self.ended, views=views)
        return self.info(views, self.ended)

    def results(self) -> Results:
        """Arrays to fill, which are new unless `copy=False`."""
        return self._reused[0] if self._reused else new_results(self.size)

    def views(self) -> Views:
        """Likewise."""
        return self._reused[1] if self._reused else new_views(self.engine, self.size)

    def info(self, views: Views, only: Array | None = None) -> dict[str, Array]:
        """The info of the games as they stand; with zeros outside `only`, if that is given."""
        info, contest = info_in(views), self.engine.contest
        if contest:
            totals = self.states[:, TOTALS : TOTALS + contest.players]
            info["totals"] = totals.copy() if only is None else totals * only[:, None]
        elif self.engine.tables.levels:
            levels = self.states[:, LEVEL]
            info["level"] = levels.copy() if only is None else levels * only
        return info

    def check_ready(self) -> None:
        if not self._ready:
            raise ResetNeeded("call reset() before using the environment")

    def _start(self, chosen: Array, stages: int, views: Views) -> None:
        if self.settings.opponents:
            self._run(stages & ~SHOW, chosen)
            self._opponents.play(self.states)
            stages &= ~RESTART
        self._run(stages, chosen, views=views)
        if self.max_episode_steps:
            self._lengths[chosen] = 0
        np.greater(self.ended, chosen, self.ended)

    def _part(self, first: int, last: int) -> kernels.Part:
        shared = self.engine.scale_array, self.settings.seat, self.ended
        return *shared, self._scratch(), np.empty(kernels.BLOCK, np.uint32), first, last

    def _scratch(self) -> Array:
        return np.empty(self.engine.tables.actions + self.engine.observation_size, np.int64)

    def _step_unless_waiting(
        self, stages: int, fresh: Array, actions: Array, results: Results
    ) -> None:
        """A finished game, which passes, stands in for each game that waits."""
        waits = actions == WAIT
        (rows,) = (waits & ~fresh).nonzero()
        actions = np.where(waits, PASS, actions)
        set_aside = self.states[rows]
        self.states[rows, PHASE] = GAME_OVER
        self.states[rows, PAID] = 1
        try:
            if not self._in_one_call:
                stages = self._begin_step(stages, fresh, actions)
            self._run(stages, fresh, actions, results)
        finally:
            self.states[rows] = set_aside
        _, terminated, truncated = results
        terminated[rows] = truncated[rows] = self.ended[rows] = False

    def _begin_step(self, stages: int, fresh: Array, actions: Array) -> int:
        """Does what has to be done in all games before the last call. Returns the stages left."""
        no_rows, views = self._part(0, 0), self._no_views
        row = kernels.step(*self._game, no_rows, self._check, fresh, actions, _NO_RESULTS, views)
        if row != ALL_ACCEPTED:
            raise self._refusal(row, actions)
        if self.settings.illegal == "nearest":
            kernels.replace_illegal(*self._game, actions, self._scratch())
        if not self.settings.opponents:
            return stages & ~CHECK
        self._run(RESTART | self._act, fresh, actions)
        self._opponents.play(self.states)
        return stages & ~(CHECK | RESTART | ACT)

    def _run(
        self,
        stages: int,
        chosen: Array,
        actions: Array = _NO_ACTIONS,
        results: Results = _NO_RESULTS,
        views: Views | None = None,
    ) -> None:
        shown = views or self._no_views

        def step(part: kernels.Part) -> int:
            return kernels.step(*self._game, part, stages, chosen, actions, results, shown)

        if len(self._parts) > 1:
            codes = run_work_queue(step, self._parts, self._threads)
            self._forfeits.add(sum(ALL_ACCEPTED - code for code in codes))
        elif (code := step(self._parts[0])) != ALL_ACCEPTED:
            if code >= 0:
                raise self._refusal(code, actions)
            self._forfeits.add(ALL_ACCEPTED - code)

    def _prepared(self, rows: Array, seed: object, positions: list[Info]) -> Array:
        """A copy of the states, so that a refusal leaves the games as they were."""
        engine, seeds, states = self.engine, self._seeds(seed), self.states.copy()
        for row in rows.tolist():
            if seeds[row] is not None:
                key_streams(states[row], seeding.np_random(seeds[row])[0])
        for row in rows.tolist() if any(positions) else ():
            state = states[row].tolist()
            play.set_up(engine.tables, engine.contest, state, self.settings.seat)
            arrange_for_own_seat(engine, state, positions[row % len(positions)])
            play.start(engine.tables, engine.contest, state)
            states[row] = state
        return states

    def _seeds(self, seed: Any) -> Sequence[int | None]:
        if seed is None:
            return [None] * self.size
        if not is_list(seed):
            first = check_int("seed", seed, 0)
            return range(first, first + self.size)
        if len(seed) != self.size:
            raise StbError(f"{len(seed)} seeds were given for {self.size} environments")
        return [None if one is None else check_int("each seed", one, 0) for one in seed]

    def _as_actions(self, given: ArrayLike) -> Array:
        """As the one type of array that the kernels are compiled for."""
        self.check_ready()
        actions = np.asarray(given)
        if actions.shape != (self.size,) or actions.dtype.kind not in "iu":
            raise IllegalActionError(
                f"actions must be {self.size} integers, not {actions.dtype} of shape "
                f"{actions.shape}: {short_repr(given)}"
            )
        is_ready = self._in_one_call and actions.dtype is _INT64 and actions.flags.carray
        return actions if is_ready else actions.astype(_INT64, "C")  # `replace_illegal` writes

    def _refusal(self, row: int, actions: Array) -> IllegalActionError:
        try:
            action = read_action(int(actions[row]), self.engine.tables.actions)
            why = masked_out(self.engine, self.states[row].tolist(), action)
        except IllegalActionError as error:
            why = str(error)
        return IllegalActionError(f"environment {row}: {why}")


class Outputs(NamedTuple):
    observations: Array
    rewards: Array
    terminated: Array
    truncated: Array
    info: dict[str, Array]


def new_results(size: int, make: Callable[..., Any] = np.empty) -> Results:
    return make(size), make(size, _BOOL), make(size, _BOOL)


def new_views(
    engine: Engine, size: int, make: Callable[..., Any] = np.empty, observations: Any = None
) -> Views:
    return (
        make((size, engine.observation_size), _FLOAT32) if observations is None else observations,
        make(size * engine.tables.actions, _INT8),
        make(size, _INT64),
        make((size, engine.tables.dice), _INT64),
        make(size, _INT64),
        make(size, _BOOL),
        make(size, _BOOL),
    )


def info_in(views: Views) -> dict[str, Array]:
    _, masks, boxes, faces, scores, successes, illegal = views
    return {
        "action_mask": masks.reshape(len(boxes), -1),
        "open": boxes,
        "roll": faces,
        "score": scores,
        "is_success": successes,
        "illegal_action": illegal,
    }
