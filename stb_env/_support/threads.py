"""Runs kernels, which release the GIL, on a shared pool of threads."""

from __future__ import annotations

import os
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from functools import cache
from typing import TypeVar

from stb_env._support.checks import check_int

Item = TypeVar("Item")
Result = TypeVar("Result")


def thread_count() -> int:
    """`STB_THREADS`, else the cores that this process may use."""
    setting = os.environ.get("STB_THREADS", "").strip()
    if setting:
        return check_int("STB_THREADS", int(setting) if setting.isdecimal() else setting, 1)
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


@cache
def _pool(process: int) -> ThreadPoolExecutor:
    """One pool a process, since threads do not survive a fork."""
    return ThreadPoolExecutor(max_workers=256, thread_name_prefix="stb")


def in_parallel(work: Callable[[Item], Result], shares: Sequence[Item]) -> list[Result]:
    """`work` on each share, one thread each; the caller's thread takes the first."""
    others = [_pool(os.getpid()).submit(work, share) for share in shares[1:]]
    try:
        first = work(shares[0])
    finally:
        wait(others)
    return [first, *(other.result() for other in others)]


def run_work_queue(work: Callable[[Item], object], items: Sequence[Item], threads: int) -> None:
    """`work` on each item, by whichever thread is free, so that a slow core holds nobody up."""
    waiting = iter(items)
    in_parallel(lambda _: [work(item) for item in waiting], range(threads))


def split_range(count: int, parts: int) -> list[tuple[int, int]]:
    """At most `parts` even, non-empty ranges that cover `count` items."""
    parts = max(1, min(parts, count))
    return [(count * part // parts, count * (part + 1) // parts) for part in range(parts)]
