"""Runs jobs on a Ray cluster whose nodes have stb-env installed."""

from __future__ import annotations

import importlib
import socket
import sys
import sysconfig
from collections.abc import Generator, Sequence
from contextlib import redirect_stdout
from pathlib import Path
from types import ModuleType
from typing import Any
from urllib.parse import urlsplit

from stb_env._support.extras import require_extra
from stb_env._support.references import import_reference
from stb_env.errors import StbError
from stb_training._benchmark.jobs import ONE_THREAD, Result, perform
from stb_training._benchmark.local import Task

_OWN_PACKAGES = ("stb_env", "stb_agents", "stb_training", "stb_configs")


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


def run_on_ray(tasks: Sequence[Task], address: str) -> Generator[tuple[int, Result]]:
    """Yields each task's index and result as it finishes."""
    ray: Any = importlib.import_module("ray")
    connected_here = not ray.is_initialized()
    if connected_here:
        try:
            with redirect_stdout(sys.stderr):
                ray.init(address=address, log_to_driver=False, logging_level="ERROR")
        except (ConnectionError, RuntimeError, ValueError) as error:
            raise StbError(f"cannot use the Ray cluster at {address!r}: {error}") from error
    running: dict[Any, int] = {}
    try:
        remote = ray.remote(num_cpus=1, max_retries=1, runtime_env={"env_vars": ONE_THREAD})(
            perform
        )
        for index, (kind, config) in enumerate(tasks):
            function = _portable(config["function"], ray) if "function" in config else None
            running[remote.remote(kind, config, function)] = index
        while running:
            (done,), _ = ray.wait(list(running))
            try:
                result = ray.get(done)
            except ray.exceptions.RayError as error:
                result = {"error": " ".join(f"{type(error).__name__}: {error}".split())[:500]}
            yield running.pop(done), result
    finally:
        for unfinished in running:
            ray.cancel(unfinished, force=True)
        if connected_here:
            ray.shutdown()


def _portable(reference: str, ray: Any) -> Any:
    """A user's function, set to travel with the code of the local modules around it."""
    function = import_reference(reference)
    top = sys.modules[reference.partition(":")[0].partition(".")[0]]
    home = Path(top.__file__).parent if top.__file__ else Path(next(iter(top.__path__)))
    root = home.parent if hasattr(top, "__path__") else home
    for name, module in list(sys.modules.items()):
        if isinstance(module, ModuleType) and module.__name__ == name and _is_local(module, root):
            ray.cloudpickle.register_pickle_by_value(module)
    return function


def _is_local(module: ModuleType, root: Path) -> bool:
    file = vars(module).get("__file__")
    if not file or module.__name__.partition(".")[0] in _OWN_PACKAGES:
        return False
    path = Path(file)
    installed = any(
        path.is_relative_to(sysconfig.get_path(n)) for n in ("stdlib", "purelib", "platlib")
    )
    return path.is_absolute() and path.is_relative_to(root) and not installed
