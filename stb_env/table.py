"""The table games as PettingZoo environments. Importing this enters them in its registry."""

from __future__ import annotations

import importlib.util
from typing import TYPE_CHECKING, Any, Unpack

from stb_env._entry.keywords import GameKeywords, names_game_keywords
from stb_env._registration import register_tables
from stb_env._support.extras import require_extra

if TYPE_CHECKING:
    from stb_env._envs.aec import TableEnv

__all__ = ["env"]


@names_game_keywords
def env(
    game: Any = "ShutTheBoxMatch-v0",
    *,
    illegal: str = "forfeit",
    render_mode: str | None = None,
    **rules: Unpack[GameKeywords],
) -> TableEnv:
    """A game for several players, for PettingZoo.

    Args:
        game: the id of Match, Rounds or Gambling, or a `Game`.
        illegal: as for `ShutTheBoxEnv`.
        render_mode: as for `ShutTheBoxEnv`.
        **rules: the keywords of `Rules`, and those of the id.

    Returns:
        An AEC environment.

    Raises:
        StbError: for a game for one player, a bad keyword, or without the `table` extra.
    """
    require_extra("table", "a PettingZoo environment")
    from stb_env._envs.aec import TableEnv

    return TableEnv(game, illegal=illegal, render_mode=render_mode, **rules)


if importlib.util.find_spec("pettingzoo"):
    register_tables()
