"""Compiles kernels with numba."""

from __future__ import annotations

import hashlib
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
from numba.core import event
from numba.extending import overload, register_jitable

Function = TypeVar("Function", bound=Callable[..., Any])

# Kernels write into arrays that their callers allocate. Without numba's reference counting they
# can pass the tables around for free.
_OPTIONS: dict[str, Any] = {"_nrt": False, "error_model": "numpy"}


def _rules_digest() -> str:
    folder = Path(__file__).parents[1]
    patterns = "*/jit.py", "_compiled/*.py", "_game/*.py", "*/*kernel*.py", "_solver/grid.py"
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


def compile_as(function: Callable[..., Any], version: Callable[..., Any]) -> None:
    """Has kernels run `version` where they call `function`."""
    options: Any = {"forceinline": True, **_OPTIONS}
    overload(function, jit_options=options, strict=False)(lambda *_: version)
