"""Gets value estimates from a critic, which may be a model, a function or an array."""

from __future__ import annotations

import inspect
import pickle
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import cast

import cloudpickle
import numpy as np
from numpy.typing import ArrayLike

from stb_env.errors import PolicyError
from stb_env.game.games import Game
from stb_env.policies.adapter import adapt, learnt_dense_rewards, resolve
from stb_env.policies.preprocessing.setup import Setup
from stb_env.policies.preprocessing.statistics_reader import Statistics
from stb_env.policies.sb3 import is_sb3_model
from stb_env.utils.checks import short_repr
from stb_env.utils.policy_output import to_array
from stb_env.utils.types import Array, Critic, Policy, PolicyLike

CriticLike = Critic | PolicyLike | Callable[[Array], object] | ArrayLike
"""A model, a function of the observations (and masks), or an array of estimates."""

_BATCH_ROWS = 2**14


@dataclass(frozen=True)
class Adapter:
    """`as_policy` for one game. The `statistics` belong to `owner`, and to no other model."""

    game: Game
    passed: Setup
    owner: object = None
    statistics: Statistics = None

    def __call__(self, model: PolicyLike) -> Policy:
        statistics = self.statistics if model is self.owner else None
        return adapt(model, self.game, self.passed, False, statistics)

    def function(self, critic: Policy) -> Policy:
        """Applies the wrappers of the game's observations to a critic that is a function."""
        self.passed.check_preprocessing()
        return partial(self.passed.estimate, critic)

    def __reduce__(self) -> tuple[object, ...]:
        """A copy has no model. It needs cloudpickle for the lambdas of wrappers."""
        return _unpickled, (self.game, cloudpickle.dumps(self.passed))


def _unpickled(game: Game, passed: bytes) -> Adapter:
    return Adapter(game, pickle.loads(passed))


def estimates_of(critic: CriticLike, adapt: Adapter, observations: Array, masks: Array) -> Array:
    """Returns the critic's values, `[S]`, or its Q-values, `[S, A]`."""
    critic = resolve(critic)
    if hasattr(critic, "__array__") or isinstance(critic, list):
        return _checked(critic, masks)
    is_model = isinstance(critic, str) or is_sb3_model(critic) or hasattr(critic, "policy_for")
    source = adapt(critic) if is_model else critic
    function = getattr(source, "values", None) or getattr(source, "q_values", is_model or source)
    if not callable(function):
        raise PolicyError(
            "a critic is a model with values or q_values, a function that gives them, or an "
            f"array, not {short_repr(critic)}"
        )
    if is_model and learnt_dense_rewards(cast(Policy, source)) != adapt.passed.dense_reward:
        raise PolicyError(
            f"these values are for dense_reward={adapt.passed.dense_reward}, and the critic "
            "learnt the other kind of reward; pass ground_truth that dense_reward"
        )
    estimate = function if is_model else adapt.function(_with_masks(function))
    parts = [slice(first, first + _BATCH_ROWS) for first in range(0, len(masks), _BATCH_ROWS)]
    answers = (estimate(observations[part].copy(), masks[part].copy()) for part in parts)
    return np.concatenate(list(map(_checked, answers, (masks[part] for part in parts))))


def _with_masks(function: Callable[..., object]) -> Policy:
    """Makes a function of the observations alone accept the masks too."""
    try:
        inspect.signature(function).bind(None, None)
    except TypeError:
        return lambda observations, masks: function(observations)
    return function


def _checked(answer: object, masks: Array) -> Array:
    estimates = to_array(answer)
    if estimates.shape == (len(masks), 1):
        estimates = estimates[:, 0]
    if estimates.dtype.kind not in "iuf" or estimates.shape not in (masks.shape[:1], masks.shape):
        raise PolicyError(
            f"the critic gave {estimates.dtype} of shape {estimates.shape} for {len(masks)} "
            f"observations; expected ({len(masks)},) values or {masks.shape} Q-values"
        )
    return estimates.astype(np.float64)
