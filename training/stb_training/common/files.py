"""Small files that are written atomically, and folders that one process holds at a time."""

from __future__ import annotations

import csv
import io
import json
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from stb_env.errors import StbError
from stb_env.utils.storage import FORMAT, atomic_file, check_format

LOCK_FILE = ".lock"


class DamagedFileError(StbError):
    """A file is there, but is not whole."""


def write_text(path: Path, text: str) -> None:
    with atomic_file(path) as file:
        file.write(text.encode("utf-8", "replace"))


def write_json(path: Path, values: Mapping[str, object]) -> None:
    write_text(path, json.dumps({"format": FORMAT, **values}, indent=1, allow_nan=False) + "\n")


def read_json(path: Path, *keys: str) -> dict[str, Any]:
    """A file from `write_json` that has `keys`."""
    try:
        values = json.loads(path.read_bytes())
    except FileNotFoundError:
        raise StbError(f"{path} is missing") from None
    except OSError as error:
        raise StbError(f"cannot read {path}: {error.strerror}") from error
    except (ValueError, RecursionError) as error:
        raise DamagedFileError(f"{path} is cut off or damaged ({error})") from error
    values = check_format(values, path)
    for key in keys:
        if key not in values:
            raise DamagedFileError(f"{path} is damaged: it has no {key!r}")
    return values


def write_csv(path: Path, rows: Iterable[Mapping[str, object]]) -> None:
    """Writes plain UTF-8, with a column for every key that any row has."""
    rows = list(rows)
    text = io.StringIO()
    writer = csv.DictWriter(text, list(dict.fromkeys(key for row in rows for key in row)))
    writer.writeheader()
    writer.writerows({key: _as_text(cell) for key, cell in row.items()} for row in rows)
    write_text(path, text.getvalue())


def _as_text(cell: object) -> object:
    """A spreadsheet would run text that starts like a formula."""
    if isinstance(cell, str) and (cell.lstrip()[:1] in tuple("=+-@") or cell[:1] in ("\t", "\r")):
        return f"'{cell}"
    return cell


def holds_files(folder: Path) -> bool:
    if folder.exists() and not folder.is_dir():
        raise StbError(f"{folder} is a file, not a folder")
    leftovers = (LOCK_FILE, ".partial")
    return folder.exists() and any(not path.name.endswith(leftovers) for path in folder.iterdir())


@contextmanager
def lock_directory(folder: Path) -> Iterator[None]:
    """Makes the folder and locks it. The lock goes with the process, however that ends."""
    from filelock import FileLock, Timeout

    try:
        folder.mkdir(parents=True, exist_ok=True)
        lock = FileLock(folder / LOCK_FILE, timeout=0).acquire()
    except Timeout:
        raise StbError(f"another process is writing to {folder}") from None
    except OSError as error:
        raise StbError(f"cannot write to {folder}: {error.strerror}") from error
    with lock:
        yield
