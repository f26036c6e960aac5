"""Plays one turn on JAX's traced values, using the rule functions of `stb_env.game`.

A turn goes through phases, such as rolling and moving. Traced code cannot branch on the phase,
so each rule function is called with its phase as a constant, and `tree_where` then keeps the
result that applies. Only the dice, the mask and the observation are written again here, as array
operations; tests compare them with `stb_env.Model`.
"""

import operator
from collections.abc import Iterable
from functools import reduce
from itertools import pairwise, product
from typing import Any, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike
from numpy.typing import ArrayLike as Constant

from stb_env.game import play, turn
from stb_env.game.bits import DRAW_BITS, select
from stb_env.game.engine import Engine
from stb_env.game.rules import MAX_DICE
from stb_env.game.state import (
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
from stb_env.game.tables import MOVES_PER_WORD, Tables
from stb_env.jax.draws import KEY_DRAW_BITS, draw, draw_below

Slots = Any
"""A state of `stb_env.game` as a dict from index (slot) to int32 scalar.

It is untyped because the rule functions are declared for lists of Python integers. The ROLL slot
holds only the total of the dice.
"""

Faces = tuple[Array, ...]
"""The face of each die, or 0 if it was not rolled. XLA is faster with scalars than short arrays."""

Tree = TypeVar("Tree")

_NEVER = -1  # never equal to a sum of tiles or to a phase
# Counters for `draw`. The dice use those below MAX_DICE, and the level uses two.
_LEVEL_DRAW = MAX_DICE
_FIRST_VOID_DRAW = MAX_DICE + 2


def tree_where(condition: ArrayLike, if_true: Tree, if_false: Tree) -> Tree:
    """`jnp.where` on each leaf of two pytrees."""
    chosen: Tree = jax.tree.map(lambda a, b: jnp.where(condition, a, b), if_true, if_false)
    return chosen


def _any(conditions: Iterable[Array]) -> Array:
    return reduce(operator.or_, conditions)


class _Lookup:
    """A lookup table for traced indices. It stays in numpy, so it is not tied to one device."""

    def __init__(self, values: Constant, dtype: type) -> None:
        self._values: np.ndarray = np.array(values, dtype)

    def __getitem__(self, index: ArrayLike | tuple[ArrayLike, ...]) -> Array:
        return jnp.asarray(self._values)[index]


class Turn:
    """The rules of one game, as pure functions of slots, faces and keys."""

    def __init__(self, engine: Engine) -> None:
        self._engine = engine
        tables = engine.tables
        largest_score = max(engine.full_score, *tables.score_scale)
        scores = np.int32 if largest_score < 2**31 else np.float32  # for scoring="digits"
        dtypes = {"score_scale": scores, "score_part": scores}
        dtypes |= dict.fromkeys(("weight", "needs", "target", "drops"), np.int32)
        lookups: dict[str, Any] = {
            name: _Lookup(getattr(tables, name), dtypes[name]) for name in dtypes
        }
        self.tables: Tables = tables._replace(**lookups)
        # The tables keep sets of moves as 64-bit words, which JAX needs in 32-bit halves. Each
        # sum's list of words is padded to the same length by repeating its last word.
        high, low = np.divmod(tables.word_fits, 1 << MOVES_PER_WORD // 2)
        halves: list[Any] = [_Lookup(half, np.int32) for half in (low, high)[: 1 + high.any()]]
        self._halves = [tables._replace(word_fits=half) for half in halves]
        most = np.arange(max(np.diff(tables.first_word)))
        words = [np.minimum(first + most, stop - 1) for first, stop in pairwise(tables.first_word)]
        self._words = _Lookup(words, np.int32)
        self._move_sums = np.array([target or _NEVER for target in tables.target], np.int32)
        # For each action that shuts no tiles, the phase in which it is legal.
        self._legal_in = np.full(tables.actions, _NEVER, np.int32)
        for phase in (GAME_OVER, CHOOSING_DICE):
            state = engine.new_state()
            state[PHASE] = phase
            self._legal_in[engine.legal_actions(state)] = phase
        self._used_slots = [BOX, PHASE, DICE, ROLL, VOIDS]
        if tables.levels:
            self._used_slots += [LEVEL, *range(POINTS, POINTS + tables.tiles)]
        # Indexed by number of dice, then face: the sum that this die allows by itself, or 0.
        sums = np.zeros((tables.dice + 1, tables.sides + 1))
        for dice, face in product(range(tables.dice + 1), range(1, tables.sides + 1)):
            sums[dice, face] = (turn.add_die(tables, 0, face, dice) >> turn.TOTAL_BITS).bit_length()
        self._single_die_sums = _Lookup(sums, np.int32)

    def start(self, key: Array) -> Slots:
        """Returns a new game before its first roll. `key` is used only to draw a level."""
        tables = self.tables
        slots: Slots = dict(enumerate(self._engine.new_state()))
        if tables.levels:
            level = tables.first_level + draw_below(key, _LEVEL_DRAW, tables.levels)
            turn.enter_level(tables, slots, level)  # type: ignore[arg-type]
        return self._canonical(slots)

    def decide(self, slots: Slots, action: Array, is_legal: Array) -> Slots:
        """Applies a legal action, or forfeits the game for an illegal one."""
        tables = self.tables
        after = slots
        for phase in (MOVING,) if tables.low_dice else (MOVING, CHOOSING_DICE):
            played = slots | {PHASE: phase}
            play.act(tables, None, played, action)  # type: ignore[arg-type]
            after = tree_where(slots[PHASE] == phase, self._canonical(played), after)
        lost = slots | {PAID: 0}
        play.forfeit(tables, None, lost)
        return tree_where(is_legal, after, self._canonical(lost))

    def advance(self, slots: Slots, faces: Faces, key: Array) -> tuple[Slots, Faces]:
        """Rolls the dice if a roll is due, and ends the game if there is no legal move."""
        tables = self.tables
        if tables.void_below:
            slots = self._void_rolls(slots, key)
        rolls = slots[PHASE] == ROLLING
        # The modulo bias of a 32-bit draw is at most 1 part in 85 million.
        thrown = [
            (draw(key, die) % tables.sides).astype(jnp.int32) + 1 for die in range(tables.dice)
        ]
        faces = tuple(
            jnp.where(rolls, thrown[die] * (die < slots[DICE]), faces[die] * (slots[ROLL] > 0))
            for die in range(tables.dice)
        )
        slots = slots | {ROLL: sum(faces)}
        has_move: Any = _any(self._has_move(slots[BOX], one) for one in self._targets(slots, faces))
        slots[PHASE] = select(rolls, select(has_move, MOVING, TURN_OVER), slots[PHASE])
        play.end_or_start_turn(tables, None, slots)
        return self._canonical(slots), faces

    def mask(self, slots: Slots, faces: Faces) -> Array:
        """Returns which actions are legal, as bool `[A]`."""
        every: Any = slice(None)
        offered = _any(target == self._move_sums for target in self._targets(slots, faces))
        moves = offered & turn.is_open(self.tables, slots[BOX], every)
        return jnp.asarray(moves | (slots[PHASE] == self._legal_in))

    def observe(self, slots: Slots, faces: Faces) -> Array:
        """Returns the observation, as float32 `[D]`.

        XLA is slow to concatenate short arrays, so each part is computed at full width, as a
        comparison with a constant row, and the parts are combined with a logical or.
        """
        tables = self.tables
        engine = self._engine

        def part(name: str, values: Constant, elsewhere: int = _NEVER) -> Array:
            row = np.full(engine.observation_size, elsewhere, np.int32)
            row[engine.layout.get(name, slice(0))] = values if name in engine.layout else 0
            return jnp.asarray(row)

        total, *single_die_sums = self._targets(slots, faces)
        bits = [
            slots[BOX] & part("tiles", 1 << np.arange(tables.tiles), elsewhere=0) != 0,
            total == part("roll", 1 + np.arange(tables.dice * tables.sides)),
            *(face == part("faces", 1 + np.arange(tables.sides)) for face in single_die_sums),
            slots[PHASE] == part("choosing_dice", CHOOSING_DICE),
        ]
        observation: Array = _any(bits).astype(jnp.float32)
        if not tables.levels:
            return observation
        # Points are scaled by lookup, because XLA's division rounds differently from numpy's.
        scale = engine.scales[0]
        points = jnp.stack([slots[POINTS + tile] for tile in range(tables.tiles)])
        scaled_points = _Lookup(np.arange(scale + 1) / scale, np.float32)[points]
        return jnp.concatenate([observation[: -tables.tiles], scaled_points])

    def _targets(self, slots: Slots, faces: Faces) -> list[Array]:
        """Returns the sums that the roll allows. An entry of 0 matches no move."""
        if not self.tables.reads_faces:
            return [slots[ROLL]]
        return [slots[ROLL], *(self._single_die_sums[slots[DICE], face] for face in faces)]

    def _has_move(self, box: Array, target: Array) -> Array:
        words = target if self.tables.few_moves else self._words[target]
        return _any(
            jnp.any(turn.fitting_moves(half, box, words) != 0)  # type: ignore[arg-type]
            for half in self._halves
        )

    def _void_rolls(self, slots: Slots, key: Array) -> Slots:
        """Applies rolls that land outside the box (`out_of_box`), until one stays inside."""
        tables = self.tables
        below = np.uint32(tables.void_below >> DRAW_BITS - KEY_DRAW_BITS)

        def is_void(slots: Slots) -> Array:
            bits = draw(key, _FIRST_VOID_DRAW + slots[VOIDS])
            possible: Array = (slots[PHASE] == ROLLING) & turn.can_be_void(tables, slots[BOX])
            return (bits < below) & possible

        def void(slots: Slots) -> Slots:
            slots = slots | {VOIDS: slots[VOIDS] + 1}
            turn.void_roll(tables, slots)
            slots[PHASE] = select(play.has_too_many_voids(slots), GAME_OVER, slots[PHASE])
            return self._canonical(slots)

        return jax.lax.while_loop(is_void, void, slots)

    def _canonical(self, slots: Slots) -> Slots:
        """Gives every state the same keys and dtypes, as `scan` and `cond` require."""
        return {slot: jnp.asarray(slots[slot], jnp.int32) for slot in self._used_slots}
