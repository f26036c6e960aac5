"""Keeps runs of different versions of the user's code apart.

Each run lists the files that it read, with their digests. The plan has one digest for each of an
algorithm's files, and only the runs that agree with it count. A file is named by its path from the
search path or the current folder, so a project can move, and another `PYTHONPATH` is noticed.
"""

from __future__ import annotations

import os
import sys
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

from stb_env import StbError
from stb_training.benchmarking.formats import Code, Digests, Job
from stb_training.learners.file_record import EDITED, file_digest

MAIN = "__main__"
"""Among the files, this stands for which script holds the function."""


def search_roots(is_script: bool) -> list[str]:
    """Returns the folders that files are named from. A script has a `sys.path` of its own."""
    entries = os.environ.get("PYTHONPATH", "").split(os.pathsep) if is_script else sys.path
    return list(dict.fromkeys(os.path.realpath(entry) for entry in [*entries, "."]))


def locate(name: str, roots: Sequence[str]) -> Path:
    paths = [Path(root, name) for root in roots]
    return next((path for path in paths if os.path.isfile(path)), Path(name))  # noqa: PTH113


def by_name(digests: Mapping[Path, str], roots: Sequence[str]) -> Digests:
    """Gives each file the shortest name that `locate` finds it by."""
    named = {}
    for path, digest in digests.items():
        names = [path.relative_to(root).as_posix() for root in roots if path.is_relative_to(root)]
        found = [name for name in names if locate(name, roots) == path]
        named[min(found, key=len, default=str(path))] = digest
    return named


def main_module() -> str:
    """Returns the name by which a worker imports the running script."""
    main = sys.modules[MAIN]
    if main.__spec__:
        return main.__spec__.name
    file = Path(getattr(main, "__file__", ""))
    if file.suffix != ".py" or "." in file.stem:
        raise StbError("workers cannot import a function that is not in a module; put it in one")
    return file.stem


def current(names: Iterable[str], job: Job) -> Code:
    """Returns these files of a job's algorithm as they are now."""
    is_script = "command" in job.config
    roots = search_roots(is_script)
    files = {}
    for name in names:
        files[name] = main_module() if name == MAIN else file_digest(locate(name, roots), is_script)
    return Code(roots=roots, files=files)


def updated(code: Code | None, files: Digests, job: Job) -> Code:
    """Returns the code whose runs count, now that a run has read these files."""
    now = current([name for name, digest in files.items() if digest == EDITED], job)
    return Code(roots=now.roots, files=(code.files if code else {}) | files | now.files)


def changed_files(code: Code, job: Job) -> set[str]:
    """Returns the files that differ from the plan. Of a project that is gone, nothing is known."""
    names = code.files.keys() - {MAIN}
    now = {name: file_digest(locate(name, code.roots), "command" in job.config) for name in names}
    if not any(now.values()):
        return set()
    return {name for name in names if now[name] != code.files[name]}
