"""Runs jobs on a Ray cluster whose nodes have stb-env installed."""

from __future__ import annotations

import importlib
import os
import socket
from collections.abc import Callable, Generator, Sequence
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from stb_env import StbError
from stb_env.utils.extras import require_extra
from stb_training.benchmarking.code import search_roots
from stb_training.benchmarking.formats import Result
from stb_training.benchmarking.jobs import JobConfig, failure, perform, runs_users_code
from stb_training.benchmarking.workers import POLL_SECONDS, WORKER_VARIABLES, run_locally
from stb_training.common.players import changeable_opponents
from stb_training.common.redirection import environment, stdout_to_stderr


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
        options = {"num_cpus": 1, "max_retries": 0, "runtime_env": {"env_vars": WORKER_VARIABLES}}
        remote = ray.remote(**options)(_perform)
        folders = {is_script: _uploaded_roots(is_script) for is_script in (False, True)}
        for index, config in enumerate(configs):
            running[remote.remote(config, timeout, folders["command" in config])] = index
        cores = max(1, int(ray.cluster_resources().get("CPU", 1)))
        while running:
            show(list(running.values())[:cores])
            for done in ray.wait(list(running), timeout=POLL_SECONDS)[0]:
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


def _uploaded_roots(is_script: bool) -> list[str]:
    """Returns the folders of the search path that lie in the current one, as relative paths."""
    roots = map(Path, search_roots(is_script))
    return [str(root.relative_to(Path.cwd())) for root in roots if root.is_relative_to(Path.cwd())]


def _perform(config: JobConfig, timeout: float | None, folders: list[str]) -> Result:
    if timeout is None and not _needs_users_files(config):
        return perform(config)
    # A new process can be stopped, and holds no code of earlier jobs.
    ((_, result),) = run_locally([config], 1, timeout, folders=list(map(os.path.abspath, folders)))
    return result
