"""`check`: runs a learner up the ladder of probes."""

from __future__ import annotations

import inspect
import os
import traceback
from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from stb_env._support.checks import check_int, printable, short_repr
from stb_env._support.progress import ProgressBar
from stb_env._support.references import import_reference, is_reference
from stb_env.errors import IllegalActionError, StbError
from stb_training._check.judge_policy import chance_of_best, judge_choices, judge_logits
from stb_training._check.judge_values import Reading, judge_values
from stb_training._check.probes import LADDER, Probe
from stb_training._check.result import CheckResult, Finding, ProbeResult
from stb_training._check.trial import CRITICS, Trial
from stb_training._harness import most_steps
from stb_training._runs.function import config_function

STEPS = 8_192
STEPS_PER_ENVIRONMENT = 256
MAX_STEPS = 2**20
_MOST_FITTED_STEPS = 2**18
_SHORTENING = 4
_LONGER = (1, 2, 4)
_PERIODS = 16  # how often an environment meets the rollout probe's rare state, at least
_PERIOD_RANGE = (8, 128)
_IMPROVED = 0.8  # the better move's share of late training steps
_PROBES = {probe.name: probe for probe in LADDER}
_SERIOUS_FIRST = ("fail", "unclear", "pass", "skipped")


def check(
    algorithm: Any,
    seed: int = 0,
    *,
    steps: int | None = None,
    progress: bool = True,
    **settings: Any,
) -> CheckResult:
    """Looks for bugs in a learner, by training it on tiny games whose values are known.

    Args:
        algorithm: a function `fn(make_env, steps, seed, checkpoint, **settings) -> policy`, its
            `"module:function"`, or a config's name or path. The function is passed `gamma` if it
            takes that. The policy's `q_values` or `values` are checked where it has them.
        seed: passed to the function; it also fixes the order of the probes' episodes.
        steps: the budget of a probe's first run; one that does not pass is run with twice and four
            times as many. By default 8,192, or 256 for each environment if that is more, and a
            quick learner may pass on fewer.
        progress: whether to show progress on standard error.
        **settings: passed on to the function.

    Returns:
        Each probe's verdict.

    Raises:
        StbError: if `algorithm` cannot be found, or does not keep to that contract.
    """
    seed = check_int("seed", seed, 0)
    steps = None if steps is None else check_int("steps", steps, 1, MAX_STEPS)
    if "gamma" in settings:
        raise StbError("each probe sets its own gamma; leave it out")
    with ProgressBar("checking", len(LADDER), progress) as bar:
        climb = _Climb(_function_of(algorithm), settings, seed, steps, bar)
        return CheckResult(tuple(climb.result(probe.name) for probe in LADDER))


def _function_of(algorithm: Any) -> Callable[..., Any]:
    if isinstance(algorithm, str) and is_reference(algorithm):
        algorithm = import_reference(algorithm)
    elif isinstance(algorithm, str | os.PathLike | Mapping):
        algorithm = config_function(algorithm)
    if not callable(algorithm):
        raise StbError(
            f"an algorithm is a function, module:function or config, not {short_repr(algorithm)}"
        )
    function: Callable[..., Any] = algorithm
    return function


def _mismatch(function: Callable[..., Any], settings: dict[str, Any]) -> str | None:
    try:
        inspect.signature(function).bind(None, 0, 0, None, **settings)
    except TypeError as error:
        return str(error)
    return None


