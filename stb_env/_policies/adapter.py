"""Makes a policy out of whatever users have: a name, a reference, an SB3 model or a function."""

from __future__ import annotations

import inspect
from typing import Any

from stb_env._game.engine import engine_for
from stb_env._game.games import DEFAULT_ID, Game, base_env
from stb_env._policies.adapted import ESTIMATES, AdaptedPolicy, Transform
from stb_env._policies.names import make
from stb_env._policies.sb3 import Sb3Model, is_sb3_model
from stb_env._policies.wrapped import model_transform, observation_transform
from stb_env._support.checks import shown
from stb_env._support.references import import_reference, is_reference
from stb_env._support.types import Policy
from stb_env.errors import PolicyError


def as_policy(model: Any, game: Any = None, *, deterministic: bool = True) -> Policy:
    """Turns any model into a policy of the game's plain observations.

    Grading, opponents, datasets, play and benchmarks all read models through this function.

    Args:
        model: a function `(observations, masks) -> actions or probabilities`, an SB3 model, a
            loaded agent, a name from `stb_env.policies`, or `"module:function"`.
        game: an id, a `Game`, a `Rules`, or an environment, whose wrappers are applied. By
            default the game that the model was made for.
        deterministic: whether a model or loaded agent plays greedily.

    Returns:
        A policy. It has `q_values` or `values` where the model has them.

    Raises:
        StbError: if the model does not fit the game, or its preprocessing cannot be applied.
    """
    model = resolve(model)
    game = game_for(model, game)
    return adapt(model, Game(game), observation_transform(game), deterministic)


def resolve(model: Any) -> Any:
    return import_reference(model) if isinstance(model, str) and is_reference(model) else model


def game_for(model: Any, game: Any, otherwise: str = DEFAULT_ID) -> Any:
    """`game` or, if that is None, the one that the model was made for."""
    if game is not None:
        return game
    model = resolve(model)
    own = getattr(
        base_env(getattr(model, "env", None)) if is_sb3_model(model) else model, "game", None
    )
    return own if isinstance(own, Game) else otherwise


def adapt(model: Any, game: Game, transform: Transform | None, deterministic: bool) -> Policy:
    """`as_policy`, once the game's wrappers have been read."""
    model = resolve(model)
    if isinstance(model, str):
        return make(model, game)
    if hasattr(model, "policy_for"):  # this package's own: reads plain observations, checks the fit
        fitted: Policy = model.policy_for(game, deterministic)
        return fitted
    if is_sb3_model(model):
        reader, transform = Sb3Model(model, engine_for(game)), transform or model_transform(model)
        answers = reader.greedy, reader.probabilities, reader.estimates()
        return AdaptedPolicy(game, *answers, transform, deterministic, is_library_model=True)
    if not callable(model):
        raise PolicyError(
            "a policy is a function (observations, masks) -> actions, an SB3 model or a name "
            f"from stb_env.policies, not {shown(model)}"
        )
    _check_signature(model)
    estimates = {name: getattr(model, name) for name in ESTIMATES if hasattr(model, name)}
    return AdaptedPolicy(game, model, model, estimates, transform)


def _check_signature(function: Any) -> None:
    try:
        signature = inspect.signature(function)
    except ValueError:  # some built-ins have none
        return
    try:
        signature.bind(None, None)
    except TypeError:
        raise PolicyError(
            f"a policy takes (observations, masks), but this one takes {signature}"
        ) from None
