"""Holds the preprocessing that a model is to be graded with against the model's own record.

The record is its live environment, its last observations and its count of steps. This package's
models also save the names of their wrappers. A contradiction is refused.
"""

from __future__ import annotations

from dataclasses import replace
from typing import Any, NoReturn

import numpy as np

from stb_env.errors import PolicyError, StbError
from stb_env.game.engine import engine_for
from stb_env.game.games import Game, own_game
from stb_env.game.turn import has_move
from stb_env.policies.preprocessing.setup import Setup
from stb_env.policies.preprocessing.statistics_reader import Statistics, with_statistics
from stb_env.policies.preprocessing.transforms import (
    Observations,
    RewardScale,
    agree,
    flat,
    steps_seen,
)

HOW_TO_PASS = (
    'pass statistics="vecnormalize.pkl" as saved with the model (--statistics on the command '
    "line), or the wrapped environment as the game. statistics=False says that there were none. "
    "For an opponent, use stb_env.as_policy(model, game, statistics=...)"
)
_MOST_DRIFT = 0.25  # in standard deviations, for statistics from another moment of the training
_MOST_STRANGE = 0.25  # the share of an observation's entries that a sample may fail to come near


def check_same_wrappers(
    model: Any, game: Game, live: Setup, passed: Setup, statistics: Statistics
) -> None:
    """Refuses an environment that preprocesses in another way than the model's live one."""
    if live.hidden_wrappers:
        return  # the last observations are still checked
    shown = [with_statistics(each, False).sample(game) for each in (live, passed)]
    is_same = agree(*shown)
    if is_same and statistics is None and (live.normaliser or passed.normaliser):
        is_same = _can_occur(live.sample(game), passed, game, _drift(model, passed))
    if not is_same:
        raise PolicyError(
            f"the model's own environment ({_names(live)}) preprocesses in another way, or with "
            f"other statistics, than the given one ({_names(passed)}); to grade the model as it "
            "was trained, pass an id or a Game in place of the environment"
        )


def check_record(
    model: Any, game: Game, setup: Setup, live: Setup, statistics: Statistics
) -> Setup:
    """Returns `setup`, with any doubt about the units of the model's critic.

    Args:
        model: an SB3 model.
        game: the one to grade in.
        setup: the preprocessing to grade with.
        live: that of the model's own environment.
        statistics: as the user gave them.
    """
    last = model._last_obs  # SB3 clears this when a model is given another environment
    game = live.game or own_game(model) or game
    was_trained_here = live.game is not None and last is not None
    steps = model.num_timesteps - model._num_timesteps_at_start * was_trained_here
    scales = [scale for scale in setup.reward_scales if isinstance(scale, RewardScale)]
    doubt = setup.reward_doubt

    for scale in scales:
        if scale.stopped_normalising and not setup.normaliser and statistics is not False:
            _refuse("this VecNormalize has normalised observations, but now has norm_obs=False")
        if not _saw_training(scale.moments, steps, model):
            doubt = "the statistics of the rewards are not those of the model's training"
    observation_wrappers, reward_wrappers = _lost_wrappers(model, setup, was_trained_here)
    if observation_wrappers and statistics is not False:
        _refuse(f"the model was trained under {observation_wrappers}")
    if reward_wrappers and not (reward_wrappers == "VecNormalize" and statistics is False):
        doubt = f"the model was trained under {reward_wrappers}, which is missing"

    normaliser = setup.normaliser
    saw_training = normaliser is None or _saw_training(normaliser.moments, steps, model)
    # While a model trains, its statistics move on from those that gave its last observations.
    is_live = live.normaliser and statistics is None and not live.hidden_wrappers
    is_in_training = is_live and was_trained_here and saw_training
    if last is None:
        if not saw_training:
            _refuse("these statistics have seen fewer steps than the model, so are not its own")
        _check_first_observations(model, game, setup, statistics)
    elif not (is_in_training or _can_occur(last, setup, game, _drift(model, setup))):
        _refuse(f"the model's last observations cannot occur in {game} under {_names(setup)}")

    if statistics is not False and _had_vec_normalize(model, game, setup, was_trained_here):
        own = [scale for scale in scales if scale.is_of_vec_normalize]
        if normaliser and not own:
            _refuse("the model was trained under VecNormalize, whose clipping is missing")
        if last is None and not normaliser and (doubt or not own):
            _refuse("the model was trained under VecNormalize, whose statistics are missing")
        if not own:
            doubt = "the model was trained under VecNormalize, whose reward statistics are missing"
    return replace(setup, reward_doubt=doubt)


