"""Walks the wrappers and vector environments of Gymnasium, SB3 and PettingZoo, and copies them."""

from __future__ import annotations

import copy
import re
from dataclasses import replace
from typing import Any, TypeAlias

import gymnasium
from gymnasium.vector import VectorObservationWrapper, VectorWrapper

from stb_env.game.games import DEFAULT_ID, ask_workers, in_other_processes
from stb_env.policies.fixed import RandomPolicy
from stb_env.stepping.opponents import Opponents
from stb_env.stepping.settings import Configured, Settings

Layer: TypeAlias = Any
"""An environment or a wrapper of any of those libraries, which share no base class."""

# Exactly these classes change nothing, or only rescale rewards by statistics that we read. A copy
# leaves them out, since they may hold files and windows. Their subclasses are tested.
_PASSIVE = {
    "gymnasium": {
        *("Autoreset", "DictInfoToList", "HumanRendering", "NormalizeReward", "OrderEnforcing"),
        *("PassiveEnvChecker", "RecordEpisodeStatistics", "RecordVideo", "RenderCollection"),
    },
    "stable_baselines3": {"Monitor", "VecCheckNan", "VecMonitor", "VecVideoRecorder"},
    "stb_env": {"ExactRegret", "VectorExactRegret"},
}
# These do exactly what `setup` expects of them.
_KNOWN = {
    "gymnasium": {"NormalizeObservation", "TimeLimit", "SyncVectorEnv", "AsyncVectorEnv"},
    "stable_baselines3": {"VecNormalize", "DummyVecEnv", "SubprocVecEnv"},
}
_PLAY = ("step", "reset", "action_masks", "step_wait")
# In another process a class shows only its name. These need nothing else to be known about them.
_KNOWN_BY_NAME = {"TimeLimit", "BinaryActions", "ContinuousActions", "ShutTheBoxEnv"}.union(
    *_PASSIVE.values()
) - {"NormalizeReward"}


def library_of(layer: Layer) -> str:
    return type(layer).__module__.partition(".")[0]


def _is_in(classes: dict[str, set[str]], layer: Layer) -> bool:
    return type(layer).__name__ in classes.get(library_of(layer), ())


def _is_passive(layer: Layer) -> bool:
    """Any class may say so with `only_watches = True`. Its subclasses do not inherit that."""
    return _is_in(_PASSIVE, layer) or vars(type(layer)).get("only_watches", False)


def normalises(layer: Layer) -> bool:
    """Whether it is a stock `NormalizeObservation`, or a `VecNormalize` that does that."""
    return _is_in(_KNOWN, layer) and "obs_rms" in vars(layer) and vars(layer).get("norm_obs", True)


def scales_rewards(layer: Layer) -> bool:
    stock = {"gymnasium": {"NormalizeReward"}, "stable_baselines3": {"VecNormalize"}}
    return _is_in(stock, layer)


def maps_observations(layer: Layer) -> bool:
    return isinstance(layer, VectorObservationWrapper | gymnasium.ObservationWrapper)


def maps_batches(layer: Layer) -> bool:
    """Whether it is one of this package's wrappers of observations."""
    return library_of(layer) == "stb_env" and hasattr(type(layer), "transform_batch")


def is_trusted(layer: Layer) -> bool:
    """Whether its effect is known without a trial."""
    if vars(layer).keys() & _PLAY:  # a method was replaced on the instance
        return False
    if (
        library_of(layer) in ("stb_env", "stb_agents")
        or _is_passive(layer)
        or _is_in(_KNOWN, layer)
    ):
        return True
    if hasattr(type(layer), "observe"):
        methods = type(layer).observe, type(layer).step
        return all(method.__module__.startswith("pettingzoo.") for method in methods)
    return any(  # a wrapper that only adds methods, and may hold what cannot be copied
        all(getattr(type(layer), name, None) is getattr(base, name, None) for name in _PLAY)
        for base in (gymnasium.Wrapper, VectorWrapper)
    )


