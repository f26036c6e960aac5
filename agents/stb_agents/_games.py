"""A batch of games that restart as they end: what every learner here plays on."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from stb_env._envs.batch import Batch, Outputs
from stb_env._support.types import Array

SELF_PLAY = "self"


class Step(NamedTuple):
    """Observations and masks are those of the next decision, in a new game where one ended."""

    observations: Array
    masks: Array
    rewards: Array
    dones: Array


def masks_of(outputs: Outputs) -> Array:
    return outputs.info["action_mask"].view(np.bool_)


def step_and_restart(batch: Batch, actions: Any) -> tuple[Step, Outputs, Outputs]:
    """Also gives the full outputs before and after the restarts."""
    last = batch.step(actions, restart=False)
    dones = last.terminated | last.truncated
    fresh = batch.reset(rows=np.flatnonzero(dones)) if dones.any() else last
    return Step(fresh.observations, masks_of(fresh), last.rewards, dones), last, fresh


def spawn_seeds(seed: int, count: int) -> list[int]:
    """With `seed + rank`, runs 0 and 1 would share nearly all their dice."""
    return list(np.random.SeedSequence(seed).generate_state(count, np.uint64).tolist())


def random_legal(generator: np.random.Generator, masks: Array) -> Array:
    """One legal action a row, uniformly."""
    _, actions = np.nonzero(masks)
    counts = np.count_nonzero(masks, axis=1)
    return np.asarray(actions[counts.cumsum() - counts + generator.integers(counts)])
