"""One turn on traced values, played by the functions and tables of `stb_env._game`.

Those functions cannot branch on a traced phase. So each is given the phase that it is for, and
`choose` then keeps the result that applies.
"""

from __future__ import annotations

import operator
from collections.abc import Iterable
from functools import reduce
from itertools import pairwise
from typing import Any, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from stb_env._game import play, turn
from stb_env._game.bits import DRAW_BITS, select
from stb_env._game.engine import Engine
from stb_env._game.rules import MAX_DICE
from stb_env._game.state import (
    BOX,
    CHOOSING_DICE,
    DICE,
    GAME_OVER,
    LEVEL,
    MOVING,
    PAID,
    PHASE,
    POINTS,
    ROLL,
    ROLLING,
    TURN_OVER,
    VOIDS,
)
from stb_env._game.tables import MOVES_PER_WORD, Tables
from stb_env.jax._draws import KEY_DRAW_BITS, draw, draw_below

Slots = Any
"""A state of `stb_env._game`, as a dict from slot to int32 scalar. ROLL is the total alone."""

Faces = tuple[Array, ...]
"""One scalar a die, which XLA is faster with than a short array; 0 for a die not rolled."""

Tree = TypeVar("Tree")

_NEVER = -1  # equal to no sum and no phase
# The first draws of a key are the dice.
_LEVEL_DRAW, _FIRST_VOID_DRAW = MAX_DICE, MAX_DICE + 2


def choose(condition: Any, if_true: Tree, if_false: Tree) -> Tree:
    chosen: Tree = jax.tree.map(lambda a, b: jnp.where(condition, a, b), if_true, if_false)
    return chosen


def _any(conditions: Iterable[Any]) -> Any:
    return reduce(operator.or_, conditions)


class _Table:
    """A constant that takes a traced index, and is made anew in each trace, on any device."""

    def __init__(self, values: Any, dtype: type) -> None:
        self._values: Any = np.array(values, dtype)

    def __getitem__(self, index: Any) -> Array:
        return jnp.asarray(self._values)[index]


