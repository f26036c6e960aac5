"""The fixed policies by name."""

from __future__ import annotations

from typing import Unpack

from stb_env.game.games import DEFAULT_ID, GameLike, as_game
from stb_env.policies.fixed import RandomPolicy, RuleOfThumb
from stb_env.utils.checks import unknown_name
from stb_env.utils.types import GameKeywords, Policy

NAMES = ("random", "highest-first", "fewest-tiles", "optimal", "lowest-score", "duel")


def make(name: str, game: GameLike = DEFAULT_ID, **rules: Unpack[GameKeywords]) -> Policy:
    """A fixed policy.

    Args:
        name: one of `NAMES`.
        game: an id, a `Game`, a `Rules` or an environment.
        **rules: keywords that override those of `game`.

    Returns:
        The policy. One that rests on the solver solves its game when first asked.

    Raises:
        StbError: for an unknown name, or if the solver cannot take the game.
    """
    settled = as_game(game, rules)
    if name not in NAMES:
        raise unknown_name("policy", name, NAMES)
    if name == "random":
        return RandomPolicy(settled)
    if name in ("highest-first", "fewest-tiles"):
        return RuleOfThumb(settled, name)

    from stb_env.policies import solved  # loads numba

    return solved.BY_NAME[name](settled)
