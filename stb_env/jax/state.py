"""The state of a pgx environment, as a pytree, and its drawing as SVG."""

from html import escape
from pathlib import Path
from typing import SupportsIndex

import numpy as np
import pgx
from jax import Array
from pgx._src.struct import dataclass, field

from stb_env.game.engine import engine_for
from stb_env.game.games import Game
from stb_env.game.state import FACE_BITS, FACES, LEVEL, PAID
from stb_env.rendering.scene import scene_of
from stb_env.rendering.text import draw_text

ENV_ID = "shut_the_box"
_MAX_GAMES_DRAWN = 16
# In pixels.
_FONT_SIZE = 14
_LINE_HEIGHT = 16
_LETTER_WIDTH = 8.5


class _SelfDrawingId(str):
    """An id for which `pgx.save_svg` calls the state's own `save_svg`.

    pgx cannot register a new drawing function. It delegates only for ids that start with "minatar",
    and `pgx.api_test` demands that a state's id equals its environment's.
    """

    def startswith(self, prefix: str | tuple[str, ...], *span: SupportsIndex | None) -> bool:
        return prefix == "minatar" or super().startswith(prefix, *span)


@dataclass
class State(pgx.State):  # type: ignore[misc]
    """pgx's public fields, plus the game's internal state and the faces of the dice."""

    _slots: dict[int, Array]
    _faces: tuple[Array, ...]
    _game: Game = field(pytree_node=False)

    @property
    def env_id(self) -> str:
        return _SelfDrawingId(ENV_ID)

    @property
    def level(self) -> Array:
        """The number of the level being played, in ShutTheBoxLevels-v0."""
        if LEVEL not in self._slots:
            raise AttributeError(f"{self._game.id} has no levels")
        return self._slots[LEVEL]

    def to_svg(self, *, color_theme: str | None = None, scale: float | None = None) -> str:
        """Draws the text of `render_mode="ansi"`, for one game or the first 16 of a batch."""
        lines = "\n".join(self._texts()).splitlines()
        width = _LETTER_WIDTH * (max(map(len, lines)) + 2)
        height = _LINE_HEIGHT * (len(lines) + 1)
        ink, paper = ("white", "black") if color_theme == "dark" else ("black", "white")
        rows = [
            f'<text x="{_LETTER_WIDTH}" y="{_LINE_HEIGHT * row}" xml:space="preserve">'
            f"{escape(line)}</text>"
            for row, line in enumerate(lines, 1)
        ]
        return (
            f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {width} {height}" '
            f'width="{width * (scale or 1)}" font-family="monospace" font-size="{_FONT_SIZE}" '
            f'fill="{ink}" style="background: {paper}">{"".join(rows)}</svg>'
        )

    def save_svg(
        self, filename: str | Path, *, color_theme: str | None = None, scale: float | None = None
    ) -> None:
        """Writes the result of `to_svg` to a file."""
        Path(filename).write_text(self.to_svg(color_theme=color_theme, scale=scale), "utf-8")

    def _texts(self) -> list[str]:
        engine = engine_for(self._game)
        faces = [
            np.asarray(one, np.int64) << FACE_BITS * die for die, one in enumerate(self._faces)
        ]
        slots = self._slots | {FACES: sum(faces), PAID: self.terminated}
        states = np.zeros((np.size(self.terminated), engine.state_slots), np.int64)
        for slot, values in slots.items():
            states[:, slot] = np.ravel(values)
        return [draw_text(scene_of(engine, row)) for row in states[:_MAX_GAMES_DRAWN].tolist()]
