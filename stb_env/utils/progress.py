"""Shows progress on standard error, once a job has run for more than a second."""

from __future__ import annotations

import sys
import time
from functools import cache
from typing import TYPE_CHECKING, Any, Self

if TYPE_CHECKING:
    from rich.progress import Progress

_QUIET_SECONDS = 1.0
_SECONDS_PER_LINE = 5.0


@cache
def _compiler_timer() -> Any:
    from numba.core import event

    event.register("numba:compiler_lock", timer := event.TimingListener())  # type: ignore[no-untyped-call]
    return timer


def _clock() -> float:
    """Returns a time in seconds that excludes the time spent compiling or loading kernels."""
    timer = _compiler_timer() if "numba" in sys.modules else None
    return time.monotonic() - (timer.duration if timer and timer.done else 0.0)


class ProgressBar:
    """Draws a bar in a terminal or notebook. Elsewhere, prints a line every few seconds."""

    def __init__(self, label: str, total: float, enabled: bool = True, done: float = 0) -> None:
        self._label = label
        self._total = total
        self._done = done
        self._due = _clock() + _QUIET_SECONDS if enabled else float("inf")
        self._bar: Progress | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if self._bar:
            self._bar.stop()

    def advance(self, amount: float = 1, note: str = "") -> None:
        self.move_to(self._done + amount, note)

    def move_to(self, done: float, note: str = "") -> None:
        self._done = min(done, self._total)
        if self._bar:
            self._bar.update(self._bar.task_ids[0], completed=self._done, note=note)
        elif self._done < self._total and _clock() >= self._due:
            self._show(note)

    def _show(self, note: str) -> None:
        from rich import progress
        from rich.console import Console

        console = Console(stderr=True)
        if not (console.is_terminal or console.is_jupyter):
            print(f"{self._label}: {self._done / self._total:.0%} {note}".rstrip(), file=sys.stderr)
            self._due = _clock() + _SECONDS_PER_LINE
            return
        self._bar = progress.Progress(
            progress.TextColumn("{task.description}", markup=False),
            progress.BarColumn(bar_width=24),
            progress.TaskProgressColumn(),
            progress.TimeRemainingColumn(),
            progress.TextColumn("{task.fields[note]}", markup=False),
            console=console,
            transient=True,
            refresh_per_second=4,
        )
        self._bar.add_task(self._label, total=self._total, completed=int(self._done), note=note)
        self._bar.start()
