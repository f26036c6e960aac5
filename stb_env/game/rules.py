"""`Rules`, which validates and stores the settings of a single turn."""

from __future__ import annotations

import numbers
from collections.abc import Sequence
from dataclasses import asdict, dataclass, fields
from typing import Any

from numpy.typing import ArrayLike

from stb_env.errors import StbError, TooLargeError
from stb_env.utils.checks import (
    check_choice,
    check_int,
    check_ints,
    is_list,
    short_repr,
    unknown_name,
)

MAX_TILES = 62  # The open tiles are stored as a bitmask in a signed 64-bit integer.
MAX_TILE_NUMBER = 1_000_000
MAX_POINTS = 1_000_000
MAX_DICE = 10  # The faces of a roll are packed into one 64-bit integer.
MAX_SIDES = 50
MAX_SCORE_DIGITS = 15  # A float64 represents every integer of this length exactly.

ONE_DIE = ("never", "may_low_sum", "must_low_sum", "may_low_tiles", "must_low_tiles", "may_always")


@dataclass(frozen=True, init=False)
class Rules:
    """The rules of one turn.

    A player repeatedly rolls the dice and shuts open tiles that match the roll, until no move is
    possible. The tiles left open determine the score, and a lower score is better.

    Args:
        tiles: `n` for tiles 1..n, or a list of positive numbers, repeats allowed.
            The attribute is always a tuple of the tile numbers in ascending order.
        dice: the number of dice.
        sides: each die shows 1..sides.
        one_die: when the player may or must roll a single die. `"may_low_sum"` and
            `"must_low_sum"` apply when the open tiles add up to at most `sides`.
            `"may_low_tiles"` and `"must_low_tiles"` apply when no open tile is above `sides`.
            The other values are `"never"` and `"may_always"`.
        flip: `"total"` shuts any tiles that add up to the roll; `"thai"` shuts one tile, equal
            to one die or to the total.
        max_flip: the most tiles that one move may shut, or None for no limit.
        scoring: the open tiles' `"sum"`, their `"count"`, or their `"digits"` as one number.
        objective: the episode's return. With `"score"` it is minus the score. With `"shut"` it is
            1 if every tile is shut, and 0 otherwise.
        out_of_box: the probability that the dice land outside the box, so the roll does not count.
        out_of_box_penalty: what follows such a roll. `"reopen"` reopens the highest shut tile and
            rolls again, and `"end_turn"` ends the turn.
        points: what each tile costs while it is open, as positive integers in the order of
            `tiles`; by default its number. The attribute is in ascending order of tile number.

    Raises:
        StbError: for an unknown keyword, or a value or a combination that has no meaning.
    """

    tiles: tuple[int, ...]
    dice: int
    sides: int
    one_die: str
    flip: str
    max_flip: int | None
    scoring: str
    objective: str
    out_of_box: float
    out_of_box_penalty: str
    points: tuple[int, ...] | None = None  # The default lets older pickles load.

    def __init__(
        self,
        tiles: int | Sequence[int] = 9,
        *,
        dice: int = 2,
        sides: int = 6,
        one_die: str = "never",
        flip: str = "total",
        max_flip: int | None = None,
        scoring: str = "sum",
        objective: str = "score",
        out_of_box: float = 0.0,
        out_of_box_penalty: str = "reopen",
        points: Sequence[int] | None = None,
        **misspelt: object,
    ) -> None:
        for name in misspelt:
            raise unknown_name("rule keyword", name, RULE_KEYWORDS)
        numbers = _tile_numbers(tiles)
        vars(self).update(
            tiles=tuple(sorted(numbers)),
            points=None if points is None else _points_by_tile(numbers, points),
            dice=check_int("dice", dice, 1, MAX_DICE),
            sides=check_int("sides", sides, 1, MAX_SIDES),
            one_die=check_choice("one_die", one_die, ONE_DIE),
            flip=check_choice("flip", flip, ("total", "thai")),
            max_flip=None if max_flip is None else check_int("max_flip", max_flip, 1),
            scoring=check_choice("scoring", scoring, ("sum", "count", "digits")),
            objective=check_choice("objective", objective, ("score", "shut")),
            out_of_box=_chance_below_one(out_of_box),
            out_of_box_penalty=check_choice(
                "out_of_box_penalty", out_of_box_penalty, ("reopen", "end_turn")
            ),
        )
        self._refuse_impossible()

    def keywords(self) -> dict[str, Any]:
        """Returns the rules as plain JSON, which `Rules(**...)` and `gym.make` accept."""
        in_a_row = self.tiles == tuple(range(1, len(self.tiles) + 1))
        keywords = asdict(self) | {"tiles": len(self.tiles) if in_a_row else list(self.tiles)}
        del keywords["points"]  # Stored configs are compared by key, so omit it when unset.
        return keywords if self.points is None else keywords | {"points": list(self.points)}

    def _refuse_impossible(self) -> None:
        if self.dice == 1 and self.one_die != "never":
            raise StbError(f"one_die={self.one_die!r} has no meaning with dice=1")
        if self.flip == "thai" and self.max_flip not in (None, 1):
            raise StbError(
                f"max_flip={self.max_flip} has no meaning with flip='thai', "
                "which shuts exactly one tile"
            )
        if self.points and self.scoring != "sum":
            raise StbError(f"points go with scoring='sum' only, not scoring={self.scoring!r}")
        digits = sum(len(str(tile)) for tile in self.tiles)
        if self.scoring == "digits" and digits > MAX_SCORE_DIGITS:
            raise TooLargeError(
                f"scoring='digits' makes scores of {digits} digits with these tiles; "
                f"at most {MAX_SCORE_DIGITS} are held exactly"
            )


RULE_KEYWORDS = tuple(field.name for field in fields(Rules))


def _tile_numbers(tiles: Any) -> tuple[int, ...]:
    if not is_list(tiles):
        if not isinstance(tiles, numbers.Real):
            raise StbError(f"tiles must be a number or a list of numbers, not {short_repr(tiles)}")
        return tuple(range(1, check_int("tiles", tiles, 1, MAX_TILES) + 1))
    check_int("the number of tiles", len(tiles), 1, MAX_TILES)
    return tuple(check_ints("tiles", tiles, 1, MAX_TILE_NUMBER))


def _points_by_tile(tiles: tuple[int, ...], given: ArrayLike) -> tuple[int, ...]:
    points = check_ints("points", given, 1, MAX_POINTS)
    if len(points) != len(tiles):
        raise StbError(f"points needs one number for each of {len(tiles)} tiles, not {len(points)}")
    by_tile: dict[int, int] = {}
    for tile, cost in zip(tiles, points, strict=True):
        if by_tile.setdefault(tile, cost) != cost:
            raise StbError(
                f"equal tiles must have equal points; tile {tile} has {by_tile[tile]} and {cost}"
            )
    return tuple(by_tile[tile] for tile in sorted(tiles))


def _chance_below_one(value: object) -> float:
    if isinstance(value, bool) or not isinstance(value, numbers.Real) or not 0 <= float(value) < 1:
        raise StbError(
            f"out_of_box must be a probability from 0 to below 1, not {short_repr(value)}"
        )
    return float(value)
