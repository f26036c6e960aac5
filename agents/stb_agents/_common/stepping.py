"""A batch of games that restart as they end: what every learner here plays on."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np
from gymnasium.vector import VectorEnv

from stb_agents._common.observations import Observations, take
from stb_env import ShutTheBoxVectorEnv
from stb_env._support.types import Array

Info = dict[str, Any]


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


class Outcome(NamedTuple):
    """As `ShutTheBoxVectorEnv.step_and_restart` returns it."""

    observations: Observations
    rewards: Array
    terminated: Array
    truncated: Array
    info: Info
    final_observations: Observations
    final_masks: Array


def masks_of(info: dict[str, Array]) -> Array:
    return info["action_mask"].astype(np.bool_)


def step_and_restart(envs: VectorEnv[Any, Any, Any], actions: Any) -> tuple[Step, Outcome]:
    """Needs autoreset disabled. The quick way would pass by a wrapper's or a subclass's `step`."""
    quick = getattr(envs, "step_and_restart", None)
    if quick and type(envs.unwrapped) is ShutTheBoxVectorEnv:
        outcome = Outcome._make(quick(actions))
        return _step_of(outcome, outcome.info["action_mask"].view(np.bool_)), outcome
    return step_and_reset(envs, actions)[:2]


def step_and_reset(envs: VectorEnv[Any, Any, Any], actions: Any) -> tuple[Step, Outcome, Info]:
    """The same by Gymnasium's calls alone, which also give the restarts' info."""
    observations, rewards, terminated, truncated, info = envs.step(actions)
    dones, masks, fresh = terminated | truncated, masks_of(info), info
    rows = np.flatnonzero(dones)
    final = take(observations, rows), masks.take(rows, 0)
    if len(rows):
        observations, fresh = envs.reset(options={"reset_mask": dones})
        masks[rows] = fresh["action_mask"].take(rows, 0)
    outcome = Outcome(observations, rewards, terminated, truncated, info, *final)
    return _step_of(outcome, masks), outcome, fresh


def _step_of(outcome: Outcome, masks: Array) -> Step:
    observations, rewards, terminated, truncated, _, final, final_masks = outcome
    dones, cut = terminated | truncated, None
    if np.count_nonzero(truncated):
        # A game that runs into its own cap has paid its result, and offers only the pass.
        is_cut = ~terminated[dones] & final_masks[:, 1:].any(axis=1)
        if is_cut.any():
            cut = Cut(np.flatnonzero(dones)[is_cut], take(final, is_cut), final_masks[is_cut] != 0)
    return Step(observations, masks, rewards, dones, cut)


def spawn_seeds(seed: int, count: int) -> list[int]:
    """With `seed + rank`, runs 0 and 1 would share nearly all their dice."""
    return list(np.random.SeedSequence(seed).generate_state(count, np.uint64).tolist())


def random_legal(generator: np.random.Generator, masks: Array) -> Array:
    """One legal action a row, uniformly."""
    _, actions = np.nonzero(masks)
    counts = np.count_nonzero(masks, axis=1)
    return np.asarray(actions[counts.cumsum() - counts + generator.integers(counts)])
