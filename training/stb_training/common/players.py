"""Turns the names that users give into policies."""

from __future__ import annotations

from pathlib import Path

import stb_agents
from stb_env import PolicyLike, policies
from stb_env.utils.checks import unknown_name
from stb_env.utils.references import is_reference
from stb_training.common.sb3_file import is_sb3_file, load_sb3_file

SELF_PLAY = "self"


def find_player(name: str, device: str = "cpu", allow_pickle: bool = False) -> PolicyLike:
    """A loaded agent or model for a path or a pretrained name. Other known names stay names,
    which `stb_env` resolves once it has the game."""
    if name in policies.NAMES or is_reference(name):
        return name
    path = Path(name)
    if is_sb3_file(path):
        return load_sb3_file(path, device, allow_pickle)
    if not (path.exists() or path.suffix or len(path.parts) > 1 or name in stb_agents.pretrained()):
        raise unknown_name("agent or run folder", name, [*policies.NAMES, *stb_agents.pretrained()])
    return stb_agents.load(name, device)


def find_opponents(
    names: str | list[str] | None, allow_pickle: bool = False
) -> PolicyLike | list[PolicyLike] | None:
    if isinstance(names, list):
        return [find_player(name, allow_pickle=allow_pickle) for name in names]
    if names is None or names == SELF_PLAY:
        return names
    return find_player(names, allow_pickle=allow_pickle)
