"""Decides what an SB3 model's observations go through, from the evidence that there is.

What the user passes wins over the model's own environment. If the two disagree, or if there is no
evidence, that is a warning. A saved model is refused if its last observations contradict the rest.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from stb_env.errors import PolicyError, StbError
from stb_env.game.engine import engine_for
from stb_env.game.games import Game
from stb_env.policies.preprocessing.layers import Layer
from stb_env.policies.preprocessing.setup import Setup, read_environment
from stb_env.policies.preprocessing.statistics import Statistics, read_statistics
from stb_env.policies.preprocessing.transforms import (
    Normalised,
    Observations,
    RewardScale,
    Transform,
    agree,
    apply_all,
    flat,
    is_unfitted,
)
from stb_env.policies.preprocessing.trial import sample_decisions
from stb_env.utils.tagged_space import is_in_doubt, tag_of
from stb_env.utils.warn import warn

_HOW_TO_PASS = (
    'pass statistics="vecnormalize.pkl" (--statistics on the command line), or the wrapped '
    "environment as the game. If it had no VecNormalize, pass statistics=False. For an opponent, "
    "use stb_env.as_policy(model, statistics=...)"
)
_SAMPLE = 400
_DRIFT = 0.25  # running statistics may have moved an observation by this share of its range


def with_statistics(setup: Setup, statistics: Statistics) -> Setup:
    """Puts the given statistics in place of the environment's own, or else last."""
    if statistics is None:
        return setup
    transforms = setup.transforms
    at = next((at for at, t in enumerate(transforms) if isinstance(t, Normalised)), len(transforms))
    given = Setup() if statistics is False else read_statistics(statistics, transforms[at : at + 1])
    scales = setup.reward_scales
    if given.reward_scales or statistics is False:
        scales = (*(each for each in scales if isinstance(each, float)), *given.reward_scales)
    transforms = (*transforms[:at], *given.transforms, *transforms[at + 1 :])
    return replace(setup, transforms=transforms, reward_scales=scales)


def preprocessing_of(model: Layer, game: Game, passed: Setup, statistics: Statistics) -> Setup:
    """`passed` describes what the user gave as the game."""
    own = read_environment(getattr(model, "env", None))
    if statistics is not None:
        own, passed = (with_statistics(s, statistics) if s.normalises else s for s in (own, passed))
    setup = _merged(own, passed, game)
    if not own.game and (tag := tag_of(model)):
        setup = replace(setup, illegal=tag["illegal"], dense_reward=tag["dense_reward"])
        if is_in_doubt(model, "illegal", "dense_reward"):
            warn(
                f"the model has been in environments with different settings; assuming the last "
                f"that it recorded, illegal={setup.illegal!r} and dense_reward={setup.dense_reward}"
            )
    setup = with_statistics(setup, statistics)
    if hasattr(model, "obs_to_tensor") and not passed.is_of_environment and statistics is None:
        warn(
            "a bare policy keeps no record of its wrappers; assuming that it had none. To settle "
            "this, pass the model, or the environment that it was trained in as the game"
        )
    if getattr(model, "num_timesteps", 0):
        _check_statistics(setup)
        if not own.game or model._last_obs is None:
            setup = _check_last_observations(model, game, setup, bool(own.game), statistics)
    elif not own.game and not setup.transforms:
        _check_space(model, game)
    return setup


def _merged(own: Setup, passed: Setup, game: Game) -> Setup:
    setup = replace(
        own,
        reward_scales=own.reward_scales or passed.reward_scales,
        reward_doubt=own.reward_doubt if own.game else passed.reward_doubt,
    )
    if not passed.transforms:
        return setup
    # An evaluation environment often has the training wrappers without the normaliser.
    comparable = own.transforms if passed.normalises else _without_normaliser(own.transforms)
    if not own.game or not _same_effect(comparable, passed.transforms, game):
        if own.game:
            warn(
                f"the model's own environment applies {_names(own.transforms)}, which differs "
                f"from the given one's {_names(passed.transforms)}; using the given one. To grade "
                "the model as it was trained, leave the environment out"
            )
        return replace(setup, transforms=passed.transforms)
    return setup


def _without_normaliser(transforms: Sequence[Transform]) -> Sequence[Transform]:
    return transforms[:-1] if transforms and isinstance(transforms[-1], Normalised) else transforms


def _names(transforms: Sequence[Transform]) -> str:
    return " and ".join(transform.name for transform in transforms) or "no wrapper"


