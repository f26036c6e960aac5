"""Checks of what users pass in, with messages that name the cause."""

from __future__ import annotations

import difflib
import importlib
import importlib.util
import numbers
import reprlib
import sys
from collections.abc import Collection, Iterable, Mapping
from pathlib import Path
from typing import Any

from stb_env.errors import MissingExtraError, StbError, TooLargeError

_EXTRAS = {
    "train": ("torch", "stable_baselines3", "sb3_contrib", "tensorboard", "matplotlib", "filelock"),
    "table": ("pettingzoo",),
    "render": ("PIL",),
    "ray": ("ray",),
    "minari": ("minari", "h5py", "PIL"),
}


def shown(value: object) -> str:
    """A repr that stays short whatever the value."""
    short = reprlib.Repr()
    short.maxstring = short.maxother = 80
    return short.repr(value)


def unknown(kind: str, name: object, known: Iterable[str]) -> StbError:
    """The error for a name that is not one of `known`, with the nearest that is."""
    names = list(known)
    by_lower = {known_name.lower(): known_name for known_name in names}
    near = difflib.get_close_matches(str(name).lower(), by_lower, n=1)
    hint = f"did you mean {by_lower[near[0]]!r}?" if near else f"choose from {', '.join(names)}"
    return StbError(f"unknown {kind} {shown(name)}; {hint}")


def one_of(name: str, value: object, choices: Collection[str]) -> str:
    if not isinstance(value, str) or value not in choices:
        raise unknown(f"{name} value", value, choices)
    return value


def whole(name: str, value: Any, low: int, high: int | None = None) -> int:
    """`value` as an int in `low..high`."""
    is_whole = isinstance(value, numbers.Integral) or (
        isinstance(value, float) and value.is_integer()
    )
    if isinstance(value, bool) or not is_whole:
        raise StbError(f"{name} must be a whole number, not {shown(value)}")
    if value < low:
        raise StbError(f"{name} must be at least {low:,}, not {shown(int(value))}")
    if high is not None and value > high:
        raise TooLargeError(f"{name} must be at most {high:,}, not {shown(int(value))}")
    return int(value)


def is_list(value: object) -> bool:
    """Whether `value` is a list of things, in any container that users reach for."""
    return (
        isinstance(value, Collection)
        and not isinstance(value, str | bytes | Mapping)
        and getattr(value, "ndim", 1) > 0
    )


def wholes(name: str, values: Any, low: int, high: int | None = None) -> list[int]:
    if not is_list(values):
        raise StbError(f"{name} must be a list of whole numbers, not {shown(values)}")
    return [whole(f"each of {name}", value, low, high) for value in values]


def flag(name: str, value: object) -> bool:
    if type(value).__name__ not in ("bool", "bool_"):
        raise StbError(f"{name} must be true or false, not {shown(value)}")
    return bool(value)


def require_extra(extra: str, purpose: str) -> None:
    missing = [name for name in _EXTRAS[extra] if importlib.util.find_spec(name) is None]
    if missing:
        raise MissingExtraError(
            f"{purpose} needs the '{extra}' extra ({missing[0]} is missing): "
            f'run pip install ".[{extra}]" in a clone of stb-env'
        )


def is_reference(name: str) -> bool:
    """Whether `name` has the form module:function, which a Windows path has not."""
    module, colon, function = name.partition(":")
    return bool(colon) and all(part.isidentifier() for part in f"{module}.{function}".split("."))


def import_reference(reference: str) -> Any:
    """The callable that `module:function` names. The current folder is searched too."""
    module_name, _, attributes = reference.partition(":")
    if str(Path.cwd()) not in sys.path:
        sys.path.append(str(Path.cwd()))
    try:
        found: Any = importlib.import_module(module_name)
    except (ImportError, SyntaxError) as error:
        raise StbError(f"cannot import {reference!r}: {error}") from error
    for attribute in attributes.split("."):
        if not hasattr(found, attribute):
            public = [name for name in dir(found) if not name.startswith("_")]
            raise unknown(f"name in module {module_name}:", attribute, public)
        found = getattr(found, attribute)
    if not (callable(found) or hasattr(found, "predict")):
        raise StbError(f"{reference!r} is a {type(found).__name__}, not a function")
    return found
