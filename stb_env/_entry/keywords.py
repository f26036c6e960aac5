"""The environments' keywords, spelt out for editors."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Sequence
from typing import Any, TypedDict, TypeVar

Function = TypeVar("Function", bound=Callable[..., Any])


class GameKeywords(TypedDict, total=False):
    """Their defaults depend on the id."""

    tiles: int | Sequence[int]
    dice: int
    sides: int
    one_die: str
    flip: str
    max_flip: int | None
    scoring: str
    objective: str
    out_of_box: float
    out_of_box_penalty: str
    points: Sequence[int] | None
    levels: int
    start_level: int
    players: int
    limit: int
    rounds: int
    shut_resets: bool
    shut_wins: bool
    stack: int
    ante: int
    raise_size: int
    max_raises: int


def names_game_keywords(function: Function) -> Function:
    """Shows them to `help` and notebooks too, which do not read `Unpack`."""
    signature, kind = inspect.signature(function), inspect.Parameter.KEYWORD_ONLY
    *own, rest = signature.parameters.values()
    named = [inspect.Parameter(name, kind, default=...) for name in GameKeywords.__annotations__]
    vars(function)["__signature__"] = signature.replace(parameters=[*own, *named, rest])
    return function
