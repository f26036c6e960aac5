"""The fixed policies by name, and those of them that need no solver."""

from __future__ import annotations

from typing import Any, Unpack

import numpy as np

from stb_env.game.contest import SEE
from stb_env.game.games import DEFAULT_ID, Game, GameLike, as_game
from stb_env.game.named_policy import NamedPolicy, Strategy
from stb_env.game.turn import usual_dice_choice
from stb_env.utils.checks import unknown_name
from stb_env.utils.types import Array, GameKeywords, Policy


class RandomPolicy(NamedPolicy):
    name = "random"

    def __call__(self, observations: Array, masks: Array) -> Array:
        return np.asarray(masks / np.sum(masks, axis=-1, keepdims=True))

    def strategy(self) -> Strategy:
        return Strategy()


class RuleOfThumb(NamedPolicy):
    """Plays the legal action with the highest `preference`."""

    def __init__(self, game: Game, name: str) -> None:
        super().__init__(game)
        self.name = name
        moves, tables = self.engine.moves, self.engine.tables
        worst_first = sorted(range(len(moves)), key=lambda action: moves[action][::-1])
        if name == "fewest-tiles":
            worst_first.sort(key=lambda action: -len(moves[action]))
        self.preference = np.argsort(worst_first).astype(np.int32) + 1
        if tables.first_bet < tables.actions:
            self.preference[tables.first_bet + SEE] = len(moves) + 1
        self._numbers = np.array(game.rules.tiles, np.float64)

    def __call__(self, observations: Array, masks: Array) -> Array:
        tables = self.engine.tables
        actions = np.asarray((masks * self.preference).argmax(axis=-1))
        choosing = (tables.first_choice <= actions) & (actions < tables.first_bet)
        if choosing.any():
            open_sum: Any = observations[..., : tables.tiles] @ self._numbers
            return np.where(choosing, usual_dice_choice(tables, open_sum), actions)
        return actions

    def strategy(self) -> Strategy:
        return Strategy(self.preference, self._numbers)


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
