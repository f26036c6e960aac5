"""Turns an algorithm class of stable-baselines3 into a command that trains it."""

from __future__ import annotations

import inspect
from collections.abc import Mapping
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from stb_env.errors import StbError
from stb_training.checking.command_env import ENV_ID
from stb_training.learners.process import python_command

if TYPE_CHECKING:
    from stable_baselines3.common.base_class import BaseAlgorithm


def is_sb3_class(algorithm: object) -> bool:
    bases = algorithm.__mro__ if isinstance(algorithm, type) else ()
    return any(base.__module__ == "stable_baselines3.common.base_class" for base in bases)


def sb3_command(algorithm: type, settings: Mapping[str, object], folder: Path) -> list[str]:
    """`settings` are the class's arguments, and `n_envs`."""
    try:
        _build(algorithm, settings, ENV_ID)
    except (TypeError, ValueError, AssertionError) as error:
        raise StbError(f"{algorithm.__name__} cannot be built for the probes: {error}") from error
    words = ["{env}", "{steps}", "{seed}"]
    if "gamma" in inspect.signature(algorithm).parameters or _takes_any_keyword(algorithm):
        words.append("{gamma}")
    return python_command(partial(_train, algorithm, settings), folder) + words


def _takes_any_keyword(algorithm: type) -> bool:
    return inspect.getfullargspec(algorithm).varkw is not None


def _build(algorithm: Any, settings: Mapping[str, Any], env_id: str) -> BaseAlgorithm:
    from stable_baselines3.common.env_util import make_vec_env

    policy = next((name for name in algorithm.policy_aliases if name.startswith("Mlp")), None)
    arguments = {"policy": policy, "device": "cpu", **settings}
    env = make_vec_env(env_id, arguments.pop("n_envs", 1), seed=settings.get("seed", 0))
    model: BaseAlgorithm = algorithm(env=env, **arguments)
    return model


def _train(
    algorithm: type, settings: Mapping[str, object], env_id: str, steps: str, seed: str, *gamma: str
) -> None:
    given = {"seed": int(seed)} | ({"gamma": float(gamma[0])} if gamma else {})
    _build(algorithm, {**settings, **given}, env_id).learn(int(steps))