def _same_effect(one: Sequence[Transform], other: Sequence[Transform], game: Game) -> bool:
    return agree(*(apply_all(each, *sample_decisions(game, _SAMPLE)) for each in (one, other)))


def _check_statistics(setup: Setup) -> None:
    if any(isinstance(each, Normalised) and each.is_unfitted for each in setup.transforms):
        raise PolicyError(
            f"the model is trained, but these statistics have seen nothing; {_HOW_TO_PASS}"
        )
    for scale in setup.reward_scales:
        own = vars(scale.source) if isinstance(scale, RewardScale) else {}
        if own.get("norm_obs") is False:
            was_on = own.get("obs_rms") is not None and not is_unfitted(own["obs_rms"])
            if was_on or is_unfitted(own["ret_rms"]):
                warn(
                    "this VecNormalize has norm_obs=False, but it is not as it was in training; "
                    f"assuming that observations were not normalised. Otherwise, {_HOW_TO_PASS}"
                )


def _check_last_observations(
    model: Layer, game: Game, setup: Setup, has_env: bool, statistics: Statistics
) -> Setup:
    """A saved model keeps its last observations, from after and before any `VecNormalize`."""
    last, original = model._last_obs, getattr(model, "_last_original_obs", None)
    # Off-policy models keep the second under any wrappers. Without VecNormalize it is a step older.
    had_vec_normalize = original is not None and (
        not hasattr(model, "replay_buffer") or (last is not None and agree(last, original))
    )
    has_scale = any(isinstance(scale, RewardScale) for scale in setup.reward_scales)
    if had_vec_normalize and not has_scale and statistics is not False:
        if last is None and not setup.normalises:
            raise PolicyError(f"the model was trained under VecNormalize; {_HOW_TO_PASS}")
        doubt = "the model was trained under VecNormalize, whose reward statistics are missing"
        setup = replace(setup, reward_doubt=doubt)

    fits = last is None or _explains(setup.transforms, last, game)
    fits_before = (
        original is None
        or (last is not None and not setup.normalises)  # then it may be from an earlier environment
        or _explains(_without_normaliser(setup.transforms), original, game)
        or _explains(setup.transforms, original, game)
    )
    if fits and fits_before:
        return setup
    source = f"{game} under {_names(setup.transforms)}" if setup.transforms else f"plain {game}"
    message = (
        "the model was trained on observations that VecNormalize or another wrapper had changed, "
        f"and {source} does not give those; {_HOW_TO_PASS}"
    )
    if statistics is False or has_env or (setup.normalises and fits_before):
        warn(message)
        return setup
    raise PolicyError(message)


def _explains(transforms: Sequence[Transform], observed: Observations, game: Game) -> bool:
    """Whether these transforms can have given `observed`, judging by the binary features."""
    if not transforms:
        return _is_plain(observed, game)
    observations, masks = sample_decisions(game, _SAMPLE)
    try:
        possible = flat(apply_all(transforms, observations, masks))
    except StbError:
        return True  # the policy raises this again, with its own message
    seen = flat(observed)
    if seen.shape[1] != possible.shape[1]:
        return False
    low, high = possible.min(axis=0), possible.max(axis=0)
    is_common = np.minimum((possible == low).mean(axis=0), (possible == high).mean(axis=0)) > 0.05
    is_binary = ((possible == low) | (possible == high)).all(axis=0) & (low < high) & is_common
    if possible.shape[1] == observations.shape[1]:  # a total may look binary in a small sample
        is_binary &= np.isin(observations, (0, 1)).all(axis=0)
    errors = np.minimum(np.abs(seen - low), np.abs(seen - high))[:, is_binary]
    tolerance = _DRIFT if any(isinstance(each, Normalised) for each in transforms) else 1e-5
    return bool((errors <= tolerance * (high - low)[is_binary]).all())


def _is_plain(observed: Any, game: Game) -> bool:
    try:
        engine_for(game).decode(observed)
    except (StbError, TypeError):
        return False
    return True


def _check_space(model: Layer, game: Game) -> None:
    """An untrained model or a bare policy has only its observation space to go by."""
    low, high = (getattr(model.observation_space, bound, 2) for bound in ("low", "high"))
    if not (np.isin(low, (-1, 0)).all() and np.all(high == 1)):
        raise PolicyError(
            "the model was trained on observations that VecNormalize or another wrapper had "
            f"changed, not on those of {game}; {_HOW_TO_PASS}"
        )
