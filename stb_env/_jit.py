"""Compiles kernels with numba, and lets them call the plain-Python rules of `stb_env._game`."""

from __future__ import annotations

import hashlib
import inspect
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
import numpy as np
from llvmlite import ir
from numba.core import event
from numba.extending import intrinsic, overload, register_jitable

from stb_env._game import bits, contest, observation, play, turn

Function = TypeVar("Function", bound=Callable[..., Any])

# Kernels write into arrays that their callers allocate. Without numba's reference counting they
# can pass the tables around for free.
_OPTIONS: dict[str, Any] = {"_nrt": False, "error_model": "numpy"}
_RULE_MODULES = (contest, observation, play, turn)


def _rules_digest() -> str:
    folder = Path(__file__).parent
    patterns = "_jit.py", "_game/*.py", "*/*kernel*.py", "_exact/grid.py"
    sources = sorted(path for pattern in patterns for path in folder.glob(pattern))
    return hashlib.sha256(b"".join(path.read_bytes() for path in sources)).hexdigest()[:12]


_DIGEST = _rules_digest()


class _FirstUseNotice(event.Listener):
    """A person at a terminal is told once why nothing happens for some seconds."""

    told = False

    def on_start(self, started: Any) -> None:
        ours = started.data["dispatcher"].py_func.__qualname__.endswith(_DIGEST)
        if ours and not self.told and sys.stderr and sys.stderr.isatty():
            self.told = True
            print("stb-env: compiling, which happens only once", file=sys.stderr)

    def on_end(self, ended: Any) -> None:
        pass


event.register("numba:compile", _FirstUseNotice())  # type: ignore[no-untyped-call]


def kernel(function: Function) -> Function:
    """Compiles on first call, releases the GIL, and is cached on disk where that is possible."""
    # numba's cache notices edits to the kernel's own file only, so the name covers the rest.
    function.__qualname__ += f"_{_DIGEST}"
    try:
        return cast(Function, numba.njit(cache=True, nogil=True, **_OPTIONS)(function))
    except RuntimeError:  # neither the package nor the user's cache folder is writable
        return cast(Function, numba.njit(nogil=True, **_OPTIONS)(function))


def inlined(function: Function) -> Function:
    """Makes a plain function callable from kernels too."""
    register_jitable(forceinline=True, **_OPTIONS)(function)
    return function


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


def _compile_as(function: Callable[..., Any], version: Callable[..., Any]) -> None:
    options: Any = {"forceinline": True, **_OPTIONS}
    overload(function, jit_options=options, strict=False)(lambda *_: version)


_compile_as(bits.draw, _draw)
_compile_as(bits.write_bits, _write_bits)
_compile_as(bits.lowest_bit, lambda word: _trailing_zeros(word))
_compile_as(bits.highest_bit, lambda word: 63 - _leading_zeros(word))
_compile_as(bits.count_bits, lambda word: _ones(word))
for _module in _RULE_MODULES:
    for _, _function in inspect.getmembers(_module, inspect.isfunction):
        if _function.__module__ == _module.__name__:
            inlined(_function)
