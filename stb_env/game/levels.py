"""The levels of ShutTheBoxLevels-v0: each gives every tile its points."""

from __future__ import annotations

from typing import Any, NamedTuple

from stb_env.errors import StbError
from stb_env.utils.checks import check_int

TEST_LEVELS = range(10**9, 10**9 + 1_000)
LAST_LEVEL = 2**31 - 1
MOST_POINTS = 20


class Levels(NamedTuple):
    """The keywords `levels` and `start_level`."""

    count: int  # type: ignore[assignment]
    start: int

    @property
    def drawn(self) -> range:
        """Those that episodes draw from."""
        return range(self.start, self.start + self.count if self.count else TEST_LEVELS.start)

    @property
    def graded(self) -> range:
        return self.drawn if self.count else TEST_LEVELS


def read_levels(count: object, start: object) -> Levels:
    levels = Levels(check_int("levels", count, 0), check_int("start_level", start, 0, LAST_LEVEL))
    if not levels.drawn:
        raise StbError(
            f"levels=0 draws from below {TEST_LEVELS.start:,}, so start_level={levels.start:,} "
            "leaves none; say how many levels"
        )
    check_int("the last level, start_level + levels - 1,", levels.drawn[-1], 0, LAST_LEVEL)
    return levels


def scramble(bits: Any) -> Any:
    """A hash of 31 bits, which wrapping 32-bit integers compute alike."""
    bits = (bits ^ bits >> 16) * 0x21F0AAAD & 0x7FFFFFFF
    bits = (bits ^ bits >> 15) * 0x735A2D97 & 0x7FFFFFFF
    return bits ^ bits >> 15


def level_points(level: Any, rank: Any) -> Any:
    """The points of the `rank`-th distinct tile, from 0. It never changes. Takes arrays too."""
    return scramble(scramble(level ^ 0x2545F491) ^ (rank + 1) * 0x01000193) % MOST_POINTS + 1
