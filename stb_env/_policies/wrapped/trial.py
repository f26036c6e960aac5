"""Plays an environment beside the one that it should equal, to see what it really does."""

from __future__ import annotations

import copy
from typing import Any, NamedTuple

import gymnasium
import numpy as np
from gymnasium.vector import VectorEnv

from stb_env._policies.wrapped.transforms import Transform, stack, unstack
from stb_env._support.types import Array

TRIAL_STEPS = 2_000
_LEAST_CALLS = 40
_ILLEGAL_SHARE = 0.03


class Difference(NamedTuple):
    """In words; empty where there is none."""

    in_play: str = ""  # of what the model sees or does
    in_length: str = ""


class _Driver:
    """One way to step the three kinds of environment. Everything is a batch."""

    def __init__(self, env: Any) -> None:
        self._env, self._is_single = env, isinstance(env, gymnasium.Env)
        self._is_sb3 = hasattr(env, "step_wait") and not isinstance(env, VectorEnv)

    def reset(self, seed: int) -> None:
        if self._is_sb3:
            self._env.seed(seed)
            self._show(self._env.reset(), {})
        else:
            self._show(*self._env.reset(seed=seed))

    def step(self, actions: Array) -> Array:
        """Returns how each episode stands: 0 while it goes on."""
        if self._is_sb3:
            observations, _, ends, _ = self._env.step(actions)
            self._show(observations, {})
            return np.asarray(ends)
        observations, _, ended, cut, info = self._env.step(
            actions[0] if self._is_single else actions
        )
        self._show(observations, info)
        return np.atleast_1d(np.asarray(ended) + 2 * np.asarray(cut))

    def _show(self, observations: Any, info: Any) -> None:
        self.observations = copy.deepcopy(
            stack([observations]) if self._is_single else observations
        )
        # Libraries read masks from either place.
        masks = [info["action_mask"]] if "action_mask" in info else []
        if self._is_sb3:
            masks.append(self._env.env_method("action_masks"))
        elif self._is_single:
            masks.append(self._env.get_wrapper_attr("action_masks")())
        elif hasattr(self._env, "action_masks") and not masks:
            masks.append(self._env.action_masks())
        self.masks = [np.atleast_2d(np.asarray(mask, np.bool_)) for mask in masks]


def try_out(
    env: Any, reference: Any, transform: Transform | None, forgives: bool, steps: int
) -> Difference:
    """`transform` is what should turn the observations of `reference` into those of `env`.

    Illegal actions are tried too, where the game `forgives` them.
    """
    ours, theirs = _Driver(reference), _Driver(env)
    generator, in_length, ends = np.random.default_rng(0), "", np.ones(1)
    expected, seen, masks = [], [], []
    for call in range(max(_LEAST_CALLS, steps // getattr(env, "num_envs", 1))):
        # A vector is left to run until its slowest game might be cut, too.
        if call == 0 or (ends.any() and (len(ends) == 1 or call % _LEAST_CALLS == 0)):
            ours.reset(call), theirs.reset(call)  # type: ignore[func-returns-value]
            ends = np.zeros(len(ours.masks[0]))
        else:
            ends = ours.step(actions := _choose(generator, ours.masks[0], forgives))
            if (ends != (their_ends := theirs.step(actions))).any():
                if (their_ends == 0)[ends != their_ends].any():
                    return Difference("observations or actions")
                in_length, ends = "the length of episodes", np.ones(1)
                continue
        if not transform and not _equal(ours.observations, theirs.observations):
            return Difference("observations or actions")
        if not all(np.array_equal(mask, ours.masks[0]) for mask in theirs.masks):
            return Difference("the legal actions")
        if transform:
            expected += unstack(ours.observations)
            seen += unstack(theirs.observations)
            masks += list(ours.masks[0])
    # Backwards and all at once, so that only a function of each observation alone passes.
    if transform and not _equal(
        transform(stack(expected[::-1]), np.array(masks[::-1])), stack(seen[::-1])
    ):
        return Difference("observations by more than a function of each one")
    return Difference("", in_length)


def _choose(generator: np.random.Generator, masks: Array, forgives: bool) -> Array:
    """Mostly the last legal action, which shuts few tiles and so makes for long episodes."""
    kinds = generator.random((len(masks), 1))
    allowed = masks | (forgives & (kinds < _ILLEGAL_SHARE))
    liking = np.where(kinds < 0.3, generator.random(masks.shape), np.arange(masks.shape[1]))
    return np.asarray((allowed * (1 + liking)).argmax(axis=1))


def _equal(one: Any, other: Any) -> bool:
    if isinstance(one, dict) and isinstance(other, dict):
        return one.keys() == other.keys() and all(_equal(one[key], other[key]) for key in one)
    return np.array_equal(one, other)
