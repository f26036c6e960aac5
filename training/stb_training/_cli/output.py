"""How the subcommands print. Users' text is never read as markup."""

from __future__ import annotations

import json
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from stb_env import Game


def print_json(game: Game | None, values: Mapping[str, Any]) -> None:
    head = {} if game is None else {"env": game.id, "rules": game.keywords()}
    print(json.dumps({**head, **values}, allow_nan=False))


def number(value: float | None, exact: bool = True) -> str:
    """Six decimals, more for a tiny chance; an estimate is marked and shorter."""
    if value is None:
        return "-"
    if not exact:
        return f"~{value:.4f}"
    return f"{value:.6g}" if 1e-12 < abs(value) < 1e-4 else f"{round(value, 6) + 0.0:.6f}"


def print_table(headers: Sequence[str], rows: Iterable[Sequence[str]], left: int = 1) -> None:
    """The first `left` columns are text, the others numbers."""
    from rich import box
    from rich.console import Console
    from rich.table import Table

    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    for index, header in enumerate(headers):
        table.add_column(header, justify="left" if index < left else "right", overflow="fold")
    for row in rows:
        table.add_row(*row)
    console = Console(markup=False, highlight=False, emoji=False)
    if not console.is_terminal:
        console.width = 200
    console.print(table)


def spaced(numbers: Iterable[int], between: str = " ") -> str:
    return between.join(map(str, numbers)) or "-"
