"""Makes a policy out of whatever users have: a name, a reference, an SB3 model or a function."""

from __future__ import annotations

import inspect
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from math import prod
from typing import Any, cast

from stb_env.errors import PolicyError
from stb_env.game.engine import engine_for
from stb_env.game.games import DEFAULT_ID, FORM_IDS, Game, GameLike, own_game
from stb_env.policies.action_forms import ActionForm, action_form
from stb_env.policies.fixed import make
from stb_env.policies.preprocessing.model_checks import (
    HOW_TO_PASS,
    check_record,
    check_same_wrappers,
)
from stb_env.policies.preprocessing.setup import Setup, read_environment
from stb_env.policies.preprocessing.statistics_reader import Statistics, with_statistics
from stb_env.policies.preprocessing.transforms import RewardScale
from stb_env.policies.sb3 import ESTIMATES, Sb3Model, is_sb3_model
from stb_env.utils.checks import check_bool, short_repr
from stb_env.utils.policy_output import check_policy_output, nearest_legal, to_array
from stb_env.utils.references import import_reference, is_reference
from stb_env.utils.types import Array, Policy, PolicyLike

_DEFAULT = "the default"


@dataclass(frozen=True)
class AdaptedPolicy:
    """A model with its preprocessing, as a policy of the game's plain observations.

    It has `q_values`, `values` and `reset` where the model has them.
    """

    game: Game
    greedy: Policy
    stochastic: Policy
    extras: dict[str, Callable[..., object]]
    setup: Setup
    deterministic: bool = True
    is_library_model: bool = False  # known to answer each row by itself
    is_recurrent: bool = False

    @property
    def illegal(self) -> str:
        """What a masked-out action did in the model's environment."""
        return self.setup.illegal

    def __call__(self, observations: Array, masks: Array) -> Any:
        choose = self.setup.as_plain(self.greedy if self.deterministic else self.stochastic)
        if self.setup.illegal != "nearest":
            return choose(observations, masks)
        answer = choose(observations, masks.copy())
        return nearest_legal(check_policy_output(answer, masks), masks)

    def __getattr__(self, name: str) -> Callable[..., object]:
        if name not in (*ESTIMATES, "reset") or name not in self.extras:
            raise AttributeError(name)
        return self.extras[name] if name == "reset" else partial(self._estimate, self.extras[name])

    def policy_for(self, game: Game, deterministic: bool) -> Policy:
        engine_for(self.game).check_fit(engine_for(game), "this policy")
        return replace(self, deterministic=deterministic and self.deterministic)

    def _estimate(self, function: Policy, observations: Array, masks: Array) -> Array:
        doubt, scales = self.setup.reward_doubt, self.setup.reward_scales
        if any(isinstance(scale, RewardScale) and scale.is_switched_off for scale in scales):
            doubt = "VecNormalize has training and norm_reward off, so it is not as in training"
        if doubt:
            raise PolicyError(
                f"the critic's units are not known: {doubt}. Pass the environment that it was "
                "trained in as the game, statistics= as saved after training (False if there were "
                "none), or a function that gives values in the game's units"
            )
        estimates = to_array(self.setup.estimate(function, observations, masks))
        return estimates * prod(map(float, scales))


def learnt_dense_rewards(policy: Policy) -> bool | None:
    """Whether a model's estimates are of the score that is yet to be shut; None if not known."""
    return policy.setup.dense_reward if isinstance(policy, AdaptedPolicy) else False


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
            default the model's live environment, or the game that one of this package's agents or
            models records. Another library's saved model needs it.
        deterministic: whether a model or loaded agent plays greedily.
        statistics: what the model's observations were normalised by: a `VecNormalize`, a
            `NormalizeObservation` or the latter's `obs_rms`, a pickle of one of these, or an npz
            file with `mean` and `var`. False says that there were none.

    Returns:
        A policy. It has `q_values` or `values` where the model has them, in the game's units of
        reward, and `reset` where it has a memory to clear before each episode.

    Raises:
        StbError: if the model does not fit the game, or if its game or preprocessing is not
            known, cannot be applied, or contradicts the model's own record.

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
    return adapt(model, cast(Game, given.game), given, deterministic, statistics)


def game_of(model: PolicyLike) -> Game:
    """Returns the game in which `evaluate` grades a policy if it is given none.

    Args:
        model: anything that `as_policy` takes.

    Returns:
        The game of its live environment, or the one that it records. For a function or a fixed
        policy's name, ShutTheBox-v0.

    Raises:
        PolicyError: for another library's saved model or bare policy, which records no game.
    """
    return game_for(model, None).checked_game()


def resolve(model: object) -> Any:
    return import_reference(model) if isinstance(model, str) and is_reference(model) else model


