"""Runs a learner in a process of its own, so that a crash or a hang becomes a result.

Nothing that the process starts outlives it, or the process that supervises it: see `watchdog.py`.
"""

from __future__ import annotations

import json
import os
import pickle
import queue
import shutil
import signal
import subprocess
import sys
import threading
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any, Self

import cloudpickle

from stb_env.errors import StbError

OUTPUT_BYTES = 65_536

_WATCHDOG = str(Path(__file__).with_name("watchdog.py"))
# Learners go side by side, and their networks are too small to gain from threads.
_DEFAULT_VARIABLES = {"OMP_NUM_THREADS": "1", "PYTHONUNBUFFERED": "1"}
_START_WORKER = (
    "import json, sys; sys.path[:] = json.loads(sys.argv.pop()); "
    f"import {__name__} as process; process.serve()"
)


class Child:
    """A running command. Leaving its `with` block stops it and all that it started.

    Args:
        words: the program and its arguments.
        variables: added to its environment.

    Raises:
        StbError: if there is no such program.
    """

    _has_channel = False

    def __init__(self, words: Sequence[str], variables: Mapping[str, str] | None = None) -> None:
        settings = {
            "words": [find_program(words[0]), *words[1:]],
            "variables": dict(variables or {}),
            "passes_input": self._has_channel,
        }
        self._tail = b""
        # In a session of its own, the watchdog survives Ctrl-C and a hangup, and then cleans up.
        self._watchdog = subprocess.Popen(
            [sys.executable, "-P", _WATCHDOG, json.dumps(settings)],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=None if self._has_channel else subprocess.STDOUT,
            env=_DEFAULT_VARIABLES | os.environ,
            start_new_session=True,
            creationflags=getattr(subprocess, "CREATE_NEW_PROCESS_GROUP", 0),
        )
        assert self._watchdog.stdin and self._watchdog.stdout
        self._input = self._watchdog.stdin
        self._reader = threading.Thread(
            target=self._read, args=(self._watchdog.stdout,), daemon=True
        )
        self._reader.start()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.stop()

    @property
    def output(self) -> str:
        """The end of its standard output and error. It is complete once the child has stopped."""
        return self._tail.decode(errors="replace")

    def wait(self, seconds: float | None = None) -> int | None:
        """Returns its exit status, or None if it is still running after `seconds`."""
        try:
            return self._watchdog.wait(seconds)
        except subprocess.TimeoutExpired:
            return None

    def stop(self) -> int:
        """Kills what is still running, and returns the exit status."""
        with suppress(OSError):
            self._input.close()
        status = self._watchdog.wait()
        self._reader.join(timeout=5)  # a process of another user may still hold the pipe
        return status

    def _read(self, output: IO[bytes]) -> None:
        with output:
            while data := os.read(output.fileno(), OUTPUT_BYTES):
                self._tail = (self._tail + data)[-OUTPUT_BYTES:]


@dataclass
class Channel:
    """A worker's end of the connection to its supervisor."""

    _input: IO[bytes]
    _output: IO[bytes]

    def send(self, message: object) -> None:
        self._output.write(pickle.dumps(message))
        self._output.flush()

    def receive(self) -> Any:
        return pickle.load(self._input)


class Worker(Child):
    """A child that calls `function(channel)` in this Python. What it prints goes to standard error.

    Raises:
        StbError: if the function cannot be pickled.
    """

    _has_channel = True

    def __init__(
        self, function: Callable[[Channel], object], variables: Mapping[str, str] | None = None
    ) -> None:
        pickled = _pickled(function)
        self._messages: queue.Queue[object] = queue.Queue()
        path = json.dumps(list(map(str, sys.path)))
        super().__init__([sys.executable, "-P", "-c", _START_WORKER, path], variables)
        self.send(pickled)

    def send(self, message: object) -> None:
        with suppress(OSError):  # `receive` reports a worker that has died
            self._input.write(pickle.dumps(message))
            self._input.flush()

    def receive(self, seconds: float | None = None) -> Any:
        """Returns the worker's next message.

        Raises:
            queue.Empty: if none comes within `seconds`.
            EOFError: if the worker has ended.
        """
        message = self._messages.get(timeout=seconds)
        if message is EOFError:
            self._messages.put(EOFError)
            raise EOFError
        return message

    def _read(self, output: IO[bytes]) -> None:
        try:
            with output, suppress(EOFError, pickle.UnpicklingError):
                while True:
                    self._messages.put(pickle.load(output))
        finally:
            self._messages.put(EOFError)


def serve() -> None:
    """A worker's main function. It takes standard input and output away from the learner."""
    channel = Channel(os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb"))
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    pickle.loads(channel.receive())(channel)


def find_program(name: str) -> str:
    """On Windows, a bare "python" would start the base interpreter, not the one on PATH."""
    if program := shutil.which(name):
        return program
    raise StbError(f"cannot run {name!r}: there is no such program")


def python_command(function: Callable[..., object], folder: Path) -> list[str]:
    """Returns a command that calls `function` with the words that are appended to the command."""
    path = folder / "function.pickle"
    path.write_bytes(pickle.dumps((sys.path, _pickled(function))))
    return [sys.executable, "-m", __name__, str(path)]


def _pickled(function: Callable[..., object]) -> bytes:
    try:
        return bytes(cloudpickle.dumps(function))
    except (pickle.PicklingError, TypeError) as error:
        raise StbError(f"the learner cannot be sent to another process: {error}") from error


def describe_exit(status: int) -> str:
    """Completes "the learner" for a process that ended with this status."""
    number = status - 128  # as a shell reports a signal
    if number in signal.valid_signals():
        return f"was killed by signal {number} ({signal.strsignal(number)})"
    return f"exited with status {status}"


if __name__ == "__main__":
    sys.path[:], _stored = pickle.loads(Path(sys.argv[1]).read_bytes())
    pickle.loads(_stored)(*sys.argv[2:])
