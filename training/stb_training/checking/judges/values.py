"""Compares a critic with the exact values, and with those of each usual bug."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from functools import cached_property

import numpy as np

from stb_env.utils.types import Array
from stb_training.checking.judges.hypotheses import (
    HYPOTHESES,
    SOFT_VALUES,
    UNFINISHED,
    Hypothesis,
    experience_of,
    fixed_points,
)
from stb_training.checking.judges.probe_run import Trial
from stb_training.checking.probes.choices import RISK
from stb_training.checking.probes.game_envs import exact_q_values
from stb_training.checking.result import Finding, failure

# Distances are the largest difference at any state. Rewards are about 1, and every probe puts
# the bugs that it is made for more than 0.35 from the truth.
RIGHT = 0.1  # this near, no bug can be nearer
WRONG = 0.25  # nearer than this is never a failure, and further is never a pass
CLEARLY_NEARER = 0.45
_STILL_SHRINKING = 0.8  # an error's share that is left after twice the steps
_LINEAR = 0.99  # a correlation
_TOO_LOW = -1.3  # half the bias of priorities with the usual exponent of 0.6
_DIVERGED = 1e6
_UNKNOWN_GAMMAS = (1.0, 0.95)


class UnreadableCriticError(Exception):
    """The critic does not estimate plain returns. That is legitimate, but it cannot be judged."""


class CriticFit:
    """How near one critic is, after one run, to the exact values and to each bug's."""

    def __init__(self, trial: Trial, critic: str, knows_gamma: bool, passed: Collection[str]):
        self.trial, self._critic, self._passed = trial, critic, passed
        self._of_moves = critic == "q_values"
        self.judged = trial.judged if self._of_moves else trial.judged.any(axis=1, keepdims=True)
        if self._of_moves:  # Munchausen and advantage learning lower the worse moves' values
            optimal = exact_q_values(trial.probe, trial.probe.gamma)
            self.judged = self.judged & (optimal == optimal.max(axis=1, keepdims=True))
        estimates = np.nan_to_num(trial.estimates(critic), nan=_DIVERGED)
        self.table = np.clip(estimates, -_DIVERGED, _DIVERGED)
        # Learners differ in whose value they learn: all from the behaviour's to the best is right.
        policies = None, trial.choices, trial.behaviour(late=True), trial.behaviour(late=False)
        exact = [
            self._as_read(np.maximum(exact_q_values(trial.probe, gamma, policy), -1e9), policy)
            for gamma in ((trial.probe.gamma,) if knows_gamma else _UNKNOWN_GAMMAS)
            for policy in policies
        ]
        self._low, self._high = np.min(exact, axis=0), np.max(exact, axis=0)
        self.errors = self._errors_of(self.table)
        """Like `table`; 0 where it is not judged."""
        self.error = float(np.abs(self.errors).max())

    @cached_property
    def rivals(self) -> list[tuple[float, Hypothesis]]:
        """The distance to each explanation that differs from the truth here, nearest first."""
        trial, experience = self.trial, experience_of(self.trial.probe)
        untrained, found = trial.untrained(self._critic), []
        # A bonus shows first in one of these probes: with masks, only where there is a choice.
        soft = [SOFT_VALUES] * (trial.probe.name in ("bootstrapping", "next action"))
        for hypothesis in (*HYPOTHESES, UNFINISHED, *soft):
            if hypothesis.probe in self._passed or (
                hypothesis.q_values_only and not self._of_moves
            ):
                continue
            variants = hypothesis.variants(experience)
            q_values = np.concatenate([fixed_points(e, trial.masks, untrained) for e in variants])
            tables = self._as_read(q_values, trial.choices)
            distinct = np.abs(self._errors_of(tables)).max(axis=(1, 2)) > WRONG
            if distinct.any():
                gaps = np.where(self.judged, np.abs(tables[distinct] - self.table), 0)
                found.append((float(gaps.max(axis=(1, 2)).min()), hypothesis))
        return sorted(found, key=lambda rival: rival[0])

    @property
    def is_right(self) -> bool:
        if not self.judged.any() or self.error > WRONG:
            return False
        return self.error <= RIGHT or all(self.error < CLEARLY_NEARER * d for d, _ in self.rivals)

    @property
    def fitting(self) -> list[Hypothesis]:
        """The explanations that are clearly nearer than the truth."""
        return [rival for distance, rival in self.rivals if distance < CLEARLY_NEARER * self.error]

    def worst(self) -> str:
        """The value that is furthest off."""
        at = np.unravel_index(np.abs(self.errors).argmax(), self.errors.shape)
        estimate = self.table[at]
        return f"a value of {estimate - self.errors[at]:.2f} is estimated as {estimate:.2f}"

    def _as_read(self, q_values: Array, policy: Array | None) -> Array:
        """Q-values as they are or, for a critic of states, the values of `policy` or the best."""
        if self._of_moves:
            return q_values
        if policy is None:
            return np.asarray(q_values.max(axis=-1, keepdims=True))
        return np.asarray((q_values * policy).sum(axis=-1, keepdims=True))

    def _errors_of(self, tables: Array) -> Array:
        estimated = np.where(self.judged, tables, self._low)
        return np.asarray(estimated - np.clip(estimated, self._low, self._high))


