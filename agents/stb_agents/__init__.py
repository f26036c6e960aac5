"""Learners for Shut the Box, and the agents that they leave behind."""

from collections.abc import Callable
from typing import Any

import lazy_loader

from stb_env._support.extras import require_extra

_load: Callable[[str], Any]
_load, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)


def __getattr__(name: str) -> Any:
    try:
        return _load(name)
    except ModuleNotFoundError:  # most names need torch, which may not be installed
        require_extra("train", f"stb_agents.{name}")
        raise
