"""The tile sets that some roll can shut: counted first, then listed."""

from __future__ import annotations

from collections import Counter

from stb_env.errors import TooLargeError
from stb_env.game.rules import Rules

MAX_ACTIONS = 65_536


def list_moves(rules: Rules, other_actions: int) -> list[tuple[int, ...]]:
    """Every move, by sum and then by tuple; one per multiset where tiles repeat."""
    targets = set(range(rules.dice, rules.dice * rules.sides + 1))
    if rules.flip == "thai" or rules.one_die != "never":
        targets |= set(range(1, rules.sides + 1))
    most = 1 if rules.flip == "thai" else min(rules.max_flip or len(rules.tiles), len(rules.tiles))
    top = max(targets)
    copies = Counter(tile for tile in rules.tiles if tile <= top)

    actions = other_actions + _count_moves(copies, targets, most)
    if actions > MAX_ACTIONS:
        raise TooLargeError(
            f"{len(rules.tiles)} tiles with dice={rules.dice}, sides={rules.sides} make "
            f"{actions:,} actions, and the limit is {MAX_ACTIONS:,}; use fewer or set max_flip"
        )
    moves: list[tuple[int, ...]] = [()]
    for tile, count in copies.items():
        moves += [
            (*move, *[tile] * taken)
            for move in moves
            for taken in range(1, min(count, most - len(move), (top - sum(move)) // tile) + 1)
        ]
    return sorted((move for move in moves if sum(move) in targets), key=lambda m: (sum(m), m))


def _count_moves(copies: Counter[int], targets: set[int], most: int) -> int:
    top = max(targets)
    ways = Counter({(0, 0): 1})
    for tile, count in copies.items():
        for (total, size), found in list(ways.items()):
            for taken in range(1, min(count, most - size, (top - total) // tile) + 1):
                ways[total + taken * tile, size + taken] += found
    return sum(found for (total, _), found in ways.items() if total in targets)
