"""What a check returns."""

from __future__ import annotations

import textwrap
from dataclasses import asdict, dataclass
from typing import Any, Literal, NamedTuple

Verdict = Literal["pass", "fail", "unclear", "skipped"]

_WIDTH = 100


class Finding(NamedTuple):
    """A verdict on the runs so far. One that is `"unclear"` asks for a longer run."""

    verdict: Verdict
    message: str
    cause: str | None = None


@dataclass(frozen=True)
class ProbeResult:
    """One probe's verdict.

    Attributes:
        name: the probe's.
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


@dataclass(frozen=True, repr=False)
class CheckResult:
    """The verdicts of `check`. It prints as a table, also in a failed `assert`.

    Attributes:
        probes: in the ladder's order.
    """

    probes: tuple[ProbeResult, ...]

    @property
    def failed(self) -> bool:
        """Whether a probe failed."""
        return any(probe.verdict == "fail" for probe in self.probes)

    @property
    def passed(self) -> bool:
        """Whether every probe that applies passed. An unclear check neither passed nor failed."""
        return {probe.verdict for probe in self.probes} - {"skipped"} == {"pass"}

    def to_dict(self) -> dict[str, Any]:
        """The result as plain JSON."""
        probes = [asdict(probe) for probe in self.probes]
        return {"passed": self.passed, "failed": self.failed, "probes": probes}

    def __repr__(self) -> str:
        names = max(len(probe.name) for probe in self.probes)
        lines = []
        for probe in self.probes:
            head = f"{probe.verdict:<8} {probe.name:<{names}}  "
            indents = {"initial_indent": head, "subsequent_indent": " " * len(head)}
            lines.append(textwrap.fill(probe.message, _WIDTH, **indents))  # type: ignore[arg-type]
        verdicts = [probe.verdict for probe in self.probes]
        counts = ", ".join(f"{verdicts.count(each)} {each}" for each in dict.fromkeys(verdicts))
        outcome = "failed" if self.failed else "passed" if self.passed else "is unclear"
        return "\n".join([*lines, f"The check {outcome}: {counts}."])