class _Climb:
    def __init__(
        self,
        function: Callable[..., Any],
        settings: dict[str, Any],
        seed: int,
        steps: int | None,
        bar: ProgressBar,
    ) -> None:
        self._knows_gamma = _mismatch(function, settings | {"gamma": 1.0}) is None
        if not self._knows_gamma and (mismatch := _mismatch(function, settings)):
            raise StbError(
                "an algorithm is called as fn(make_env, steps, seed, checkpoint, **settings), "
                f"but this one cannot be: {mismatch}"
            )
        self._function, self._settings, self._seed, self._bar = function, settings, seed, bar
        self._steps, self._fits_steps = steps or STEPS, steps is None
        self._shortening = _SHORTENING if steps is None else 1
        self._environments, self._improves = 1, False
        self._critics = list(CRITICS)  # until a run shows which it has
        self._results: dict[str, ProbeResult] = {}
        self._blocked_by: dict[str, str] = {}

    def result(self, name: str) -> ProbeResult:
        if name not in self._results:
            self._results[name] = self._try(_PROBES[name])
            self._bar.advance()
        return self._results[name]

    def _try(self, probe: Probe) -> ProbeResult:
        # Whether the policy improves tells a critic that cannot learn from a slow learner.
        if probe.name != "policy":
            self.result("policy")
        if reason := self._reason_to_skip(probe):
            return ProbeResult(probe.name, "skipped", reason)
        self._bar.advance(0, probe.name)
        if probe.follows_the_clock:
            fitted = max(self._steps // self._environments // _PERIODS, _PERIOD_RANGE[0])
            probe = probe.timed(min(1 << fitted.bit_length() - 1, _PERIOD_RANGE[1]))
        elif probe.reads == "values" and (passed := self._short_run(probe)):
            return passed
        return self._ever_longer_runs(probe)

    def _short_run(self, probe: Probe) -> ProbeResult | None:
        """Spares a quick learner the full budget. It can only pass, and a miss doubles the next."""
        if self._shortening == 1:
            return None
        trial = Trial(probe, self._steps // self._shortening, self._seed)
        with suppress(Exception):  # so few steps may not even fill a rollout
            trial.run(self._function, self._settings_for(probe))
            if (finding := self._judge([trial], {}, is_last=False)).verdict == "pass":
                return ProbeResult(probe.name, *finding, trial.steps)
        self._shortening //= 2
        return None

    def _ever_longer_runs(self, probe: Probe) -> ProbeResult:
        trials: list[Trial] = []
        readings: dict[str, list[Reading]] = {}
        for run, longer in enumerate(_LONGER):
            # A critic keeps its first weights, so that what changes is due to the steps. A policy
            # gets new ones, since they alone could make its choices.
            seed = self._seed + run * (probe.reads != "values")
            try:
                trials.append(self._run(probe, longer, seed))
            except Exception as error:
                if isinstance(error, StbError) and not isinstance(error, IllegalActionError):
                    raise
                return ProbeResult(probe.name, "fail", _crash(error), "error", self._steps * longer)
            finding = self._judge(trials, readings, is_last=longer == _LONGER[-1])
            too_soon = finding.verdict == "fail" and trials[-1].steps < self._steps_needed(probe)
            if finding.verdict != "unclear" and not too_soon:
                break
            self._bar.advance(0, f"{probe.name}, with more steps")
        message = finding.message
        if finding.verdict == "unclear":
            message += _advice(trials[-1])
        elif finding.verdict == "fail" and trials[-1].stage.masked_out:
            message += ". The learner also played masked-out actions"
        elif finding.verdict == "pass" and probe.follows_the_clock:
            message += f", for rollouts whose length divides {probe.period}"
        return ProbeResult(probe.name, finding.verdict, message, finding.cause, trials[-1].steps)

    def _settings_for(self, probe: Probe) -> dict[str, Any]:
        return self._settings | ({"gamma": probe.gamma} if self._knows_gamma else {})

    def _reason_to_skip(self, probe: Probe) -> str | None:
        if probe.reads != "choices" and not self._critics:
            return "the policy has no values or q_values"
        if probe.reads == "logits" and "q_values" in self._critics:
            return "it is for actor-critic learners"
        if probe.gamma != 1 and probe.needs and not self._knows_gamma:
            return "the function takes no gamma"
        for need in probe.needs:
            if self.result(need).verdict in ("fail", "unclear") or need in self._blocked_by:
                self._blocked_by[probe.name] = self._blocked_by.get(need, need)
                return f'it needs "{self._blocked_by[probe.name]}" to pass'
        return None

    def _steps_needed(self, probe: Probe) -> int:
        """The most that a probe below this one took to pass."""
        below = [
            (self._results[need].steps, self._steps_needed(_PROBES[need])) for need in probe.needs
        ]
        return max(map(max, below), default=0)

    def _run(self, probe: Probe, longer: int, seed: int) -> Trial:
        """Until one has run, the steps are fitted to the learner's rollouts and environments."""
        trial = Trial(probe, self._steps * longer, seed)
        try:
            trial.run(self._function, self._settings_for(probe))
            wanted, overspent = STEPS_PER_ENVIRONMENT * trial.stage.environments, False
        except StbError:
            overspent = trial.harness.used > most_steps(trial.steps)
            if not (overspent and self._fits_steps and self._steps < _MOST_FITTED_STEPS):
                raise
            wanted = 4 * self._steps
        if self._fits_steps and self._steps < (wanted := min(wanted, _MOST_FITTED_STEPS)):
            self._steps, self._fits_steps = wanted, overspent
            return self._run(probe, longer, seed)
        self._fits_steps, self._critics = False, trial.critics
        self._environments = max(trial.stage.environments, 1)
        return trial

    def _judge(
        self, trials: list[Trial], readings: dict[str, list[Reading]], is_last: bool
    ) -> Finding:
        now = trials[-1]
        if now.probe.name == "policy":
            self._improves = chance_of_best(now, now.behaviour(late=True)).mean() >= _IMPROVED
        if now.probe.reads != "values":
            return (judge_choices if now.probe.reads == "choices" else judge_logits)(
                trials, is_last
            )
        passed = {name for name, result in self._results.items() if result.verdict == "pass"}
        for critic in now.critics:
            readings.setdefault(critic, []).append(Reading(now, critic, self._knows_gamma, passed))
        can_learn = bool(now.probe.needs) or self._improves
        findings = [judge_values(each, is_last, can_learn) for each in readings.values()]
        return min(findings, key=lambda finding: _SERIOUS_FIRST.index(finding.verdict))


def _crash(error: Exception) -> str:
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
