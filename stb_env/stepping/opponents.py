"""The policies in the other seats of a multiplayer game."""

from __future__ import annotations

import numpy as np
from numpy.typing import ArrayLike

from stb_env.errors import PolicyError
from stb_env.game.engine import Engine
from stb_env.game.named_policy import NamedPolicy
from stb_env.utils.policy_output import check_policy_output, first_illegal, sample
from stb_env.utils.types import Array, Policy


class Opponents:
    """One policy for all other seats, or a list of them in seat order."""

    def __init__(self, given: ArrayLike, policies: list[Policy], engine: Engine) -> None:
        self.given, self.policies = given, policies
        self._engine = engine

    def choose(self, places: Array, observations: Array, masks: Array, uniforms: Array) -> Array:
        """Actions for a batch. `places` counts each acting seat among the other seats."""
        if len(self.policies) == 1:
            return self._ask(0, observations, masks, uniforms)
        actions = np.empty(len(places), np.int64)
        for place in np.unique(places):
            rows = places == place
            actions[rows] = self._ask(place, observations[rows], masks[rows], uniforms[rows])
        return actions

    def fixed_policies(self) -> list[tuple[int, NamedPolicy]]:
        """Each of this game's fixed policies, after the places that it plays, as bits."""
        return [
            (1 << place if len(self.policies) > 1 else -1, policy)
            for place, policy in enumerate(self.policies)
            if isinstance(policy, NamedPolicy) and policy.game == self._engine.game
        ]

    def _ask(self, place: int, observations: Array, masks: Array, uniforms: Array) -> Array:
        try:
            answer = check_policy_output(self.policies[place](observations, masks.copy()), masks)
        except PolicyError as error:
            raise PolicyError(f"opponent {place}: {error}") from error
        if illegal := first_illegal(answer, masks):
            name = self._engine.action_names[illegal[1]]
            raise PolicyError(f"opponent {place} chose the illegal action {illegal[1]} ({name})")
        return sample(answer, uniforms)
