"""The tables as one array, whose type tells the compiler which rules are constants.

numba takes a tuple of arrays slowly, in every call and while compiling. A packed array holds the
tables' numbers, where each sequence starts, and then the sequences. numba compiles a kernel once
for each number of dimensions of an array, so that number says which entry of `CONSTANTS` holds.
The compiler then unrolls the loops over dice and bytes, and drops the rules that are not in play.
"""

from __future__ import annotations

from functools import lru_cache

import numpy as np

from stb_env.game.engine import Engine
from stb_env.game.tables import Tables
from stb_env.utils.jit import inlined
from stb_env.utils.types import Array

_USUAL_BOX = {"bytes": 2, "twins": 0, "dice": 2, "sides": 6, "few_moves": 1}
_USUAL_RULES = _USUAL_BOX | {"reads_faces": 0, "low_dice": 2, "void_below": 0}
_CLASSIC, _LEVELS = _USUAL_RULES | {"levels": 0}, _USUAL_RULES | {"tiles": 9}
CONSTANTS: tuple[dict[str, int], ...] = (_CLASSIC, _LEVELS, _USUAL_BOX, {})
"""A game takes the first that fits it. Each is compiled apart, so they are few."""

NAMES = Tables._fields
SEQUENCES = NAMES[NAMES.index("score_scale") :]


@lru_cache(maxsize=32)
def pack(engine: Engine) -> Array:
    fields = engine.arrays._asdict()
    fitting = [all(fields[name] == known[name] for name in known) for known in CONSTANTS]
    sequences = [fields.pop(name) for name in SEQUENCES]
    starts = np.cumsum([len(NAMES), *map(len, sequences[:-1])])
    words = np.concatenate([list(fields.values()), starts, *sequences])
    return np.array(words, np.int64, ndmin=1 + fitting.index(True))


def for_any_rules(packed: Array) -> Array:
    """The same tables without constants, for a kernel that is to be compiled only once."""
    return np.array(packed, copy=None, ndmin=len(CONSTANTS))


@inlined
def is_classic(packed: Array) -> bool:
    return packed.ndim == 1


def unpack(packed: Array) -> Tables:
    words = packed.ravel().data  # a memoryview, which gives Python's own integers
    return Tables._make(
        words[word:] if name in SEQUENCES else word
        for name, word in zip(NAMES, words, strict=False)
    )