def _refuse(cause: str) -> NoReturn:
    raise PolicyError(f"{cause}; {HOW_TO_PASS}")


def _names(setup: Setup) -> str:
    return " and ".join(setup.names) or "no wrapper"


def _lost_wrappers(model: Any, setup: Setup, was_trained_here: bool) -> tuple[str, str]:
    """Returns the wrappers of observations and of rewards that a model of ours no longer has."""
    if was_trained_here or not hasattr(model, "reward_wrappers"):
        return "", ""
    lost = set(model.reward_wrappers) - set(setup.reward_wrappers)
    for scale in setup.reward_scales:
        if isinstance(scale, RewardScale) and scale.is_of_vec_normalize:
            lost.discard("VecNormalize")
    # Other wrappers may have the same effect, which the last observations then show.
    is_bare = len(setup.transforms) < len(model.observation_wrappers)
    return " and ".join(model.observation_wrappers * is_bare), " and ".join(sorted(lost))


def _saw_training(moments: Any, steps: int, model: Any) -> bool:
    """Whether running statistics have seen half of these steps. A copy may be somewhat older."""
    return steps_seen(moments, model.n_envs) >= steps / 2


def _drift(model: Any, setup: Setup) -> float:
    """Statistics can have moved only as far as their count of steps differs from the model's."""
    if setup.normaliser is None:
        return 0.0
    seen = steps_seen(setup.normaliser.moments, model.n_envs)
    if not np.isfinite(seen):
        return _MOST_DRIFT
    unshared = abs(seen - model.num_timesteps) + 2 * model.n_envs
    return float(min(4 * unshared / seen, _MOST_DRIFT))


def _check_first_observations(model: Any, game: Game, setup: Setup, statistics: Statistics) -> None:
    """Without last observations, there may be earlier ones from inside any `VecNormalize`."""
    original = model._last_original_obs
    if original is not None:
        candidates = with_statistics(setup, False), setup
        if not any(_can_occur(original, each, game, _MOST_DRIFT) for each in candidates):
            _refuse(f"the model's last observations cannot occur in {game} under {_names(setup)}")
    elif statistics is None and not setup.transforms and model.env is None:
        plain = setup.form.observation_space if setup.form else engine_for(game).observation_space()
        if model.observation_space != plain:
            _refuse(f"the model observes {model.observation_space}, which is another wrapper's")


def _had_vec_normalize(model: Any, game: Game, setup: Setup, was_trained_here: bool) -> bool:
    last, original = model._last_obs, model._last_original_obs
    if original is None or not hasattr(model, "replay_buffer"):
        return original is not None
    # Off-policy models always keep `original`. Without VecNormalize it is the step before `last`.
    if last is None or was_trained_here or hasattr(model, "reward_wrappers"):
        return False
    if setup.normaliser:
        return not _can_occur(original, setup, game, _MOST_DRIFT)
    return agree(last, original)


def _can_occur(observed: Observations, setup: Setup, game: Game, drift: float) -> bool:
    """Whether a model can be shown `observed`. False is certain only where nothing changes them.

    Wrappers cannot be inverted. So each entry is compared with the values of its feature in a
    sample, and may be as far from those as one half of the sample is from the other.
    """
    if not setup.names:
        return _are_decisions(observed, game)
    seen = flat(observed)
    possible = flat(setup.sample(game))
    if seen.shape[1] != possible.shape[1]:
        return False
    allowed = _distances(*np.array_split(possible, 2)).max(axis=0)
    allowed += drift * np.minimum(possible.std(axis=0), 1) + 1e-4
    return bool((_distances(seen, possible) > allowed).mean() <= _MOST_STRANGE)


def _distances(rows: Any, sample: Any) -> Any:
    """For each entry of `rows`, the distance to the closest value in its column of `sample`."""
    columns = [
        np.abs(values[:, None] - np.unique(known)).min(axis=1)
        for values, known in zip(rows.T, sample.T, strict=True)
    ]
    return np.column_stack(columns)


def _are_decisions(observed: Observations, game: Game) -> bool:
    """A vector environment restarts a game that is over, so a roll has a move or is the first."""
    engine = engine_for(game)
    try:
        boxes, rolls, _, _ = engine.decode(observed)
    except (StbError, TypeError):
        return False
    if game.contest:  # which may end before the model's first turn
        return True
    positions = zip(boxes.tolist(), rolls.tolist(), strict=True)
    full = engine.tables.full
    return all(
        box == full or not roll or has_move(engine.tables, box, roll) for box, roll in positions
    )