def game_for(model: object, game: GameLike | Setup | None, otherwise: str = DEFAULT_ID) -> Setup:
    """Describes `game` or, if that is None, the game that the model was made for."""
    if isinstance(game, Setup):
        return game
    if isinstance(game, str) and (form := FORM_IDS.get(game.removeprefix("stb_env:"))):
        return Setup(Game(), form=action_form(form))
    if game is not None:
        setup = Setup() if is_sb3_model(game) else read_environment(game)
        return replace(setup, is_environment=True) if setup.game else Setup(Game(game))
    found = resolve(model[0] if isinstance(model, list | tuple) and model else model)
    if (live := _live_setup(found)).game:
        source = "the model's environment"
        return Setup(live.checked_game(), time_limit=live.time_limit, source=source)
    if recorded := own_game(found):
        is_adapted = isinstance(found, AdaptedPolicy)
        return Setup(recorded, source=found.setup.source if is_adapted else "the saved file")
    _check_needs_no_game(found)
    return Setup(Game(otherwise), source=_DEFAULT)


def _live_setup(model: object) -> Setup:
    return read_environment(getattr(model, "env", None)) if is_sb3_model(model) else Setup()


def _check_needs_no_game(model: object) -> None:
    if is_sb3_model(model) and not own_game(model):
        raise PolicyError(
            "another library's saved model or bare policy does not record its game; pass the "
            "environment that it was trained in, as in evaluate(model, env), or name the game, as "
            'in evaluate(model, "ShutTheBox-v0", tiles=9) (--env on the command line)'
        )


def adapt(
    model: object, game: Game, passed: Setup, deterministic: bool, statistics: Statistics = None
) -> Policy:
    """`as_policy`, once the game's wrappers have been read."""
    model = resolve(model)
    deterministic = check_bool("deterministic", deterministic)
    if isinstance(model, str) or hasattr(model, "policy_for"):  # these read plain observations
        if statistics is not None and statistics is not False:
            raise PolicyError(
                f"{short_repr(model)} reads plain observations, so it takes no statistics"
            )
        if isinstance(model, str):
            return make(model, game)
        return cast(Policy, model.policy_for(game, deterministic))
    if passed.form:  # keywords may have changed the game
        passed = replace(passed, form=action_form(passed.form.name, game))
    if is_sb3_model(model):
        return _adapt_model(model, game, passed, deterministic, statistics)
    if not callable(model):
        raise PolicyError(
            "a policy is a function (observations, masks) -> actions, an SB3 model or a name "
            f"from stb_env.policies, not {short_repr(model)}"
        )
    _check_signature(model)
    setup = with_statistics(passed, statistics)
    setup.check_preprocessing()
    # A function gives its estimates in the game's own units, and its caller judges its actions.
    setup = replace(setup, illegal="forfeit", reward_scales=(), reward_doubt="", seating={})
    names = [name for name in (*ESTIMATES, "reset") if callable(getattr(model, name, None))]
    return AdaptedPolicy(game, model, model, {name: getattr(model, name) for name in names}, setup)


def _adapt_model(
    model: Any, game: Game, passed: Setup, deterministic: bool, statistics: Statistics
) -> Policy:
    if passed.source == _DEFAULT:
        _check_needs_no_game(model)
    is_bare_policy = hasattr(model, "obs_to_tensor")
    if is_bare_policy and not passed.is_environment and statistics is None:
        raise PolicyError(f"a bare policy keeps no record of its wrappers; {HOW_TO_PASS}")

    live = _live_setup(model)
    setup = passed if passed.is_environment or not live.game else live
    if not (live.game or passed.is_environment):
        setup = replace(setup, form=passed.form or _form_for(model, game))
    engine = engine_for(game)
    reader = Sb3Model(model, engine, setup.form)
    if trained_in := own_game(model):
        engine_for(trained_in).check_fit(engine, "the model")
    if live.game and passed.is_environment:
        check_same_wrappers(model, game, live, passed, statistics)
    setup = with_statistics(_with_rewards_of_training(model, setup, live), statistics)
    setup.check_preprocessing()
    if hasattr(model, "_last_obs"):
        setup = check_record(model, game, setup, live, statistics)
    setup = replace(setup, source=passed.source, seating={})
    answers = reader.greedy, reader.stochastic, reader.extras()
    return AdaptedPolicy(game, *answers, setup, deterministic, reader.is_stock, reader.is_recurrent)


def _form_for(model: Any, game: Game) -> ActionForm | None:
    """Returns the form that has the model's action space, unless the plain game has."""
    engine = engine_for(game)
    has_plain_size = model.observation_space.shape == (engine.observation_size,)
    if model.action_space == engine.action_space() and has_plain_size:
        return None
    forms = (action_form(name, game) for name in FORM_IDS.values())
    return next((form for form in forms if form.action_space == model.action_space), None)


def _with_rewards_of_training(model: Any, setup: Setup, live: Setup) -> Setup:
    """A critic's units are those of its training, whatever an evaluation environment's are."""
    if live.game and not live.hidden_wrappers and getattr(model, "_last_obs", None) is not None:
        return replace(
            setup,
            dense_reward=live.dense_reward,
            reward_scales=live.reward_scales,
            reward_doubt=live.reward_doubt,
        )
    recorded = getattr(model, "dense_reward", None)
    return setup if recorded is None else replace(setup, dense_reward=recorded)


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
