"""Compiles the rules of a turn to plain tables, which everything else reads.

A box is a bitmask: bit `i` is set while the `i`-th smallest tile is open. Among equal tiles the
open ones are the lowest bits. No table has a row per box: what depends on the box is looked up
one byte of it at a time, at index `256 * byte_number + byte`.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from stb_env.errors import TooLargeError
from stb_env.game.bits import DRAW_BITS
from stb_env.game.games import Game
from stb_env.game.levels import MOST_POINTS
from stb_env.game.rules import Rules
from stb_env.utils.types import Array

PASS = 0
MAX_ACTIONS = 65_536
DICE_CHOICES = ("one die", "all dice")
BETS = ("see", "fold", "raise")
MOVES_PER_WORD = 62
FEW_MOVES = 16
WORD_GAP = 8  # entries between words, or one box's would compete for the same place in the cache

_BYTE_BITS = (np.arange(256)[:, None] >> np.arange(8)) & 1


class Tables(NamedTuple):
    """Lists for Python, which indexes them fastest; `as_arrays` gives the same for numba."""

    tiles: int
    full: int  # the box with every tile open
    bytes: int  # how many bytes a box takes
    twins: int  # bit i: tile i + 1 has the same number
    dice: int
    sides: int
    reads_faces: int  # 1 where a move may match a single die
    low_dice: int  # dice to roll on a low box; 0 leaves it to the player
    void_below: int  # a roll is void when a draw is below this
    void_ends_turn: bool
    shut_is_aim: bool
    first_choice: int  # the action "one die"; the moves end here
    first_bet: int
    actions: int
    depth: int  # the most copies of one tile in a move
    levels: int  # how many levels episodes draw from; 0 in a game without them
    first_level: int
    few_moves: int  # 1 where no sum has more than FEW_MOVES, so that word `i` is that of sum `i`

    # By byte of the box.
    score_scale: Sequence[int]  # score = score * scale + part, from the lowest byte up
    score_part: Sequence[int]
    weight: Sequence[int]  # a box is low when these add up to at most `sides`

    # By action.
    needs: Sequence[int]  # the tiles that must be open
    target: Sequence[int]  # their sum
    drops: Sequence[int]  # `depth` masks an action; each drops one copy of the tiles it covers

    # The moves of each sum are cut into one or more words, with one bit a move.
    first_word: Sequence[int]  # by sum
    word_action: Sequence[int]  # the action at a word's bit 0
    word_fits: Sequence[int]  # by word, then byte of the box: the moves which that byte allows

    def as_arrays(self) -> Tables:
        return Tables._make(np.array(f, np.int64) if isinstance(f, list) else f for f in self)


def offers_dice_choice(rules: Rules) -> bool:
    return rules.one_die.startswith("may_")


def compile_tables(game: Game, moves: Sequence[tuple[int, ...]], first_choice: int) -> Tables:
    """`moves` has an entry for every action, empty for those that shut nothing."""
    rules, tiles = game.rules, game.rules.tiles
    levels = game.levels.drawn if game.levels else range(0)
    size = -(-len(tiles) // 8)
    first_bit = {tile: tiles.index(tile) for tile in tiles}
    all_copies = {tile: ((1 << tiles.count(tile)) - 1) << bit for tile, bit in first_bit.items()}
    copies = [Counter(move) for move in moves]
    depth = max(max(move.values(), default=1) for move in copies)
    needs = [sum(((1 << n) - 1) << first_bit[tile] for tile, n in move.items()) for move in copies]
    target = [sum(move) for move in moves]

    first_word, word_action, word_fits = _words(
        needs, target[:first_choice], rules.dice * rules.sides, size
    )
    # With levels, the score tables give the highest score that a box has in any of them.
    points = [MOST_POINTS] * len(tiles) if levels else rules.points or tiles
    score_scale, score_part = _score_tables(rules.scoring, points)
    return Tables(
        tiles=len(tiles),
        full=(1 << len(tiles)) - 1,
        bytes=size,
        twins=sum(1 << i for i in range(len(tiles) - 1) if tiles[i] == tiles[i + 1]),
        dice=rules.dice,
        sides=rules.sides,
        reads_faces=int(rules.flip == "thai"),
        low_dice={"never": rules.dice, "must": 1, "may": 0}[rules.one_die.partition("_")[0]],
        void_below=int(rules.out_of_box * 2**DRAW_BITS),
        void_ends_turn=rules.out_of_box_penalty == "end_turn",
        shut_is_aim=rules.objective == "shut",
        first_choice=first_choice,
        first_bet=first_choice + len(DICE_CHOICES) * offers_dice_choice(rules),
        actions=len(moves),
        depth=depth,
        levels=len(levels),
        first_level=levels.start,
        few_moves=int(max(Counter(target[1:first_choice]).values(), default=0) <= FEW_MOVES),
        score_scale=score_scale,
        score_part=score_part,
        weight=sums_by_byte([_weight(rules, tile) for tile in tiles]).tolist(),
        needs=needs,
        target=target,
        drops=[
            sum(all_copies[tile] for tile, n in move.items() if n > layer)
            for move in copies
            for layer in range(depth)
        ],
        first_word=first_word,
        word_action=word_action,
        word_fits=word_fits,
    )


def reordered(t: Tables, order: Sequence[int]) -> Tables:
    """Tables in which the moves of each sum are numbered by their place in `order`."""
    needs = [t.needs[action] for action in order]
    _, _, word_fits = _words(needs, t.target[: t.first_choice], t.dice * t.sides, t.bytes)
    return t._replace(needs=needs, word_fits=word_fits)


def _words(
    needs: list[int], target: Sequence[int], top: int, size: int
) -> tuple[list[int], list[int], list[int]]:
    starts = (np.searchsorted(target[1:], range(top + 2)) + 1).tolist()
    first_word, word_action, word_fits = [0], [], []
    for start, stop in pairwise(starts):
        for action in range(start, max(stop, start + 1), MOVES_PER_WORD):
            word_action.append(action)
            word_fits += _fits(needs[action : min(action + MOVES_PER_WORD, stop)], size)
            word_fits += [0] * WORD_GAP
        first_word.append(len(word_action))
    return first_word, word_action, word_fits


def sums_by_byte(per_tile: Sequence[int]) -> Array:
    """The by-byte table that adds up `per_tile` over the open tiles."""
    padded = np.array([*per_tile, *[0] * (-len(per_tile) % 8)], np.int64)
    return np.ravel(padded.reshape(-1, 8) @ _BYTE_BITS.T)


def _weight(rules: Rules, tile: int) -> int:
    if rules.one_die.endswith("low_sum"):
        return tile
    return tile if rules.one_die.endswith("low_tiles") and tile > rules.sides else 0


def _score_tables(scoring: str, points: Sequence[int]) -> tuple[list[int], list[int]]:
    scales: list[int] = []
    parts: list[int] = []
    for first in range(0, len(points), 8):
        scale, part = [1], [0]
        for cost in points[first : first + 8]:
            shift = 10 ** len(str(cost)) if scoring == "digits" else 1
            counted = 1 if scoring == "count" else cost
            scale += [so_far * shift for so_far in scale]
            part += [so_far * shift + counted for so_far in part]
        scales += scale * (256 // len(scale))
        parts += part * (256 // len(part))
    return scales, parts


def _fits(needs: list[int], size: int) -> list[int]:
    needed = np.array(needs, np.int64)[None, None, :] >> (8 * np.arange(size))[:, None, None] & 255
    allowed = needed & np.arange(256)[None, :, None] == needed
    return list(np.ravel(allowed @ (1 << np.arange(len(needs)))).tolist())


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
