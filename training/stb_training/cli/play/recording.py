"""Saves a game as a GIF."""

from collections import deque
from pathlib import Path
from typing import TYPE_CHECKING

from stb_env.errors import StbError
from stb_env.utils.extras import require_extra
from stb_env.utils.storage import atomic_file
from stb_env.utils.types import Array

if TYPE_CHECKING:
    from PIL.Image import Image

MAX_FRAMES = 2_000
_FRAME_MS = 1000
_LAST_FRAME_MS = 3000
_COLOURS = 64


class Recording:
    """Collects the frames of a game. The path is checked at once, before the game is played."""

    def __init__(self, path: Path, overwrite: bool) -> None:
        require_extra("render", "--record")
        if path.suffix.lower() != ".gif":
            raise StbError(f"--record writes a GIF, so {path} should end in .gif")
        if not path.parent.is_dir():
            raise StbError(f"there is no folder {path.parent} to record into")
        if path.exists() and not overwrite:
            raise StbError(f"{path} exists; add --overwrite to replace it")
        self.path = path
        self.count = 0
        self._frames: deque[Image] = deque(maxlen=MAX_FRAMES)

    def add(self, picture: Array) -> None:
        """Adds an RGB frame, `[height, width, 3]`."""
        from PIL.Image import Quantize, fromarray

        self._frames.append(fromarray(picture).quantize(_COLOURS, Quantize.FASTOCTREE))
        self.count += 1

    def save(self) -> str:
        """Writes the file, and returns a message that says so."""
        first, *rest = self._frames
        durations = [*[_FRAME_MS] * len(rest), _LAST_FRAME_MS]
        with atomic_file(self.path) as file:
            first.save(file, "gif", save_all=True, append_images=rest, duration=durations, loop=0)
        note = f" (its last {MAX_FRAMES:,} frames)" * (self.count > MAX_FRAMES)
        return f"Saved {self.path}{note}."
