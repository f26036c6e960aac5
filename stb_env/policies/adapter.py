"""Makes a policy out of whatever users have: a name, a reference, an SB3 model or a function."""

from __future__ import annotations

import inspect
from dataclasses import replace
from typing import Any, cast

from stb_env.errors import PolicyError
from stb_env.game.engine import engine_for
from stb_env.game.games import DEFAULT_ID, Game, GameLike, own_game
from stb_env.policies.adapted import ESTIMATES, AdaptedPolicy
from stb_env.policies.names import make
from stb_env.policies.preprocessing.choice import preprocessing_of, with_statistics
from stb_env.policies.preprocessing.setup import Setup, read_environment
from stb_env.policies.preprocessing.statistics import Statistics
from stb_env.policies.sb3 import Sb3Model, is_sb3_model
from stb_env.utils.checks import short_repr
from stb_env.utils.references import import_reference, is_reference
from stb_env.utils.tagged_space import warn_if_moved
from stb_env.utils.types import Policy, PolicyLike
from stb_env.utils.warn import warn


def as_policy(
    model: PolicyLike,
    game: GameLike | None = None,
    *,
    deterministic: bool = True,
    statistics: Statistics = None,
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

    Examples:
        >>> import gymnasium as gym
        >>> import stb_env
        >>> observation, info = gym.make("ShutTheBox-v0").reset(options={"roll": 9})
        >>> policy = stb_env.as_policy("optimal")
        >>> policy(observation[None], info["action_mask"][None] == 1).shape
        (1,)
    """
    model = resolve(model)
    given = game_for(model, game)
    setup = read_environment(given)
    return adapt(model, setup.game or Game(given), setup, deterministic, statistics)


def resolve(model: object) -> Any:
    return import_reference(model) if isinstance(model, str) and is_reference(model) else model


def game_for(model: object, game: GameLike | None, otherwise: str = DEFAULT_ID) -> Any:
    """Returns `game` or, if that is None, the `Setup` of the game that the model was made for."""
    if game is not None:
        return game
    found = resolve(model[0] if isinstance(model, list | tuple) and model else model)
    if is_sb3_model(found) and (own := read_environment(getattr(found, "env", None))).game:
        source = "the model's environment"
        return Setup(own.checked_game(), time_limit=own.time_limit, source=source)
    if saved := own_game(found):
        warn_if_moved(found, saved)
        return Setup(saved, source=getattr(found, "game_source", "the saved file"))
    if is_sb3_model(found):
        warn(f"the model does not say which game it was trained in; assuming {otherwise}")
    return Setup(Game(otherwise), source="the default")


def adapt(
    model: object, game: Game, passed: Setup, deterministic: bool, statistics: Statistics = None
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
        setup = replace(preprocessing_of(model, game, passed, statistics), source=passed.source)
        answers = reader.greedy, reader.stochastic, reader.extras()
        return AdaptedPolicy(
            game, *answers, setup, deterministic, reader.is_stock, reader.is_recurrent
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
    setup = with_statistics(Setup(transforms=passed.transforms, source=passed.source), statistics)
    return AdaptedPolicy(game, model, model, extras, replace(setup, reward_scales=()))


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
