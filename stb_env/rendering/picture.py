"""Draws a `Scene` as a picture of a wooden box. All frames of one game have the same size."""

import random
from functools import cache

from PIL import Image, ImageDraw, ImageFont

from stb_env.rendering.scene import Scene, Seat
from stb_env.rendering.text import PIPS

WIDTH = 640
_ZOOM = 2  # drawn larger and scaled down, for smooth edges
_MARGIN = 22
_TILES_PER_ROW = 13
_SEATS_PER_ROW = 4
_TRAY_HEIGHT = 124
_LINE = 34

_WOOD, _DARK_WOOD, _SLOT = "#7a4a26", "#4d2c14", "#2e1a0b"
_TILE, _TILE_EDGE, _SHUT, _SHUT_EDGE = "#f1d9a7", "#c9a468", "#a8733f", "#87582b"
_FELT, _FELT_EDGE, _BRASS = "#1f6b45", "#14492f", "#e8b923"
_INK, _IVORY, _DIM, _RED = "#26160a", "#fbf7ec", "#b89c7d", "#a3200f"

Rectangle = tuple[float, float, float, float]  # left, top, right, bottom


@cache
def _font(size: int) -> ImageFont.FreeTypeFont | ImageFont.ImageFont:
    return ImageFont.load_default(size * _ZOOM)


class _Canvas:
    """An image with drawing methods that take coordinates in final pixels."""

    def __init__(self, width: int, height: int, colour: str | None) -> None:
        self.image = Image.new("RGBA", (width * _ZOOM, height * _ZOOM), colour or (0, 0, 0, 0))
        self._pen = ImageDraw.Draw(self.image)

    def panel(self, box: Rectangle, fill: str, edge: str | None = None, radius: float = 6) -> None:
        zoomed = [round(at * _ZOOM) for at in box]
        self._pen.rounded_rectangle(zoomed, radius * _ZOOM, fill, edge, 2 * _ZOOM)

    def dot(self, x: float, y: float, radius: float, fill: str) -> None:
        self._pen.ellipse(
            [at * _ZOOM for at in (x - radius, y - radius, x + radius, y + radius)], fill
        )

    def text(
        self, x: float, y: float, words: str, size: int, fill: str, room: float, anchor: str = "mm"
    ) -> None:
        """Draws text, reducing the font size until it is at most `room` pixels wide."""
        while size > 6 and self._pen.textlength(words, _font(size)) > room * _ZOOM:
            size -= 1
        self._pen.text((x * _ZOOM, y * _ZOOM), words, fill, _font(size), anchor)


