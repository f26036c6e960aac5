"""Printing for the subcommands: JSON, numbers and tables. Text is never interpreted as markup."""

import json
from collections.abc import Iterable, Mapping, Sequence

from stb_env import Game


def print_json(game: Game | None, values: Mapping[str, object]) -> None:
    """Prints one JSON object, which starts with the game's id and rules if there is a game."""
    head = {} if game is None else {"env": game.id, "rules": game.keywords()}
    print(json.dumps({**head, **values}, allow_nan=False))


def number(value: float | None, exact: bool = True) -> str:
    """Formats a value with six decimals, or more if it is tiny. An estimate gets `~` and four."""
    if value is None:
        return "-"
    if not exact:
        return f"~{value:.4f}"
    return f"{value:.6g}" if 1e-12 < abs(value) < 1e-4 else f"{round(value, 6) + 0.0:.6f}"


def print_table(headers: Sequence[str], rows: Iterable[Sequence[str]], left: int = 1) -> None:
    """Prints a table whose first `left` columns are left-aligned and the rest right-aligned."""
    from rich import box, console, table

    grid = table.Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    for index, header in enumerate(headers):
        grid.add_column(header, justify="left" if index < left else "right", overflow="fold")
    for row in rows:
        grid.add_row(*row)
    output = console.Console(markup=False, highlight=False, emoji=False)
    if not output.is_terminal:
        output.width = 200
    with output.capture() as captured:  # rich would exit with 1 on a closed pipe
        output.print(grid)
    print(captured.get(), end="")


def spaced(numbers: Iterable[int], between: str = " ") -> str:
    """Joins numbers for a table cell, which is `-` if there are none."""
    return between.join(map(str, numbers)) or "-"