class Turn:
    def __init__(self, engine: Engine) -> None:
        self._engine, t = engine, engine.tables
        fits_int32 = max(engine.full_score, *t.score_scale) < 2**31  # only digits may not
        scores = np.int32 if fits_int32 else np.float32
        kinds = {"score_scale": scores, "score_part": scores}
        kinds |= dict.fromkeys(("weight", "needs", "target", "drops"), np.int32)
        tables: dict[str, Any] = {name: _Table(getattr(t, name), kinds[name]) for name in kinds}
        self.tables: Tables = t._replace(**tables)
        # A word of moves takes two 32-bit halves, and each sum as many words as the longest.
        fits, width = np.array(t.word_fits), MOVES_PER_WORD // 2
        halves = [half for half in np.divmod(fits, 1 << width) if half.any()] or [fits]
        self._halves = [t._replace(word_fits=_Table(half, np.int32)) for half in halves]  # type: ignore[arg-type]
        most = np.arange(max(np.diff(t.first_word)))
        words = [np.minimum(first + most, stop - 1) for first, stop in pairwise(t.first_word)]
        self._words = _Table(words, np.int32)
        self._move_sums = np.array([target or _NEVER for target in t.target], np.int32)
        self._legal_in = np.full(t.actions, _NEVER, np.int32)  # the phase of each other action
        for phase in (GAME_OVER, CHOOSING_DICE):
            state = engine.new_state()
            state[PHASE] = phase
            self._legal_in[engine.legal_actions(state)] = phase
        self._kept = [BOX, PHASE, DICE, ROLL, VOIDS]
        if t.levels:
            self._kept += [LEVEL, *range(POINTS, POINTS + t.tiles)]
        # By number of dice, then face: the sum that this die offers by itself, or 0.
        faces = range(1, t.sides + 1)
        alone = [
            [(turn.add_die(t, 0, face, dice) >> turn.TOTAL_BITS).bit_length() for face in faces]
            for dice in range(t.dice + 1)
        ]
        self._alone = _Table(np.pad(alone, ((0, 0), (1, 0))), np.int32)

    def start(self, key: Array) -> Slots:
        """A new game, before its first roll. Only a level takes anything from `key`."""
        t, s = self.tables, dict(enumerate(self._engine.new_state()))
        if t.levels:
            level = t.first_level + draw_below(key, _LEVEL_DRAW, t.levels)
            turn.enter_level(t, s, level)  # type: ignore[arg-type]
        return self._tidy(s)

    def decide(self, s: Slots, action: Array, is_legal: Array) -> Slots:
        """`play.decide`, where the pass is the only action of a game that is over."""
        t, after = self.tables, s
        for phase in (MOVING, CHOOSING_DICE)[: 1 + (t.low_dice == 0)]:
            played = s | {PHASE: phase}
            play.act(t, None, played, action)  # type: ignore[arg-type]
            after = choose(s[PHASE] == phase, self._tidy(played), after)
        lost = s | {PAID: 0}
        play.forfeit(t, None, lost)
        return choose(is_legal, after, self._tidy(lost))

    def run_on(self, s: Slots, faces: Faces, key: Array) -> tuple[Slots, Faces]:
        """`play.run_on`. Also gives the faces that show then."""
        t = self.tables
        if t.void_below:
            s = self._void_rolls(s, key)
        rolls = s[PHASE] == ROLLING
        # A remainder of 32 bits is even to 1 part in 85 million.
        thrown = [(draw(key, die) % t.sides).astype(jnp.int32) + 1 for die in range(t.dice)]
        faces = tuple(
            jnp.where(rolls, thrown[die] * (die < s[DICE]), faces[die] * (s[ROLL] > 0))
            for die in range(t.dice)
        )
        s = s | {ROLL: sum(faces)}
        has_move = _any(self._has_move(s[BOX], target) for target in self._targets(s, faces))
        s[PHASE] = select(rolls, select(has_move, MOVING, TURN_OVER), s[PHASE])
        play.end_or_start_turn(t, None, s)
        return self._tidy(s), faces

    def mask(self, s: Slots, faces: Faces) -> Array:
        every: Any = slice(None)
        offered = _any(target == self._move_sums for target in self._targets(s, faces))
        moves = offered & turn.is_open(self.tables, s[BOX], every)
        return jnp.asarray(moves | (s[PHASE] == self._legal_in))

    def observe(self, s: Slots, faces: Faces) -> Array:
        """Each part is worked out over the whole width: XLA is slow to join narrow pieces."""
        t, engine = self.tables, self._engine

        def part(name: str, values: Any, elsewhere: int = _NEVER) -> Any:
            row = np.full(engine.observation_size, elsewhere, np.int32)
            row[engine.layout.get(name, slice(0))] = values if name in engine.layout else 0
            return row

        total, *alone = self._targets(s, faces)
        bits = [
            s[BOX] & part("tiles", 1 << np.arange(t.tiles), elsewhere=0) != 0,
            total == part("roll", 1 + np.arange(t.dice * t.sides)),
            *(face == part("faces", 1 + np.arange(t.sides)) for face in alone),
            s[PHASE] == part("choosing_dice", CHOOSING_DICE),
        ]
        observation: Array = _any(bits).astype(jnp.float32)
        if not t.levels:
            return observation
        scale = engine.scales[0]  # by look-up, since XLA's division rounds differently
        points = jnp.stack([s[POINTS + tile] for tile in range(t.tiles)])
        shares = _Table(np.arange(scale + 1) / scale, np.float32)[points]
        return jnp.concatenate([observation[: -t.tiles], shares])

    def _targets(self, s: Slots, faces: Faces) -> list[Array]:
        """The sums that the roll lets a player shut; no move has the sum 0."""
        alone = [self._alone[s[DICE], face] for face in faces] if self.tables.reads_faces else []
        return [s[ROLL], *alone]

    def _has_move(self, box: Array, target: Array) -> Any:
        words = target if self.tables.few_moves else self._words[target]
        return _any(
            jnp.any(turn.fitting_moves(half, box, words) != 0)  # type: ignore[arg-type]
            for half in self._halves
        )

    def _void_rolls(self, s: Slots, key: Array) -> Slots:
        """Rolls until the dice stay in the box, or none are to be rolled."""
        t = self.tables
        below = np.uint32(t.void_below >> DRAW_BITS - KEY_DRAW_BITS)

        def is_void(s: Slots) -> Any:
            bits = draw(key, _FIRST_VOID_DRAW + s[VOIDS])
            return (s[PHASE] == ROLLING) & turn.can_be_void(t, s[BOX]) & (bits < below)

        def void(s: Slots) -> Slots:
            s = s | {VOIDS: s[VOIDS] + 1}
            turn.void_roll(t, s)
            s[PHASE] = select(play.has_too_many_voids(s), GAME_OVER, s[PHASE])
            return self._tidy(s)

        return jax.lax.while_loop(is_void, void, s)

    def _tidy(self, s: Slots) -> Slots:
        """With the same slots and types every time, as `scan` and `cond` want."""
        return {slot: jnp.asarray(s[slot], jnp.int32) for slot in self._kept}
