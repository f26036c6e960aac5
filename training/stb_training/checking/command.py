"""Checks a command, from the actions that its environments receive.

The probes of each discount share one environment, and so one run. Each further run is longer, has
another seed, and holds only the probes that are still undecided.
"""

from __future__ import annotations

import json
import time
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from stb_env.errors import StbError
from stb_env.utils.progress import ProgressBar
from stb_training.checking.causes import CAUSES
from stb_training.checking.command_env import ENV_ID, N_ACTIONS, VARIABLE
from stb_training.checking.judges.choices import WHOLE_RETURNS, Preference, Steps, judge_choices
from stb_training.checking.judges.update import COURSE, judge_course
from stb_training.checking.probes.choices import (
    CHOICE_PROBES,
    CRITIC_USE,
    GAMMA,
    LONG_EPISODES,
    USUAL_GAMMA,
    combined,
)
from stb_training.checking.probes.probe import Choice
from stb_training.checking.result import CRASH, CheckResult, Finding, ProbeResult, blocked
from stb_training.learners.process import Child, describe_exit

STEPS = 40_000

_LONGER = (1, 2, 4)
_CONTROLS = ("policy", "delayed reward")  # they stay in every run, to show that it has learnt
_NEARLY_RANDOM = 0.7  # the better move's share under epsilon-greedy play at epsilon 0.6
_ENOUGH_TO_LEARN = 75_000  # steps; a learner that ends them with no preference has a fault
_PATIENCE_SECONDS = 60  # after this, a run that passes every probe is stopped
_OUT_OF_REACH = (
    "the critic's values, action masks, rollout boundaries and clipping (actions do not show them)",
)


class _CrashError(Exception):
    """The command ended, or was stopped, without a run that can be judged."""


