"""Checks a function, by training it on one probe at a time, each after the probes that it needs."""

from __future__ import annotations

import inspect
import os
import queue
import traceback
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import numpy as np

from stb_env.errors import IllegalActionError, StbError
from stb_env.utils.checks import printable
from stb_env.utils.progress import ProgressBar
from stb_training.checking.judges.choices import (
    COURSE,
    Preference,
    in_two_runs,
    judge_choices,
    judge_course,
    judge_time_limit,
)
from stb_training.checking.judges.policy import (
    ignored_mask,
    judge_batches,
    judge_clipping,
    judge_logits,
)
from stb_training.checking.judges.probe_run import Trial
from stb_training.checking.judges.values import (
    CriticFit,
    UnreadableCriticError,
    judge_mean,
    judge_values,
)
from stb_training.checking.probes.choices import BUG_PROBES, CHOICE_PROBES, LONG_EPISODES, RISK
from stb_training.checking.probes.probe import Probe
from stb_training.checking.probes.values import VALUE_PROBES
from stb_training.checking.result import CRASH, CheckResult, Finding, ProbeResult, blocked
from stb_training.learners.budget import most_steps
from stb_training.learners.kinds import Function
from stb_training.learners.process import Channel, Worker, describe_exit

STEPS = 8_192
STEPS_PER_ENVIRONMENT = 256
_MOST_FITTED_STEPS = 2**18
_SHORTENING = 4
_LONGER = (1, 2, 4)
_PERIODS = 16  # how often an environment meets the rollout probe's rare state, at least
_PERIOD_RANGE = (8, 128)
_IMPROVED = 0.8  # the better move's share of late training steps
_SERIOUS_FIRST = ("fail", "unclear", "pass", "skipped")
_BATCHES = "batch independence"
_CLIPPING = "clipping"

_UPDATE_PROBES = {
    name: replace(CHOICE_PROBES["policy"], name=name, reads="update")
    for name in (COURSE, _BATCHES, _CLIPPING)
}
WITHOUT_CRITIC = {name: CHOICE_PROBES[name] for name in BUG_PROBES if name != LONG_EPISODES}
WITHOUT_CRITIC |= _UPDATE_PROBES
WITH_CRITIC = {
    name: VALUE_PROBES.get(name) or WITHOUT_CRITIC[name]
    for name in (
        *list(VALUE_PROBES)[:10],
        "policy",
        "masks in the update",
        "next action",
        "delayed reward",
        "discounted choice",
        "unequal lengths",
        "random next state",
        "skewed rewards",
        RISK,
        *_UPDATE_PROBES,
    )
}


def check_function(
    learner: Function, seed: int, steps: int | None, timeout: float | None, progress: bool
) -> CheckResult:
    """Given a timeout, uses a worker, so that a learner that dies or hangs fails its probe."""
    if timeout is None:
        return Ladder(learner, seed, steps).climb(progress)

    def climb(channel: Channel) -> None:
        try:
            channel.send(Ladder(learner, seed, steps, channel.send).climb(progress))
        except StbError as error:
            channel.send(str(error))

    name = "policy"
    results: dict[str, ProbeResult] = {}
    with Worker(climb) as worker:
        try:
            while isinstance(message := worker.receive(timeout), tuple):
                name, results = message
        except queue.Empty:
            how = f"hangs, or is slow: one run took more than the timeout of {timeout:g} s"
        except EOFError:
            how = describe_exit(worker.stop())
        else:
            if isinstance(message, CheckResult):
                return message
            raise StbError(message)
    results[name] = ProbeResult(name, "fail", f"the learner {how}", CRASH)
    for name in WITH_CRITIC:
        results.setdefault(name, ProbeResult(name, "skipped", "the learner did not finish"))
    return CheckResult(tuple(results.values()))


