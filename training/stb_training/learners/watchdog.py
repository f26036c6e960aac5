"""The parent of a supervised command: `python watchdog.py SETTINGS`, started by `process.Child`.

When the command ends, or this program's standard input closes, it kills all that the command
started. The system closes that input however the supervising process ends, even by `kill -9`.
This file imports nothing of the package, so that it starts quickly.
"""

import ctypes
import json
import os
import signal
import subprocess
import sys
import threading
from contextlib import suppress

import psutil

_PR_SET_CHILD_SUBREAPER = 36
_CANNOT_EXECUTE = 126  # as in a shell
_POLL_SECONDS = 0.5


def watch(words: list[str], variables: dict[str, str], passes_input: bool) -> int:
    """Runs the command, and returns its exit status as a shell would give it."""
    if sys.platform == "linux":  # orphans, such as daemons, become children of this process
        ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    try:
        command = subprocess.Popen(
            words,
            stdin=subprocess.PIPE if passes_input else subprocess.DEVNULL,
            env=os.environ | variables,
            start_new_session=True,
        )
    except (OSError, ValueError) as error:
        print(f"cannot run {words[0]!r}: {error}", file=sys.stderr)
        return _CANNOT_EXECUTE
    signal.signal(signal.SIGTERM, lambda number, frame: command.kill())
    threading.Thread(target=_kill_at_end_of_input, args=(command,), daemon=True).start()
    descendants: set[psutil.Process] = set()
    # Other systems lose track of an orphan, so it is noted while its parent lives.
    while sys.platform != "linux" and command.poll() is None:
        descendants.update(psutil.Process().children(recursive=True))
        with suppress(subprocess.TimeoutExpired):
            command.wait(_POLL_SECONDS)
    status = command.wait()
    if sys.platform != "win32":
        with suppress(OSError):
            os.killpg(command.pid, signal.SIGKILL)
    _kill_all(descendants)
    return 128 - status if status < 0 else status


def _kill_at_end_of_input(command: subprocess.Popen[bytes]) -> None:
    while data := os.read(0, 2**16):
        assert command.stdin
        with suppress(OSError):
            command.stdin.write(data)
            command.stdin.flush()
    command.kill()


def _kill_all(known: set[psutil.Process]) -> None:
    """Looks again after each round, since a process can start another just before it dies."""
    done: set[psutil.Process] = set()
    while found := known.union(psutil.Process().children(recursive=True)) - done:
        for process in found:
            with suppress(psutil.Error):
                process.kill()
        psutil.wait_procs(found, _POLL_SECONDS)
        done |= found


if __name__ == "__main__":
    os._exit(watch(**json.loads(sys.argv[1])))  # a normal exit would wait for the locked input pipe
