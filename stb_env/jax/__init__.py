"""The one-turn games as pgx environments, for training entirely in JAX."""

from __future__ import annotations

from typing import TYPE_CHECKING, Unpack

from stb_env.errors import StbError
from stb_env.game.games import DEFAULT_ID, FORM_IDS, GameLike, as_game
from stb_env.policies.opponents import ENV_KEYWORDS, read_settings
from stb_env.utils.extras import require_extra
from stb_env.utils.types import GameKeywords, names_game_keywords

if TYPE_CHECKING:
    import pgx

__all__ = ["make"]

_MAX_TILES = 30  # the open tiles are stored as the bits of a signed 32-bit integer


@names_game_keywords
def make(
    game: GameLike = DEFAULT_ID,
    *,
    illegal: str = "forfeit",
    dense_reward: bool = False,
    **rules: Unpack[GameKeywords],
) -> pgx.Env:
    """Creates a pgx environment.

    Its `init(key)` and `step(state, action, key)` work under `jit`, `vmap` and `scan`.
    Observations, action numbers and rewards are the same as with `gym.make`.

    Args:
        game: the id of a one-turn game, a `Game`, a `Rules` or an environment.
        illegal: what a masked-out action does: `"forfeit"` or `"nearest"`.
        dense_reward: reward each move with the points that it shuts, instead of giving minus the
            score at the end.
        **rules: the keywords of `Rules`, and those of the id.

    Returns:
        A pgx environment. It has `game`, `moves`, `action_names` and `observation_layout`.

    Raises:
        StbError: for a game of several turns, over 30 tiles, `illegal="raise"`, `render_mode`, a
            bad keyword, or without the `jax` extra.

    Examples:
        >>> import jax, stb_env
        >>> env = stb_env.jax.make("ShutTheBox-v0")
        >>> first_key, second_key = jax.random.split(jax.random.key(0))
        >>> state = env.init(first_key)
        >>> state = env.step(state, state.legal_action_mask.argmax(), second_key)
        >>> state.observation.shape
        (21,)
    """
    game_keywords = {name: value for name, value in rules.items() if name not in ENV_KEYWORDS}
    if isinstance(game, str) and game.removeprefix("stb_env:") in FORM_IDS:
        raise StbError(f"stb_env.jax has the plain actions only, not those of {game}")
    full_game = as_game(game, game_keywords, also=("illegal", "dense_reward"))
    if not full_game.one_turn:
        raise StbError(
            f"stb_env.jax has games of one turn only; make {full_game.id} with gym.make_vec"
        )
    if (tiles := len(full_game.rules.tiles)) > _MAX_TILES:
        raise StbError(f"stb_env.jax takes at most {_MAX_TILES} tiles, not {tiles}")
    settings = read_settings(game, {"illegal": illegal, "dense_reward": dense_reward, **rules})
    if settings.illegal == "raise":
        raise StbError("traced code cannot raise, so stb_env.jax has no illegal='raise'")
    if settings.render_mode:
        raise StbError("stb_env.jax has no render_mode; a state has to_svg()")
    require_extra("jax", "a JAX environment")
    from stb_env.jax.env import ShutTheBox

    return ShutTheBox(settings)
