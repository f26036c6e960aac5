"""Makes a policy out of whatever users have: a name, a reference, an SB3 model or a function."""

from __future__ import annotations

import inspect
import warnings
from dataclasses import replace
from typing import Any, cast

from stb_env._game.engine import engine_for
from stb_env._game.games import DEFAULT_ID, Game, own_game
from stb_env._policies.adapted import ESTIMATES, AdaptedPolicy
from stb_env._policies.names import make
from stb_env._policies.preprocessing import preprocessing_of, with_statistics
from stb_env._policies.sb3 import Sb3Model, is_sb3_model
from stb_env._policies.wrapped.reading import Reading, read_environment
from stb_env._support.checks import short_repr
from stb_env._support.references import import_reference, is_reference
from stb_env._support.types import Policy
from stb_env.errors import PolicyError


def as_policy(
    model: Any, game: Any = None, *, deterministic: bool = True, statistics: Any = None
) -> Policy:
    """Turns any model into a policy of the game's plain observations.

    Grading, opponents, datasets, play and benchmarks all read models through this function.

    Args:
        model: a function `(observations, masks) -> actions or probabilities`, an SB3 model, a
            loaded agent, a name from `stb_env.policies`, or `"module:function"`.
        game: an id, a `Game`, a `Rules`, or an environment, whose wrappers are applied. By
            default the game that the model was made for.
        deterministic: whether a model or loaded agent plays greedily.
        statistics: what the model's observations were normalised by: a `VecNormalize`, a
            `NormalizeObservation` or its `obs_rms`, a pickle of one of these, or an npz file with
            `mean` and `var`. False says that there were none.

    Returns:
        A policy. It has `q_values` or `values` where the model has them, in the game's units of
        reward, and `reset` where it has a memory to clear before each episode.

    Raises:
        StbError: if the model does not fit the game, or its preprocessing cannot be applied.
    """
    model = resolve(model)
    game = game_for(model, game)
    reading = read_environment(game)
    return adapt(model, reading.game or Game(game), reading, deterministic, statistics)


def resolve(model: Any) -> Any:
    return import_reference(model) if isinstance(model, str) and is_reference(model) else model


def game_for(model: Any, game: Any, otherwise: str = DEFAULT_ID) -> Any:
    """`game` or, if that is None, the one that the model was made for."""
    if game is not None:
        return game
    model = resolve(model[0] if isinstance(model, list | tuple) and model else model)
    if is_sb3_model(model) and (trained_in := read_environment(getattr(model, "env", None))).game:
        return trained_in.checked_game()
    if own := own_game(model):
        return own
    if is_sb3_model(model):
        warnings.warn(
            f"the model does not say which game it was trained in; assuming {otherwise}",
            stacklevel=3,
        )
    return otherwise


def adapt(
    model: Any, game: Game, of_game: Reading, deterministic: bool, statistics: Any = None
) -> Policy:
    """`as_policy`, once the game's wrappers have been read."""
    model = resolve(model)
    if isinstance(model, str) or hasattr(model, "policy_for"):  # these read plain observations
        if statistics not in (None, False):
            raise PolicyError(
                f"{short_repr(model)} reads plain observations, so it takes no statistics"
            )
        return (
            make(model, game)
            if isinstance(model, str)
            else cast(Policy, model.policy_for(game, deterministic))
        )
    if is_sb3_model(model):
        engine = engine_for(game)
        reader = Sb3Model(model, engine)
        if trained_in := own_game(model):
            engine_for(trained_in).check_fit(engine, "the model")
        reading = preprocessing_of(model, engine, of_game, statistics)
        answers = reader.greedy, reader.stochastic, reader.extras()
        return AdaptedPolicy(
            game, *answers, reading, deterministic, reader.is_stock, reader.is_recurrent
        )
    if not callable(model):
        raise PolicyError(
            "a policy is a function (observations, masks) -> actions, an SB3 model or a name "
            f"from stb_env.policies, not {short_repr(model)}"
        )
    _check_signature(model)
    extras = {
        n: getattr(model, n) for n in (*ESTIMATES, "reset") if callable(getattr(model, n, None))
    }
    reading = with_statistics(Reading(transforms=of_game.transforms), statistics)
    return AdaptedPolicy(game, model, model, extras, replace(reading, reward_scales=()))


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
