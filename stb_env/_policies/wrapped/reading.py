"""Reads an environment: its game, and what its wrappers do on the way to a model."""

from __future__ import annotations

import pickle
import warnings
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any
from weakref import WeakSet

import cloudpickle
import gymnasium
from gymnasium.utils.env_checker import data_equivalence
from gymnasium.vector import AsyncVectorEnv, VectorObservationWrapper

from stb_env._envs.settings import Settings
from stb_env._game import play
from stb_env._game.engine import Engine, engine_for
from stb_env._game.games import Game, tag_of
from stb_env._game.tables import offers_dice_choice
from stb_env._policies.wrapped import layers
from stb_env._policies.wrapped.transforms import Mapped, Normalised, RewardScale, Transform
from stb_env._policies.wrapped.trial import TRIAL_STEPS, try_out
from stb_env._support.types import Array
from stb_env.errors import StbError

_LONGER_THAN_MATTERS = 1_000  # steps, in a game whose episodes have no bound
_passed: WeakSet[Any] = WeakSet()  # a curve grades one model many times, so these get a short trial


@dataclass(frozen=True)
class Reading:
    game: Game | None = None  # None for anything but a Shut the Box environment
    illegal: str = "forfeit"
    transforms: tuple[Transform, ...] = ()  # from the inside out
    reward_scales: tuple[RewardScale, ...] = ()
    not_the_game: str = ""  # why a grade in `game` would not be one in this environment
    dense_reward: bool = False

    @property
    def normalises(self) -> bool:
        return any(isinstance(transform, Normalised) for transform in self.transforms)

    def checked_game(self) -> Game | None:
        if self.not_the_game:
            raise StbError(
                f"{self.not_the_game}, so an exact grade would be wrong there; "
                f"to grade in the plain game, pass that, such as game={self.game!r}"
            )
        return self.game

    def then(self, transform: Transform) -> Reading:
        return replace(self, transforms=(*self.transforms, transform))

    def apply(self, observations: Any, masks: Array) -> Any:
        for transform in self.transforms:
            observations = transform(observations, masks)
        return observations


