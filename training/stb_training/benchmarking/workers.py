"""Runs jobs on local processes, or on a Ray cluster whose nodes have stb-env installed."""

from __future__ import annotations

import importlib
import math
import os
import queue
import socket
import time
from collections.abc import Callable, Generator, Sequence
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from stb_env import StbError
from stb_env.utils.extras import require_extra
from stb_training.benchmarking import code_changes
from stb_training.benchmarking.formats import Failure, Result, Trained
from stb_training.benchmarking.jobs import JobConfig, failure, perform, runs_users_code
from stb_training.common.players import changeable_opponents
from stb_training.common.redirection import environment, stdout_to_stderr
from stb_training.learners.client import watch_files
from stb_training.learners.file_record import EDITED, FileRecord, module_file
from stb_training.learners.process import Channel, Worker, describe_exit

_POLL_SECONDS = 0.1
IN_WORKER = "STB_IN_WORKER"
_VARIABLES = dict.fromkeys(
    (IN_WORKER, "OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS", "STB_THREADS"), "1"
)
"""Runs go side by side, so each keeps to one core."""


def run_locally(
    configs: Sequence[JobConfig],
    workers: int,
    timeout: float | None = None,
    show: Callable[[list[int]], None] = lambda running: None,
) -> Generator[tuple[int, Result]]:
    """Yields each job's index and result as it finishes, and tells `show` what is running.

    A pool from the standard library would not do: one process that dies breaks all its jobs.
    """
    waiting = dict(enumerate(configs))
    pool: list[_JobWorker] = []
    try:
        while waiting or pool:
            while waiting and len(pool) < workers:
                pool.append(_JobWorker(timeout))
                pool[-1].take(waiting)
            show([worker.index for worker in pool])
            for worker in list(pool):
                if (result := worker.result(_POLL_SECONDS / len(pool))) is not None:
                    yield worker.index, result
                    if not worker.take(waiting):
                        worker.stop()
                        pool.remove(worker)
    finally:
        for worker in pool:
            worker.stop()


class _JobWorker(Worker):
    """Once it has imported a user's function, it runs no other, so its files are that one's."""

    def __init__(self, timeout: float | None) -> None:
        super().__init__(_serve, _VARIABLES)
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
    roots = {is_script: code_changes.search_roots(is_script) for is_script in (False, True)}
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
            result.files = code_changes.by_name(record.digests(), roots[is_script])
        own_files.stop_training()
        channel.send(result)


def check_cluster(address: str) -> None:
    """Ray retries a dead address for minutes before it says so."""
    require_extra("ray", "--ray")
    if address == "auto":
        return
    try:
        url = urlsplit(address if "://" in address else f"//{address}")
        if not url.hostname or not url.port:
            raise ValueError("expected HOST:PORT, ray://HOST:PORT or auto")
        socket.create_connection((url.hostname, url.port), timeout=10).close()
    except (OSError, ValueError) as error:
        raise StbError(f"cannot reach a Ray cluster at {address!r}: {error}") from error


def run_on_ray(
    configs: Sequence[JobConfig],
    address: str,
    timeout: float | None,
    show: Callable[[list[int]], None],
) -> Generator[tuple[int, Result]]:
    """Yields each job's index and result as it finishes, and tells `show` what is next."""
    # Under `uv run`, Ray's hook would install the project anew. The nodes have it already.
    with environment({"RAY_ENABLE_UV_RUN_RUNTIME_ENV": "0"}):
        ray: Any = importlib.import_module("ray")
    connected_here = not ray.is_initialized()
    if connected_here:
        _connect(ray, address, uploads=any(map(_needs_users_files, configs)))
    running: dict[Any, int] = {}
    try:
        # With any other max_retries, Ray runs a job that is killed for memory again for ever.
        options = {"num_cpus": 1, "max_retries": 0, "runtime_env": {"env_vars": _ray_variables()}}
        remote = ray.remote(**options)(_perform_on_node)
        for index, config in enumerate(configs):
            running[remote.remote(config, timeout)] = index
        cores = max(1, int(ray.cluster_resources().get("CPU", 1)))
        while running:
            show(list(running.values())[:cores])
            for done in ray.wait(list(running), timeout=_POLL_SECONDS)[0]:
                try:
                    result = ray.get(done)
                except Exception as error:
                    result = failure(error)
                yield running.pop(done), result
    finally:
        for unfinished in running:
            ray.cancel(unfinished, force=True)
        if connected_here:
            ray.shutdown()


def _connect(ray: Any, address: str, uploads: bool) -> None:
    runtime_env = {"working_dir": str(Path.cwd())} if uploads else None
    try:
        with stdout_to_stderr():
            ray.init(address, runtime_env=runtime_env, log_to_driver=False, logging_level="ERROR")
    except (OSError, RuntimeError, ValueError, ray.exceptions.RayError) as error:
        ray.shutdown()
        raise StbError(f"cannot use the Ray cluster at {address!r}: {error}") from error


def _needs_users_files(config: JobConfig) -> bool:
    return runs_users_code(config) or bool(changeable_opponents(config.get("opponents")))


def _ray_variables() -> dict[str, str]:
    """The part of the search path that lies in the current folder holds for its copy too."""
    here = Path.cwd()
    roots = map(Path, code_changes.search_roots(is_script=False))
    inside = [str(root.relative_to(here)) for root in roots if root.is_relative_to(here)]
    return _VARIABLES | {"PYTHONPATH": os.pathsep.join([*inside, "${PYTHONPATH}"])}


def _perform_on_node(config: JobConfig, timeout: float | None) -> Result:
    if timeout is None and not _needs_users_files(config):
        return perform(config)
    # A new process can be stopped, and holds no code of earlier jobs.
    ((_, result),) = run_locally([config], 1, timeout)
    return result
