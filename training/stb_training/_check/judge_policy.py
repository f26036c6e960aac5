"""Verdicts that need no values."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress

import numpy as np

from stb_env._support.types import Array
from stb_training._check.result import Finding
from stb_training._check.trial import Trial

PREFERS = 0.65  # a chance that shows a preference between two moves

# By probe, the bug that makes a learner prefer the worse move everywhere.
_CAUSES = {
    "policy": ("wrong sign", "has the loss or the advantage the wrong sign?"),
    "delayed reward": ("no credit", "later rewards do not reach the step that earned them"),
    "discounted choice": ("other discount", "the discount is not the gamma that was passed"),
}


def chance_of_best(trial: Trial, chances: Array) -> Array:
    """For each state with a choice."""
    best = np.nanargmax(trial.probe.values(trial.probe.gamma), axis=1)
    return np.asarray(chances[np.arange(len(best)), best][trial.masks.sum(axis=1) > 1])


def judge_choices(trials: Sequence[Trial], is_last: bool) -> Finding:
    """Fails only what every run shows, since a correct learner can start off wrong."""
    best = [chance_of_best(trial, trial.choices) for trial in trials]
    now = trials[-1]
    if not now.stage.masked_out and (now.chances() * ~now.masks).sum(axis=1).max() > 0.5:
        message = (
            "the learner keeps to the mask in training, but the policy that it returns does not"
        )
        return Finding("fail", message, "no mask in the returned policy")
    if best[-1].min() >= PREFERS:
        unmasked = ". The learner played masked-out actions" * (now.stage.masked_out > 0)
        least = f"{best[-1].min():.2f}"
        return Finding("pass", f"the better move has a chance of at least {least}{unmasked}")
    if is_last and now.spent_its_steps and np.max(best) <= 1 - PREFERS:
        cause, question = _CAUSES[now.probe.name]
        return Finding("fail", f"every run prefers the worse move everywhere: {question}", cause)
    return Finding("unclear", f"in one state the better move has a chance of {best[-1].min():.2f}")


def judge_logits(trials: Sequence[Trial], is_last: bool) -> Finding:
    """Shown no mask, a policy that was updated under its mask cannot know the legal move."""
    now = trials[-1]
    if now.stage.masked_out:
        return Finding("skipped", "the learner plays masked-out actions")
    knows = _knows_the_legal_move(now)
    if knows is None:
        return Finding("skipped", "the policy does not follow the mask that it is given")
    if not knows:
        return Finding("pass", "forced moves left no trace in the unmasked policy")
    message = (
        "shown no mask, the policy picks the one legal move in every state. Forced moves teach "
        "that only when the update recomputes the log-probabilities without the mask"
    )
    return Finding("fail", message, "no mask in the update") if is_last else Finding("unclear", "")


def _knows_the_legal_move(trial: Trial) -> bool | None:
    with suppress(Exception):  # no policy has to answer for masks that no game gives
        if not (trial.chances(~trial.masks) * trial.masks)[:-1].max() > 0.5:
            return bool(trial.chances(np.ones_like(trial.masks))[trial.masks].min() > 0.5)
    return None