class Ladder:
    """One check of a function.

    Args:
        learner: the function and its settings.
        seed: the seed of its first runs.
        steps: the budget of a probe's first run, or None to fit that to the learner.
        on_run: called before each training run, with the probe's name and the results so far.
    """

    def __init__(
        self,
        learner: Function,
        seed: int,
        steps: int | None,
        on_run: Callable[[tuple[str, dict[str, ProbeResult]]], None] = lambda state: None,
    ) -> None:
        self._function = learner.function
        self._settings = learner.settings
        self._seed = seed
        self._on_run = on_run
        self._knows_gamma = learner.takes("gamma")
        self._steps = steps or STEPS
        self._fits_steps = steps is None
        self._shortening = _SHORTENING if steps is None else 1
        self._environments = 1
        self._probes = WITH_CRITIC
        self._results: dict[str, ProbeResult] = {}
        self._policy_trials: list[Trial] = []
        self._unreadable: str | None = None
        self._out_of_reach: list[str] = []

    def climb(self, progress: bool) -> CheckResult:
        with ProgressBar("checking", len(WITH_CRITIC), progress) as bar:
            try:
                results = self._all_results(bar)
            except UnreadableCriticError as reason:
                self._out_of_reach.append(
                    f"the critic's values, masks and rollout boundaries: {reason}"
                )
                self._probes = WITHOUT_CRITIC
                self._results = {n: r for n, r in self._results.items() if n not in VALUE_PROBES}
                results = self._all_results(bar)
        policy, reward = results["policy"], results.get("reward")
        if policy.verdict == "unclear" and reward and reward.verdict == "pass":
            message = f"the critic learns, but the policy does not: {policy.message.split('. ')[0]}"
            results["policy"] = replace(
                policy, verdict="fail", message=message, cause="policy does not learn"
            )
        return CheckResult(tuple(results.values()), tuple(self._out_of_reach))

    def _all_results(self, bar: ProgressBar) -> dict[str, ProbeResult]:
        for index, name in enumerate(self._probes):
            bar.move_to(index, name)
            self.result(name)
        return {name: self._results[name] for name in self._probes}

    def result(self, name: str) -> ProbeResult:
        """Returns one probe's result, after running the probes that it needs."""
        if name not in self._results:
            self._results[name] = self._try(self._probes[name])
        return self._results[name]

    def _try(self, probe: Probe) -> ProbeResult:
        # The first probe shows what the learner returns, and whether it can learn at all.
        if probe.name != "policy" and self.result("policy").cause == CRASH:
            if probe.name == "reward":  # it would crash in the same way
                return replace(self.result("policy"), name=probe.name)
            return ProbeResult(probe.name, "skipped", 'it needs "policy" to pass')
        if reason := self._reason_to_skip(probe):
            return ProbeResult(probe.name, "skipped", reason)
        if result := blocked(probe.name, [self.result(need) for need in probe.needs]):
            return result
        if probe.period:
            fitted = max(self._steps // self._environments // _PERIODS, _PERIOD_RANGE[0])
            probe = replace(probe, period=min(1 << fitted.bit_length() - 1, _PERIOD_RANGE[1]))
        elif probe.reads == "values" and (passed := self._short_run(probe)):
            return passed
        if probe.name == _CLIPPING:
            return self._clipping(probe).result(probe.name)
        result = self._ever_longer_runs(probe)
        if probe.reads == "choices" and result.cause == "time limit as end":
            failed = Finding("fail", result.message, probe.causes)
            finding = judge_time_limit(failed, self._preference_in, self._knows_gamma)
            return finding.result(probe.name, result.steps)
        return result

    def _preference_in(self, probe: Probe) -> Preference:
        with suppress(Exception, SystemExit):  # a function may rely on the game's short episodes
            return self._preference(self._run(probe, 2 * _LONGER[-1], self._seed))
        return Preference(np.array([0.5]))

    def _reason_to_skip(self, probe: Probe) -> str | None:
        critics = self._policy_trials[-1].critics if self._policy_trials else []
        if probe.name in (_BATCHES, _CLIPPING) and self._unreadable:
            return "the returned policy cannot be read"
        if probe.reads not in ("choices", "update") and (self._unreadable or not critics):
            raise UnreadableCriticError(self._unreadable or "the policy has no values or q_values")
        if probe.reads == "logits" and "q_values" in critics:
            return "it is for actor-critic learners"
        if probe.name == RISK and probe.reads == "mean" and "q_values" not in critics:
            return "it is for learners of Q-values"
        if probe.needs_gamma and not self._knows_gamma:
            return "the learner is given no gamma"
        return None

    def _short_run(self, probe: Probe) -> ProbeResult | None:
        """Spares a quick learner the full budget. It can only pass, and a miss doubles the next."""
        if self._shortening == 1:
            return None
        with suppress(Exception, SystemExit):  # so few steps may not even fill a rollout
            trial = self._train(Trial(probe, self._steps // self._shortening, self._seed))
            if (finding := self._judge([trial], {}, is_last=False)).verdict == "pass":
                return finding.result(probe.name, trial.steps)
        self._shortening //= 2
        return None

    def _ever_longer_runs(self, probe: Probe) -> ProbeResult:
        trials: list[Trial] = []
        fits: dict[str, list[CriticFit]] = {}
        for run, longer in enumerate(_LONGER):
            # A critic keeps its first weights, so that what changes is due to the steps. A policy
            # gets new ones, since they alone could make its choices.
            seed = self._seed + run * (probe.reads != "values")
            reuses = probe.reads == "update" and run < len(self._policy_trials)
            try:
                trials.append(
                    self._policy_trials[run] if reuses else self._run(probe, longer, seed)
                )
            except (Exception, SystemExit) as error:
                if isinstance(error, StbError) and not isinstance(error, IllegalActionError):
                    raise
                if isinstance(error, ImportError):
                    raise StbError(f"the check could not be run: {_crash(error)}") from error
                return ProbeResult(probe.name, "fail", _crash(error), CRASH, self._steps * longer)
            if probe.name == "policy":
                self._note_policy(trials[-1])
            finding = self._judge(trials, fits, longer == _LONGER[-1], probe)
            too_soon = finding.verdict == "fail" and trials[-1].steps < self._steps_needed(probe)
            if finding.verdict != "unclear" and not too_soon:
                break
        message = finding.message
        if finding.verdict == "unclear":
            message += _advice(trials[-1])
        elif finding.verdict == "pass" and probe.period:
            message += f", for rollouts whose length divides {probe.period}"
        return finding._replace(message=message).result(probe.name, trials[-1].steps)

    def _note_policy(self, trial: Trial) -> None:
        self._policy_trials.append(trial)
        has_learnt = trial.training_preference().is_right
        self._unreadable = trial.unreadable and f"given the game's observations, {trial.unreadable}"
        if has_learnt and not (trial.unreadable or trial.returned_preference().is_right):
            self._unreadable = (
                "the returned policy does not choose as in training; does it expect the "
                "observations of a wrapper?"
            )

    def _steps_needed(self, probe: Probe) -> int:
        """Returns the most steps that a probe below this one took to pass."""
        below = [self._results[need].steps for need in probe.needs]
        return max([0, *below, *(self._steps_needed(self._probes[need]) for need in probe.needs)])

    def _train(self, trial: Trial) -> Trial:
        self._on_run((trial.probe.name, self._results))
        gamma = {"gamma": trial.probe.gamma} if self._knows_gamma else {}
        trial.run(self._function, {**self._settings, **gamma})
        return trial

    def _run(self, probe: Probe, longer: int, seed: int) -> Trial:
        """Until one has run, the steps are fitted to the learner's rollouts and environments."""
        trial = Trial(probe, self._steps * longer, seed)
        try:
            self._train(trial)
            wanted, overspent = STEPS_PER_ENVIRONMENT * trial.recorder.environments, False
        except StbError:
            overspent = trial.harness.used > most_steps(trial.steps)
            if not (overspent and self._fits_steps and self._steps < _MOST_FITTED_STEPS):
                raise
            wanted = 4 * self._steps
        if self._fits_steps and self._steps < (wanted := min(wanted, _MOST_FITTED_STEPS)):
            self._steps, self._fits_steps = wanted, overspent
            return self._run(probe, longer, seed)
        self._fits_steps = False
        self._environments = max(trial.recorder.environments, 1)
        return trial

    def _clipping(self, probe: Probe) -> Finding:
        declared = inspect.signature(self._function).parameters.get("clip_range")
        clip_range = self._settings.get("clip_range", declared and declared.default)
        if not isinstance(clip_range, float):
            return Finding("skipped", "the learner declares no clip_range")
        with suppress(Exception, SystemExit):  # a budget of one step asks for a single rollout
            trials = [self._train(Trial(probe, 1, self._seed + run)) for run in range(3)]
            return judge_clipping(trials, clip_range)
        return Finding("skipped", "one update of a stochastic policy could not be observed")

    def _preference(self, trial: Trial) -> Preference:
        if self._unreadable or trial.unreadable:
            return trial.training_preference()
        return trial.returned_preference()

    def _judge(
        self,
        trials: list[Trial],
        fits: dict[str, list[CriticFit]],
        is_last: bool,
        probe: Probe | None = None,
    ) -> Finding:
        now = trials[-1]
        probe = probe or now.probe
        passed = {name for name, result in self._results.items() if result.verdict == "pass"}
        if probe.name == COURSE:
            return in_two_runs([judge_course(trial.history, probe.choices) for trial in trials])
        if probe.reads == "choices":
            if not now.unreadable and (finding := ignored_mask(now)):
                return finding
            finding = judge_choices(probe, list(map(self._preference, trials)), is_last, passed)
            is_fair = now.spent_its_steps or finding.verdict != "fail"
            return finding if is_fair else Finding("unclear", "the worse move is preferred")
        if now.unreadable:
            return Finding("fail", f"the returned policy is broken: {now.unreadable}", (CRASH,))
        if probe.name == _BATCHES:
            return judge_batches(now)
        if probe.reads == "logits":
            return judge_logits(now, is_last)
        if probe.reads == "mean":
            return judge_mean(trials, is_last)
        for critic in now.critics:
            fits.setdefault(critic, []).append(CriticFit(now, critic, self._knows_gamma, passed))
        first = self._policy_trials[-1]
        improves = first.training_preference().shares.mean() >= _IMPROVED
        can_learn = bool(probe.needs or improves)
        findings = [judge_values(each, is_last, can_learn) for each in fits.values()]
        return min(findings, key=lambda finding: _SERIOUS_FIRST.index(finding.verdict))


def _crash(error: BaseException) -> str:
    frames = traceback.extract_tb(error.__traceback__)
    ours = str(Path(__file__).parents[1]) + os.sep
    place = next((f for f in reversed(frames) if not f.filename.startswith(ours)), frames[-1])
    return printable(
        f"the learner raised {type(error).__name__}: {' '.join(str(error).split())} "
        f"({Path(place.filename).name}, line {place.lineno})"
    )


def _advice(trial: Trial) -> str:
    if not trial.spent_its_steps:
        return f"; the learner took only {trial.harness.used:,} of its {trial.steps:,} steps"
    return (
        f" after {trial.steps:,} steps. Try more steps, more updates for each step, or a step size "
        "that starts higher and falls"
    )
