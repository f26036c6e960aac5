"""Times two things side by side, in turns, so that the machine's moods hit both alike."""

import statistics
import time
from collections.abc import Callable
from typing import NamedTuple


class Row(NamedTuple):
    what: str
    ours: str
    beside: str
    theirs: str
    ratio: float
    target: float
    note: str = ""
    lower_is_better: bool = False

    def __str__(self) -> str:
        met = self.ratio <= self.target if self.lower_is_better else self.ratio >= self.target
        target = f"{'at most' if self.lower_is_better else 'at least'} {self.target:.3g}"
        cells = self.what, self.ours, self.beside, self.theirs, f"{self.ratio:.3g}", target
        return f"| {' | '.join(cells)}{'' if met else ': MISSED'} | {self.note} |"


HEADER = "| what | measured | beside | measured | ratio | target | note |\n" + "| --- " * 7 + "|"


def seconds(work: Callable[[], object]) -> float:
    started = time.perf_counter()
    work()
    return time.perf_counter() - started


def medians(*timers: Callable[[], float], repeats: int = 7, warm_up: bool = True) -> list[float]:
    """The median of what each timer returns."""
    rounds = [[timer() for timer in timers] for _ in range(repeats + warm_up)]
    return [statistics.median(times) for times in zip(*rounds[warm_up:], strict=True)]
