"""Times things side by side, in turns, so that the machine's moods hit all alike."""

import statistics
import time
from collections.abc import Callable


def header(*columns: str) -> str:
    return f"{row(*columns)}\n{row(*['---'] * len(columns))}"


def row(*cells: str) -> str:
    return f"| {' | '.join(cells)} |"


def seconds(work: Callable[[], object], clock: Callable[[], float] = time.perf_counter) -> float:
    started = clock()
    work()
    return clock() - started


def medians(*timers: Callable[[], float], repeats: int = 7, warm_up: bool = True) -> list[float]:
    """The median of what each timer returns."""
    rounds = [[timer() for timer in timers] for _ in range(repeats + warm_up)]
    return [statistics.median(times) for times in zip(*rounds[warm_up:], strict=True)]


def rate(step_seconds: float) -> str:
    """Steps a second."""
    if step_seconds < 1e-6:
        return f"{1e-6 / step_seconds:.1f}M"
    return f"{1e-3 / step_seconds:.0f}k" if step_seconds < 1e-4 else f"{1 / step_seconds:,.0f}"
