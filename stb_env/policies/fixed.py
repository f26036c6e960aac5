"""The policies that need no solver."""

from __future__ import annotations

import numpy as np

from stb_env.game.contest import SEE
from stb_env.game.games import Game
from stb_env.game.named_policy import NamedPolicy, Strategy
from stb_env.game.turn import usual_dice_choice
from stb_env.utils.types import Array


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
            open_sum = observations[..., : tables.tiles] @ self._numbers
            return np.where(choosing, usual_dice_choice(tables, open_sum), actions)
        return actions

    def strategy(self) -> Strategy:
        return Strategy(self.preference, self._numbers)
