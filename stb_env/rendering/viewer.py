"""Implements an environment's render modes. Drawing libraries are imported on first use."""

from __future__ import annotations

import importlib.util
import io
import os
import sys
import time
from typing import TYPE_CHECKING, Any

import numpy as np

from stb_env.game.engine import Engine
from stb_env.game.state import State
from stb_env.rendering.scene import LastAction, Scene, scene_of
from stb_env.rendering.text import draw_text
from stb_env.utils.extras import require_extra
from stb_env.utils.warn import warn

if TYPE_CHECKING:
    from PIL.Image import Image

RENDER_MODES = ["human", "rgb_array", "ansi"]
RENDER_FPS = 2


def picture_of(scene: Scene) -> Image:
    require_extra("render", "drawing a picture")
    from stb_env.rendering.picture import draw_picture

    return draw_picture(scene)


class Viewer:
    """Renders the states of one game, and owns the window if there is one."""

    def __init__(self, engine: Engine) -> None:
        self._engine = engine
        self._screen: Notebook | Window | None = None

    def __reduce__(self) -> tuple[type[Viewer], tuple[Engine]]:
        return Viewer, (self._engine,)  # a copy opens its own window

    def render(self, mode: str | None, state: State, last: LastAction | None) -> Any:
        """Returns a string for "ansi", an array for "rgb_array", and None for "human"."""
        if mode is None:
            warn("render() needs a render_mode, such as render_mode='rgb_array'")
            return None
        scene = scene_of(self._engine, state, last)
        if mode == "ansi":
            return draw_text(scene)
        if mode == "rgb_array":
            return np.array(picture_of(scene))
        self._screen = self._screen or _open_screen()
        if self._screen:
            self._screen.show(picture_of(scene))
        else:
            print(draw_text(scene))
        return None

    def png(self, state: State, last: LastAction | None) -> bytes | None:
        """Returns the frame for `_repr_png_`, or None to make a notebook show text instead."""
        if not state or not _installed("PIL"):
            return None
        file = io.BytesIO()
        picture_of(scene_of(self._engine, state, last)).save(file, "png")
        return file.getvalue()

    def close(self) -> None:
        if self._screen:
            self._screen.close()
        self._screen = None


def _installed(module: str) -> bool:
    return importlib.util.find_spec(module) is not None


def _open_screen() -> Notebook | Window | None:
    """Returns the display to use, or None if there is only a terminal."""
    if not _installed("PIL"):
        return None
    shell = sys.modules["IPython"].get_ipython() if "IPython" in sys.modules else None
    if hasattr(shell, "kernel"):
        return Notebook()
    has_display = sys.platform in ("win32", "darwin") or any(
        os.environ.get(name) for name in ("DISPLAY", "WAYLAND_DISPLAY", "SDL_VIDEODRIVER")
    )
    return Window() if has_display and _installed("pygame") else None


class Notebook:
    """Shows frames in one output of a Jupyter cell, replacing the previous frame."""

    def __init__(self) -> None:
        self._handle: Any = None

    def show(self, picture: Image) -> None:
        if self._handle is None:
            self._handle = importlib.import_module("IPython.display").display(
                picture, display_id=True
            )
        else:
            self._handle.update(picture)
        time.sleep(1 / RENDER_FPS)

    def close(self) -> None:
        self._handle = None


class Window:
    """Shows frames in a pygame window. Once the user closes it, frames are ignored."""

    def __init__(self) -> None:
        os.environ.setdefault("PYGAME_HIDE_SUPPORT_PROMPT", "1")
        self._pygame = importlib.import_module("pygame")
        self._clock = self._pygame.time.Clock()
        self._dismissed = False

    def show(self, picture: Image) -> None:
        if self._dismissed:
            return
        pygame = self._pygame
        pygame.display.init()
        surface = pygame.display.get_surface()
        if surface is None or surface.get_size() != picture.size:
            surface = pygame.display.set_mode(picture.size)
            pygame.display.set_caption("Shut the Box")
        surface.blit(pygame.image.frombytes(picture.tobytes(), picture.size, "RGB"), (0, 0))
        pygame.display.flip()
        self._clock.tick(RENDER_FPS)
        if any(event.type == pygame.QUIT for event in pygame.event.get()):
            self.close()

    def close(self) -> None:
        self._dismissed = True
        self._pygame.display.quit()
