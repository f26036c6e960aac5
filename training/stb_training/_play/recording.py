"""Saves a game as a GIF."""

from __future__ import annotations

from collections import deque
from pathlib import Path
from typing import Any

from stb_env._support.extras import require_extra
from stb_env._support.storage import atomic_file
from stb_env._support.types import Array
from stb_env.errors import StbError

MAX_FRAMES = 2_000
_FRAME_MS, _LAST_FRAME_MS = 1000, 3000
_COLOURS = 64


class Recording:
    def __init__(self, path: Path, overwrite: bool) -> None:
        """Checks the path now, so that no game is played for nothing."""
        require_extra("render", "--record")
        if path.suffix.lower() != ".gif":
            raise StbError(f"--record writes a GIF, so {path} should end in .gif")
        if not path.parent.is_dir():
            raise StbError(f"there is no folder {path.parent} to record into")
        if path.exists() and not overwrite:
            raise StbError(f"{path} exists; add --overwrite to replace it")
        self.path = path
        self.count = 0
        self._frames: deque[Any] = deque(maxlen=MAX_FRAMES)

    def add(self, picture: Array) -> None:
        from PIL import Image

        self._frames.append(Image.fromarray(picture).quantize(_COLOURS, method=2))
        self.count += 1

    def save(self) -> str:
        """Returns a line for the user."""
        first, *rest = self._frames
        durations = [*[_FRAME_MS] * len(rest), _LAST_FRAME_MS]
        with atomic_file(self.path) as file:
            first.save(file, "gif", save_all=True, append_images=rest, duration=durations, loop=0)
        cut = f" (its last {MAX_FRAMES:,} frames)" * (self.count > MAX_FRAMES)
        return f"Saved {self.path}{cut}."
