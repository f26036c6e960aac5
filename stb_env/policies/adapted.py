"""A model with its preprocessing, as a policy of the game's plain observations."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from math import prod
from typing import Any

from stb_env.game.engine import engine_for
from stb_env.game.games import Game
from stb_env.policies.preprocessing.setup import Setup
from stb_env.policies.preprocessing.transforms import RewardScale
from stb_env.utils.policy_output import check_policy_output, nearest_legal, to_array
from stb_env.utils.types import Array, Policy
from stb_env.utils.warn import warn

ESTIMATES = ("q_values", "values")


@dataclass(frozen=True)
class AdaptedPolicy:
    """It has `q_values`, `values` and `reset` where the model has them."""

    game: Game
    greedy: Policy
    stochastic: Policy
    extras: dict[str, Callable[..., object]]
    setup: Setup
    deterministic: bool = True
    is_library_model: bool = False  # known to answer each row by itself
    is_recurrent: bool = False

    def __call__(self, observations: Array, masks: Array) -> Any:
        choose = self.greedy if self.deterministic else self.stochastic
        if self.setup.illegal != "nearest":
            return choose(self.setup.apply(observations, masks), masks)
        answer = choose(self.setup.apply(observations, masks), masks.copy())
        return nearest_legal(check_policy_output(answer, masks), masks)

    def __getattr__(self, name: str) -> Callable[..., object]:
        if name not in (*ESTIMATES, "reset") or name not in self.extras:
            raise AttributeError(name)
        return self.extras[name] if name == "reset" else partial(self._estimate, self.extras[name])

    @property
    def game_source(self) -> str:
        return self.setup.source

    def policy_for(self, game: Game, deterministic: bool) -> Policy:
        engine_for(self.game).check_fit(engine_for(game), "this policy")
        return replace(self, deterministic=deterministic and self.deterministic)

    def _estimate(self, function: Policy, observations: Array, masks: Array) -> Array:
        doubt = self.setup.reward_doubt
        if any(isinstance(s, RewardScale) and s.is_assumed for s in self.setup.reward_scales):
            doubt = (
                "VecNormalize has norm_reward off for evaluation; assuming it was on in training"
            )
        if doubt:
            warn(
                f"the critic's units are uncertain: {doubt}. To settle this, pass statistics= as "
                "saved after training, or a function that gives values in the game's units"
            )
        estimates = to_array(function(self.setup.apply(observations, masks), masks))
        return estimates * prod(map(float, self.setup.reward_scales))


def learnt_dense_rewards(policy: Policy) -> bool:
    """Whether a model's estimates are of the score that is yet to be shut, as far as is known."""
    return isinstance(policy, AdaptedPolicy) and policy.setup.dense_reward
