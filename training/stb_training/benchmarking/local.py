"""Runs jobs on local processes."""

from __future__ import annotations

import importlib
import multiprocessing
import os
import signal
import sys
import threading
import time
from collections.abc import Callable, Generator, Sequence
from contextlib import suppress
from multiprocessing.connection import Connection, wait

from stb_training.benchmarking.jobs import ONE_THREAD, Result, Task, is_run, perform
from stb_training.common.redirection import environment, stdout_to_stderr

POLL_SECONDS = 0.5


def run_locally(
    tasks: Sequence[Task],
    workers: int,
    timeout: float | None = None,
    show: Callable[[list[int]], None] = lambda running: None,
) -> Generator[tuple[int, Result]]:
    """Yields each task's index and result as it finishes, and tells `show` what is running.

    A pool from the standard library would not do: one process that dies breaks all its jobs.
    """
    waiting = list(enumerate(tasks))
    busy: dict[int, _Worker] = {}
    idle: list[_Worker] = []
    try:
        while waiting or busy:
            while waiting and len(busy) < workers:
                index, task = waiting.pop(0)
                busy[index] = idle.pop() if idle else _Worker()
                busy[index].start(task, timeout if is_run(task) else None)
            show(list(busy))
            wait([worker.pipe for worker in busy.values()], POLL_SECONDS)
            for index, worker in list(busy.items()):
                if (result := worker.result()) is not None:
                    del busy[index]
                    idle += [] if worker.pipe.closed else [worker]
                    yield index, result
    finally:
        for worker in [*idle, *busy.values()]:
            worker.stop()


class _Worker:
    def __init__(self) -> None:
        context = multiprocessing.get_context("spawn")
        self.pipe, far_end = context.Pipe()
        # Not a daemon, so that a user's algorithm may start processes of its own.
        self._process = context.Process(target=_serve, args=(far_end,))
        with environment(ONE_THREAD):  # libraries read thread counts as they load
            self._process.start()
        far_end.close()

    def start(self, task: Task, timeout: float | None) -> None:
        self._timeout, self._started = timeout, float("inf")
        with suppress(OSError):  # `result` reports a process that has died
            self.pipe.send(task)

    def result(self) -> Result | None:
        """None while the task is running."""
        alive = self._process.is_alive()
        try:
            while self.pipe.poll():
                result: Result | None = self.pipe.recv()
                if result is not None:
                    return result
                self._started = time.monotonic()
        except (EOFError, OSError):
            self._process.join(5)
            alive = False
        if not alive:
            return {"error": f"the process died with exit code {self.stop()}"}
        if self._timeout is not None and time.monotonic() - self._started > self._timeout:
            self.stop()
            return {"error": f"stopped at the timeout of {self._timeout:g} s"}
        return None

    def stop(self) -> int | None:
        _kill_group(self._process.pid)
        self._process.kill()
        self._process.join()
        self.pipe.close()
        return self._process.exitcode


def _serve(pipe: Connection) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is the driver's to handle
    if sys.platform != "win32":
        os.setpgid(0, 0)  # so that what an algorithm starts can be stopped with it
    threading.Thread(target=_exit_with_parent, daemon=True).start()
    with stdout_to_stderr(), suppress(EOFError):
        while True:
            task = pipe.recv()
            if is_run(task):
                importlib.import_module("stable_baselines3")  # not on the run's clock
            pipe.send(None)
            pipe.send(perform(task))


def _kill_group(leader: int | None) -> None:
    if sys.platform != "win32" and leader:
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(leader, signal.SIGKILL)


def _exit_with_parent() -> None:
    parent = multiprocessing.parent_process()
    assert parent is not None
    parent.join()
    _kill_group(os.getpid())
    os._exit(1)
