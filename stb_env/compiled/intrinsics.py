"""Processor instructions for the kernels, and the compiled versions of `stb_env.game.bits`.

Each stands for a plain function, which is what runs when a kernel is not compiled. This is the
only file that uses numba's internals, which is why `pyproject.toml` has an upper bound on numba.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import numba
import numpy as np
from llvmlite import ir
from numba.core import cgutils
from numba.core.typing.templates import AbstractTemplate, Signature, infer_global
from numba.extending import lower_builtin

from stb_env.compiled.packed import CONSTANTS, NAMES, SEQUENCES, unpack
from stb_env.game import bits
from stb_env.utils.jit import compile_as
from stb_env.utils.types import Array

Context: TypeAlias = Any  # a numba target context, whose methods have no annotations
Emitter = Callable[[Context, ir.IRBuilder, Signature, Sequence[ir.Value]], ir.Value]

BITS_AT_ONCE = 16
_INT, _FLOAT = numba.int64, numba.float64
_pointer_to: Callable[[Any], Any] = numba.types.CPointer


def emits(
    function: Callable[..., object], typer: Callable[..., object]
) -> Callable[[Emitter], Emitter]:
    """Has kernels run the LLVM instructions of the decorated function where they call `function`.

    `typer` gives the signature for the arguments' types.
    """

    def decorate(generate: Emitter) -> Emitter:
        template = {"generic": lambda self, args, keywords: typer(*args)}
        typing = type(function.__name__, (AbstractTemplate,), template)
        infer_global(function)(typing)  # type: ignore[no-untyped-call]
        any_arguments = numba.types.VarArg(numba.types.Any)  # type: ignore[no-untyped-call]
        lower_builtin(function, any_arguments)(generate)  # type: ignore[no-untyped-call]
        return generate

    return decorate


def larger(one: float, other: float) -> float:
    """`max` of floats that are not NaN. numba's own becomes a masked store, slow on AMD."""
    return max(one, other)


def row_of(states: Array, row: Any) -> Any:
    """`states[row]`. Compiled, it is a bare pointer, which is quicker to index and to compile."""
    return states[row]


def clear(array: Array, first: int, last: int) -> None:
    array[first:last] = 0


def prefetch(array: Array, at: int) -> None:
    """Compiled, starts to load `array[at]` into the processor's cache, and does not wait for it."""


def store_bits(out: Array, at: int, word: int) -> None:
    """Stores the low bits of `word` as zeros and ones, with one unchecked vector store."""
    out[at : at + BITS_AT_ONCE] = word >> np.arange(BITS_AT_ONCE) & 1


def _row_address(
    context: Context, builder: ir.IRBuilder, kind: Any, array: ir.Value, row: ir.Value
) -> tuple[ir.Value, ir.Value]:
    """Where a row of a C-contiguous array starts, and its length."""
    assert kind.is_c_contig
    fields = context.make_array(kind)(context, builder, array)
    width = builder.extract_value(fields.shape, 1) if kind.ndim == 2 else row.type(1)
    return builder.gep(fields.data, [builder.mul(row, width)]), width


@emits(row_of, lambda states, row: _pointer_to(states.dtype)(states, _INT))
def _emit_row_of(
    context: Context, builder: ir.IRBuilder, signature: Signature, args: Sequence[ir.Value]
) -> ir.Value:
    return _row_address(context, builder, signature.args[0], *args)[0]


@emits(clear, lambda array, first, last: numba.void(array, _INT, _INT))
def _emit_clear(
    context: Context, builder: ir.IRBuilder, signature: Signature, args: Sequence[ir.Value]
) -> ir.Value:
    kind, (array, first, last) = signature.args[0], args
    start, width = _row_address(context, builder, kind, array, first)
    item = first.type(context.get_abi_sizeof(context.get_data_type(kind.dtype)))
    size = builder.mul(builder.mul(builder.sub(last, first), width), item)
    cgutils.memset(builder, start, size, 0)  # type: ignore[no-untyped-call]
    return context.get_dummy_value()


@emits(prefetch, lambda array, at: numba.void(array, _INT))
def _emit_prefetch(
    context: Context, builder: ir.IRBuilder, signature: Signature, args: Sequence[ir.Value]
) -> ir.Value:
    address, flag = _row_address(context, builder, signature.args[0], *args)[0], ir.IntType(32)
    address = builder.bitcast(address, cgutils.voidptr_t)
    function = ir.FunctionType(ir.VoidType(), [address.type, flag, flag, flag])
    fetch = builder.module.declare_intrinsic("llvm.prefetch", [address.type], function)
    builder.call(fetch, [address, flag(0), flag(3), flag(1)])  # to read, into every level, as data
    return context.get_dummy_value()