def draw_picture(scene: Scene) -> Image.Image:
    rows = -(-len(scene.tiles) // _TILES_PER_ROW)
    row_height = 112 if rows == 1 else 84
    tray_top = _MARGIN + rows * row_height + 4
    status_top = tray_top + _TRAY_HEIGHT + 4
    seat_rows = -(-len(scene.seats) // _SEATS_PER_ROW)
    height = status_top + 2 * _LINE + seat_rows * 50 + 8
    height += -height % 16  # video encoders need a multiple of 16

    canvas = _Canvas(WIDTH, height, _DARK_WOOD)
    canvas.panel((5, 5, WIDTH - 5, height - 5), _WOOD, radius=14)
    _draw_tiles(canvas, scene, rows, row_height)
    canvas.panel(
        (_MARGIN, tray_top, WIDTH - _MARGIN, tray_top + _TRAY_HEIGHT), _FELT, _FELT_EDGE, 10
    )
    _draw_dice(canvas, scene, tray_top + _TRAY_HEIGHT / 2)

    left, right, half = _MARGIN + 4, WIDTH - _MARGIN - 4, WIDTH / 2 - _MARGIN
    canvas.text(left, status_top + 20, scene.status, 24, _IVORY, half, "lm")
    canvas.text(right, status_top + 20, f"Score {scene.score}", 24, _IVORY, half, "rm")
    canvas.text(left, status_top + 50, scene.last_move, 17, _BRASS, half + 60, "lm")
    canvas.text(right, status_top + 50, scene.heading, 17, _TILE, half - 70, "rm")
    per_row = min(len(scene.seats), _SEATS_PER_ROW)
    for index, seat in enumerate(scene.seats):
        width = (WIDTH - 2 * _MARGIN + 6) / per_row
        x, y = _MARGIN + index % per_row * width, status_top + 2 * _LINE + index // per_row * 50
        _draw_seat(canvas, seat, (x, y, x + width - 6, y + 44))
    return canvas.image.convert("RGB").reduce(_ZOOM)


def _draw_tiles(canvas: _Canvas, scene: Scene, rows: int, row_height: int) -> None:
    """Draws open tiles upright above the hinge, and shut tiles blank below it."""
    per_row = -(-len(scene.tiles) // rows)
    pitch = min(72, (WIDTH - 2 * _MARGIN - 12) / per_row)
    for row in range(rows):
        bits = range(row * per_row, min((row + 1) * per_row, len(scene.tiles)))
        top = _MARGIN + row * row_height
        hinge, bottom = top + 0.62 * row_height, top + row_height - 6
        canvas.panel((_MARGIN, top, WIDTH - _MARGIN, bottom), _SLOT, radius=8)
        canvas.panel((_MARGIN + 3, hinge - 2, WIDTH - _MARGIN - 3, hinge + 2), _BRASS, radius=2)
        for place, bit in enumerate(bits):
            x = WIDTH / 2 + (place - len(bits) / 2) * pitch + 3
            if scene.box >> bit & 1:
                canvas.panel((x, top + 5, x + pitch - 6, hinge + 6), _TILE, _TILE_EDGE)
                size, centre = round(row_height * 0.32), x + pitch / 2 - 3
                y = (top + hinge) / 2 + 4
                if scene.points[bit]:
                    y, label = y - size * 0.24, f"{scene.points[bit]} pt"
                    canvas.text(
                        centre, hinge - size * 0.18, label, round(size * 0.46), _RED, pitch - 12
                    )
                canvas.text(centre, y, str(scene.tiles[bit]), size, _INK, pitch - 15)
            else:
                edge = _BRASS if scene.just_shut >> bit & 1 else _SHUT_EDGE
                canvas.panel((x, hinge - 6, x + pitch - 6, bottom - 4), _SHUT, edge)


def _draw_dice(canvas: _Canvas, scene: Scene, middle: float) -> None:
    pitch = min(104, (WIDTH - 2 * _MARGIN - 16) // scene.dice)
    side = pitch * 0.66
    # Seeded by the state, so that the same state always gives the same frame.
    scatter = random.Random(hash((scene.box, scene.faces)))
    for place, face in enumerate(scene.faces):
        die = _Canvas(pitch, pitch, None)
        low, high = (pitch - side) / 2, (pitch + side) / 2
        die.panel((low + 2, low + 3, high + 2, high + 3), _FELT_EDGE, radius=side / 6)
        die.panel((low, low, high, high), _IVORY, radius=side / 6)
        if scene.sides in PIPS:
            for cell in PIPS[face]:
                x, y = (pitch / 2 + (step - 1) * side * 0.27 for step in divmod(cell, 3))
                die.dot(x, y, side * 0.09, _INK)
        else:
            number = f"{face}." if face in (6, 9) else str(face)
            die.text(pitch / 2, pitch / 2, number, round(side * 0.55), _INK, side - 6)
        tilted = die.image.rotate(scatter.uniform(-20, 20), Image.Resampling.BICUBIC)
        x = WIDTH / 2 + (place - len(scene.faces) / 2) * pitch
        y = middle - pitch / 2 + scatter.uniform(-8, 8)
        canvas.image.alpha_composite(tilted, (round(x * _ZOOM), round(y * _ZOOM)))


def _draw_seat(canvas: _Canvas, seat: Seat, box: Rectangle) -> None:
    left, top, right, _ = box
    canvas.panel(
        box, _FELT if seat.won else _DARK_WOOD, _BRASS if seat.acting or seat.won else None
    )
    colour, width = _DIM if seat.out else _IVORY, right - left
    notes = [] if seat.stake is None else [f"stake {seat.stake}"]
    notes += ["wins"] if seat.won else ["out"] if seat.out else []
    canvas.text(left + 10, top + (14 if notes else 22), seat.name, 15, colour, width * 0.55, "lm")
    canvas.text(
        left + 10, top + 32, ", ".join(notes), 13, _DIM if seat.out else _BRASS, width * 0.6, "lm"
    )
    canvas.text(right - 10, top + 22, str(seat.total), 24, colour, width * 0.36, "rm")
