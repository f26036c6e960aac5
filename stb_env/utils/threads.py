"""Runs compiled functions in parallel on a shared thread pool. They release the GIL."""

import os
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from functools import cache
from typing import TypeVar

from stb_env.utils.checks import check_int

Item = TypeVar("Item")
Result = TypeVar("Result")


def thread_count() -> int:
    """Returns `STB_THREADS` if it is set, else the number of cores that this process may use."""
    setting = os.environ.get("STB_THREADS", "").strip()
    if setting:
        return check_int("STB_THREADS", int(setting) if setting.isdecimal() else setting, 1)
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


@cache
def _pool(process: int) -> ThreadPoolExecutor:
    """Returns the pool for a process id. A fork does not copy threads, so each needs its own."""
    return ThreadPoolExecutor(max_workers=256, thread_name_prefix="stb")


def in_parallel(work: Callable[[Item], Result], items: Sequence[Item]) -> list[Result]:
    """Calls `work` on each item in its own thread. The calling thread takes the first item."""
    others = [_pool(os.getpid()).submit(work, item) for item in items[1:]]
    try:
        first = work(items[0])
    finally:
        wait(others)
    return [first, *(other.result() for other in others)]


def run_work_queue(
    work: Callable[[Item], Result], items: Sequence[Item], threads: int
) -> list[Result]:
    """Gives each item to whichever of `threads` is free. Returns the results in any order."""
    waiting = iter(items)
    by_thread = in_parallel(lambda _: [work(item) for item in waiting], range(threads))
    return [result for results in by_thread for result in results]


def split_range(count: int, parts: int) -> list[tuple[int, int]]:
    """Splits `range(count)` into at most `parts` (start, stop) pairs of nearly equal length."""
    parts = max(1, min(parts, count))
    return [(count * part // parts, count * (part + 1) // parts) for part in range(parts)]