@emits(store_bits, lambda out, at, word: numba.void(out, _INT, _INT))
def _emit_store_bits(
    context: Context, builder: ir.IRBuilder, signature: Signature, args: Sequence[ir.Value]
) -> ir.Value:
    kind, (out, at, word) = signature.args[0], args
    low = builder.trunc(word, ir.IntType(BITS_AT_ONCE))
    flags = builder.bitcast(low, ir.VectorType(ir.IntType(1), BITS_AT_ONCE))
    vector = ir.VectorType(context.get_data_type(kind.dtype), BITS_AT_ONCE)
    ones, zeros = (ir.Constant(vector, [number] * BITS_AT_ONCE) for number in (1, 0))
    start = builder.bitcast(_row_address(context, builder, kind, out, at)[0], vector.as_pointer())
    builder.store(builder.select(flags, ones, zeros), start, align=1)
    return context.get_dummy_value()


@emits(larger, lambda one, other: _FLOAT(_FLOAT, _FLOAT))
def _emit_larger(
    context: Context, builder: ir.IRBuilder, signature: Signature, args: Sequence[ir.Value]
) -> ir.Value:
    kind = ir.DoubleType()
    function = ir.FunctionType(kind, [kind, kind])
    maximum = builder.module.declare_intrinsic("llvm.maxnum", [kind], function)
    return builder.call(maximum, args, fastmath=("nnan", "nsz"))


@emits(bits.lowest_bit, lambda word: _INT(_INT))
def _emit_lowest_bit(
    context: Context, builder: ir.IRBuilder, signature: Signature, args: Sequence[ir.Value]
) -> ir.Value:
    return builder.cttz(args[0], cgutils.true_bit)


@emits(bits.count_bits, lambda word: _INT(_INT))
def _emit_count_bits(
    context: Context, builder: ir.IRBuilder, signature: Signature, args: Sequence[ir.Value]
) -> ir.Value:
    return builder.ctpop(args[0])


@emits(bits.select, lambda condition, if_true, if_false: _INT(numba.boolean, _INT, _INT))
def _emit_select(
    context: Context, builder: ir.IRBuilder, signature: Signature, args: Sequence[ir.Value]
) -> ir.Value:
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


# Compiled, the tables are a pointer to words on the stack, which the compiler takes apart again.
# Sequences are bare pointers, which spare every look-up a check for a negative index.
_numba: Any = numba
_WORDS = _numba.types.CPointer(numba.int64)


class _TablesPointer(numba.types.Type):
    dtype = numba.int64


_TABLES = _TablesPointer("Tables*")
_numba.extending.register_model(_TablesPointer)(_numba.extending.models.PointerModel)


@emits(unpack, lambda packed: _TABLES(packed))
def _emit_unpack(
    context: Context, builder: ir.IRBuilder, signature: Signature, args: Sequence[ir.Value]
) -> ir.Value:
    (packed,), word = signature.args, context.get_value_type(numba.int64)
    words = context.make_array(packed)(context, builder, args[0]).data
    tables = cgutils.alloca_once(builder, word, len(NAMES))  # type: ignore[no-untyped-call]
    for place, name in enumerate(NAMES):
        value = builder.load(builder.gep(words, [word(place)]))
        builder.assume(builder.icmp_signed(">=", value, word(0)))
        if name in CONSTANTS[packed.ndim - 1]:
            value = word(CONSTANTS[packed.ndim - 1][name])
        elif name in SEQUENCES:
            value = builder.gep(words, [value])
        builder.store(value, _field(context, builder, tables, name))
    return tables


def _kind_of(name: str) -> Any:
    return _WORDS if name in SEQUENCES else numba.int64


def _field(context: Context, builder: ir.IRBuilder, tables: ir.Value, name: str) -> ir.Value:
    slot = builder.gep(tables, [context.get_constant(numba.int64, NAMES.index(name))])
    return builder.bitcast(slot, context.get_value_type(_kind_of(name)).as_pointer())


def _emit_getattr(
    context: Context, builder: ir.IRBuilder, kind: Any, tables: ir.Value, name: str
) -> ir.Value:
    return builder.load(_field(context, builder, tables, name))


class _TablesAttributes(numba.core.typing.templates.AttributeTemplate):
    key = _TablesPointer

    def generic_resolve(self, tables: Any, name: str) -> Any:  # type: ignore[override]
        return _kind_of(name) if name in NAMES else None


_numba.extending.infer_getattr(_TablesAttributes)
_numba.extending.lower_getattr_generic(_TablesPointer)(_emit_getattr)
