"""Learners for Shut the Box, and the agents that they leave behind."""

from __future__ import annotations

import importlib
from typing import TYPE_CHECKING, Any

from stb_agents._agent import Agent
from stb_agents._loading import load, pretrained
from stb_env._support.extras import require_extra

if TYPE_CHECKING:
    from stb_agents._dqn import MaskedDQN
    from stb_agents._ppo import MaskedPPO
    from stb_agents._vec_env import make_vec_env

__all__ = ["Agent", "MaskedDQN", "MaskedPPO", "load", "make_vec_env", "pretrained"]

# These need torch, which is slow to import and may not be installed.
_HOMES = {"MaskedDQN": "_dqn", "MaskedPPO": "_ppo", "make_vec_env": "_vec_env"}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    require_extra("train", f"stb_agents.{name}")
    return getattr(importlib.import_module(f"{__name__}.{_HOMES[name]}"), name)
