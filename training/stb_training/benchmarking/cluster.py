"""Runs jobs on a Ray cluster whose nodes have stb-env installed."""

from __future__ import annotations

import importlib
import io
import re
import shutil
import socket
import sys
from collections.abc import Callable, Generator, Sequence
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any
from urllib.parse import urlsplit
from zipfile import ZipFile

from stb_env import StbError
from stb_env.utils.extras import require_extra
from stb_env.utils.references import is_reference
from stb_training.benchmarking.jobs import ONE_THREAD, Failure, Result, Task, failure, perform
from stb_training.benchmarking.local import POLL_SECONDS, run_locally
from stb_training.common.redirection import environment, stdout_to_stderr
from stb_training.learners.sources import MAIN_ELSEWHERE, copy_code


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
    tasks: Sequence[Task], address: str, timeout: float | None, show: Callable[[list[int]], None]
) -> Generator[tuple[int, Result]]:
    """Yields each task's index and result as it finishes, and tells `show` what is next."""
    # Under `uv run`, Ray's hook demands the project inside working_dir. The nodes have it already.
    with environment({"RAY_ENABLE_UV_RUN_RUNTIME_ENV": "0"}):
        ray: Any = importlib.import_module("ray")
    connected_here = not ray.is_initialized()
    variables, archive = dict(ONE_THREAD), None
    with TemporaryDirectory() as scratch:
        code = Path(scratch, "code")
        unsent = _collect_code(tasks, code)
        if connected_here:
            _connect(ray, address, code)
        else:  # only `ray.init` uploads a folder, and the caller's is past
            archive = ray.put(Path(shutil.make_archive(str(code), "zip", code)).read_bytes())
            variables["STB_CODE"] = archive.hex()  # so that no worker has older code loaded
    running: dict[Any, int] = {}
    try:
        # With any other max_retries, Ray runs a task that is killed for memory again for ever.
        options = {"num_cpus": 1, "max_retries": 0, "runtime_env": {"env_vars": variables}}
        remote = ray.remote(**options)(_perform)
        for index, task in enumerate(tasks):
            if problems := [unsent[name] for name in _references(task) if name in unsent]:
                yield index, problems[0]
            else:
                running[remote.remote(task, timeout, archive)] = index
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


def _collect_code(tasks: Sequence[Task], folder: Path) -> dict[str, Failure]:
    """Copies the users' code into a new folder. Returns the failures to do so, by reference."""
    folder.mkdir()
    unsent = {}
    for reference in {name for task in tasks for name in _references(task)}:
        try:
            copy_code(reference, folder)
        except OSError as error:
            unsent[reference] = failure(error)
    return unsent


def _connect(ray: Any, address: str, code: Path) -> None:
    runtime_env = {"working_dir": str(code)} if any(code.iterdir()) else None
    try:
        with stdout_to_stderr():
            ray.init(address, runtime_env=runtime_env, log_to_driver=False, logging_level="ERROR")
    except (ConnectionError, RuntimeError, ValueError, ray.exceptions.RayError) as error:
        ray.shutdown()
        raise StbError(f"cannot use the Ray cluster at {address!r}: {error}") from error


def _references(task: Task) -> list[str]:
    names = (task.get("function"), task.get("opponents"))
    return [name for name in names if isinstance(name, str) and is_reference(name)]


@cache
def _unpack(archive: bytes) -> TemporaryDirectory[str]:
    """The cache keeps the folder for as long as the worker lives."""
    folder = TemporaryDirectory()
    ZipFile(io.BytesIO(archive)).extractall(folder.name)
    sys.path.insert(0, folder.name)
    return folder


def _perform(task: Task, timeout: float | None, archive: bytes | None) -> Result:
    if archive:
        _unpack(archive)
    for key in task.keys() & {"function", "opponents"}:
        if isinstance(task[key], str):
            task[key] = re.sub("^__main__:", f"{MAIN_ELSEWHERE}:", task[key])
    if timeout is None:
        return perform(task)
    ((_, result),) = run_locally([task], 1, timeout)  # only another process can stop any run
    return result
