"""Numbers the positions of a one-turn game, for `DiscreteObservation` and tabular methods.

A *box* is the set of open tiles, stored as a bit mask. A position is a box and the roll that is
showing, or a box for which the player must choose the number of dice.
"""

from __future__ import annotations

import numpy as np

from stb_env.errors import StbError, TooLargeError
from stb_env.game.chance import roll_distribution
from stb_env.game.engine import Engine
from stb_env.game.observation import turn_parts, write_turn
from stb_env.game.tables import Tables
from stb_env.utils.types import Array

MAX_TILES = 12
MAX_STATES = 100_000

_NO_ROLL = 0
_DICE_CHOICE = -1


def possible_rolls(tables: Tables) -> list[int]:
    """Returns every roll that the rules distinguish, with any allowed number of dice, in order."""
    dice_counts = {tables.dice, tables.low_dice or 1}
    return sorted({roll for dice in dice_counts for roll in roll_distribution(tables, dice)})


def turn_observations(tables: Tables, boxes: Array, rolls: Array, choosing_dice: Array) -> Array:
    """Returns, for each position, the part of the observation that describes the turn."""
    width = sum(part.size for part in turn_parts(tables))
    observations = np.zeros((len(boxes), width), np.float32)
    for row, position in enumerate(zip(boxes.tolist(), rolls.tolist(), choosing_dice, strict=True)):
        write_turn(tables, *position, bits := [0.0] * width)
        observations[row] = bits
    return observations


class StateNumbers:
    """The number of a position is `box * len(rolls) + rolls.index(roll)`.

    `rolls` starts with an entry for "no roll is showing" and, if the rules let the player choose
    the number of dice, one for that choice. The real rolls follow in ascending order.

    Attributes:
        size: the number of states, including those that cannot be reached.
    """

    def __init__(self, engine: Engine) -> None:
        tables = engine.tables
        if engine.contest or engine.game.levels:
            raise StbError(f"numbered states are for one turn without levels, not {engine.game.id}")
        self._engine = engine
        choice = [_DICE_CHOICE] * (tables.low_dice == 0)
        self._rolls = np.array([_NO_ROLL, *choice, *possible_rolls(tables)])
        self.size = len(self._rolls) << tables.tiles
        if tables.tiles > MAX_TILES or self.size > MAX_STATES:
            raise TooLargeError(
                f"numbered states are for small boxes, of at most {MAX_TILES} tiles and "
                f"{MAX_STATES:,} states; {engine.game} has more"
            )

    def of_observations(self, observations: Array) -> Array:
        """Returns the state numbers, `[N]`, of observations, `[N, D]`."""
        return self.of_positions(*self._engine.decode(observations)[:3])

    def of_positions(self, boxes: Array, rolls: Array, choosing_dice: Array) -> Array:
        """Returns the state numbers of positions. All arrays have shape `[N]`."""
        order = self._rolls.argsort()
        places = self._rolls.searchsorted(
            np.where(choosing_dice, _DICE_CHOICE, rolls), sorter=order
        )
        return np.asarray(boxes * len(self._rolls) + order[places])

    def observations_of(self, states: Array) -> Array:
        """Returns the observations, `[N, D]`, of state numbers, `[N]`."""
        if len(states) and not 0 <= states.min() <= states.max() < self.size:
            raise StbError(f"the state numbers of {self._engine.game} are 0 to {self.size - 1:,}")
        boxes, places = np.divmod(states, len(self._rolls))
        rolls = self._rolls[places]
        return turn_observations(self._engine.tables, boxes, rolls.clip(0), rolls == _DICE_CHOICE)


def as_observations(engine: Engine, given: Array) -> Array:
    """Turns one or `[N]` integers, which are state numbers, into observations. Others pass."""
    if given.dtype.kind not in "iu" or given.ndim > 1 or engine.contest or engine.game.levels:
        return given
    if given.shape == (engine.observation_size,) and np.isin(given, (0, 1)).all():
        raise StbError("these integers may be state numbers or one observation; pass it as floats")
    return (
        StateNumbers(engine)
        .observations_of(given.ravel())
        .reshape(*given.shape, engine.observation_size)
    )
