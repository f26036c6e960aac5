"""Draws a `Scene` as plain ASCII, which every terminal and log can show."""

from stb_env.rendering.scene import Scene, Seat

WIDTH = 78

PIPS = {
    1: (4,),
    2: (2, 6),
    3: (2, 4, 6),
    4: (0, 2, 6, 8),
    5: (0, 2, 4, 6, 8),
    6: (0, 2, 3, 5, 6, 8),
    7: (0, 2, 3, 4, 5, 6, 8),
    8: (0, 1, 2, 3, 5, 6, 7, 8),
    9: tuple(range(9)),
}
"""Where the pips of each face lie on a 3 by 3 grid. Larger dice show numbers."""


def draw_text(scene: Scene) -> str:
    lines = [*_tiles(scene), *_dice(scene)]
    lines.append(f"{scene.status}   Score {scene.score}   {scene.last_move}")
    if scene.heading:
        lines += [scene.heading, *map(_seat, scene.seats)]
    return "".join(f"{line.rstrip()}\n" for line in lines)


def _tiles(scene: Scene) -> list[str]:
    """Draws each tile as two rows of text.

    An open tile shows its number above its points, if those differ from the number. A shut tile
    shows `#` in the lower row, or `*` if the last move shut it.
    """
    width = len(str(max(*scene.tiles, *scene.points))) + 2
    rows = -(-len(scene.tiles) // ((WIDTH - 1) // (width + 1)))
    per_row = -(-len(scene.tiles) // rows)
    lines = []
    for first in range(0, len(scene.tiles), per_row):
        up, down = [], []
        for bit in range(first, min(first + per_row, len(scene.tiles))):
            is_open = scene.box >> bit & 1
            up.append(f"{scene.tiles[bit] if is_open else '':>{width - 1}} ")
            points = f"({scene.points[bit]})" if scene.points[bit] else ""
            shut_mark = "*" if scene.just_shut >> bit & 1 else "#"
            down.append(f"{points:>{width}}" if is_open else shut_mark * width)
        edge = "+" + "+".join("-" * width for _ in up) + "+"
        lines += [edge, f"|{'|'.join(up)}|", f"|{'|'.join(down)}|", edge]
    return lines


def _dice(scene: Scene) -> list[str]:
    dice = []
    for face in scene.faces:
        if scene.sides in PIPS:
            cells = ["o" if cell in PIPS[face] else " " for cell in range(9)]
            rows = [" ".join(cells[row : row + 3]) for row in (0, 3, 6)]
        else:
            rows = [" " * 5, f"{face:^5}", " " * 5]
        dice.append([".-----.", *(f"|{row}|" for row in rows), "'-----'"])
    return [" ".join(rows) for rows in zip(*dice, strict=True)]


def _seat(seat: Seat) -> str:
    stake = "" if seat.stake is None else f"   stake {seat.stake}"
    outcome = "   wins" if seat.won else "   out" if seat.out else ""
    return f"{'>' if seat.acting else ' '} {seat.name:<9} {seat.total:>4}{stake}{outcome}"
