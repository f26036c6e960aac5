"""Saves and loads numpy arrays with a JSON header, as npz files.

Files are written atomically, and read without unpickling, so loading one cannot run code.
"""

import io
import json
import os
import zipfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO, Any

import numpy as np

from stb_env.errors import StbError, TooLargeError
from stb_env.utils.types import Array

FORMAT = 1
AGENT_FILE = "agent.npz"
# The most bytes by which a file may grow when decompressed. Our own files are not compressed.
MAX_INFLATION = 256 * 2**20
_HEADER = "header.json"


class WriteError(StbError, OSError):
    """A file could not be written. Its previous contents are unchanged."""


@contextmanager
def writing(path: Path) -> Iterator[None]:
    """Adds the path to any `OSError`, since the error for a full disk does not name the file."""
    try:
        yield
    except OSError as error:
        raise WriteError(f"cannot write {path}: {error.strerror or error}") from error


@contextmanager
def atomic_file(path: Path) -> Iterator[IO[bytes]]:
    """Opens a temporary file that replaces `path` on success, so a crash leaves no partial file."""
    partial = path.with_name(f"{path.name}.partial")
    try:
        with writing(path):
            with partial.open("wb") as file:
                yield file
                file.flush()
                os.fsync(file.fileno())
            partial.replace(path)
    finally:
        with suppress(OSError):
            partial.unlink()


def check_format(header: object, path: Path) -> dict[str, Any]:
    """Returns a parsed JSON header, if this release can read its format version."""
    if not isinstance(header, dict) or not isinstance(header.get("format"), int):
        raise StbError(f"{path} was not written by stb-env: it has no format version")
    if header["format"] > FORMAT:
        raise StbError(
            f"{path} has format version {header['format']}, and this stb-env reads up to "
            f"{FORMAT}; upgrade stb-env"
        )
    return header


def save_arrays(path: Path, header: Mapping[str, object], arrays: Mapping[str, Array]) -> None:
    """Writes an npz file with the arrays, and the header as UTF-8 bytes in `header.json`."""
    text = json.dumps({"format": FORMAT, **header}).encode()
    entries: dict[str, Any] = {_HEADER: np.frombuffer(text, np.uint8), **arrays}
    with atomic_file(path) as file:
        np.savez(file, **entries)


def load_arrays(path: Path) -> tuple[dict[str, Any], dict[str, Array]]:
    """Returns the header and the arrays. Every entry is read in full, to verify its checksum."""
    try:
        with zipfile.ZipFile(path) as archive:
            _check_contents(archive, path)
            arrays = {
                name.removesuffix(".npy"): np.lib.format.read_array(
                    io.BytesIO(archive.read(name)), allow_pickle=False
                )
                for name in archive.namelist()
            }
        header = json.loads(arrays.pop(_HEADER).tobytes())
    except FileNotFoundError:
        raise StbError(f"{path} is missing") from None
    except StbError:
        raise
    except Exception as error:  # zipfile and numpy raise many types of error for a damaged file
        reason = " ".join(str(error).split())[:200]
        raise StbError(f"{path} is cut off, damaged or not an stb-env file ({reason})") from error
    check_format(header, path)
    for name, array in arrays.items():
        if array.dtype.kind not in "biuf" or not np.isfinite(array).all():
            raise StbError(f"{path} is damaged: {name} holds NaN, infinity or no numbers at all")
    return header, arrays


def _check_contents(archive: zipfile.ZipFile, path: Path) -> None:
    if {"data", "policy.pth"} <= set(archive.namelist()):
        raise StbError(
            f"{path} is a model saved by stable-baselines3, and loading one runs pickle, which can "
            "run any code. If you trust it, use `stb evaluate --allow-pickle`, or load it with "
            "its own class, as in MaskablePPO.load, and pass the model"
        )
    size = sum(entry.file_size for entry in archive.infolist())
    if size > path.stat().st_size + MAX_INFLATION:
        raise TooLargeError(
            f"{path} is damaged, or would inflate to {size >> 20:,} MiB; the limit is "
            f"{MAX_INFLATION >> 20} MiB more than its own size"
        )


def add_prefix(prefix: str, arrays: Mapping[str, Array]) -> dict[str, Array]:
    return {f"{prefix}/{name}": array for name, array in arrays.items()}


def strip_prefix(prefix: str, arrays: Mapping[str, Array]) -> dict[str, Array]:
    """Selects the arrays whose names start with `prefix/`, and removes that prefix."""
    start = f"{prefix}/"
    return {name[len(start) :]: array for name, array in arrays.items() if name.startswith(start)}


def generator_state(generator: np.random.Generator) -> Array:
    return np.frombuffer(json.dumps(generator.bit_generator.state).encode(), np.uint8)


def restore_generator(generator: np.random.Generator, state: Array) -> None:
    generator.bit_generator.state = json.loads(state.tobytes())
