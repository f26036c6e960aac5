"""The table games as PettingZoo environments. Importing this enters them in its registry."""

from __future__ import annotations

from typing import Any

from stb_env._checks import require_extra
from stb_env._registration import register_tables

require_extra("table", "stb_env.table")

from stb_env._envs.aec import TableEnv  # noqa: E402

__all__ = ["env"]


def env(game: Any = "ShutTheBoxMatch-v0", **keywords: Any) -> TableEnv:
    """An AEC environment. `keywords` are the game's, `illegal` and `render_mode`."""
    return TableEnv(game, **keywords)


register_tables()
