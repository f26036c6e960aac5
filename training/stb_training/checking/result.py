"""What a check returns."""

from __future__ import annotations

import textwrap
from collections import Counter
from dataclasses import asdict, dataclass
from typing import Any, Literal, NamedTuple

from stb_env.utils.checks import printable
from stb_training.checking.causes import CAUSES

Verdict = Literal["pass", "fail", "unclear", "skipped"]

CRASH = "error"
_WIDTH = 100
_OUTPUT_LINES = 20


class Finding(NamedTuple):
    """A verdict on the runs so far. One that is `"unclear"` asks for a longer run."""

    verdict: Verdict
    message: str
    cause: str | None = None


@dataclass(frozen=True)
class ProbeResult:
    """One probe's verdict.

    Attributes:
        name: the probe's name.
        verdict: `"pass"`, `"fail"`, `"unclear"` for too little learning, or `"skipped"`.
        message: the evidence and, unless it passed, the likely cause or what to try.
        cause: the short name of the bug that a failure looks like, if any.
        steps: the budget of its last run; 0 if it had none.
    """

    name: str
    verdict: Verdict
    message: str
    cause: str | None = None
    steps: int = 0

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
    """

    probes: tuple[ProbeResult, ...]
    out_of_reach: tuple[str, ...] = ()
    output: str = ""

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
                reason = "unclear" if probe.verdict == "unclear" else probe.message.split(". ")[0]
                names_by_reason.setdefault(reason, []).append(probe.name)
        listed = (f"{', '.join(names)} ({reason})" for reason, names in names_by_reason.items())
        return (*listed, *self.out_of_reach)

    def to_dict(self) -> dict[str, Any]:
        """Returns the result as plain JSON."""
        return {
            "passed": self.passed,
            "failed": self.failed,
            "probes": [asdict(probe) | {"fix": probe.fix} for probe in self.probes],
            "unchecked": list(self.unchecked),
            "output": self.output,
        }

    def __repr__(self) -> str:
        name_width = max(len(probe.name) for probe in self.probes)
        lines = []
        has_crashed = self.probes[0].cause == CRASH
        for probe in self.probes:
            if has_crashed and probe.verdict == "skipped":
                continue
            head = f"{probe.verdict:<8} {probe.name:<{name_width}}  "
            indent = " " * len(head)
            wrapper = textwrap.TextWrapper(_WIDTH, indent, indent)
            lines.append(head + wrapper.fill(probe.message).lstrip())
            if probe.fix:
                lines.append(wrapper.fill(f"Usual fix: {probe.fix}"))
        if self.output and any(probe.cause == CRASH for probe in self.probes):
            lines.append("The command's output ended with:")
            lines += [
                f"    {printable(line)}" for line in self.output.splitlines()[-_OUTPUT_LINES:]
            ]
        return "\n".join([*lines, self._summary()])

    def _summary(self) -> str:
        counts = Counter(probe.verdict for probe in self.probes)
        outcome = "failed" if self.failed else "passed" if self.passed else "is unclear"
        checked = [probe.name for probe in self.probes if probe.verdict in ("pass", "fail")]
        return (
            f"The check {outcome}: {', '.join(f'{n} {verdict}' for verdict, n in counts.items())}. "
            f"Checked: {', '.join(checked) or 'nothing'}. "
            f"Not checked: {'; '.join(self.unchecked) or 'nothing that the probes cover'}."
        )