def read_environment(env: Any, trial_steps: int = TRIAL_STEPS) -> Reading:
    """Refuses wrappers that change what a model sees or does, in a way that cannot be applied."""
    if layers.in_other_processes(env):
        return _one_game(_read_workers(env))
    inner = layers.inside(env)
    if "envs" in getattr(env, "__dict__", ()):
        share = max(trial_steps // len(inner), trial_steps // 20)
        return _one_game(
            [read_environment(one, share if at else trial_steps) for at, one in enumerate(inner)]
        )
    if not inner:
        return _read_game(env, trial_steps)
    reading = read_environment(inner[0], trial_steps)
    return _read_wrapper(env, reading, trial_steps) if reading.game else reading


def _read_game(env: Any, trial_steps: int) -> Reading:
    game, settings = getattr(env, "game", None), getattr(env, "settings", None)
    if not hasattr(env, "reset") or not isinstance(game, Game):
        return Reading()
    if not isinstance(settings, Settings):
        is_ours = layers.library_of(env) == "stb_env"  # PettingZoo's
        return Reading(
            game, not_the_game="" if is_ours else f"{type(env).__name__} has rules of its own"
        )
    reading = _cut(
        Reading(game, settings.illegal, dense_reward=settings.dense_reward),
        "max_episode_steps",
        getattr(env, "max_episode_steps", None),
    )
    if layers.library_of(env) == "stb_env":
        return reading

    def without_the_subclass() -> Any:
        plain = layers.twin(env)
        plain.__class__ = next(k for k in type(env).__mro__ if k.__module__.startswith("stb_env."))
        return plain

    return _tried(env, without_the_subclass, reading, None, trial_steps)


def _read_wrapper(env: Any, reading: Reading, trial_steps: int) -> Reading:
    name, library = type(env).__name__, layers.library_of(env)
    if (library, name) in (("stable_baselines3", "VecNormalize"), ("gymnasium", "NormalizeReward")):
        reading = replace(reading, reward_scales=(*reading.reward_scales, RewardScale(env)))
        return reading.then(Normalised(env)) if vars(env).get("norm_obs") else reading
    if (library, name) == ("gymnasium", "NormalizeObservation"):
        return reading.then(Normalised(env))
    if (library, name) == ("gymnasium", "TimeLimit"):
        return _cut(reading, name, env._max_episode_steps)
    if library == "stb_env" and hasattr(env, "transform_batch"):
        return reading.then(env.transform_batch)
    if hasattr(type(env), "observe"):  # PettingZoo
        if not all(
            getattr(type(env), m).__module__.startswith("pettingzoo.") for m in ("observe", "step")
        ):
            raise _refusal(name, "observations or actions, as far as can be told")
        return reading
    if (
        layers.only_watches(env)
        or (library, name) == ("stb_agents", "BoxVecEnv")
        or layers.inherits_play(env)
    ):
        return reading
    return _tried(
        env, lambda: layers.twin(layers.inside(env)[0]), reading, _function_of, trial_steps
    )


def _function_of(wrapper: Any) -> Transform | None:
    """Taken from a copy, which nothing steps."""
    wrapper = layers.twin(wrapper)
    if isinstance(wrapper, VectorObservationWrapper):
        if "wrapper" not in vars(wrapper):
            return Mapped(wrapper.observations, takes_batches=True)
        wrapper = vars(wrapper)["wrapper"]  # a single environment's, applied to each row
    if isinstance(wrapper, gymnasium.ObservationWrapper):
        return Mapped(wrapper.observation, takes_batches=False)
    return None


def _tried(
    env: Any,
    make_reference: Callable[[], Any],
    reading: Reading,
    find_function: Callable[[Any], Transform | None] | None,
    trial_steps: int,
) -> Reading:
    name, forgives = type(env).__name__, reading.illegal != "raise"
    trial_steps //= 20 if env in _passed else 1
    try:
        transform = find_function and find_function(env)
        found = try_out(layers.twin(env), make_reference(), transform, forgives, trial_steps)
    except Exception as error:  # a wrapper is anyone's code
        raise _refusal(
            name, f"observations, as far as can be told (a copy failed: {error!r})"
        ) from error
    if found.in_play:
        raise _refusal(name, found.in_play)
    if found.in_length:
        reading = replace(reading, not_the_game=f"{name} changes {found.in_length}")
    else:
        _passed.add(env)
    return reading.then(transform) if transform else reading


def _refusal(name: str, changes: str) -> StbError:
    return StbError(
        f"{name} changes {changes}, so an exact grade would be wrong; "
        "pass the game without it, and a function that applies it itself"
    )


def _cut(reading: Reading, name: str, limit: int | None) -> Reading:
    assert reading.game is not None
    rules = reading.game.rules
    longest = len(rules.tiles) * (1 + offers_dice_choice(rules))
    if reading.game.contest or (rules.out_of_box and rules.out_of_box_penalty == "reopen"):
        longest = _LONGER_THAN_MATTERS
    if limit is None or limit >= longest:
        return reading
    return replace(reading, not_the_game=f"{name} changes the length of episodes")


def _one_game(readings: list[Reading]) -> Reading:
    """The members of a vector environment have to agree."""
    first = readings[0] if readings else Reading()
    if first.game is None:
        return first
    trouble = next((reading.not_the_game for reading in readings if reading.not_the_game), "")
    if other := next(
        (r for r in readings if (r.game, r.illegal) != (first.game, first.illegal)), None
    ):
        both = (f"{r.game} with illegal={r.illegal!r}" for r in (first, other))
        return replace(first, not_the_game=f"the vector environment mixes {' and '.join(both)}")
    if any(reading.transforms for reading in readings) and len(readings) > 1:
        _compare_transforms(readings, engine_for(first.game))
    return replace(first, not_the_game=trouble)


def _compare_transforms(readings: list[Reading], engine: Engine) -> None:
    state = engine.new_state()
    play.start(engine.tables, engine.contest, state)
    observation, mask = engine.observe(state, 0)[None], engine.mask(state)[None] > 0
    first, *others = (reading.apply(observation.copy(), mask) for reading in readings)
    if all(data_equivalence(first, other, exact=True) for other in others):
        return
    if not all(reading.normalises for reading in readings):
        raise _refusal("the vector environment", "observations differently from member to member")
    warnings.warn(
        "each member of the vector environment has statistics of its own; using the first's",
        stacklevel=2,
    )


def _read_workers(env: Any) -> list[Reading]:
    call = env.call if isinstance(env, AsyncVectorEnv) else env.env_method
    # A worker dies of a call that fails, so only ours are asked.
    if env.closed or not (tag_of(env) or (hasattr(env, "has_attr") and env.has_attr("_visit"))):
        return []
    readings = [pickle.loads(answer) for answer in call("_visit", _read_in_worker)]
    for reading in readings:
        if isinstance(reading, Exception):
            raise reading
    return readings


def _read_in_worker(env: Any) -> bytes:
    try:
        return bytes(cloudpickle.dumps(read_environment(layers.outermost(env))))
    except Exception as error:
        return pickle.dumps(StbError(str(error)))
