"""Judges a learner by its choices: at the end of a run, and in the course of it."""

from __future__ import annotations

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass

import numpy as np

from stb_env.utils.types import Array
from stb_training.checking.probes.choices import CHOICE_PROBES, CRITIC_USE, WHOLE_RETURNS
from stb_training.checking.probes.probe import Choice, History, Probe
from stb_training.checking.result import Finding, failure

COURSE = "course of training"

_LEAST_MARGIN = 0.1
_POLICY_MARGIN = 0.15
_STANDARD_ERRORS = 2.5
_PARTS = 10
_LEAST_VISITS = 100  # in each part
_NEARLY_RANDOM = 0.6  # epsilon-greedy play repeats its last action this often at epsilon 0.55
_CLEARLY_GREEDIER = 0.2
_COLLAPSE = 0.3


@dataclass(frozen=True)
class Preference:
    """How a learner chooses in each of a probe's choices.

    Attributes:
        shares: the probability of the better move.
        margins: how far from 0.5 a share must be to count as a preference.
    """

    shares: Array
    margins: Array | float = _POLICY_MARGIN

    @property
    def is_right(self) -> bool:
        return bool((self.shares >= 0.5 + self.margins).all())

    @property
    def is_wrong(self) -> bool:
        return bool((self.shares <= 0.5 - self.margins).all())

    @property
    def was_seen(self) -> bool:
        """Whether the learner met every choice often enough for a preference to show."""
        return bool(np.max(self.margins) < 0.5)


def preference(history: History, choices: Sequence[Choice]) -> Preference:
    """Returns the preference at the end of a run. Exploration only makes it weaker."""
    late = history.late()
    visits = [late.were_better(choice) for choice in choices]
    counts = np.array([max(len(each), 1) for each in visits])
    shares = np.array([each.mean() if len(each) else 0.5 for each in visits])
    return Preference(shares, np.maximum(_LEAST_MARGIN, _STANDARD_ERRORS * 0.5 / counts**0.5))


def judge_choices(
    probe: Probe, runs: Sequence[Preference], is_last: bool, passed: Collection[str]
) -> Finding:
    """Fails only what two runs in a row show, since a correct learner can start off wrong."""
    now = runs[-1]
    if now.is_right:
        message = f"the better move has a probability of {now.shares.min():.2f} or more"
        return Finding("pass", message)
    # The first two probes show how long the learner needs, so they get every run.
    is_settled = is_last or probe.name not in ("policy", "delayed reward")
    if is_settled and len(runs) > 1 and now.is_wrong and runs[-2].is_wrong:
        seen = f"run after run, the learner prefers the worse move ({1 - now.shares.mean():.2f})"
        first, *others = probe.causes
        return failure(seen, first, *(each for each in others if not _is_ruled_out(each, passed)))
    if not now.was_seen:
        return Finding("unclear", "the learner hardly met the states that count")
    shares = ", ".join(f"{share:.2f}" for share in now.shares)
    return Finding("unclear", f"in its states, the better move has probabilities of {shares}")


def _is_ruled_out(cause: str, passed: Collection[str]) -> bool:
    """Whether there are probes that are made for a cause, and all of them have passed."""
    made_for_it = {name for name, probe in CHOICE_PROBES.items() if probe.causes[:1] == (cause,)}
    return bool(made_for_it) and made_for_it <= set(passed)


def judge_time_limit(
    failed: Finding, preference_in: Callable[[Probe], Preference], knows_gamma: bool
) -> Finding:
    """Decides on a learner that lost "time limit". Only one with a critic can bootstrap there."""
    if preference_in(CHOICE_PROBES[CRITIC_USE]).is_right:
        return failed
    returns = preference_in(CHOICE_PROBES[WHOLE_RETURNS])
    if returns.is_right:
        return Finding(
            "skipped",
            "the learner was shown to use whole-episode returns, which do not bootstrap at a time "
            "limit. Without a critic, that is a property of the method",
        )
    if returns.is_wrong and knows_gamma:  # a low discount of its own would have the same effect
        return failed
    return Finding(
        "unclear",
        "the learner treats a time limit as the end. That is a bug if it has a critic, which the "
        "probes could not tell",
    )


def in_two_runs(findings: Sequence[Finding]) -> Finding:
    """Returns the last run's finding, except for a failure that the run before did not have."""
    now = findings[-1]
    if now.verdict == "fail" and (len(findings) == 1 or findings[-2].verdict != "fail"):
        return Finding("unclear", f"in one run, {now.message}")
    return now


def judge_course(history: History, choices: Sequence[Choice]) -> Finding:
    """Looks for faults of the update in one run of the probe "policy"."""
    shares = []
    repeats = []
    for part in range(_PARTS):
        stretch = history.part(part / _PARTS, (part + 1) / _PARTS)
        visits = [stretch.were_better(choice) for choice in choices]
        if sum(map(len, visits)) < _LEAST_VISITS:
            return Finding("skipped", "the run was too short for it, at under about 20,000 steps")
        shares.append(np.concatenate(visits).mean())
        repeats.append(np.concatenate([each[1:] == each[:-1] for each in visits]).mean())
    last_share = np.mean(shares[-2:])
    last_repeats = np.mean(repeats[-2:])
    if last_repeats < min(_NEARLY_RANDOM, max(repeats[:5]) - _CLEARLY_GREEDIER):
        seen = (
            f"the learner repeats its last action in a state {max(repeats[:5]):.0%} of the time "
            f"early on, and {last_repeats:.0%} at the end"
        )
        return failure(seen, "exploration grows")
    if last_share < max(shares) - _COLLAPSE:
        seen = f"the better move's share reaches {max(shares):.2f}, and falls to {last_share:.2f}"
        return failure(seen, "unstable")
    return Finding("pass", "the learner does not get worse, or more random, as it trains")


def without_baseline(history: History, choices: Sequence[Choice]) -> History:
    """Leaves out the end of a run if it turns at once from learnt choices to coin flips."""
    visits = np.flatnonzero(np.isin(history.states, [choice.state for choice in choices]))
    visits = visits[len(visits) // 4 :]
    if len(visits) < 4 * _LEAST_VISITS:
        return history
    states = history.states[visits]
    moves = history.moves[visits]
    usual_moves = np.bincount(states, 2 * moves - 1) > 0
    was_usual = moves == usual_moves[states]
    change = int(np.cumsum(was_usual - 0.62).argmax()) + 1
    before = was_usual[:change][-2 * _LEAST_VISITS :]
    if len(visits) - change < _LEAST_VISITS or change < 2 * _LEAST_VISITS or before.mean() < 0.72:
        return history
    # A policy that has collapsed also loses its usual moves, but repeats its new ones.
    order = change + np.argsort(states[change:], kind="stable")
    repeats = np.diff(moves[order]) == 0
    chance_level = 0.5 + 1.5 / len(repeats) ** 0.5
    if max(repeats.mean(), was_usual[change:].mean()) > chance_level:
        return history
    return history.part(0, visits[change] / len(history))