@dataclass
class CommandCheck:
    """One check of a command. Its arguments are those of `check`."""

    command: Sequence[str]
    seed: int
    steps: int
    timeout: float
    folder: Path
    progress: bool
    _results: dict[str, ProbeResult] = field(default_factory=dict)
    _runs: dict[str, list[Preference]] = field(default_factory=lambda: defaultdict(list))
    _output: str = ""
    _courses: list[tuple[Steps, Sequence[Choice]]] = field(default_factory=list)

    def result(self) -> CheckResult:
        if not self._takes("env"):
            raise StbError(
                "the command needs {env} where it takes the environment's id, as in: "
                "stb check -- python ppo.py --env-id {env}"
            )
        names = [name for name in CHOICE_PROBES if name != CRITIC_USE]
        for name in names:
            if CHOICE_PROBES[name].needs_gamma and not self._takes("gamma"):
                self._results[name] = ProbeResult(name, "skipped", "the learner is given no gamma")
        try:
            for gamma in GAMMA, USUAL_GAMMA:
                self._decide([name for name in names if CHOICE_PROBES[name].gamma == gamma], gamma)
            self._excuse_whole_returns()
        except _CrashError as crash:
            first = next((name for name in names if self._is_open(name)), "time limit")
            self._results[first] = ProbeResult(first, "fail", f"the learner {crash}", CRASH)
        results: dict[str, ProbeResult] = {}
        for name in names:
            needs = [results[need] for need in CHOICE_PROBES[name].needs]
            unfinished = ProbeResult(name, "skipped", "the learner did not finish")
            results[name] = blocked(name, needs) or self._results.get(name, unfinished)
        course = self._results.get(COURSE, ProbeResult(COURSE, "skipped", unfinished.message))
        return CheckResult((*results.values(), course), _OUT_OF_REACH, self._output)

    def _decide(self, names: list[str], gamma: float) -> None:
        controls = [name for name in _CONTROLS if name in names]
        for run, longer in enumerate(_LONGER):
            undecided = [name for name in names if self._is_open(name)]
            watches_course = gamma == GAMMA and self._is_open(COURSE)
            if not (undecided or watches_course):
                break
            steps, choices = self._train([*controls, *undecided], run, longer * self.steps, gamma)
            has_learnt = all(steps.preference(choices[name]).is_right for name in controls)
            for name in undecided:
                self._runs[name].append(steps.preference(choices[name]))
                finding = self._judge(name, len(steps), is_last=longer == _LONGER[-1])
                if not has_learnt and name not in _CONTROLS:
                    finding = Finding("unclear", "in its runs, the simplest probes were not learnt")
                self._results[name] = ProbeResult(name, *finding, longer * self.steps)
            if watches_course:
                self._courses.append((steps, choices["policy"]))
                finding = judge_course(self._courses)
                self._results[COURSE] = ProbeResult(COURSE, *finding, longer * self.steps)

    def _excuse_whole_returns(self) -> None:
        limit = self._results["time limit"]
        if limit.cause == "time limit as end" and self._needs_pass("time limit"):
            steps, choices = self._train([CRITIC_USE], len(_LONGER), 2 * self.steps, GAMMA)
            if not steps.preference(choices[CRITIC_USE]).is_right:
                self._results[limit.name] = ProbeResult(limit.name, *WHOLE_RETURNS, limit.steps)

    def _judge(self, name: str, taken: int, is_last: bool) -> Finding:
        runs = self._runs[name]
        finding = judge_choices(CHOICE_PROBES[name], runs, is_last)
        cause = "policy does not learn" if name == "policy" else CHOICE_PROBES[name].cause
        share = runs[-1].shares.mean()
        if (
            finding.verdict == "pass"
            and name in ("policy", LONG_EPISODES)
            and share < _NEARLY_RANDOM
        ):
            finding = Finding("unclear", f"the better move has a probability of only {share:.2f}")
            cause = "stays random"
        if finding.verdict != "unclear" or not is_last:
            return finding
        message = f"after {taken:,} steps, {finding.message}"
        if not runs[-1].was_seen:
            return Finding("unclear", f"{message}. Try more steps, and seed only the first reset")
        if taken < _ENOUGH_TO_LEARN:
            return Finding("unclear", f"{message}. Try more steps")
        assert cause
        return Finding("fail", f"{message}. That can happen when {CAUSES[cause].when}", cause)

    def _is_open(self, name: str) -> bool:
        """Whether another run could change what is reported for a probe."""
        if name in self._results and self._results[name].verdict != "unclear":
            return False
        needs = () if name == COURSE else CHOICE_PROBES[name].needs
        return all(self._is_open(need) or self._passed(need) for need in needs)

    def _needs_pass(self, name: str) -> bool:
        return all(map(self._passed, CHOICE_PROBES[name].needs))

    def _passed(self, name: str) -> bool:
        has_passed = name in self._results and self._results[name].verdict == "pass"
        return has_passed and all(
            self._is_open(n) or self._passed(n) for n in CHOICE_PROBES[name].needs
        )

    def _takes(self, placeholder: str) -> bool:
        return any(f"{{{placeholder}}}" in word for word in self.command)

    def _train(
        self, names: list[str], run: int, budget: int, gamma: float
    ) -> tuple[Steps, dict[str, tuple[Choice, ...]]]:
        """Runs the command once, on an environment that holds these probes."""
        names = list(dict.fromkeys(names))
        choices = combined(names)[1]
        log = self.folder / f"steps-{gamma}-{run}"
        log.touch()
        command = list(self.command)
        values = {"env": ENV_ID, "steps": budget, "gamma": gamma, "seed": self.seed + run}
        for name, value in values.items():
            command = [word.replace(f"{{{name}}}", str(value)) for word in command]

        def is_enough(taken: int, seconds: float) -> bool:
            """A script may ignore its budget, or be slow."""
            overran = taken > 2 * budget
            if not overran and (seconds < _PATIENCE_SECONDS or taken < budget / 4):
                return False
            steps = _read(log)
            preferences = {name: steps.preference(own) for name, own in choices.items()}
            if overran and all(preferences[n].is_right for n in _CONTROLS if n in preferences):
                is_clear = all(each.is_right or each.is_wrong for each in preferences.values())
                return is_clear or taken > 4 * budget
            return all(each.is_right for each in preferences.values())

        with ProgressBar(f"checking, run {run + 1}", budget, self.progress) as bar:
            self._supervise(command, {VARIABLE: json.dumps([str(log), names])}, log, bar, is_enough)
        return _read(log), choices

    def _supervise(
        self,
        command: list[str],
        variables: dict[str, str],
        log: Path,
        bar: ProgressBar,
        is_enough: Callable[[int, float], bool],
    ) -> None:
        taken = 0
        last_step = last_look = 0.0
        started = time.monotonic()
        with Child(command, variables) as child:
            while child.wait(0.1) is None:
                seconds = time.monotonic() - started
                self._output = child.output
                if (size := log.stat().st_size) > taken:
                    taken, last_step = size, seconds
                bar.move_to(taken)
                if seconds > self.timeout:
                    if last_step > self.timeout / 2:
                        return  # it is still training, so its steps so far are judged
                    raise _CrashError(
                        f"hangs: it took {taken:,} steps, and then none until the timeout of "
                        f"{self.timeout:g} s"
                    )
                if seconds > last_look + 1:
                    last_look = seconds
                    if is_enough(taken, seconds):
                        return
        taken = log.stat().st_size
        status = child.stop()
        self._output = child.output
        if status or not taken:
            steps = f"{taken:,} steps" if taken else "no step of the environment"
            raise _CrashError(f"{describe_exit(status)} after {steps}")


def _read(log: Path) -> Steps:
    return Steps(*np.divmod(np.fromfile(log, np.uint8), N_ACTIONS))
