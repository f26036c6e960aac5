"""Records which of the user's files a learner or an opponent reads, to notice when they change.

The user's files are all that Python opens or imports, except for libraries and caches.
"""

from __future__ import annotations

import ast
import hashlib
import math
import sys
import time
from collections.abc import Iterable
from contextlib import suppress
from functools import lru_cache, partial
from importlib import resources
from pathlib import Path

import stb_agents
import stb_env
from stb_env import StbError
from stb_env.utils.checks import short_repr
from stb_env.utils.references import import_reference, is_reference
from stb_training.learners.client import watch_files
from stb_training.learners.process import Channel, Worker

EDITED = "edited"
"""In place of a digest: the file changed while the run was under way."""

_OWN_PACKAGES = ("stb_env", "stb_agents", "stb_training", "stb_configs")
_OWN_FOLDERS = [Path(str(resources.files(package))).resolve() for package in _OWN_PACKAGES]
_SYSTEM_FOLDERS = list(map(Path, ["/proc", "/sys", "/dev", "/etc", "/usr/lib", "/usr/share"]))
_LIBRARY_FOLDERS = {"site-packages", "dist-packages", "__pycache__", ".cache", ".git"}
_LIBRARY_SUFFIXES = (".dist-info", ".egg-info", ".nbi", ".nbc")  # the last two are numba's
_TRIAL_EPISODES = 8


class FileRecord:
    """The files that a process has read, with their digests at that moment.

    Args:
        is_script: whether the code in `if __name__ == "__main__":` blocks runs too.
    """

    def __init__(self, is_script: bool = False) -> None:
        self._is_script = is_script
        self._read: dict[Path, str] = {}
        self._written: set[Path] = set()
        self._training_since = math.inf

    def note(self, name: str, is_written: bool = False) -> None:
        """The callback of `watch_files`."""
        path = Path(name)
        if is_written:
            self._written.add(path)
        elif path not in self._written and _is_users(path) and not self._is_saved_model(path):
            self.add(path)

    def add(self, path: Path) -> None:
        self._read.setdefault(path, file_digest(path, self._is_script))

    def start_training(self) -> None:
        self._training_since = min(self._training_since, time.time())

    def stop_training(self) -> None:
        self._training_since = math.inf

    def digests(self) -> dict[Path, str]:
        """Returns the digests, without the files that the run itself has rewritten or removed."""
        digests = {}
        for path, digest in list(self._read.items()):
            now = file_digest(path, self._is_script)
            if now and now == digest:
                digests[path] = digest
            elif now and path not in self._written:
                digests[path] = EDITED
        return digests

    def _is_saved_model(self, path: Path) -> bool:
        """Libraries such as torch write without Python's `open`, so only the time shows it."""
        with suppress(OSError):
            return path.suffix != ".py" and path.stat().st_mtime > self._training_since
        return True


def file_digest(path: Path, is_script: bool = False) -> str:
    """Changes with a file's content, but not with comments or layout. It is empty for no file."""
    try:
        return _digest(_content(path, is_script)) if path.is_file() else ""
    except OSError:
        return ""


def joint_digest(paths: Iterable[Path]) -> str:
    """One digest of several files, wherever they are."""
    return _digest(repr(sorted(_content(path) for path in set(paths) if path.is_file())))


def reference_to(function: object) -> str:
    """`module:function`, by which a worker finds it."""
    reference = f"{getattr(function, '__module__', '')}:{getattr(function, '__qualname__', '')}"
    if not is_reference(reference):
        raise StbError(f"{short_repr(function)} must be a function at the top level of a module")
    return reference


def module_file(reference: str) -> Path | None:
    """Imports `module:function`, and returns the module's file if it has one."""
    import_reference(reference)
    file = getattr(sys.modules[reference.partition(":")[0]], "__file__", None)
    return Path(file).resolve() if file else None


def files_read_by(reference: str, opponent_in: stb_env.Game | None = None) -> set[Path]:
    """Returns what a new process reads to import a function and, given a game, to play against it.

    Of a function in the running script, only that script is known, since it may not be imported.
    """
    own = module_file(reference)
    files = {own} if own else set()
    if own and not reference.startswith("__main__:"):
        with Worker(partial(_send_files, reference, opponent_in)) as worker, suppress(EOFError):
            files |= worker.receive()
    return files


def opponent_digest(name: str, game: stb_env.Game | None = None) -> str:
    """Changes with a player's weights, or its code and files.

    Given the `game`, it also covers what a function only reads once it plays.
    """
    if is_reference(name):
        return joint_digest(files_read_by(name, game))
    if Path(name).suffix.lower() == ".zip":
        return file_digest(Path(name))
    weights = stb_agents.load(name)._weights()
    return _digest(b"".join(weights[key].tobytes() for key in sorted(weights)))


def _send_files(reference: str, opponent_in: stb_env.Game | None, channel: Channel) -> None:
    record = FileRecord()
    watch_files(record.note)
    with suppress(Exception):  # the caller meets the same error when it uses the function
        import_reference(reference)
        if opponent_in is not None:
            evaluator = stb_env.Evaluator(opponent_in, opponents=reference, progress=False)
            evaluator.returns("random", _TRIAL_EPISODES)
    channel.send(set(record.digests()))


def _is_users(path: Path) -> bool:
    for part in path.parts:
        if part in _LIBRARY_FOLDERS or part.endswith(_LIBRARY_SUFFIXES):
            return False
    return not any(map(path.is_relative_to, _SYSTEM_FOLDERS + _OWN_FOLDERS))


def _content(path: Path, is_script: bool = False) -> str:
    if path.suffix == ".py":
        return _code(path.read_bytes(), is_script)
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


@lru_cache(maxsize=1024)
def _code(source: bytes, is_script: bool) -> str:
    try:
        statements = list(map(ast.unparse, ast.parse(source).body))
    except (SyntaxError, ValueError):  # it may be for a later Python
        return source.hex()
    if not is_script:
        statements = [s for s in statements if not s.startswith("if __name__ == '__main__':")]
    return "\n".join(statements)


def _digest(content: str | bytes) -> str:
    data = content.encode() if isinstance(content, str) else content
    return hashlib.sha256(data).hexdigest()[:20]
