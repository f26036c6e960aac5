"""Files of plain arrays with a JSON header, written atomically and read without unpickling."""

from __future__ import annotations

import json
import os
import zipfile
import zlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

import numpy as np

from stb_env._support.types import Array
from stb_env.errors import StbError

FORMAT = 1
AGENT_FILE = "agent.npz"
_HEADER = "header.json"


@contextmanager
def atomic_file(path: Path) -> Iterator[IO[bytes]]:
    """`path` is either what it was or all that was written, whenever the process dies."""
    partial = path.with_name(f"{path.name}.partial")
    try:
        with partial.open("wb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def check_format(header: Any, path: Path) -> dict[str, Any]:
    if not isinstance(header, dict) or not isinstance(header.get("format"), int):
        raise StbError(f"{path} was not written by stb-env: it has no format version")
    if header["format"] > FORMAT:
        raise StbError(
            f"{path} has format version {header['format']}, and this stb-env reads up to "
            f"{FORMAT}; upgrade stb-env"
        )
    return header


def save_arrays(path: Path, header: Mapping[str, Any], arrays: Mapping[str, Array]) -> None:
    """An npz file whose entry `header.json` holds the header's UTF-8 bytes."""
    text = json.dumps({"format": FORMAT, **header}).encode()
    entries: dict[str, Any] = {_HEADER: np.frombuffer(text, np.uint8), **arrays}
    with atomic_file(path) as file:
        np.savez(file, **entries)


def load_arrays(path: Path) -> tuple[dict[str, Any], dict[str, Array]]:
    try:
        with path.open("rb") as file, np.lib.npyio.NpzFile(file, allow_pickle=False) as entries:
            arrays = {name: entries[name] for name in entries.files}
        header = json.loads(arrays.pop(_HEADER).tobytes())
    except FileNotFoundError:
        raise StbError(f"{path} is missing") from None
    except (OSError, ValueError, EOFError, KeyError, zipfile.BadZipFile, zlib.error) as error:
        raise StbError(f"{path} is cut off, damaged or not an stb-env file ({error})") from error
    return check_format(header, path), arrays


def under(prefix: str, arrays: Mapping[str, Array]) -> dict[str, Array]:
    return {f"{prefix}/{name}": array for name, array in arrays.items()}


def within(prefix: str, arrays: Mapping[str, Array]) -> dict[str, Array]:
    """The inverse of `under`."""
    start = f"{prefix}/"
    return {name[len(start) :]: array for name, array in arrays.items() if name.startswith(start)}


def generator_state(generator: np.random.Generator) -> Array:
    return np.frombuffer(json.dumps(generator.bit_generator.state).encode(), np.uint8)


def restore_generator(generator: np.random.Generator, state: Array) -> None:
    generator.bit_generator.state = json.loads(state.tobytes())
