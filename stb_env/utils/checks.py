"""Validates users' arguments. Each error names the argument and says what is wrong with it."""

import difflib
import numbers
import reprlib
from collections.abc import Collection, Iterable, Mapping
from typing import Any

from gymnasium.vector import AutoresetMode

from stb_env.errors import StbError, TooLargeError


def short_repr(value: object) -> str:
    """Returns a repr of bounded length, for error messages."""
    short = reprlib.Repr()
    short.maxstring = short.maxother = 80
    return short.repr(value)


def printable(text: str) -> str:
    """Escapes control characters, which a terminal or spreadsheet would otherwise interpret."""
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in text)


def unknown_name(kind: str, name: object, known: Iterable[str]) -> StbError:
    """Builds the error for a name that is not in `known`, suggesting the closest one that is."""
    names = list(known)
    by_lower = {known_name.lower(): known_name for known_name in names}
    near = difflib.get_close_matches(str(name).lower(), by_lower, n=1)
    hint = f"did you mean {by_lower[near[0]]!r}?" if near else f"choose from {', '.join(names)}"
    return StbError(f"unknown {kind} {short_repr(name)}; {hint}")


def check_choice(name: str, value: object, choices: Collection[str]) -> str:
    if not isinstance(value, str) or value not in choices:
        raise unknown_name(f"{name} value", value, choices)
    return value


def check_int(name: str, value: Any, low: int, high: int | None = None) -> int:
    """Returns `value` as an int, if it is an integer from `low` to `high` inclusive."""
    is_integer = isinstance(value, numbers.Integral) or (
        isinstance(value, float) and value.is_integer()
    )
    if isinstance(value, bool) or not is_integer:
        raise StbError(f"{name} must be an integer, not {short_repr(value)}")
    if value < low:
        raise StbError(f"{name} must be at least {low:,}, not {short_repr(int(value))}")
    if high is not None and value > high:
        raise TooLargeError(f"{name} must be at most {high:,}, not {short_repr(int(value))}")
    return int(value)


def is_list(value: object) -> bool:
    """Whether `value` is a list, tuple, set, range or array, as opposed to a string or mapping."""
    return (
        isinstance(value, Collection)
        and not isinstance(value, str | bytes | Mapping)
        and getattr(value, "ndim", 1) > 0
    )


def check_ints(name: str, values: Any, low: int, high: int | None = None) -> list[int]:
    if not is_list(values):
        raise StbError(f"{name} must be a list of integers, not {short_repr(values)}")
    return [check_int(f"each of {name}", value, low, high) for value in values]


def check_bool(name: str, value: object) -> bool:
    if type(value).__name__ not in ("bool", "bool_"):
        raise StbError(f"{name} must be true or false, not {short_repr(value)}")
    return bool(value)


def read_autoreset_mode(mode: object) -> AutoresetMode:
    for known in AutoresetMode:
        if mode in (known, known.value, known.name, known.name.lower()):
            return known
    raise unknown_name("autoreset_mode", mode, [known.value for known in AutoresetMode])
