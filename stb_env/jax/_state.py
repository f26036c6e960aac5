"""A game in progress, as a pytree."""

from __future__ import annotations

from html import escape
from pathlib import Path
from typing import Any

import numpy as np
import pgx
from jax import Array
from pgx._src.struct import dataclass, field

from stb_env._game.engine import engine_for
from stb_env._game.games import Game
from stb_env._game.state import FACE_BITS, FACES, LEVEL, PAID
from stb_env._render.viewer import Viewer

ENV_ID = "shut_the_box"
_MOST_DRAWN = 16
_FONT, _LINE, _LETTER = 14, 16, 8.5  # in pixels


@dataclass
class State(pgx.State):  # type: ignore[misc]
    """Beside pgx's public fields, it holds the game's slots and the faces that show."""

    _slots: dict[int, Array]
    _faces: tuple[Array, ...]
    _game: Game = field(pytree_node=False)

    @property
    def env_id(self) -> str:
        return ENV_ID

    @property
    def level(self) -> Array:
        """Which level this is, in ShutTheBoxLevels-v0."""
        if LEVEL not in self._slots:
            raise AttributeError(f"{self._game.id} has no levels")
        return self._slots[LEVEL]

    def to_svg(self, *, color_theme: str | None = None, scale: float | None = None) -> str:
        """The game, or the first few of a batch, as the text of `render_mode="ansi"`."""
        lines = "\n".join(self._texts()).splitlines()
        width, height = _LETTER * (max(map(len, lines)) + 2), _LINE * (len(lines) + 1)
        ink, paper = ("white", "black") if color_theme == "dark" else ("black", "white")
        rows = [
            f'<text x="{_LETTER}" y="{_LINE * row}" xml:space="preserve">{escape(line)}</text>'
            for row, line in enumerate(lines, 1)
        ]
        return (
            f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {width} {height}" '
            f'width="{width * (scale or 1)}" font-family="monospace" font-size="{_FONT}" '
            f'fill="{ink}" style="background: {paper}">{"".join(rows)}</svg>'
        )

    def save_svg(self, filename: str | Path, **looks: Any) -> None:
        Path(filename).write_text(self.to_svg(**looks), "utf-8")

    def _texts(self) -> list[str]:
        engine = engine_for(self._game)
        faces = [
            np.asarray(one, np.int64) << FACE_BITS * die for die, one in enumerate(self._faces)
        ]
        slots = self._slots | {FACES: sum(faces), PAID: self.terminated}
        states = np.zeros((np.size(self.terminated), engine.state_slots), np.int64)
        for slot, values in slots.items():
            states[:, slot] = np.ravel(values)
        return [Viewer(engine).render("ansi", s, None) for s in states[:_MOST_DRAWN].tolist()]
