"""What a check returns."""

from __future__ import annotations

import textwrap
from collections import Counter
from dataclasses import asdict, dataclass
from typing import Any, Literal, NamedTuple

from stb_env.utils.checks import printable
from stb_training.checking.causes import CAUSES

Verdict = Literal["pass", "fail", "unclear", "skipped"]

CRASH = "crash"
_WIDTH = 100
_OUTPUT_LINES = 20


class CrashError(Exception):
    """The learner ended, or was stopped, without a run to judge. It completes "the learner"."""


class Finding(NamedTuple):
    """A verdict on the runs so far. One that is `"unclear"` asks for a longer run."""

    verdict: Verdict
    message: str
    causes: tuple[str, ...] = ()

    def result(self, name: str, steps: int = 0) -> ProbeResult:
        cause = self.causes[0] if self.causes else None
        return ProbeResult(name, self.verdict, self.message, cause, steps, self.causes[1:])


def failure(seen: str, *causes: str) -> Finding:
    """Returns a failure with its evidence, and the keys of `CAUSES` that fit, likeliest first."""
    return Finding("fail", f"{seen}, as when {CAUSES[causes[0]].when}", causes)


@dataclass(frozen=True)
class ProbeResult:
    """One probe's verdict.

    Attributes:
        name: the probe's name.
        verdict: `"pass"`, `"fail"`, `"unclear"` for too little learning, or `"skipped"`.
        message: the evidence and, unless it passed, the likely cause or what to try.
        cause: the short name of the bug that a failure looks like, if any.
        steps: the budget of its last run; 0 if it had none.
        other_causes: the names of further bugs that fit the same evidence.
    """

    name: str
    verdict: Verdict
    message: str
    cause: str | None = None
    steps: int = 0
    other_causes: tuple[str, ...] = ()

    @property
    def fix(self) -> str | None:
        """The usual fix for `cause`, if there is one."""
        return CAUSES[self.cause].fix if self.cause in CAUSES else None


def blocked(name: str, needs: list[ProbeResult]) -> ProbeResult | None:
    """Returns a probe's result if one of the probes that it needs did not pass."""
    for need in needs:
        if need.verdict == "skipped":
            return ProbeResult(name, "skipped", need.message)
        if need.verdict != "pass":
            return ProbeResult(name, "skipped", f'it needs "{need.name}" to pass')
    return None


@dataclass(frozen=True, repr=False)
class CheckResult:
    """The verdicts of `check`. It prints as a table, also in a failed `assert`.

    Attributes:
        probes: the probes' results.
        out_of_reach: what no probe can test in a learner of this form.
        output: the end of what a command printed in its last run.
        notes: what happened to a run without making it fail, such as reaching the timeout.
    """

    probes: tuple[ProbeResult, ...]
    out_of_reach: tuple[str, ...] = ()
    output: str = ""
    notes: tuple[str, ...] = ()

    @property
    def failed(self) -> bool:
        """Whether a probe failed."""
        return any(probe.verdict == "fail" for probe in self.probes)

    @property
    def passed(self) -> bool:
        """Whether every probe that applies passed. An unclear check neither passed nor failed."""
        return {probe.verdict for probe in self.probes} - {"skipped"} == {"pass"}

    @property
    def unchecked(self) -> tuple[str, ...]:
        """What this learner could not be tested for, in words."""
        names_by_reason: dict[str, list[str]] = {}
        for probe in self.probes:
            if probe.verdict in ("skipped", "unclear"):
                reason = "unclear" if probe.verdict == "unclear" else probe.message
                names_by_reason.setdefault(reason, []).append(probe.name)
        listed = (f"{', '.join(names)}: {reason}" for reason, names in names_by_reason.items())
        return (*listed, *self.out_of_reach)

    def to_dict(self) -> dict[str, Any]:
        """Returns the result as plain JSON."""
        return {
            "passed": self.passed,
            "failed": self.failed,
            "probes": [asdict(probe) | {"fix": probe.fix} for probe in self.probes],
            "unchecked": list(self.unchecked),
            "output": self.output,
            "notes": list(self.notes),
        }

    def __repr__(self) -> str:
        judged = [probe for probe in self.probes if probe.verdict != "skipped"]
        name_width = max(len(probe.name) for probe in judged or self.probes)
        lines = []
        for probe in judged:
            head = f"{probe.verdict:<8} {probe.name:<{name_width}}  "
            indent = " " * len(head)
            wrapper = textwrap.TextWrapper(_WIDTH, indent, indent)
            lines.append(head + wrapper.fill(probe.message).lstrip())
            if probe.fix:
                lines.append(wrapper.fill(f"Usual fix: {probe.fix}"))
            for other in probe.other_causes:
                lines.append(wrapper.fill(f"Or {CAUSES[other].when}. {CAUSES[other].fix}"))
        if self.output and any(probe.cause == CRASH for probe in self.probes):
            lines += ["", "The command's output ended with:"]
            lines += [f"  {printable(line)}" for line in self.output.splitlines()[-_OUTPUT_LINES:]]
        bullet = textwrap.TextWrapper(_WIDTH, "  - ", "    ")
        for title, items in ("Notes:", self.notes), ("Not checked:", self.unchecked):
            if items:
                lines += ["", title, *map(bullet.fill, items)]
        return "\n".join([*lines, "", self._summary()])

    def _summary(self) -> str:
        counts = Counter(probe.verdict for probe in self.probes)
        tally = ", ".join(f"{count} {verdict}" for verdict, count in counts.items())
        if self.passed:
            return f"The check passed: {tally}."
        reasons = [
            CAUSES[probe.cause].when if probe.cause in CAUSES else probe.message
            for probe in self.probes
            if probe.verdict == "fail"
        ]
        if reasons:
            return f"The check failed: {tally}. Likely cause: {'; '.join(dict.fromkeys(reasons))}."
        first = next((each for each in self.probes if each.verdict == "unclear"), self.probes[0])
        return f'The check is unclear: {tally}. In "{first.name}", {first.message}.'
