"""Processor instructions for the kernels, and the compiled versions of `stb_env._game.bits`."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numba
import numpy as np
from llvmlite import ir
from numba.extending import intrinsic

from stb_env._game import bits


def _bit_intrinsic(emit: Callable[[Any, Any, Any], Any]) -> Any:
    def declare(typing_context: Any, word: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            return emit(builder, args[0], context.get_constant(numba.boolean, True))

        return numba.int64(numba.int64), generate

    return intrinsic(declare)


_trailing_zeros = _bit_intrinsic(lambda builder, word, nonzero: builder.cttz(word, nonzero))
_leading_zeros = _bit_intrinsic(lambda builder, word, nonzero: builder.ctlz(word, nonzero))
_ones = _bit_intrinsic(lambda builder, word, _: builder.ctpop(word))


def _declare_larger(typing_context: Any, one: Any, other: Any) -> Any:
    """`max` of two floats that are not NaN. A comparison becomes a masked store, slow on AMD."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        kind = ir.DoubleType()
        maximum = builder.module.declare_intrinsic(
            "llvm.maxnum", [kind], ir.FunctionType(kind, [kind, kind])
        )
        return builder.call(maximum, args, fastmath=("nnan", "nsz"))

    return numba.float64(numba.float64, numba.float64), generate


larger: Any = intrinsic(_declare_larger)

_STEP, _MASK, _FIRST, _SECOND = map(
    np.uint64, (bits.STREAM_STEP, bits.STREAM_MASK, bits.MIX_FIRST, bits.MIX_SECOND)
)


def _draw(stream: int) -> tuple[Any, Any]:
    """`bits.draw` in unsigned arithmetic: signed overflow is undefined in compiled code."""
    state = (np.uint64(stream) + _STEP) & _MASK
    mixed = (state ^ state >> np.uint64(30)) * _FIRST
    mixed = (mixed ^ mixed >> np.uint64(27)) * _SECOND
    return np.int64(state), np.int64((mixed ^ mixed >> np.uint64(31)) >> np.uint64(11))


BITS_AT_ONCE = 16


def _declare_store_bits(typing_context: Any, out: Any, at: Any, word: Any) -> Any:
    """Stores the low bits of `word` as zeros and ones, with one unchecked vector store."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        flags = builder.bitcast(
            builder.trunc(args[2], ir.IntType(BITS_AT_ONCE)),
            ir.VectorType(ir.IntType(1), BITS_AT_ONCE),
        )
        kind = ir.VectorType(context.get_data_type(out.dtype), BITS_AT_ONCE)
        ones, zeros = (ir.Constant(kind, [number] * BITS_AT_ONCE) for number in (1, 0))
        start = builder.gep(context.make_array(out)(context, builder, args[0]).data, [args[1]])
        builder.store(
            builder.select(flags, ones, zeros), builder.bitcast(start, kind.as_pointer()), align=1
        )
        return context.get_dummy_value()

    return (numba.void(out, numba.int64, numba.int64), generate) if out.is_c_contig else None


store_bits: Any = intrinsic(_declare_store_bits)


def _write_bits(out: Any, at: int, word: int) -> None:
    while at + BITS_AT_ONCE <= len(out):
        store_bits(out, at, word)
        word >>= BITS_AT_ONCE
        at += BITS_AT_ONCE
        if word == 0:
            return
    while word:
        out[at + _trailing_zeros(word)] = 1
        word &= word - 1


COMPILED_VERSIONS: dict[Callable[..., Any], Callable[..., Any]] = {
    bits.draw: _draw,
    bits.write_bits: _write_bits,
    bits.lowest_bit: lambda word: _trailing_zeros(word),
    bits.highest_bit: lambda word: 63 - _leading_zeros(word),
    bits.count_bits: lambda word: _ones(word),
}
