"""Settles what an SB3 model's observations go through, or refuses to guess."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np
from gymnasium import spaces

from stb_env._game.engine import Engine
from stb_env._game.games import tag_of
from stb_env._policies.wrapped.reading import Reading, read_environment
from stb_env._policies.wrapped.statistics import read_statistics
from stb_env._policies.wrapped.transforms import Normalised
from stb_env.errors import PolicyError, StbError

_HOW_TO_PASS = (
    'pass statistics="vecnormalize.pkl" (or the wrapper itself, or False if it had none), or the '
    "wrapped environment as the game; as an opponent, pass stb_env.as_policy(model, statistics=...)"
)


def with_statistics(reading: Reading, statistics: Any) -> Reading:
    """They take the place of the environment's own, or else come last."""
    if statistics is None:
        return reading
    given = Reading() if statistics is False else read_statistics(statistics)
    transforms = reading.transforms
    at = next((at for at, t in enumerate(transforms) if isinstance(t, Normalised)), len(transforms))
    transforms = (*transforms[:at], *given.transforms, *transforms[at + 1 :])
    return replace(reading, transforms=transforms, reward_scales=given.reward_scales)


def preprocessing_of(model: Any, engine: Engine, of_game: Reading, statistics: Any) -> Reading:
    """The wrappers of the game's environment if it has any, else those of the model's own."""
    own = read_environment(getattr(model, "env", None))
    uses_games = of_game.transforms and (of_game.normalises or not own.normalises)
    reading = replace(own, transforms=of_game.transforms) if uses_games else own
    trained_with = vars(own) if own.game else tag_of(model)
    reading = replace(
        reading,
        illegal=trained_with.get("illegal", "forfeit"),
        dense_reward=trained_with.get("dense_reward", False),
        reward_scales=own.reward_scales or of_game.reward_scales,
    )
    reading = with_statistics(reading, statistics)
    if statistics is None and not reading.normalises:
        _refuse_lost_preprocessing(model, engine, reading)
    if getattr(model, "num_timesteps", 0) and any(
        isinstance(transform, Normalised) and transform.is_unfitted
        for transform in reading.transforms
    ):
        raise PolicyError(
            f"the model is trained, but these statistics have seen nothing; {_HOW_TO_PASS}"
        )
    return reading


def _refuse_lost_preprocessing(model: Any, engine: Engine, reading: Reading) -> None:
    """A saved model keeps its observation space, and the last observations that it was shown."""
    space, last = model.observation_space, getattr(model, "_last_obs", None)
    # Off-policy models keep these under any wrappers, others only under VecNormalize.
    had_vec_normalize = getattr(model, "_last_original_obs", None) is not None and not hasattr(
        model, "replay_buffer"
    )
    if last is None and had_vec_normalize and not reading.reward_scales:
        raise PolicyError(f"the model was trained under VecNormalize; {_HOW_TO_PASS}")
    if reading.game and not reading.transforms and last is None:
        return  # it has been put on a plain environment, whose spaces SB3 has checked
    if reading.transforms:
        fits = last is None or bool(reading.game) or _lies_in(space, last)
    elif last is not None:
        fits = _is_plain(engine, last)
    else:
        fits = bool(
            isinstance(space, spaces.Box)
            and np.isin(space.low, (-1, 0)).all()
            and (space.high == 1).all()
        )
    if not fits:
        raise PolicyError(
            f"the model was trained on observations that VecNormalize or another wrapper had "
            f"changed, not on those of {engine.game}; {_HOW_TO_PASS}"
        )


def _lies_in(space: Any, observations: Any) -> bool:
    if isinstance(space, spaces.Dict):
        return all(_lies_in(space[key], observations[key]) for key in space)
    return not isinstance(space, spaces.Box) or bool((observations >= space.low).all())


def _is_plain(engine: Engine, observations: Any) -> bool:
    try:
        engine.decode(observations)
    except (StbError, TypeError):
        return False
    return True
