"""Judges the policy that a function returns: its masks, its batches and the size of an update."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress

import numpy as np

from stb_training.checking.judges.probe_run import Trial
from stb_training.checking.result import Finding, failure

_REPEATS = 8
_ROUNDING = 1e-3
_FAR_PAST_THE_CLIP = 4  # times the clip range; momentum takes a correct PPO well past it too


def ignored_mask(trial: Trial) -> Finding | None:
    illegal = (trial.probabilities() * ~trial.masks).sum(axis=1)
    if trial.recorder.masked_out or illegal.max() <= 0.5:
        return None
    message = "the learner keeps to the mask in training, but the policy that it returns does not"
    return Finding("fail", message, ("no mask in the returned policy",))


def judge_logits(trial: Trial, is_last: bool) -> Finding:
    """Shown no mask, a policy that was updated under its mask cannot know the legal move."""
    if trial.recorder.masked_out:
        return Finding("skipped", "the learner does not use action masks")
    knows = _knows_the_legal_move(trial)
    if knows is None:
        return Finding("skipped", "the policy does not follow the mask that it is given")
    if not knows:
        return Finding("pass", "forced moves left no trace in the unmasked policy")
    seen = "shown no mask, the policy picks the one legal move in every state"
    return failure(seen, "no mask in the update") if is_last else Finding("unclear", seen)


def _knows_the_legal_move(trial: Trial) -> bool | None:
    with suppress(Exception):  # no policy has to answer for masks that no game gives
        if not (trial.probabilities(~trial.masks) * trial.masks)[:-1].max() > 0.5:
            return bool(trial.probabilities(np.ones_like(trial.masks))[trial.masks].min() > 0.5)
    return None


def judge_batches(trial: Trial) -> Finding:
    """Asks about each state twice: beside the other states, and beside copies of itself."""
    states = np.arange(len(trial.probe.states))
    repeated = np.array([trial.outputs(np.tile(states, _REPEATS)) for _ in range(_REPEATS)])
    is_steady = (np.ptp(repeated, axis=0) == 0).all(axis=0)  # sampled outputs prove nothing
    if not is_steady.any():
        return Finding("skipped", "the policy's outputs are random")
    alone = np.array([trial.outputs(np.full((_REPEATS**2), state)) for state in states])
    # A policy that samples can look steady, so the difference must show in every copy.
    gaps = np.abs(alone - repeated[0, states, None]).min(axis=1)
    gap = gaps[:, is_steady].max()
    if gap <= _ROUNDING * max(1, np.abs(alone).max()):
        return Finding("pass", "a state's outputs are the same in any batch")
    seen = f"a state's outputs change by {gap:.2g} with the rest of the batch"
    return failure(seen, "depends on the batch")


def judge_clipping(trials: Sequence[Trial], clip_range: float) -> Finding:
    """Judges runs of one rollout each, by the probability ratio of the better moves."""
    ratios = []
    for trial in trials:
        visits = [trial.history.were_better(choice) for choice in trial.probe.choices]
        after = trial.returned_preference().shares
        if not all(map(len, visits)) or np.isin(after, (0, 1)).all():
            return Finding("skipped", "one update of a stochastic policy could not be observed")
        ratios.append(after.mean() / max(np.concatenate(visits).mean(), 0.5))
    seen = f"the first update multiplies the better move's probability by {min(ratios):.2f}"
    if min(ratios) <= 1 + _FAR_PAST_THE_CLIP * clip_range:
        return Finding("pass", seen)
    return failure(f"{seen} at clip_range={clip_range}", "no clipping")
