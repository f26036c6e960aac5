"""The policies in the other seats of a table game."""

from __future__ import annotations

from typing import Any

import numpy as np

from stb_env._adapters import as_policy
from stb_env._answers import first_illegal, read_answer, sample
from stb_env._game.engine import Engine
from stb_env._types import Array
from stb_env.errors import PolicyError, StbError, TooLargeError


def default_opponent(players: int) -> str:
    return "optimal" if players == 2 else "fewest-tiles"


class Opponents:
    """One policy for all other seats, or a list of them in seat order."""

    def __init__(self, opponents: Any, engine: Engine) -> None:
        others = engine.game.players - 1
        self.given = default_opponent(others + 1) if opponents is None else opponents
        listed = list(self.given) if isinstance(self.given, list | tuple) else [self.given]
        if isinstance(self.given, list | tuple) and len(listed) != others:
            raise StbError(
                f"opponents lists {len(listed)} policies, but players={others + 1} "
                f"leaves {others} other seat{'s' * (others > 1)}"
            )
        try:
            self.policies = [as_policy(opponent, engine) for opponent in listed]
        except TooLargeError as error:
            raise TooLargeError(f"{error}. To play, pass opponents='fewest-tiles'") from error
        except StbError as error:
            raise type(error)(f"opponents: {error}") from error
        self._names = engine.action_names

    def choose(self, places: Array, observations: Array, masks: Array, uniforms: Array) -> Array:
        """Actions for a batch. `places` counts each acting seat among the other seats."""
        if len(self.policies) == 1:
            return self._ask(0, observations, masks, uniforms)
        actions = np.empty(len(places), np.int64)
        for place in np.unique(places):
            rows = places == place
            actions[rows] = self._ask(place, observations[rows], masks[rows], uniforms[rows])
        return actions

    def _ask(self, place: int, observations: Array, masks: Array, uniforms: Array) -> Array:
        try:
            answer = read_answer(self.policies[place](observations, masks.copy()), masks)
        except PolicyError as error:
            raise PolicyError(f"opponent {place}: {error}") from error
        if illegal := first_illegal(answer, masks):
            name = self._names[illegal[1]]
            raise PolicyError(f"opponent {place} chose the illegal action {illegal[1]} ({name})")
        return sample(answer, uniforms)
