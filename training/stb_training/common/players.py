"""Turns the names that users give into policies."""

from __future__ import annotations

import zipfile
from contextlib import suppress
from pathlib import Path
from typing import Any

import stb_agents
from stb_env import PolicyLike, StbError, policies
from stb_env.utils.checks import unknown_name
from stb_env.utils.extras import require_extra
from stb_env.utils.references import import_reference, is_reference

SELF_PLAY = "self"

# By the module of a model's policy. PPO reads the files of A2C and TRPO too.
_LOADERS = {
    "stable_baselines3.common.policies": "stable_baselines3:PPO",
    "stable_baselines3.dqn.": "stable_baselines3:DQN",
    "sb3_contrib.common.maskable.": "sb3_contrib:MaskablePPO",
    "sb3_contrib.common.recurrent.": "sb3_contrib:RecurrentPPO",
    "sb3_contrib.qrdqn.": "sb3_contrib:QRDQN",
    "sb3_contrib.ars.": "sb3_contrib:ARS",
    "stb_agents.ppo.": "stb_agents:MaskedPPO",
    "stb_agents.dqn.": "stb_agents:MaskedDQN",
}


def find_player(name: str, device: str = "cpu", allow_pickle: bool = False) -> PolicyLike:
    """A loaded agent or model for a path or a pretrained name. Other known names stay names,
    which `stb_env` resolves once it has the game."""
    if name in policies.NAMES or is_reference(name):
        return name
    path = Path(name)
    if _is_sb3_file(path):
        return _load_sb3_file(path, device, allow_pickle)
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


def changeable_opponents(names: str | list[str] | None) -> list[str]:
    """Returns the opponents that are agents or users' functions, and not fixed policies."""
    listed = [names] if isinstance(names, str) else names or []
    return [name for name in listed if name not in (*policies.NAMES, SELF_PLAY)]


def _is_sb3_file(path: Path) -> bool:
    with suppress(OSError, zipfile.BadZipFile), zipfile.ZipFile(path) as archive:
        return "_stable_baselines3_version" in archive.namelist()
    return False


def _load_sb3_file(path: Path, device: str, allow_pickle: bool) -> PolicyLike:
    if not allow_pickle:
        raise StbError(
            f"{path} is a stable-baselines3 model, and loading one runs pickle, which can run any "
            "code. If you trust the file, add --allow-pickle, or load it yourself in Python"
        )
    require_extra("train", "an SB3 model")
    from stable_baselines3.common.save_util import load_from_zip_file

    try:
        data: Any = load_from_zip_file(path, device="cpu")[0]
        modules = [kind.__module__ for kind in data["policy_class"].__mro__]
        loader = next(
            name for m in modules for start, name in _LOADERS.items() if m.startswith(start)
        )
        model: PolicyLike = import_reference(loader).load(path, device=device)
    except Exception as error:  # a pickle may raise anything
        raise StbError(f"cannot load the SB3 model {path}: {error!r}") from error
    return model
