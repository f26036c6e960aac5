"""Integer primitives. `stb_env.compiled` gives numba its own version of each."""

from collections.abc import MutableSequence
from typing import Any

DRAW_BITS = 53
STREAM_MASK = 2**63 - 1
STREAM_STEP = 0x1E3779B97F4A7C15
MIX_FIRST = 0xBF58476D1CE4E5B9
MIX_SECOND = 0x94D049BB133111EB


def draw(stream: int) -> tuple[int, int]:
    """The stream's next state and `DRAW_BITS` random bits: SplitMix64 on a 63-bit counter."""
    stream = (stream + STREAM_STEP) & STREAM_MASK
    mixed = (stream ^ stream >> 30) * MIX_FIRST & 0xFFFFFFFFFFFFFFFF
    mixed = (mixed ^ mixed >> 27) * MIX_SECOND & 0xFFFFFFFFFFFFFFFF
    return stream, (mixed ^ mixed >> 31) >> 11


def lowest_bit(bits: int) -> int:
    """The position of the lowest set bit."""
    return int(bits & -bits).bit_length() - 1


def count_bits(bits: int) -> int:
    return int(bits).bit_count()


def select(condition: bool, if_true: int, if_false: int) -> int:
    """A choice with no branch: a processor cannot predict dice, nor JAX trace an `if`."""
    return if_false + (if_true - if_false) * condition


def write_bits(out: MutableSequence[Any], at: int, bits: int, most: int) -> None:
    """Writes a 1 for each set bit, from `at` on, where everything from there on is still 0.

    There are at `most` so many bits. Where that is a constant, compiled code needs no loop.
    """
    while bits:
        out[at] = bits & 1
        bits >>= 1
        at += 1
