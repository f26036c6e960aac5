"""A batch of games that restart as they end: what every learner here plays on."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np
from gymnasium.vector import VectorEnv

from stb_agents._common.observations import Observations, take
from stb_env._support.types import Array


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


def step_and_restart(
    envs: VectorEnv[Any, Any, Any], actions: Any
) -> tuple[Step, tuple[Any, ...], dict[str, Any]]:
    """Needs autoreset disabled. Also gives what `step` returned, and the restarts' info."""
    last = observations, rewards, terminated, truncated, info = envs.step(actions)
    dones, masks = terminated | truncated, masks_of(info)
    cut = None
    if truncated.any():
        # A game that runs into its own cap has paid its result, and offers only the pass.
        rows = np.flatnonzero(truncated & ~terminated & masks[:, 1:].any(axis=1))
        cut = Cut(rows, take(observations, rows), masks[rows]) if len(rows) else None
    if dones.any():
        observations, info = envs.reset(options={"reset_mask": dones.copy()})
        masks[dones] = info["action_mask"][dones]
    return Step(observations, masks, rewards, dones, cut), last, info


def spawn_seeds(seed: int, count: int) -> list[int]:
    """With `seed + rank`, runs 0 and 1 would share nearly all their dice."""
    return list(np.random.SeedSequence(seed).generate_state(count, np.uint64).tolist())


def random_legal(generator: np.random.Generator, masks: Array) -> Array:
    """One legal action a row, uniformly."""
    _, actions = np.nonzero(masks)
    counts = np.count_nonzero(masks, axis=1)
    return np.asarray(actions[counts.cumsum() - counts + generator.integers(counts)])
