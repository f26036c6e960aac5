"""Saves a game as a GIF."""

from __future__ import annotations

from pathlib import Path

from stb_agents._storage import atomic_file
from stb_env._checks import require_extra
from stb_env._render.scene import Scene
from stb_env._render.viewer import picture_of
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
        self._scenes: list[Scene] = []

    def add(self, scene: Scene) -> None:
        self._scenes.append(scene)

    def save(self) -> str:
        """Returns a line for the user."""
        scenes = self._scenes[-MAX_FRAMES:]
        first, *rest = [picture_of(scene).quantize(_COLOURS, method=2) for scene in scenes]
        durations = [*[_FRAME_MS] * len(rest), _LAST_FRAME_MS]
        with atomic_file(self.path) as file:
            first.save(file, "gif", save_all=True, append_images=rest, duration=durations, loop=0)
        cut = f" (its last {MAX_FRAMES:,} frames)" * (len(self._scenes) > MAX_FRAMES)
        return f"Saved {self.path}{cut}."
