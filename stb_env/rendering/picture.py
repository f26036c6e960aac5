"""Draws a `Scene` as a picture of a wooden box. All frames of one game have the same size."""

import random
from functools import cache, lru_cache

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
_HINGE = 0.62  # of the way down a row of tiles
_TILTS = range(-20, 21, 8)  # degrees
_KEPT_SPRITES = 1_024

_WOOD, _DARK_WOOD, _SLOT = "#7a4a26", "#4d2c14", "#2e1a0b"
_TILE, _TILE_EDGE, _SHUT, _SHUT_EDGE = "#f1d9a7", "#c9a468", "#a8733f", "#87582b"
_FELT, _FELT_EDGE, _BRASS = "#1f6b45", "#14492f", "#e8b923"
_INK, _IVORY, _DIM, _RED = "#26160a", "#fbf7ec", "#b89c7d", "#a3200f"

Rectangle = tuple[float, float, float, float]  # left, top, right, bottom


@cache
def _font(size: int) -> ImageFont.FreeTypeFont | ImageFont.ImageFont:
    return ImageFont.load_default(size * _ZOOM)


def _blank(width: int, height: int) -> tuple[Image.Image, ImageDraw.ImageDraw]:
    """A transparent image, enlarged by `_ZOOM`, and its pen."""
    image = Image.new("RGBA", (width * _ZOOM, height * _ZOOM))
    return image, ImageDraw.Draw(image)


@lru_cache(maxsize=_KEPT_SPRITES)
def _panel_sprite(width: int, height: int, fill: str, edge: str | None, radius: int) -> Image.Image:
    image, pen = _blank(width, height)
    corners = 0, 0, image.width - 1, image.height - 1
    pen.rounded_rectangle(corners, radius * _ZOOM, fill, edge, 2 * _ZOOM)
    return image.reduce(_ZOOM)


@lru_cache(maxsize=_KEPT_SPRITES)
def _text_sprite(words: str, size: int, room: float, anchor: str) -> tuple[Image.Image, int, int]:
    """The text's mask, at most `room` pixels wide, and its top left corner from the anchor."""
    while size > 6 and _font(size).getlength(words) > room * _ZOOM:
        size -= 1
    box = _font(size).getbbox(words, anchor=anchor)
    left, top, right, bottom = (int(at // _ZOOM) for at in box)
    image, pen = _blank(right - left + 1, bottom - top + 1)
    pen.text((-left * _ZOOM, -top * _ZOOM), words, "white", _font(size), anchor)
    return image.getchannel("A").reduce(_ZOOM), left, top


@lru_cache(maxsize=_KEPT_SPRITES)
def _die_sprite(face: int, has_pips: bool, width: int, tilt: int) -> Image.Image:
    image, pen = _blank(width, width)
    middle, side = image.width / 2, image.width * 0.66
    low, high = round(middle - side / 2), round(middle + side / 2)
    pen.rounded_rectangle((low + 4, low + 6, high + 4, high + 6), side // 6, _FELT_EDGE)
    pen.rounded_rectangle((low, low, high, high), side // 6, _IVORY)
    if has_pips:
        radius = side * 0.09
        for cell in PIPS[face]:
            x, y = (middle + (step - 1) * side * 0.27 for step in divmod(cell, 3))
            pen.ellipse((x - radius, y - radius, x + radius, y + radius), _INK)
    else:
        number = f"{face}." if face in (6, 9) else str(face)
        pen.text((middle, middle), number, _INK, _font(round(side * 0.55 / _ZOOM)), "mm")
    return image.rotate(tilt, Image.Resampling.BICUBIC).reduce(_ZOOM)


class _Canvas:
    """A frame, put together from sprites. Each sprite is drawn once, which takes far longer."""

    def __init__(self, image: Image.Image) -> None:
        self.image = image

    def place(self, sprite: Image.Image, left: float, top: float) -> None:
        self.image.paste(sprite, (round(left), round(top)), sprite)

    def panel(self, box: Rectangle, fill: str, edge: str | None = None, radius: int = 6) -> None:
        left, top, right, bottom = map(round, box)
        self.place(_panel_sprite(right - left, bottom - top, fill, edge, radius), left, top)

    def text(
        self, x: float, y: float, words: str, size: int, fill: str, room: float, anchor: str = "mm"
    ) -> None:
        mask, left, top = _text_sprite(words, size, room, anchor)
        self.image.paste(fill, (round(x) + left, round(y) + top), mask)


def draw_picture(scene: Scene) -> Image.Image:
    rows = -(-len(scene.tiles) // _TILES_PER_ROW)
    row_height = 112 if rows == 1 else 84
    tray_top = _MARGIN + rows * row_height + 4
    status_top = tray_top + _TRAY_HEIGHT + 4
    seat_rows = -(-len(scene.seats) // _SEATS_PER_ROW)
    height = status_top + 2 * _LINE + seat_rows * 50 + 8
    height += -height % 16  # video encoders need a multiple of 16

    canvas = _Canvas(_empty_box(height, row_height, tray_top).copy())
    _draw_tiles(canvas, scene, rows, row_height)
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
    return canvas.image


@lru_cache(maxsize=8)
def _empty_box(height: int, row_height: int, tray_top: int) -> Image.Image:
    """What all frames of a game share: the wood, a slot for each row of tiles, and the tray."""
    canvas, right = _Canvas(Image.new("RGB", (WIDTH, height), _DARK_WOOD)), WIDTH - _MARGIN
    canvas.panel((5, 5, WIDTH - 5, height - 5), _WOOD, radius=14)
    for top in range(_MARGIN, tray_top - row_height, row_height):
        hinge = top + _HINGE * row_height
        canvas.panel((_MARGIN, top, right, top + row_height - 6), _SLOT, radius=8)
        canvas.panel((_MARGIN + 3, hinge - 2, right - 3, hinge + 2), _BRASS, radius=2)
    canvas.panel((_MARGIN, tray_top, right, tray_top + _TRAY_HEIGHT), _FELT, _FELT_EDGE, 10)
    return canvas.image


def _draw_tiles(canvas: _Canvas, scene: Scene, rows: int, row_height: int) -> None:
    """Draws open tiles upright above the hinge, and shut tiles blank below it."""
    per_row = -(-len(scene.tiles) // rows)
    pitch = min(72, (WIDTH - 2 * _MARGIN - 12) / per_row)
    for row in range(rows):
        bits = range(row * per_row, min((row + 1) * per_row, len(scene.tiles)))
        top = _MARGIN + row * row_height
        hinge, bottom = top + _HINGE * row_height, top + row_height - 6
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
    # Seeded by the state, so that the same state always gives the same frame.
    scatter = random.Random(hash((scene.box, scene.faces)))
    for place, face in enumerate(scene.faces):
        die = _die_sprite(face, scene.sides in PIPS, pitch, scatter.choice(_TILTS))
        left = WIDTH / 2 + (place - len(scene.faces) / 2) * pitch
        canvas.place(die, left, middle - pitch / 2 + scatter.uniform(-8, 8))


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
