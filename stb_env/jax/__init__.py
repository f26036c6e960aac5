"""The games of one turn in JAX, as pgx environments."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, Unpack

from stb_env._entry.keywords import GameKeywords, names_game_keywords
from stb_env._game.games import DEFAULT_ID, as_game
from stb_env._policies.seating import ENV_KEYWORDS, read_settings
from stb_env._support.extras import require_extra
from stb_env.errors import StbError

if TYPE_CHECKING:
    import pgx

__all__ = ["make"]

_MAX_TILES = 30  # a box is a bitmask in a signed 32-bit integer


@names_game_keywords
def make(
    game: Any = DEFAULT_ID,
    *,
    illegal: str = "forfeit",
    dense_reward: bool = False,
    **rules: Unpack[GameKeywords],
) -> pgx.Env:
    """A game whose `init(key)` and `step(state, action, key)` work under `jit`, `vmap` and `scan`.

    Observations, action numbers and rewards are those of `gym.make`.

    Args:
        game: the id of a game of one turn, a `Game`, a `Rules` or an environment.
        illegal: what a masked-out action does: `"forfeit"` or `"nearest"`.
        dense_reward: as for `ShutTheBoxEnv`.
        **rules: the keywords of `Rules`, and those of the id.

    Returns:
        A pgx environment. It has `game`, `moves`, `action_names` and `observation_layout`.

    Raises:
        StbError: for a game of several turns, over 30 tiles, `illegal="raise"`, `render_mode`, a
            bad keyword, or without the `jax` extra.
    """
    own = {name: value for name, value in rules.items() if name not in ENV_KEYWORDS}
    settled = as_game(game, own, also=("illegal", "dense_reward"))
    if not settled.one_turn:
        raise StbError(
            f"stb_env.jax has games of one turn only; make {settled.id} with gym.make_vec"
        )
    if (tiles := len(settled.rules.tiles)) > _MAX_TILES:
        raise StbError(f"stb_env.jax takes at most {_MAX_TILES} tiles, not {tiles}")
    settings = read_settings(game, {"illegal": illegal, "dense_reward": dense_reward, **rules})
    if settings.illegal == "raise":
        raise StbError("traced code cannot raise, so stb_env.jax has no illegal='raise'")
    if settings.render_mode:
        raise StbError("stb_env.jax has no render_mode; a state has to_svg()")
    require_extra("jax", "a JAX environment")
    from stb_env.jax._env import ShutTheBox

    return ShutTheBox(settings)
