"""The environments' keywords, spelt out for editors."""

from __future__ import annotations

import inspect
from collections.abc import Callable
from typing import Any, TypeVar

from stb_env.utils.types import GameKeywords

Function = TypeVar("Function", bound=Callable[..., Any])


def names_game_keywords(function: Function) -> Function:
    """Shows them to `help` and notebooks too, which do not read `Unpack`."""
    signature, kind = inspect.signature(function), inspect.Parameter.KEYWORD_ONLY
    *own, rest = signature.parameters.values()
    named = [inspect.Parameter(name, kind, default=...) for name in GameKeywords.__annotations__]
    vars(function)["__signature__"] = signature.replace(parameters=[*own, *named, rest])
    return function
