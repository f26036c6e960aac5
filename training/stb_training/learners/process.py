"""Runs a learner in a process of its own, so that a crash or a hang becomes a result.

`python -m` on this module calls a function that `python_command` has stored.
"""

from __future__ import annotations

import os
import pickle
import signal
import subprocess
import sys
import time
import uuid
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO

import cloudpickle
import psutil

from stb_env.errors import StbError

_MARKER = "STB_CHECK_PROCESS"
_POLL_SECONDS = 0.1


def python_command(function: Callable[..., object], folder: Path) -> list[str]:
    """Returns a command that calls `function` with the words that are appended to the command."""
    path = folder / "function.pickle"
    try:
        path.write_bytes(pickle.dumps((sys.path, cloudpickle.dumps(function))))
    except (pickle.PicklingError, TypeError) as error:
        raise StbError(f"the learner cannot be sent to another process: {error}") from error
    return [sys.executable, "-m", __name__, str(path)]


@contextmanager
def running(
    command: Sequence[str], output: IO[bytes] | int, variables: Mapping[str, str] | None = None
) -> Iterator[subprocess.Popen[bytes]]:
    """Starts a command, and on exit stops it and every process that it started."""
    marker = uuid.uuid4().hex
    # The probes' networks are too small to gain from threads.
    defaults = {"OMP_NUM_THREADS": "1", "PYTHONUNBUFFERED": "1"}
    environment = {**defaults, **os.environ, **(variables or {}), _MARKER: marker}
    try:
        process = subprocess.Popen(
            command, stdin=subprocess.DEVNULL, stdout=output, stderr=output, env=environment
        )
    except (OSError, ValueError) as error:
        raise StbError(f"cannot run {command[0]!r}: {error}") from error
    try:
        yield process
    finally:
        process.kill()
        process.wait()
        # Descendants inherit the marker, also those that have left the process group.
        for other in psutil.process_iter():
            with suppress(psutil.Error):
                if other.environ().get(_MARKER) == marker:
                    other.kill()


def polls(process: subprocess.Popen[bytes]) -> Iterator[float]:
    """Yields the seconds since the start, ten times a second, until the process ends."""
    started = time.monotonic()
    while process.poll() is None:
        time.sleep(_POLL_SECONDS)
        yield time.monotonic() - started


def describe_exit(status: int) -> str:
    """Completes "the learner" for a process that ended with this status."""
    if status < 0:
        return f"was killed by signal {-status} ({signal.strsignal(-status)})"
    return f"exited with status {status}"


if __name__ == "__main__":
    sys.path[:], _stored = pickle.loads(Path(sys.argv[1]).read_bytes())
    pickle.loads(_stored)(*sys.argv[2:])
