"""Runs jobs on local processes."""

from __future__ import annotations

import multiprocessing
import os
import signal
import sys
import threading
from collections.abc import Generator, Sequence
from multiprocessing.connection import Connection, wait
from typing import Any

from stb_training._benchmark.jobs import ONE_THREAD, Result, perform
from stb_training._process import environment

Task = tuple[str, dict[str, Any]]
"""The arguments of `perform`."""


def run_locally(tasks: Sequence[Task], workers: int) -> Generator[tuple[int, Result]]:
    """Yields each task's index and result as it finishes.

    A pool from the standard library would not do: one process that dies breaks all its jobs.
    """
    waiting = list(enumerate(tasks))
    busy: dict[Any, tuple[_Worker, int]] = {}
    idle: list[_Worker] = []
    try:
        while waiting or busy:
            while waiting and len(busy) < workers:
                worker = idle.pop() if idle else _Worker()
                index, task = waiting.pop(0)
                busy[worker.pipe] = worker, index
                worker.pipe.send(task)
            for pipe in wait(list(busy)):
                worker, index = busy.pop(pipe)
                try:
                    result = worker.pipe.recv()
                    idle.append(worker)
                except (EOFError, OSError):
                    result = {"error": f"the process died with exit code {worker.stop()}"}
                yield index, result
    finally:
        for worker in [*idle, *(worker for worker, _ in busy.values())]:
            worker.stop(patience=0)


class _Worker:
    def __init__(self) -> None:
        context = multiprocessing.get_context("spawn")
        self.pipe, far_end = context.Pipe()
        # Not a daemon, so that a user's algorithm may start processes of its own.
        self._process = context.Process(target=_serve, args=(far_end,))
        with environment(ONE_THREAD):  # libraries read thread counts as they load
            self._process.start()
        far_end.close()

    def stop(self, patience: float = 5) -> int | None:
        self._process.join(patience)
        self._process.kill()
        self._process.join()
        self.pipe.close()
        return self._process.exitcode


def _serve(pipe: Connection) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is the driver's to handle
    sys.stdout = sys.stderr  # what an algorithm prints must not get into --json
    threading.Thread(target=_exit_with_parent, daemon=True).start()
    while True:
        try:
            task = pipe.recv()
        except EOFError:
            return
        pipe.send(perform(*task))


def _exit_with_parent() -> None:
    parent = multiprocessing.parent_process()
    assert parent is not None
    parent.join()
    os._exit(1)
