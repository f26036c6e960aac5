"""The two displays for `render_mode="human"`: a notebook cell and a pygame window."""

import importlib
import os
import time
from typing import Any

from PIL.Image import Image


class Notebook:
    """Shows frames in one output of a Jupyter cell, replacing the previous frame."""

    def __init__(self, fps: int) -> None:
        self._pause = 1 / fps
        self._handle: Any = None

    def show(self, picture: Image) -> None:
        if self._handle is None:
            self._handle = importlib.import_module("IPython.display").display(
                picture, display_id=True
            )
        else:
            self._handle.update(picture)
        time.sleep(self._pause)

    def close(self) -> None:
        self._handle = None


class Window:
    """Shows frames in a pygame window. Once the user closes it, frames are ignored."""

    def __init__(self, fps: int) -> None:
        os.environ.setdefault("PYGAME_HIDE_SUPPORT_PROMPT", "1")
        self._pygame = importlib.import_module("pygame")
        self._fps = fps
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
        self._clock.tick(self._fps)
        if any(event.type == pygame.QUIT for event in pygame.event.get()):
            self.close()

    def close(self) -> None:
        self._dismissed = True
        self._pygame.display.quit()
