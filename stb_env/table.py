"""The table games as PettingZoo environments. Importing this enters them in its registry."""

from __future__ import annotations

import importlib.util
from typing import TYPE_CHECKING, Any

from stb_env._checks import require_extra
from stb_env._registration import register_tables

if TYPE_CHECKING:
    from stb_env._envs.aec import TableEnv

__all__ = ["env"]


def env(game: Any = "ShutTheBoxMatch-v0", **keywords: Any) -> TableEnv:
    """An AEC environment. `keywords` are the game's, `illegal` and `render_mode`."""
    require_extra("table", "a PettingZoo environment")
    from stb_env._envs.aec import TableEnv

    return TableEnv(game, **keywords)


if importlib.util.find_spec("pettingzoo"):
    register_tables()
