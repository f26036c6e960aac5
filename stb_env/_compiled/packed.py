"""The tables as one array, whose type tells the compiler which rules are constants.

numba takes a tuple of arrays slowly, in every call and while compiling. A packed array holds the
tables' numbers, where each sequence starts, and then the sequences. numba compiles a kernel once
for each number of dimensions of an array, so that number says which entry of `CONSTANTS` holds.
The compiler then unrolls the loops over dice and bytes, and drops the rules that are not in play.
"""

from __future__ import annotations

from functools import lru_cache
from typing import Any

import numba
import numpy as np
from numba.core import cgutils

from stb_env._game.engine import Engine
from stb_env._game.tables import Tables
from stb_env._support.jit import emits, inlined
from stb_env._support.types import Array

_USUAL_BOX = {"bytes": 2, "twins": 0, "dice": 2, "sides": 6, "few_moves": 1}
_USUAL_RULES = _USUAL_BOX | {"reads_faces": 0, "low_dice": 2, "void_below": 0}
_CLASSIC, _LEVELS = _USUAL_RULES | {"levels": 0}, _USUAL_RULES | {"tiles": 9}
CONSTANTS: tuple[dict[str, int], ...] = (_CLASSIC, _LEVELS, _USUAL_BOX, {})
"""A game takes the first that fits it. Each is compiled apart, so they are few."""

_NAMES = Tables._fields
_SEQUENCES = _NAMES[_NAMES.index("score_scale") :]


@lru_cache(maxsize=32)
def pack(engine: Engine) -> Array:
    fields = engine.arrays._asdict()
    fitting = [all(fields[name] == known[name] for name in known) for known in CONSTANTS]
    sequences = [fields.pop(name) for name in _SEQUENCES]
    starts = np.cumsum([len(_NAMES), *map(len, sequences[:-1])])
    words = np.concatenate([list(fields.values()), starts, *sequences])
    return np.array(words, np.int64, ndmin=1 + fitting.index(True))


@inlined
def is_classic(packed: Array) -> bool:
    return packed.ndim == 1


def unpack(packed: Array) -> Tables:
    words = packed.ravel().data  # a memoryview, which gives Python's own integers
    return Tables._make(
        words[word:] if name in _SEQUENCES else word
        for name, word in zip(_NAMES, words, strict=False)
    )


# Compiled, the tables are a pointer to words on the stack, which the compiler takes apart again.
# Sequences are bare pointers, which spare every look-up a check for a negative index.
_numba: Any = numba
_WORDS = _numba.types.CPointer(numba.int64)


class _TablesPointer(numba.types.Type):
    dtype = numba.int64


_TABLES = _TablesPointer("Tables*")
_numba.extending.register_model(_TablesPointer)(_numba.extending.models.PointerModel)


@emits(unpack, lambda packed: _TABLES(packed))
def _emit_unpack(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    (packed,), word = signature.args, context.get_value_type(numba.int64)
    words = context.make_array(packed)(context, builder, args[0]).data
    tables = cgutils.alloca_once(builder, word, len(_NAMES))  # type: ignore[no-untyped-call]
    for place, name in enumerate(_NAMES):
        value = builder.load(builder.gep(words, [word(place)]))
        builder.assume(builder.icmp_signed(">=", value, word(0)))
        if name in CONSTANTS[packed.ndim - 1]:
            value = word(CONSTANTS[packed.ndim - 1][name])
        elif name in _SEQUENCES:
            value = builder.gep(words, [value])
        builder.store(value, _field(context, builder, tables, name))
    return tables


def _kind_of(name: str) -> Any:
    return _WORDS if name in _SEQUENCES else numba.int64


def _field(context: Any, builder: Any, tables: Any, name: str) -> Any:
    slot = builder.gep(tables, [context.get_constant(numba.int64, _NAMES.index(name))])
    return builder.bitcast(slot, context.get_value_type(_kind_of(name)).as_pointer())


def _emit_getattr(context: Any, builder: Any, kind: Any, tables: Any, name: str) -> Any:
    return builder.load(_field(context, builder, tables, name))


class _TablesAttributes(numba.core.typing.templates.AttributeTemplate):
    key = _TablesPointer

    def generic_resolve(self, tables: Any, name: str) -> Any:  # type: ignore[override]
        return _kind_of(name) if name in _NAMES else None


_numba.extending.infer_getattr(_TablesAttributes)
_numba.extending.lower_getattr_generic(_TablesPointer)(_emit_getattr)
