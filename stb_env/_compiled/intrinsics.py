"""Processor instructions for the kernels, and the compiled versions of `stb_env._game.bits`.

Each stands for a plain function, which is what runs when a kernel is not compiled.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numba
import numpy as np
from llvmlite import ir
from numba.core import cgutils

from stb_env._game import bits
from stb_env._support.jit import compile_as, emits
from stb_env._support.types import Array

BITS_AT_ONCE = 16
_INT, _FLOAT = numba.int64, numba.float64
_pointer_to: Callable[[Any], Any] = numba.types.CPointer


def larger(one: float, other: float) -> float:
    """`max` of floats that are not NaN. numba's own becomes a masked store, slow on AMD."""
    return max(one, other)


def row_of(states: Array, row: Any) -> Any:
    """`states[row]`. Compiled, it is a bare pointer, which is quicker to index and to compile."""
    return states[row]


def clear(array: Array, first: int, last: int) -> None:
    array[first:last] = 0


def store_bits(out: Array, at: int, word: int) -> None:
    """Stores the low bits of `word` as zeros and ones, with one unchecked vector store."""
    out[at : at + BITS_AT_ONCE] = word >> np.arange(BITS_AT_ONCE) & 1


def _row_address(context: Any, builder: Any, kind: Any, array: Any, row: Any) -> tuple[Any, Any]:
    """Where a row of a C-contiguous array starts, and its length."""
    assert kind.is_c_contig
    fields = context.make_array(kind)(context, builder, array)
    width = builder.extract_value(fields.shape, 1) if kind.ndim == 2 else row.type(1)
    return builder.gep(fields.data, [builder.mul(row, width)]), width


@emits(row_of, lambda states, row: _pointer_to(states.dtype)(states, _INT))
def _emit_row_of(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    return _row_address(context, builder, signature.args[0], *args)[0]


@emits(clear, lambda array, first, last: numba.void(array, _INT, _INT))
def _emit_clear(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    kind, (array, first, last) = signature.args[0], args
    start, width = _row_address(context, builder, kind, array, first)
    item = first.type(context.get_abi_sizeof(context.get_data_type(kind.dtype)))
    size = builder.mul(builder.mul(builder.sub(last, first), width), item)
    cgutils.memset(builder, start, size, 0)  # type: ignore[no-untyped-call]
    return context.get_dummy_value()


@emits(store_bits, lambda out, at, word: numba.void(out, _INT, _INT))
def _emit_store_bits(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    kind, (out, at, word) = signature.args[0], args
    low = builder.trunc(word, ir.IntType(BITS_AT_ONCE))
    flags = builder.bitcast(low, ir.VectorType(ir.IntType(1), BITS_AT_ONCE))
    vector = ir.VectorType(context.get_data_type(kind.dtype), BITS_AT_ONCE)
    ones, zeros = (ir.Constant(vector, [number] * BITS_AT_ONCE) for number in (1, 0))
    start = builder.bitcast(_row_address(context, builder, kind, out, at)[0], vector.as_pointer())
    builder.store(builder.select(flags, ones, zeros), start, align=1)
    return context.get_dummy_value()


@emits(larger, lambda one, other: _FLOAT(_FLOAT, _FLOAT))
def _emit_larger(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    kind = ir.DoubleType()
    function = ir.FunctionType(kind, [kind, kind])
    maximum = builder.module.declare_intrinsic("llvm.maxnum", [kind], function)
    return builder.call(maximum, args, fastmath=("nnan", "nsz"))


@emits(bits.lowest_bit, lambda word: _INT(_INT))
def _emit_lowest_bit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    return builder.cttz(args[0], cgutils.true_bit)


@emits(bits.count_bits, lambda word: _INT(_INT))
def _emit_count_bits(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    return builder.ctpop(args[0])


@emits(bits.select, lambda condition, if_true, if_false: _INT(numba.boolean, _INT, _INT))
def _emit_select(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    condition, if_true, if_false = args
    kind = if_true.type
    # An empty instruction hides where the mask is from, or LLVM would branch after all.
    mask = builder.asm(
        ir.FunctionType(kind, [kind]), "", "=r,0", [builder.sext(condition, kind)], False
    )
    mask.attributes.add("readnone")
    return builder.xor(if_false, builder.and_(mask, builder.xor(if_true, if_false)))


_STEP, _MASK, _FIRST, _SECOND = map(
    np.uint64, (bits.STREAM_STEP, bits.STREAM_MASK, bits.MIX_FIRST, bits.MIX_SECOND)
)


def _draw(stream: int) -> tuple[Any, Any]:
    """`bits.draw` in unsigned arithmetic: signed overflow is undefined in compiled code."""
    state = (np.uint64(stream) + _STEP) & _MASK
    mixed = (state ^ state >> np.uint64(30)) * _FIRST
    mixed = (mixed ^ mixed >> np.uint64(27)) * _SECOND
    return np.int64(state), np.int64((mixed ^ mixed >> np.uint64(31)) >> np.uint64(11))


def _write_bits(out: Any, at: int, word: int, most: int) -> None:
    while at + BITS_AT_ONCE <= len(out):
        store_bits(out, at, word)
        word >>= BITS_AT_ONCE
        at += BITS_AT_ONCE
        most -= BITS_AT_ONCE
        if most <= 0 or word == 0:
            return
    while word:
        out[at + bits.lowest_bit(word)] = 1
        word &= word - 1


compile_as(bits.draw, _draw)
compile_as(bits.write_bits, _write_bits)
