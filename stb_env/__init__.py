"""Shut the Box for reinforcement learning. Importing this package registers its Gymnasium ids."""

from __future__ import annotations

import importlib
from typing import TYPE_CHECKING, Any

from stb_env._game.rules import Rules
from stb_env._registration import register_games
from stb_env.errors import StbError

if TYPE_CHECKING:
    from stb_env import errors, policies, table, wrappers
    from stb_env._exact.evaluate import evaluate, exploitability
    from stb_env._exact.head_to_head import head_to_head
    from stb_env._exact.overestimation import overestimation
    from stb_env._exact.report import Mistake, Report
    from stb_env._exact.solution import Solution, solve
    from stb_env._model import Model
    from stb_env._types import Policy

__version__ = "0.1.0"

__all__ = [
    "Mistake",
    "Model",
    "Policy",
    "Report",
    "Rules",
    "Solution",
    "StbError",
    "errors",
    "evaluate",
    "exploitability",
    "head_to_head",
    "overestimation",
    "policies",
    "solve",
    "table",
    "wrappers",
]

# Loaded on first use, so that the import and a single environment never pay for numba.
_HOMES = {
    "Mistake": "_exact.report",
    "Model": "_model",
    "Policy": "_types",
    "Report": "_exact.report",
    "Solution": "_exact.solution",
    "evaluate": "_exact.evaluate",
    "exploitability": "_exact.evaluate",
    "head_to_head": "_exact.head_to_head",
    "overestimation": "_exact.overestimation",
    "solve": "_exact.solution",
}


def __getattr__(name: str) -> Any:
    if name in _HOMES:
        return getattr(importlib.import_module(f"{__name__}.{_HOMES[name]}"), name)
    if name in __all__:
        return importlib.import_module(f"{__name__}.{name}")
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return [*__all__, "__version__"]


register_games()