def judge_values(fits: Sequence[CriticFit], is_last: bool, can_learn: bool) -> Finding:
    """The verdict on ever longer runs.

    A failure takes the same error twice, since too little learning goes away with more steps and
    a bug does not. `can_learn` says whether another probe has shown that this learner learns.
    """
    now = fits[-1]
    if now.is_right:
        return Finding(
            "pass", f"the values are within {max(now.error, 0.01):.2f} of the exact ones"
        )
    if not now.judged.any():
        return Finding("unclear", "the learner hardly met the states that count")
    unclear = Finding("unclear", f"the values are {now.error:.3g} from the exact ones")
    if len(fits) == 1:
        return unclear
    before = fits[-2]
    if min(before.error, now.error) > _DIVERGED / 2:
        return Finding("fail", "the values diverge, or are NaN, run after run", ("diverges",))
    if not (now.trial.spent_its_steps and _same_error(before, now) and _control_is_right(now)):
        return unclear
    if not now.trial.probe.needs and _scale(now) > 1.5 * _scale(before) > 3:
        seen = f"the values have grown to {_scale(now):.0f} times the rewards"
        return failure(seen, "end mask covers the value")
    if not now.trial.probe.needs and not _nears(before, now):
        _refuse_other_units(now)
    fitting = [rival for rival in now.fitting if rival in before.fitting]
    if SOFT_VALUES in fitting[:1]:
        raise UnreadableCriticError("they include a bonus for each step, such as the entropy")
    if UNFINISHED in now.fitting[:1]:
        return Finding("unclear", f"{unclear.message}; the rewards have not travelled back yet")
    if fitting and UNFINISHED not in fitting and (now.trial.probe.needs or not _nears(before, now)):
        return _named(now, fitting)
    if not (
        is_last
        and (can_learn or _partly_right(now) or _is_batch_mean(now))
        and _same_error(fits[0], now, shrinking=0.5)
    ):
        return unclear
    if not now.trial.probe.needs:
        return unclear if _nears(before, now) and not _is_batch_mean(now) else _wrong_rewards(now)
    return Finding(
        "fail",
        f"in {len(fits)} ever longer runs the values were wrong in the same way, which is that "
        f"of no usual bug: {now.worst()}",
    )


def _same_error(before: CriticFit, now: CriticFit, shrinking: float = _STILL_SHRINKING) -> bool:
    """Whether a value is clearly wrong on the same side in both, and the whole has not shrunk."""
    wrong = (np.abs(before.errors) > WRONG) & (np.abs(now.errors) > WRONG)
    same_side = (wrong & (before.errors * now.errors > 0)).any()
    return bool(
        same_side and np.linalg.norm(now.errors) > shrinking * np.linalg.norm(before.errors)
    )


def _control_is_right(now: CriticFit) -> bool:
    control = now.trial.probe.control
    return control is None or np.abs(now.errors[control]).max() < min(WRONG, now.error / 3)


