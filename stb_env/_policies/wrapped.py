"""Finds out what an environment's wrappers do to observations, so that no grade is silently off."""

from __future__ import annotations

import copy
import re
from collections.abc import Iterator
from typing import Any

import gymnasium
import numpy as np
from gymnasium import vector
from gymnasium.utils.env_checker import data_equivalence

from stb_env._game.games import base_env
from stb_env._game.tables import offers_dice_choice
from stb_env._policies.adapted import Transform
from stb_env._policies.sb3 import is_sb3_model
from stb_env._support.types import Array
from stb_env.errors import StbError

# By name, since most of these live in libraries that may not be installed.
_LEAVES_PLAY_ALONE = frozenset(
    {
        "ActionMasker",
        "Autoreset",
        "CountSteps",
        "DictInfoToList",
        "ExactRegret",
        "HumanRendering",
        "Monitor",
        "NormalizeReward",
        "OrderEnforcing",
        "PassiveEnvChecker",
        "RecordEpisodeStatistics",
        "RecordVideo",
        "RenderCollection",
        "VecCheckNan",
        "VecMonitor",
        "VecVideoRecorder",
        "VectorCountSteps",
        "VectorExactRegret",
    }
)
_LIBRARIES = ("gymnasium.", "stable_baselines3.", "sb3_contrib.", "stb_env.", "stb_training.")
_PROBE_STEPS = 200


def observation_transform(env: Any) -> Transform | None:
    """What this package's wrappers around `env` do to a batch. Refuses other changes."""
    own = []
    for wrapper in _wrappers(env):
        if type(wrapper).__module__.startswith("stb_env.") and hasattr(wrapper, "transform_batch"):
            own.append(wrapper.transform_batch)
        elif changes := _what_it_changes(wrapper):
            raise _refusal(type(wrapper).__name__, changes)
    if not own:
        return None

    def transform(observations: Any, masks: Array) -> Any:
        for apply in reversed(own):
            observations = apply(observations, masks)
        return observations

    return transform


def model_transform(policy: Any) -> Transform | None:
    """An SB3 model expects observations as the environment that it was trained on gave them."""
    return observation_transform(getattr(policy, "env", None)) if is_sb3_model(policy) else None


def _wrappers(env: Any) -> Iterator[Any]:
    """From the outside in."""
    while True:
        inner = vars(env).get("venv") if hasattr(env, "__dict__") else None
        if inner is None and isinstance(env, gymnasium.Wrapper | vector.VectorWrapper):
            inner = env.env
        elif inner is None and hasattr(env, "observe"):  # PettingZoo
            inner = vars(env).get("env")
        if inner is not None:
            yield env
            env = inner
        elif hasattr(env, "envs"):
            env = env.envs[0]
        else:
            _check_subprocesses(env)
            return


def _check_subprocesses(env: Any) -> None:
    """Only the names of the wrappers can be had from SB3's workers, and only while they run."""
    if hasattr(env, "remotes") and not env.closed:
        (chain,) = env.env_method("__str__", indices=0)
        for name in re.findall(r"<(\w+)(?=<\w+<|<\w+ instance)", chain):
            if name not in _LEAVES_PLAY_ALONE:
                raise _refusal(name, "observations, as far as can be told from another process")


def _refusal(name: str, changes: str) -> StbError:
    return StbError(
        f"the wrapper {name} changes {changes}, so an exact grade would be wrong; "
        "pass the game without it, and a function that applies it itself"
    )


def _what_it_changes(wrapper: Any) -> str | None:
    kind = type(wrapper)
    if kind.__module__.startswith(_LIBRARIES) and kind.__name__ in _LEAVES_PLAY_ALONE:
        return None
    if isinstance(wrapper, gymnasium.wrappers.TimeLimit):
        return "the length of episodes" if wrapper._max_episode_steps < _longest(wrapper) else None
    if hasattr(kind, "observe"):
        return None if kind.observe.__module__.startswith("pettingzoo.") else "observations"
    if kind.__name__ == "VecNormalize":
        return "observations" if wrapper.norm_obs else None
    if isinstance(wrapper, gymnasium.ActionWrapper | vector.VectorActionWrapper):
        return "actions"
    if isinstance(wrapper, gymnasium.RewardWrapper | vector.VectorRewardWrapper):
        return None
    if isinstance(wrapper, gymnasium.ObservationWrapper | vector.VectorObservationWrapper):
        return "observations"
    if not isinstance(wrapper, gymnasium.Wrapper):
        return "observations, as far as can be told"
    if kind.step is gymnasium.Wrapper.step and kind.reset is gymnasium.Wrapper.reset:
        return None
    return None if _plays_the_same(wrapper) else "observations or actions"


def _longest(env: Any) -> int:
    """The most steps of an episode or, where there is no such bound, more than matter."""
    game = base_env(env).game
    reopens = game.rules.out_of_box and game.rules.out_of_box_penalty == "reopen"
    if game.contest or reopens:
        return 1_000
    return len(game.rules.tiles) * (1 + offers_dice_choice(game.rules))


def _plays_the_same(wrapper: gymnasium.Wrapper[Any, Any, Any, Any]) -> bool:
    """Plays copies with and without the wrapper, side by side."""
    try:
        pair = copy.deepcopy(wrapper), copy.deepcopy(wrapper.env)
    except (TypeError, copy.Error):
        return False
    generator, ended = np.random.default_rng(0), True
    for step in range(_PROBE_STEPS):
        if ended:
            seen = [env.reset(seed=step)[0] for env in pair]
            ended = False
        else:
            inner = base_env(pair[1])
            unmasked = inner.settings.illegal == "forfeit" and generator.random() < 0.1
            action = int(generator.choice(np.flatnonzero(inner.action_masks() | unmasked)))
            results = [env.step(action) for env in pair]
            seen = [result[0] for result in results]
            ended = any(result[2] or result[3] for result in results)
        if not data_equivalence(seen[0], seen[1], exact=True):
            return False
    return True
