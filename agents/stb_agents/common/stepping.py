"""Steps a Gymnasium vector environment whose autoreset is disabled, and resets finished episodes.

Every learner collects its experience in this way. Each step ends at the next decision, and reports
the final state of truncated episodes separately, so that the learner can bootstrap from it.
"""

from typing import Any, NamedTuple, Self

import numpy as np
from gymnasium.vector import VectorEnv

from stb_agents.common.batches import Observations, take
from stb_env import ShutTheBoxVectorEnv
from stb_env.utils.types import Array
from stb_env.utils.types import Info as Info

Envs = VectorEnv[Any, Array, Array]  # a wrapper may change the type of the observations


class Truncated(NamedTuple):
    """The environments whose episode was truncated, with their final observations and masks."""

    rows: Array
    observations: Observations
    masks: Array

    def unfinished(self) -> Self | None:
        """Leaves out the games that reached the rules' own cap on their length.

        They are truncated too, but have given their final reward and must not be bootstrapped.
        Their masks allow only action 0, the pass.
        """
        kept = np.asarray(self.masks[:, 1:].any(axis=1))
        if not kept.any():
            return None
        return type(self)(self.rows[kept], take(self.observations, kept), self.masks[kept])


class Step(NamedTuple):
    """One step of all environments. Where `dones` is set, the observation starts a new episode."""

    observations: Observations
    masks: Array
    rewards: Array
    dones: Array
    truncated: Truncated | None = None


class RawStep(NamedTuple):
    """The values that `ShutTheBoxVectorEnv.step_and_restart` returns."""

    observations: Observations
    rewards: Array
    terminated: Array
    truncated: Array
    info: Info
    final_observations: Observations
    final_masks: Array


def step_and_restart(envs: Envs, actions: Array) -> tuple[Step, RawStep]:
    """Steps and resets. It uses the fast path unless that would bypass a user's `step` method."""
    if hasattr(envs, "step_and_restart") and type(envs.unwrapped) is ShutTheBoxVectorEnv:
        raw = RawStep._make(envs.step_and_restart(actions))
        return _as_step(raw, raw.info["action_mask"].view(np.bool_)), raw
    return step_and_reset(envs, actions)[:2]


def step_and_reset(envs: Envs, actions: Array) -> tuple[Step, RawStep, Info]:
    """Steps and resets through Gymnasium's API alone. It also returns the info of the reset."""
    observations, rewards, terminated, truncated, info = envs.step(actions)
    dones = terminated | truncated
    rows = np.flatnonzero(dones)
    masks = info["action_mask"].astype(np.bool_)
    final = take(observations, rows), masks[rows]
    reset_info = info
    if len(rows):
        observations, reset_info = envs.reset(options={"reset_mask": dones})
        masks[rows] = reset_info["action_mask"][rows]
    raw = RawStep(observations, rewards, terminated, truncated, info, *final)
    return _as_step(raw, masks), raw, reset_info


def _as_step(raw: RawStep, masks: Array) -> Step:
    dones = raw.terminated | raw.truncated
    step = Step(raw.observations, masks, raw.rewards, dones)
    if np.count_nonzero(raw.truncated):
        timed_out = ~raw.terminated[dones]
        final = take(raw.final_observations, timed_out), raw.final_masks[timed_out] != 0
        truncated = Truncated(np.flatnonzero(dones)[timed_out], *final)
        return step._replace(truncated=truncated.unfinished())
    return step


def spawn_seeds(seed: int, count: int) -> list[int]:
    """Returns independent seeds. With SB3's `seed + i`, runs 0 and 1 would share most dice."""
    return list(np.random.SeedSequence(seed).generate_state(count, np.uint64).tolist())


def random_legal(generator: np.random.Generator, masks: Array) -> Array:
    """Draws one legal action for each row, uniformly."""
    _, actions = np.nonzero(masks)
    counts = np.count_nonzero(masks, axis=1)
    return np.asarray(actions[counts.cumsum() - counts + generator.integers(counts)])
