"""Walks the wrappers and vector environments of Gymnasium, SB3 and PettingZoo, and copies them."""

from __future__ import annotations

import copy
import gc
from dataclasses import replace
from typing import Any

import gymnasium
from gymnasium.vector import AsyncVectorEnv, VectorRewardWrapper, VectorWrapper

from stb_env._envs.opponents import Opponents
from stb_env._envs.settings import Settings
from stb_env._policies.fixed import RandomPolicy

# Exactly these classes only watch, or change rewards. Others, subclasses too, are tried out.
_ONLY_WATCH = {
    "gymnasium": {
        *("Autoreset", "ClipReward", "DictInfoToList", "HumanRendering", "NormalizeReward"),
        *("OrderEnforcing", "PassiveEnvChecker", "RecordEpisodeStatistics", "RecordVideo"),
        *("RenderCollection", "TransformReward"),
    },
    "stable_baselines3": {"Monitor", "VecCheckNan", "VecMonitor", "VecVideoRecorder"},
    "stb_env": {"ExactRegret", "VectorExactRegret"},
    "stb_training": {"CountSteps", "VectorCountSteps"},
}
_PLAY = ("step", "reset", "action_masks")


def library_of(thing: Any) -> str:
    return type(thing).__module__.partition(".")[0]


def only_watches(layer: Any) -> bool:
    return type(layer).__name__ in _ONLY_WATCH.get(library_of(layer), ())


def inherits_play(layer: Any) -> bool:
    """Whether it steps, resets and masks as a plain wrapper, or one of rewards, does."""
    plain = (gymnasium.Wrapper, gymnasium.RewardWrapper, VectorWrapper, VectorRewardWrapper)
    return not vars(layer).keys() & _PLAY and any(
        all(getattr(type(layer), name, None) is getattr(base, name, None) for name in _PLAY)
        for base in plain
    )


def inside(layer: Any) -> list[Any]:
    """What a wrapper wraps, or the members of a vector environment; nothing for a game."""
    own = getattr(layer, "__dict__", {})  # wrappers forward other attributes
    for name in ("venv", "vector_env", "env"):
        if hasattr(own.get(name), "reset"):
            return [own[name]]
    return list(own.get("envs", ()))


def in_other_processes(layer: Any) -> bool:
    return isinstance(layer, AsyncVectorEnv) or "remotes" in getattr(layer, "__dict__", ())


def outermost(env: Any) -> Any:
    """In a worker process, whose owner can call only the methods of the game inside."""
    for wrapper in gc.get_objects():
        if issubclass(type(wrapper), gymnasium.Wrapper) and vars(wrapper).get("env") is env:
            return outermost(wrapper)
    return env


def twin(layer: Any, copies: dict[int, Any] | None = None) -> Any:
    """A copy to play with. It has no window, log or video, and opponents who need no solving."""
    copies = {} if copies is None else copies
    inner = [twin(one, copies) for one in inside(layer)]
    if in_other_processes(layer):
        raise TypeError("it wraps other processes")
    if isinstance(settings := vars(layer).get("settings"), Settings):
        engine = settings.engine
        quick = settings.opponents and Opponents("random", [RandomPolicy(engine.game)], engine)
        copies[id(settings)] = replace(settings, opponents=quick, render_mode=None)
    copies[id(layer)] = copied = inner[0] if only_watches(layer) else _deep_copy(layer, copies)
    if vars(copied).get("render_mode"):
        copied.render_mode = None
    return copied


def _deep_copy(layer: Any, copies: dict[int, Any]) -> Any:
    """SB3's wrappers hold their class's members, and forward the look-ups that `deepcopy` makes."""
    if (members := vars(layer).get("class_attributes")) is None:
        return copy.deepcopy(layer, copies)
    copies[id(members)] = members
    copies[id(layer)] = copied = object.__new__(type(layer))
    vars(copied).update(copy.deepcopy(vars(layer), copies))
    return copied
