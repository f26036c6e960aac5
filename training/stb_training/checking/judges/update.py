"""Looks for faults of the update in how a learner's behaviour changes during training."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from stb_training.checking.causes import CAUSES
from stb_training.checking.judges.choices import Steps
from stb_training.checking.probes.probe import Choice
from stb_training.checking.result import Finding

COURSE = "course of training"
_PARTS = 10
_LEAST_VISITS = 100  # in each part
_NEARLY_RANDOM = 0.6  # epsilon-greedy play repeats its last action this often at epsilon 0.55
_CLEARLY_GREEDIER = 0.2
_COLLAPSE = 0.3


def judge_course(runs: Sequence[tuple[Steps, Sequence[Choice]]]) -> Finding:
    """Judges the runs of the policy probe. A fault must show in each of the last two."""
    findings = [_judge_run(*run) for run in runs[-2:]]
    if findings[-1].verdict == "fail" and (len(runs) == 1 or findings[0].verdict != "fail"):
        return Finding("unclear", f"in one run, {findings[-1].message}")
    return findings[-1]


def _judge_run(steps: Steps, choices: Sequence[Choice]) -> Finding:
    shares = []
    repeats = []
    for part in range(_PARTS):
        stretch = steps.part(part / _PARTS, (part + 1) / _PARTS)
        visits = [stretch.were_better(choice) for choice in choices]
        if sum(map(len, visits)) < _LEAST_VISITS:
            return Finding("skipped", "the run was too short for it, at under about 20,000 steps")
        shares.append(np.concatenate(visits).mean())
        repeats.append(np.concatenate([each[1:] == each[:-1] for each in visits]).mean())
    last_share = np.mean(shares[-2:])
    last_repeats = np.mean(repeats[-2:])
    if last_repeats < min(_NEARLY_RANDOM, max(repeats[:5]) - _CLEARLY_GREEDIER):
        cause = "exploration grows"
        seen = (
            f"the learner repeats its last action in a state {max(repeats[:5]):.0%} of the time "
            f"early on, and {last_repeats:.0%} at the end"
        )
    elif last_share < max(shares) - _COLLAPSE:
        cause = "unstable"
        seen = f"the better move's share reaches {max(shares):.2f}, and falls to {last_share:.2f}"
    else:
        return Finding("pass", "the learner does not get worse, or more random, as it trains")
    return Finding("fail", f"{seen}, as when {CAUSES[cause].when}", cause)
