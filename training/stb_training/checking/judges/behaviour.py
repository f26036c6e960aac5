"""Checks a learner from its actions alone: which runs to make, when to end them, and the verdicts.

The probes of each discount share one environment, and so one run. Each further run is longer, has
another seed, and holds only the probes that are still undecided.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable
from functools import partial
from itertools import chain

import numpy as np

from stb_env.utils.types import Array
from stb_training.checking.judges import continuous
from stb_training.checking.judges.choices import (
    COURSE,
    Preference,
    in_two_runs,
    judge_choices,
    judge_course,
    judge_time_limit,
    preference,
    without_baseline,
)
from stb_training.checking.probes.choices import (
    ACTION_RANGE,
    BUG_PROBES,
    CHOICE_PROBES,
    GAMMA,
    LONG_EPISODES,
    RISK,
    USUAL_GAMMA,
)
from stb_training.checking.probes.plain_envs import ProbeRun
from stb_training.checking.probes.probe import History, Probe
from stb_training.checking.result import (
    CRASH,
    CheckResult,
    CrashError,
    Finding,
    ProbeResult,
    blocked,
    failure,
)

STEPS = 40_000
NOISE = "action noise"

_LONGER = (1, 2, 4)
_MOST_BUDGETS = 25  # in one run of a script that ignores its budget
_CONTROLS = ("policy", "delayed reward")  # they stay in every run, to show that it has learnt
_NEARLY_RANDOM = 0.7  # the better move's share under epsilon-greedy play at epsilon 0.6
_ENOUGH_TO_LEARN = 75_000  # steps; a learner that ends them with no preference has a fault
_LEAST_TRIES = 30
_OUT_OF_REACH = (
    "the critic's values, action masks, rollout boundaries and clipping: actions do not show them",
)


class BehaviourCheck:
    """One check of a command or class.

    Args:
        train: trains the learner in the environments of a run, until that `is_over`. It raises
            `CrashError` if the learner leaves no run to judge.
        seed: the seed of the first run.
        steps: the budget of the first run.
        actions: `"discrete"` or `"continuous"`.
        takes_gamma: whether the learner uses a run's discount.
    """

    def __init__(
        self,
        train: Callable[[ProbeRun], None],
        seed: int,
        steps: int | None,
        actions: str,
        takes_gamma: bool,
    ) -> None:
        self._train = train
        self._seed = seed
        self._steps = steps or STEPS
        self._is_continuous = actions == "continuous"
        self._takes_gamma = takes_gamma
        self._names = [*BUG_PROBES, ACTION_RANGE] if self._is_continuous else BUG_PROBES
        self._watched = (NOISE, COURSE) if self._is_continuous else (COURSE,)
        self._findings: dict[str, Finding] = {}
        self._steps_taken: dict[str, int] = {}
        self._preferences: dict[str, list[Preference]] = defaultdict(list)
        self._run_findings: dict[str, list[Finding]] = defaultdict(list)
        self._reached: list[Array] = []
        self._notes: list[str] = []
        self._learnt_after: int | None = None  # the steps that the controls first took
        self._last_look_passed = False

    def result(self) -> CheckResult:
        for name in self._names:
            if CHOICE_PROBES[name].needs_gamma and not self._takes_gamma:
                self._findings[name] = Finding("skipped", "the learner is given no gamma")
            if CHOICE_PROBES[name].gamma == USUAL_GAMMA and self._is_continuous:
                self._findings[name] = Finding("skipped", "continuous learners get one discount")
        try:
            for gamma in GAMMA, USUAL_GAMMA:
                self._decide(gamma)
            limit = self._findings.get("time limit")
            if limit and limit.verdict == "fail" and self._passed("episode end"):
                finding = judge_time_limit(limit, self._preference_in, self._takes_gamma)
                self._findings["time limit"] = finding
        except CrashError as crash:
            first = next(filter(self._is_open, self._names), "time limit")
            self._findings[first] = Finding("fail", f"the learner {crash}", (CRASH,))
        results: dict[str, ProbeResult] = {}
        for name in (*self._names, *self._watched):
            finding = self._findings.get(name, Finding("skipped", "the learner did not finish"))
            result = finding.result(name, self._steps_taken.get(name, 0))
            results[name] = blocked(name, [results[need] for need in _needs(name)]) or result
        notes = tuple(dict.fromkeys(self._notes))
        return CheckResult(tuple(results.values()), _OUT_OF_REACH, notes=notes)

    def _decide(self, gamma: float) -> None:
        names = [name for name in self._names if CHOICE_PROBES[name].gamma == gamma]
        controls = [name for name in _CONTROLS if name in names]
        for index, longer in enumerate(_LONGER):
            undecided = list(filter(self._is_open, names))
            watched = list(filter(self._is_open, self._watched)) if controls else []
            if not (undecided or watched) or not (controls or all(map(self._passed, _CONTROLS))):
                return
            run, history = self._run([*controls, *undecided], self._seed + index, longer, gamma)
            for name in undecided:
                self._findings[name] = self._judge(name, run, history, longer == _LONGER[-1])
            for name in watched:
                if name == COURSE:
                    self._run_findings[name].append(judge_course(history, run.choices["policy"]))
                else:
                    self._run_findings[name].append(continuous.judge_noise(history))
                self._findings[name] = in_two_runs(self._run_findings[name])
            self._steps_taken |= dict.fromkeys([*undecided, *watched], run.budget)
            if self._is_continuous and continuous.never_explores(history):
                return  # more steps would not help

    def _run(
        self, names: list[str], seed: int, longer: int, gamma: float
    ) -> tuple[ProbeRun, History]:
        """Trains the learner once, in an environment that holds these probes."""
        run = ProbeRun(
            list(dict.fromkeys(names)),
            longer * self._steps,
            seed,
            gamma,
            self._is_continuous,
            partial(self._has_shown_enough, longer=longer),
        )
        self._last_look_passed = False
        self._train(run)
        self._notes += run.notes
        history = _training(run)
        if len(history) < run.taken:
            self._notes.append("The learner played at random after training. That was not judged.")
        return run, history

    def _preference_in(self, probe: Probe) -> Preference:
        run, history = self._run([probe.name], self._seed + len(_LONGER), 2, probe.gamma)
        return preference(history, run.choices[probe.name])

    def _has_shown_enough(self, run: ProbeRun, longer: int) -> bool:
        """Discrete learners get their budget. Continuous ones are slow, so they may get less."""
        budgets = run.taken / run.budget
        if budgets <= 2 and not self._is_continuous:
            return False
        history = _training(run)
        preferences = [preference(history, own) for own in run.choices.values()]
        if not self._is_continuous:
            is_clear = all(each.is_right or each.is_wrong for each in preferences)
            has_learnt = all(_passes(name, run, history) for name in _controls(run))
            return (has_learnt and (is_clear or budgets > 4)) or budgets > _MOST_BUDGETS
        # A learner can pass through right choices on its way to wrong ones, so it takes two looks.
        passed_before = self._last_look_passed
        self._last_look_passed = all(_passes(name, run, history) for name in run.choices)
        if passed_before and self._last_look_passed:
            return True
        if budgets >= 1 / 8 and continuous.never_explores(history):
            return True
        controls = preferences[: len(_controls(run))]
        if controls and all(each.was_seen and each.shares.mean() > 0.75 for each in controls):
            self._learnt_after = self._learnt_after or run.taken
        # A new run would lose the progress of a learner that is on its way to passing everything.
        undecided = [
            each
            for name, each in zip(run.choices, preferences, strict=True)
            if name != ACTION_RANGE and not each.is_right
        ]
        if budgets < 1 and undecided and all(each.shares.min() > 0.5 for each in undecided):
            return False
        if self._learnt_after:
            return budgets >= 1 / 4 and run.taken >= 2 * longer * self._learnt_after
        return budgets > _MOST_BUDGETS

    def _judge(self, name: str, run: ProbeRun, history: History, is_last: bool) -> Finding:
        has_learnt = all(preference(history, run.choices[n]).is_right for n in _controls(run))
        if name == ACTION_RANGE:
            self._reached.append(continuous.reached(history, run.choices[name]))
            finding = continuous.judge_range(self._reached, is_last and has_learnt)
        else:
            finding = self._judge_choices(name, run, history, is_last)
            if not has_learnt and name not in _CONTROLS:
                finding = Finding("unclear", "in its runs, the simplest probes were not learnt")
        if name == "time limit" and run.has_four_values and finding.verdict != "pass":
            return Finding("skipped", "the step() of Gym before 0.26 does not return truncated")
        if finding.verdict == "pass" or not self._is_continuous:
            return finding
        if reason := continuous.why_not_learnt(history):
            return reason
        tries = min(history.were_better(choice).sum() for choice in run.choices[name])
        if finding.verdict == "fail" and name != ACTION_RANGE and tries < _LEAST_TRIES:
            return Finding("unclear", "the learner hardly tried the better move. Explore more")
        return finding

    def _judge_choices(self, name: str, run: ProbeRun, history: History, is_last: bool) -> Finding:
        now = preference(history, run.choices[name])
        self._preferences[name].append(now)
        passed = list(filter(self._passed, self._names))
        finding = judge_choices(CHOICE_PROBES[name], self._preferences[name], is_last, passed)
        cause = "policy does not learn" if name == "policy" else CHOICE_PROBES[name].causes[0]
        share = now.shares.mean()
        if finding.verdict == "pass" and not _passes(name, run, history):
            finding = Finding("unclear", f"the better move has a probability of only {share:.2f}")
            cause = "stays random"
        if finding.verdict != "unclear" or not is_last:
            return finding
        seen = f"after {len(history):,} steps, {finding.message}"
        if not now.was_seen:
            return Finding("unclear", f"{seen}. Try more steps, and seed only the first reset")
        # Large, random rewards slow a correct learner, and a continuous one can stick in a state.
        may_stick = self._is_continuous and (name != "policy" or share >= _NEARLY_RANDOM)
        if len(history) < _ENOUGH_TO_LEARN or run.is_handicapped or may_stick or name == RISK:
            return Finding("unclear", f"{seen}. Try more steps")
        if self._is_continuous and np.mean(np.abs(history.late().actions[:, 0]) == 1) > 0.8:
            return failure(f"{seen}, and it stays at a bound", "clipped action stored", cause)
        return failure(seen, cause)

    def _is_open(self, name: str) -> bool:
        """Whether another run could change what is reported for a probe."""
        if name in self._findings and self._findings[name].verdict != "unclear":
            return False
        return self._may_count(name)

    def _passed(self, name: str) -> bool:
        has_passed = name in self._findings and self._findings[name].verdict == "pass"
        return has_passed and self._may_count(name)

    def _may_count(self, name: str) -> bool:
        return all(self._is_open(need) or self._passed(need) for need in _needs(name))


def _training(run: ProbeRun) -> History:
    return without_baseline(run.history(), list(chain(*run.choices.values())))


def _needs(name: str) -> tuple[str, ...]:
    return CHOICE_PROBES[name].needs if name in CHOICE_PROBES else ()


def _controls(run: ProbeRun) -> list[str]:
    return [name for name in _CONTROLS if name in run.choices]


def _passes(name: str, run: ProbeRun, history: History) -> bool:
    if name == ACTION_RANGE:
        reached = continuous.reached(history, run.choices[name])
        return continuous.judge_range([reached], False).verdict == "pass"
    now = preference(history, run.choices[name])
    is_too_random = name in ("policy", LONG_EPISODES) and np.mean(now.shares) < _NEARLY_RANDOM
    return now.is_right and not is_too_random
