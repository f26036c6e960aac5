"""Turns the names that users give into policies."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import stb_agents
from stb_env import policies
from stb_env._support.checks import unknown
from stb_env._support.references import is_reference

SELF_PLAY = "self"


def find_player(name: str, device: str = "cpu") -> Any:
    """A loaded agent for a run or a pretrained name. Other known names stay names, which
    `stb_env` resolves once it has the game."""
    if name in policies.NAMES or is_reference(name):
        return name
    path = Path(name)
    if not (path.exists() or path.suffix or len(path.parts) > 1 or name in stb_agents.pretrained()):
        raise unknown("agent or run folder", name, [*policies.NAMES, *stb_agents.pretrained()])
    return stb_agents.load(name, device)


def find_opponents(names: str | list[str] | None) -> Any:
    if isinstance(names, list):
        return [find_player(name) for name in names]
    return names if names in (None, SELF_PLAY) else find_player(str(names))
