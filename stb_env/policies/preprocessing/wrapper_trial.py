"""The one test of wrappers: plays a copy of the stack beside the plain game, on the same dice.

A model's actions follow from its observations and masks. So if those, the rewards and the episodes'
ends are as expected at every step, the model plays in the stack as its policy does in the game.
"""

from __future__ import annotations

import copy
from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

import gymnasium
import numpy as np
from gymnasium.vector import VectorEnv

from stb_env.game.engine import engine_for
from stb_env.game.games import Game, base_env
from stb_env.policies.preprocessing.layers import Layer, single_env
from stb_env.policies.preprocessing.transforms import (
    Observations,
    Transform,
    agree,
    apply_all,
    flat,
    stack,
    unstack,
)
from stb_env.stepping.settings import Settings
from stb_env.utils.types import Array

TRIAL_STEPS = 2_000
_LEAST_CALLS = 40
_ILLEGAL_SHARE = 0.03


class Outcome(NamedTuple):
    """The first difference from the plain game, in words. A text is empty if there is none.

    Attributes:
        in_play: a difference in what the model sees or does.
        in_length: a difference in when episodes end.
        reward_scale: the factor on every reward, or None if they are changed in another way.
    """

    in_play: str = ""
    in_length: str = ""
    reward_scale: float | None = 1.0


class _Driver:
    """Steps a single, a Gymnasium vector or an SB3 environment. Everything is a batch."""

    def __init__(self, env: Layer, has_masks: bool = True) -> None:
        self._env = env
        self.has_masks = has_masks
        self._is_single = isinstance(env, gymnasium.Env)
        self._is_sb3 = hasattr(env, "step_wait") and not isinstance(env, VectorEnv)
        self.rewards: list[float] = []

    def reset(self, seed: int) -> None:
        if self._is_sb3:
            self._env.seed(seed)
            self._show(self._env.reset(), {})
        else:
            self._show(*self._env.reset(seed=seed))

    def step(self, actions: Array) -> Array:
        """Returns 0 for each episode that goes on, 1 if it terminated and 2 if it was truncated."""
        if self._is_sb3:
            observations, rewards, ends, _ = self._env.step(actions)
            info = {}
        else:
            action = actions[0] if self._is_single else actions
            observations, rewards, terminated, truncated, info = self._env.step(action)
            ends = np.asarray(terminated) + 2 * np.asarray(truncated)
        self._show(observations, info)
        self.rewards += np.ravel(rewards).tolist()
        return np.atleast_1d(ends)

    def _show(self, observations: Observations, info: dict[str, Array]) -> None:
        batch = stack([observations]) if self._is_single else observations
        self.observations = copy.deepcopy(batch)
        # Libraries read masks from either place.
        masks = [info["action_mask"]] if "action_mask" in info else []
        if not self.has_masks:
            masks = [np.ones((len(flat(batch)), 2))]
        elif self._is_sb3:
            masks.append(self._env.env_method("action_masks"))
        elif self._is_single:
            masks.append(self._env.get_wrapper_attr("action_masks")())
        elif hasattr(self._env, "action_masks") and not masks:
            masks.append(self._env.action_masks())
        self.masks = [np.atleast_2d(np.asarray(mask, np.bool_)) for mask in masks]


def try_out(env: Layer, plain: Layer, transforms: Sequence[Transform], steps: int) -> Outcome:
    """`transforms` should turn the observations of `plain` into those of `env`."""
    space = getattr(plain, "single_action_space", plain.action_space)
    has_masks = space == base_env(plain).settings.engine.action_space()  # a form has none
    ours, theirs = _Driver(plain, has_masks), _Driver(env, has_masks)
    forgives = base_env(plain).settings.illegal != "raise"  # then illegal actions are tried too
    generator = np.random.default_rng(0)
    in_length = ""
    ends = np.ones(1)
    expected, seen, masks = [], [], []
    for call in range(max(_LEAST_CALLS, steps // getattr(env, "num_envs", 1))):
        # A vector is left to run until its slowest game might be truncated, too.
        if call == 0 or (ends.any() and (len(ends) == 1 or call % _LEAST_CALLS == 0)):
            ours.reset(call)
            theirs.reset(call)
            ends = np.zeros(len(ours.masks[0]))
        else:
            actions = _choose(generator, ours.masks[0], forgives)
            if isinstance(space, gymnasium.spaces.Box):
                actions = generator.uniform(-1, 1, (len(ends), *space.shape)).astype(space.dtype)
            ends = ours.step(actions)
            if (ends != (their_ends := theirs.step(actions))).any():
                if (their_ends == 0)[ends != their_ends].any():
                    return Outcome(f"observations or actions (step {call} ends no episode)")
                in_length = "the length of episodes"
                ends = np.ones(1)
                continue
        if not transforms and not agree(ours.observations, theirs.observations):
            return Outcome(f"observations or actions (first in step {call} of a trial)")
        if not all(np.array_equal(mask, ours.masks[0]) for mask in theirs.masks):
            return Outcome(f"the legal actions (first in step {call} of a trial)")
        expected += unstack(ours.observations)
        seen += unstack(theirs.observations)
        masks += list(ours.masks[0])
    # Backwards and all at once, so that only a function of each observation alone passes.
    transformed = apply_all(transforms, stack(expected[::-1]), np.array(masks[::-1]))
    if not agree(transformed, stack(seen[::-1])):
        return Outcome("observations by more than a function of each one")
    return Outcome("", in_length, _factor(np.array(ours.rewards), np.array(theirs.rewards)))


def _factor(plain: Array, changed: Array) -> float | None:
    factor = float(plain @ changed / (plain @ plain)) if plain.any() else 1.0
    if np.array_equal(plain, changed):
        return 1.0
    return factor if factor > 0 and np.allclose(factor * plain, changed, rtol=1e-5) else None


def _choose(generator: np.random.Generator, masks: Array, forgives: bool) -> Array:
    """Mostly picks the last legal action, which shuts few tiles and so makes for long episodes."""
    kinds = generator.random((len(masks), 1))
    allowed = masks | (forgives & (kinds < _ILLEGAL_SHARE))
    liking = np.where(kinds < 0.3, generator.random(masks.shape), np.arange(masks.shape[1]))
    return np.asarray((allowed * (1 + liking)).argmax(axis=1))


def sample_decisions(game: Game, count: int) -> tuple[Array, Array]:
    """Returns the observations and masks of `count` steps of random play, in any seat."""
    observations, masks = _decisions(game, count)
    return observations.copy(), masks.copy()


@lru_cache(maxsize=8)
def _decisions(game: Game, count: int) -> tuple[Array, Array]:
    driver = _Driver(single_env(Settings(engine_for(game))))
    generator = np.random.default_rng(0)
    shown = []
    for step in range(count):
        if not step or driver.step(_choose(generator, driver.masks[0], False)).any():
            driver.reset(step)
        shown.append((driver.observations[0], driver.masks[0][0]))
    observations, masks = map(np.array, zip(*shown, strict=True))
    return observations, masks
