"""A batch of games that restart as they end: what every learner here plays on."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np
from gymnasium.vector import VectorEnv

from stb_agents._common.observations import Observations, take
from stb_env import ShutTheBoxVectorEnv
from stb_env._support.types import Array

Info = dict[str, Any]
Last = tuple[Observations, Array, Array, Array, Info]
"""What `step` returned, before any game restarted."""


class Cut(NamedTuple):
    """The games that a time limit stopped, as they stood. Their future still has a value."""

    rows: Array
    observations: Observations
    masks: Array


class Step(NamedTuple):
    """Observations and masks are those of the next decision, in a new game where one is done."""

    observations: Observations
    masks: Array
    rewards: Array
    dones: Array
    cut: Cut | None = None


def masks_of(info: dict[str, Array]) -> Array:
    return info["action_mask"].astype(np.bool_)


def step_and_restart(envs: VectorEnv[Any, Any, Any], actions: Any) -> tuple[Step, Last]:
    """Needs autoreset disabled. The quick way would pass by a wrapper's or a subclass's `step`."""
    quick = getattr(envs, "step_and_restart", None)
    if quick and type(envs.unwrapped) is ShutTheBoxVectorEnv:
        last, observations, masks = quick(actions)
        return _step_of(last, observations, masks), last
    return step_and_reset(envs, actions)[:2]


def step_and_reset(envs: VectorEnv[Any, Any, Any], actions: Any) -> tuple[Step, Last, Info]:
    """The same by Gymnasium's calls alone, which also give the restarts' info."""
    last = observations, _, terminated, truncated, info = envs.step(actions)
    dones, masks = terminated | truncated, masks_of(info)
    if dones.any():
        observations, info = envs.reset(options={"reset_mask": dones.copy()})
        masks[dones] = info["action_mask"][dones]
    return _step_of(last, observations, masks), last, info


def _step_of(last: Last, observations: Observations, masks: Array) -> Step:
    final, rewards, terminated, truncated, info = last
    cut = None
    if np.count_nonzero(truncated):
        # A game that runs into its own cap has paid its result, and offers only the pass.
        final_masks = masks_of(info)
        rows = np.flatnonzero(truncated & ~terminated & final_masks[:, 1:].any(axis=1))
        cut = Cut(rows, take(final, rows), final_masks[rows]) if len(rows) else None
    return Step(observations, masks, rewards, terminated | truncated, cut)


def spawn_seeds(seed: int, count: int) -> list[int]:
    """With `seed + rank`, runs 0 and 1 would share nearly all their dice."""
    return list(np.random.SeedSequence(seed).generate_state(count, np.uint64).tolist())


def random_legal(generator: np.random.Generator, masks: Array) -> Array:
    """One legal action a row, uniformly."""
    _, actions = np.nonzero(masks)
    counts = np.count_nonzero(masks, axis=1)
    return np.asarray(actions[counts.cumsum() - counts + generator.integers(counts)])