def stack_of(layer: Layer) -> list[Layer]:
    """Returns the wrappers from the outside in, and last the game or vector that they wrap."""
    own = getattr(layer, "__dict__", {})  # wrappers forward other attributes
    for name in ("venv", "vector_env", "env"):
        if hasattr(own.get(name), "reset"):
            return [layer, *stack_of(own[name])]
    return [layer]


def inside(layer: Layer) -> list[Layer]:
    """Returns what a wrapper wraps, or the members of a vector environment."""
    return stack_of(layer)[1:2] or list(getattr(layer, "__dict__", {}).get("envs", ()))


def unknown_in_workers(vector: Layer) -> list[str]:
    """Returns the names of the classes in other processes whose effect cannot be read from here."""
    # Gymnasium prints a stack as <Monitor<OrderEnforcing<ShutTheBoxEnv<ShutTheBox-v0>>>>.
    printed = " ".join(ask_workers(vector, "__str__", call=True))
    return sorted(set(re.findall(r"<(\w+)(?=[< ])", printed)) - _KNOWN_BY_NAME)


def wrapper_names(env: Layer) -> tuple[list[str], list[str]]:
    """Returns the wrappers that change observations, and those that may change rewards.

    This package's models save both lists, so that a wrapper that is left out later is missed.
    """
    observations: list[str] = []
    rewards: list[str] = []
    while env is not None:
        name = type(env).__name__
        if normalises(env) or maps_observations(env) or maps_batches(env):
            observations.append(name)
        elif not is_trusted(env):
            rewards.append(name)
        if scales_rewards(env) and vars(env).get("norm_reward", True):
            rewards.append(name)
        if in_other_processes(env):
            rewards += unknown_in_workers(env)
        env = next(iter(inside(env)), None)
    return observations, rewards


def copy_for_testing(layer: Layer, copies: dict[int, object] | None = None) -> Layer:
    """Returns a copy with no window, log or video, frozen statistics, and random opponents."""
    copies = {} if copies is None else copies
    inner = [copy_for_testing(one, copies) for one in inside(layer)]
    if isinstance(settings := vars(layer).get("settings"), Settings):
        copies[id(settings)] = _for_testing(settings)
    is_left_out = _is_passive(layer) and is_trusted(layer)
    copies[id(layer)] = copied = inner[0] if is_left_out else _deep_copy(layer, copies)
    if vars(copied).get("render_mode"):
        copied.render_mode = None
    if not is_left_out and _is_in(_KNOWN, copied):
        frozen = {"training": False, "norm_reward": False, "_update_running_mean": False}
        vars(copied).update({name: frozen[name] for name in frozen.keys() & vars(copied).keys()})
        if "_max_episode_steps" in vars(copied):
            copied._max_episode_steps = 2**62  # `setup` deals with time limits
    return copied


def is_single_env(layer: Layer) -> bool:
    return isinstance(layer, Configured) and isinstance(layer, gymnasium.Env)


def single_env(settings: Settings) -> Layer:
    """Made through the registry, since the environment imports this package for its opponents."""
    return gymnasium.make(DEFAULT_ID, game=settings).unwrapped


def plain_copy(core: Layer) -> Layer:
    """Returns what a trial compares the layers around `core` with."""
    if is_single_env(core):  # perhaps a subclass, which is then on trial too
        return single_env(_for_testing(core.settings))
    return copy_for_testing(core)


def _for_testing(settings: Settings) -> Settings:
    engine = settings.engine
    quick = settings.opponents and Opponents("random", [RandomPolicy(engine.game)], engine)
    return replace(settings, opponents=quick, render_mode=None, warns_of_forfeits=False)


def _deep_copy(layer: Layer, copies: dict[int, object]) -> Layer:
    if (members := vars(layer).get("class_attributes")) is None:
        return copy.deepcopy(layer, copies)
    # `deepcopy` cannot copy an SB3 wrapper: it looks up `__setstate__` on the empty copy, which
    # recurses for ever. These lines are its other steps.
    copies[id(members)] = members
    copied = copies[id(layer)] = object.__new__(type(layer))
    vars(copied).update(copy.deepcopy(vars(layer), copies))
    return copied
