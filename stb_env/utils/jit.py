"""Compiles kernels with numba. They are plain Python too, and give the same results uncompiled."""

from __future__ import annotations

import hashlib
import inspect
import sys
import time
from collections.abc import Callable
from functools import cache, wraps
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
import numpy as np
from numba.core import event
from numba.extending import overload, register_jitable

Function = TypeVar("Function", bound=Callable[..., Any])

# Kernels write into arrays that their callers allocate. Without numba's reference counting they
# can pass the tables around for free.
_OPTIONS: dict[str, Any] = {"_nrt": False, "error_model": "numpy", "no_cfunc_wrapper": True}

SMALL_CALL = 2**14
"""The most work that a call does uncompiled. A unit is about one roll of the dice."""
_UNCOMPILED_SECONDS = 1.0  # a kernel that has run for this long is worth compiling


def _rules_digest() -> str:
    folder = Path(__file__).parents[1]
    patterns = ["compiled/*.py", "game/*.py", "*/*kernel*.py"]
    patterns += ["utils/jit.py", "utils/nearest.py", "solver/grid.py"]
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

    def on_end(self, ended: object) -> None:
        pass


event.register("numba:compile", _FirstUseNotice())  # type: ignore[no-untyped-call]


def kernel(function: Function) -> Function:
    """Compiles on first call, releases the GIL, and is cached on disk where that is possible."""
    if numba.config.DISABLE_JIT:  # type: ignore[attr-defined]
        return _uncompiled(function)
    # numba's cache notices edits to the kernel's own file only, so the name covers the rest.
    function.__qualname__ += f"_{_DIGEST}"
    try:
        return cast(Function, numba.njit(cache=True, nogil=True, **_OPTIONS)(function))
    except RuntimeError:  # neither the package nor the user's cache folder is writable
        return cast(Function, numba.njit(nogil=True, **_OPTIONS)(function))


def kernel_unless_small(work: Callable[..., int]) -> Callable[[Function], Function]:
    """`kernel`, but small calls do not wait for the compiler, until they have added up.

    `work` estimates a call, from those of its arguments that it names. See `SMALL_CALL`.
    """

    def decorate(function: Function) -> Function:
        compiled, plain = kernel(function), _uncompiled(function)
        names = list(inspect.signature(function).parameters)
        places = [names.index(name) for name in inspect.signature(work).parameters]
        seconds_left = _UNCOMPILED_SECONDS

        @wraps(function)
        def call(*args: object) -> Any:
            nonlocal seconds_left
            if seconds_left > 0:
                is_small = work(*(args[place] for place in places)) <= SMALL_CALL
                if is_small and not _is_on_disk(compiled):
                    started = time.thread_time()
                    result = plain(*args)
                    seconds_left -= time.thread_time() - started
                    return result
                seconds_left = 0.0
            return compiled(*args)

        return cast(Function, call)

    return decorate


def _uncompiled(function: Function) -> Function:
    return np.errstate(all="ignore")(function)  # compiled arithmetic does not warn either


@cache
def _is_on_disk(compiled: Any) -> bool:
    folder = compiled.stats.cache_path if hasattr(compiled, "stats") else None
    return bool(folder) and any(Path(folder or "").glob(f"*.{compiled.__qualname__}-*.nbi"))


def inlined(function: Function) -> Function:
    """Makes a plain function callable from kernels too."""
    register_jitable(forceinline=True, **_OPTIONS)(function)
    return function


def compile_as(function: Callable[..., object], version: Callable[..., object]) -> None:
    """Has kernels run `version` where they call `function`."""
    options: Any = {"forceinline": True, **_OPTIONS}
    overload(function, jit_options=options, strict=False)(lambda *_: version)
