"""A model with its preprocessing, as a policy of the game's plain observations."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from stb_env._game.engine import engine_for
from stb_env._game.games import Game
from stb_env._support.types import Array, Policy

ESTIMATES = ("q_values", "values")

Transform = Callable[[Any, Array], Any]
"""What wrappers do to a batch, given its masks."""


@dataclass(frozen=True)
class AdaptedPolicy:
    """It has `q_values` and `values` where the model has them."""

    game: Game
    greedy: Policy
    stochastic: Policy
    estimates: dict[str, Policy]
    transform: Transform | None
    deterministic: bool = True
    is_library_model: bool = False

    def __call__(self, observations: Array, masks: Array) -> Any:
        return self._ask(
            self.greedy if self.deterministic else self.stochastic, observations, masks
        )

    def __getattr__(self, name: str) -> Policy:
        if name in ESTIMATES and name in self.estimates:
            return partial(self._ask, self.estimates[name])
        raise AttributeError(name)

    def policy_for(self, game: Game, deterministic: bool) -> Policy:
        engine_for(self.game).check_fit(engine_for(game), "this policy")
        return replace(self, deterministic=deterministic and self.deterministic)

    def _ask(self, function: Policy, observations: Array, masks: Array) -> Any:
        return function(
            self.transform(observations, masks) if self.transform else observations, masks
        )
