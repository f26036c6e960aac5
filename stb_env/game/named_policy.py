"""The base class of the fixed policies, with or without the solver."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from stb_env.game.engine import engine_for
from stb_env.game.games import Game
from stb_env.utils.types import Array, Policy


class Strategy(NamedTuple):
    """A fixed policy as data. By default, it plays each legal action with equal probability."""

    preference: Array = np.empty(0, np.int32)  # by action; the highest legal one is played
    tile_numbers: Array = np.empty(0)  # with a preference, for the choice of dice
    lookup: Any = None  # the solver's `Lookup` and `Grid`, for the moves with the best values
    grid: Any = None


class NamedPolicy:
    """A policy of `stb_env.policies`, made for one game."""

    name: str

    def __init__(self, game: Game) -> None:
        self.game = game
        self.engine = engine_for(game)

    def __call__(self, observations: Array, masks: Array) -> Array:
        raise NotImplementedError

    def policy_for(self, game: Game, deterministic: bool) -> Policy:
        self.engine.check_fit(engine_for(game), f"the {self.name} policy")
        return self

    def strategy(self) -> Strategy | None:
        """How compiled code plays this policy as an opponent; None where it has to be asked."""
        return None

    def __repr__(self) -> str:
        return f"<{self.name} policy for {self.game}>"