def _partly_right(now: CriticFit) -> bool:
    """Whether two values are right that no untrained critic would have."""
    far_from_zero = np.abs(now.table) > 0.4
    return bool(np.sum(now.judged & far_from_zero & (np.abs(now.errors) < RIGHT)) >= 2)


def _nears(before: CriticFit, now: CriticFit) -> bool:
    """Whether the values moved towards the truth, however little, and not just about."""
    moved, missing = (before.errors - now.errors).ravel(), before.errors.ravel()
    return bool(moved @ missing > 0.7 * np.linalg.norm(moved) * np.linalg.norm(missing))


def _named(now: CriticFit, fitting: list[Hypothesis]) -> Finding:
    distances = {rival: distance for distance, rival in now.rivals}
    # Of explanations that fit alike, the one that this probe is made for comes first.
    alike = [rival for rival in fitting if distances[rival] <= distances[fitting[0]] + RIGHT / 2]
    alike.sort(key=lambda rival: rival.probe != now.trial.probe.name)
    seen = (
        f"the values are {now.error:.2f} from the exact ones, and {distances[alike[0]]:.2f} from "
        "those of a known bug"
    )
    return failure(seen, *(rival.name for rival in alike if rival is not SOFT_VALUES))


def _scale(reading: CriticFit) -> float:
    """The multiple of the exact values that is nearest to the critic's."""
    estimated = reading.table[reading.judged]
    exact = estimated - reading.errors[reading.judged]
    return float(estimated @ exact / (exact @ exact))


def _rewards(now: CriticFit) -> tuple[Array, Array]:
    """Returns the estimates and the rewards of the first probe, where a value is one reward."""
    estimated = now.table[now.judged]
    return estimated, estimated - now.errors[now.judged]


def _discounts_the_reward(now: CriticFit) -> bool:
    estimated, rewards = _rewards(now)
    return bool(np.abs(estimated - now.trial.probe.gamma * rewards).max() < RIGHT / 2)


def _refuse_other_units(now: CriticFit) -> None:
    estimated, rewards = _rewards(now)
    if len(rewards) < 3 or not np.ptp(estimated) or _discounts_the_reward(now):
        return
    if np.corrcoef(estimated, rewards)[0, 1] > _LINEAR and not _is_batch_mean(now):
        slope, offset = np.polyfit(rewards, estimated, 1)
        raise UnreadableCriticError(
            f"they are {slope:.2g} * reward {offset:+.2f}, as with normalised rewards"
        )


def _is_batch_mean(now: CriticFit) -> bool:
    estimated, rewards = _rewards(now)
    return not now.trial.probe.needs and bool(np.abs(estimated - rewards.mean()).max() < RIGHT)


def _wrong_rewards(now: CriticFit) -> Finding:
    if _is_batch_mean(now):
        cause = "value loss broadcast"
        seen = "every state has the same value, which is the mean of their rewards"
    elif _discounts_the_reward(now):
        cause = "reward discounted"
        seen = "the values are gamma times the rewards"
    elif _scale(now) < 0.5 and not _partly_right(now):
        cause = "critic does not learn"
        seen = "the policy learns, but the critic comes no nearer to a single reward"
    else:
        return Finding("fail", f"after one step and its reward, {now.worst()}, run after run")
    return failure(seen, cause)


def judge_mean(trials: Sequence[Trial], is_last: bool) -> Finding:
    """Judges a probe with noisy rewards, whose first state is worth 0, on one side only.

    With skewed rewards, a Huber loss, clipping and the maximum over noisy values all raise that
    value. Before a risky action, exploration lowers it. All of those are legitimate.
    """
    now = trials[-1]
    first = now.estimates(now.critics[0])[0]
    value = first[now.masks[0]][0] if len(first) > 1 else first[0]
    seen = f"a return whose mean is 0 is estimated as {value:.2f}"
    if now.probe.name == RISK:
        cause = "maximum for each quantile"
        if value < WRONG:
            return Finding("pass", "a worse action's best outcomes do not raise the value")
    else:
        cause = "priorities without weights"
        if value > _TOO_LOW:
            return Finding("pass", "rare losses do not get too much weight")
    return failure(f"{seen}, run after run", cause) if is_last else Finding("unclear", seen)
