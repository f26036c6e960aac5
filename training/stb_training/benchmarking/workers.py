"""Runs jobs on local processes."""

from __future__ import annotations

import importlib
import math
import queue
import time
from collections.abc import Callable, Generator, Sequence

from stb_training.benchmarking import code
from stb_training.benchmarking.formats import Failure, Result, Trained
from stb_training.benchmarking.jobs import JobConfig, perform, runs_users_code
from stb_training.learners.client import watch_files
from stb_training.learners.process import Channel, Worker, describe_exit
from stb_training.learners.sources import EDITED, FileRecord, module_file

POLL_SECONDS = 0.1
IN_WORKER = "STB_IN_WORKER"
WORKER_VARIABLES = dict.fromkeys(
    (IN_WORKER, "OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS", "STB_THREADS"), "1"
)
"""Runs go side by side, so each keeps to one core."""


def run_locally(
    configs: Sequence[JobConfig],
    workers: int,
    timeout: float | None = None,
    show: Callable[[list[int]], None] = lambda running: None,
    folders: Sequence[str] = (),
) -> Generator[tuple[int, Result]]:
    """Yields each job's index and result as it finishes, and tells `show` what is running.

    `folders` go first on the search path of the workers and their commands.
    A pool from the standard library would not do: one process that dies breaks all its jobs.
    """
    waiting = dict(enumerate(configs))
    pool: list[_JobWorker] = []
    try:
        while waiting or pool:
            while waiting and len(pool) < workers:
                pool.append(_JobWorker(timeout, folders))
                pool[-1].take(waiting)
            show([worker.index for worker in pool])
            for worker in list(pool):
                if (result := worker.result(POLL_SECONDS / len(pool))) is not None:
                    yield worker.index, result
                    if not worker.take(waiting):
                        worker.stop()
                        pool.remove(worker)
    finally:
        for worker in pool:
            worker.stop()


class _JobWorker(Worker):
    """Once it has imported a user's function, it runs no other, so its files are that one's."""

    def __init__(self, timeout: float | None, folders: Sequence[str]) -> None:
        super().__init__(_serve, WORKER_VARIABLES, folders)
        self.index = -1
        self._timeout = timeout
        self._deadline = math.inf
        self._function: str | None = None
        self._is_usable = True

    def take(self, waiting: dict[int, JobConfig]) -> bool:
        """Removes the first job that it can do, and starts it. Returns whether there was one."""
        for index, config in waiting.items():
            if self._is_usable and self._function in (None, config.get("function")):
                if runs_users_code(config):
                    self._function = config.get("function")
                self.index = index
                self._deadline = math.inf
                self.send((waiting.pop(index), self._timeout))
                return True
        return False

    def result(self, seconds: float) -> Result | None:
        """Waits that long for the job's result."""
        try:
            result: Result | None = self.receive(seconds)
        except queue.Empty:
            if time.monotonic() < self._deadline:
                return None
            return self._fail(f"stopped at the timeout of {self._timeout:g} s")
        except EOFError:
            return self._fail(f"the process {describe_exit(self.stop())}")
        if result is None and self._timeout is not None:  # a function's run has started
            self._deadline = time.monotonic() + self._timeout
        if isinstance(result, Trained) and EDITED in result.files.values():
            self._is_usable = False  # it holds the old version
        return result

    def _fail(self, error: str) -> Failure:
        self._is_usable = False
        self.stop()
        return Failure(error=error)


def _serve(channel: Channel) -> None:
    # Taken now, since a function may change its search path or its folder.
    roots = {is_script: code.search_roots(is_script) for is_script in (False, True)}
    own_files = FileRecord()
    watch_files(own_files.note)
    while True:
        config, timeout = channel.receive()
        is_script = "command" in config
        if "seed" in config and not is_script:
            importlib.import_module("stable_baselines3")  # not on the run's clock
            channel.send(None)
        record = FileRecord(is_script=True) if is_script else own_files
        result = perform(config, record, timeout)
        if isinstance(result, Trained) and runs_users_code(config):
            if not is_script and (file := module_file(config["function"])):
                record.add(file)  # even if it is installed
            result.files = code.by_name(record.digests(), roots[is_script])
        own_files.stop_training()
        channel.send(result)
