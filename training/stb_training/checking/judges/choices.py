"""Judges behavioural probes from the actions that a learner chose."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from stb_env.utils.types import Array
from stb_training.checking.causes import CAUSES
from stb_training.checking.probes.probe import Choice, Probe
from stb_training.checking.result import Finding

_LATE = 0.2  # the share of a run's steps that shows what it has learnt
_LEAST_MARGIN = 0.1
_POLICY_MARGIN = 0.15
_STANDARD_ERRORS = 2.5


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


@dataclass(frozen=True)
class Steps:
    """The steps of a training run, in order: each one's state, and the index of its move."""

    states: Array
    moves: Array

    def __len__(self) -> int:
        return len(self.states)

    def part(self, start: float, stop: float) -> Steps:
        """Returns the steps between two fractions of the run."""
        span = slice(int(start * len(self)), int(stop * len(self)))
        return Steps(self.states[span], self.moves[span])

    def were_better(self, choice: Choice) -> Array:
        """Returns, for each visit to a choice, whether the better move was played."""
        return np.asarray(self.moves[self.states == choice.state] == choice.better)

    def preference(self, choices: Sequence[Choice]) -> Preference:
        """Returns the preference at the end of the run. Exploration only makes it weaker."""
        late = self.part(1 - _LATE, 1)
        visits = [late.were_better(choice) for choice in choices]
        counts = np.array([max(len(each), 1) for each in visits])
        shares = np.array([each.mean() if len(each) else 0.5 for each in visits])
        return Preference(shares, np.maximum(_LEAST_MARGIN, _STANDARD_ERRORS * 0.5 / counts**0.5))


def judge_choices(probe: Probe, runs: Sequence[Preference], is_last: bool) -> Finding:
    """Fails only what two runs in a row show, since a correct learner can start off wrong."""
    now = runs[-1]
    if now.is_right:
        return Finding(
            "pass", f"the better move has a probability of {now.shares.min():.2f} or more"
        )
    # The first two probes show how long the learner needs, so they get every run.
    is_settled = is_last or probe.name not in ("policy", "delayed reward")
    if is_settled and len(runs) > 1 and now.is_wrong and runs[-2].is_wrong:
        when = f", as when {CAUSES[probe.cause].when}" if probe.cause else ""
        message = f"run after run, the learner prefers the worse move ({1 - now.shares.mean():.2f})"
        return Finding("fail", message + when, probe.cause)
    if not now.was_seen:
        return Finding("unclear", "the learner hardly met the states that count")
    shares = ", ".join(f"{share:.2f}" for share in now.shares)
    return Finding("unclear", f"in its states, the better move has probabilities of {shares}")


WHOLE_RETURNS = Finding(
    "skipped",
    "the learner uses whole-episode returns, so it cannot bootstrap at a time limit. That is a "
    "property of the method, not a bug",
)
