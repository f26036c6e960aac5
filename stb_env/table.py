"""The multiplayer games as PettingZoo environments. Importing this module registers them."""

from __future__ import annotations

import importlib.util
from typing import TYPE_CHECKING, Unpack

from stb_env.envs.registration import register_multiplayer_games
from stb_env.game.games import GameLike
from stb_env.utils.extras import require_extra
from stb_env.utils.types import GameKeywords, names_game_keywords

if TYPE_CHECKING:
    from stb_env.envs.aec import TableEnv

__all__ = ["env"]


@names_game_keywords
def env(
    game: GameLike = "ShutTheBoxMatch-v0",
    *,
    illegal: str = "forfeit",
    render_mode: str | None = None,
    **rules: Unpack[GameKeywords],
) -> TableEnv:
    """Creates a PettingZoo environment in which the caller plays every seat.

    Args:
        game: the id of Match, Rounds or Gambling, or a `Game`.
        illegal: what a masked-out action does: `"forfeit"`, `"nearest"` or `"raise"`.
        render_mode: `"human"`, `"rgb_array"`, `"ansi"` or None.
        **rules: the keywords of `Rules`, and those of the id.

    Returns:
        An environment with PettingZoo's turn-based (AEC) API.

    Raises:
        StbError: for a game for one player, a bad keyword, or without the `table` extra.

    Examples:
        >>> import stb_env
        >>> env = stb_env.table.env("ShutTheBoxMatch-v0", players=3)
        >>> env.reset(seed=0)
        >>> env.agents
        ['player_0', 'player_1', 'player_2']
        >>> observation, *_ = env.last()
        >>> env.step(observation["action_mask"].argmax())
    """
    require_extra("table", "a PettingZoo environment")
    from stb_env.envs.aec import TableEnv

    return TableEnv(game, illegal=illegal, render_mode=render_mode, **rules)


if importlib.util.find_spec("pettingzoo"):
    register_multiplayer_games()
