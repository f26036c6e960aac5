"""Where each box of each turn lies in the solver's flat arrays.

A box splits into its low tiles, which pick a row, and its high tiles, a pattern. A block holds
every row for `lanes` columns side by side, and the columns of a block never lead to each other:
they are patterns with equally many open tiles or, for small boxes, different turns of a longer
game, or levels. So one move is one maximum over `lanes` adjacent numbers, and blocks with equally
many open tiles can be solved by different threads. A slot is the blocks of `turns_per_slot` turns.
"""

from __future__ import annotations

from functools import lru_cache
from itertools import groupby
from math import prod
from typing import NamedTuple

import numpy as np

from stb_env.game.chance import roll_distribution, void_chance
from stb_env.game.engine import Engine
from stb_env.game.tables import Tables, sums_by_byte
from stb_env.solver.scores import searched_scores
from stb_env.utils.types import Array

PATTERN_SHIFT = 32  # a box's key is pattern << PATTERN_SHIFT | row
_MAX_ROWS = 2**13  # so that a block stays in the processor's cache
_MIN_ROWS = 2**9
_LANES = 32
_MANY_PATTERNS = 2**11  # enough to fill blocks of twice the lanes, which are faster


class Grid(NamedTuple):
    lanes: int
    rows: int
    patterns: int
    turns_per_slot: int
    slot_size: int
    parts: int  # distinct high parts of moves, the empty one first
    void: float

    key_by_byte: Array
    place: Array  # by turn in the slot, then pattern: where its row 0 lies
    row_box: Array
    lane_box: Array  # by block, then lane: the high tiles; -1 for padding
    lane_turn: Array
    block_open: Array  # how many high tiles a block's columns have open; rising

    move_key: Array  # what a move takes off the key
    move_part: Array
    # By block, then part: the lanes that have the part open, and their place without it.
    link_start: Array
    link_lane: Array
    link_place: Array
    # By a row's lowest open tile, then sum: the sum that is left once that tile is shut, or 0
    # where the moves of the two sums do not correspond. The last entry is for all other rows.
    rest_of_sum: Array

    rolls: Array
    chance_all: Array  # of each roll, with all dice
    chance_one: Array
    scores: Array  # see `searched_scores`

    def size_for(self, turns: int) -> int:
        return -(-turns // self.turns_per_slot) * self.slot_size


@lru_cache(maxsize=8)
def grid_for(engine: Engine) -> Grid:
    t, tiles = engine.tables, engine.game.rules.tiles
    copies = [len(list(group)) for _, group in groupby(tiles)]
    turns = _LANES if engine.scales and engine.game.boxes <= 2 * _MAX_ROWS else 1
    low = len(copies)
    while turns == 1 and _worth_splitting(copies[:low], copies[low:]):
        low -= 1
    row_box, row_strides = _boxes(copies[:low], 0)
    pattern_box, pattern_strides = _boxes(copies[low:], sum(copies[:low]))
    key_per_tile = np.array(row_strides + [s << PATTERN_SHIFT for s in pattern_strides])
    move_key = (np.array(t.needs)[:, None] >> np.arange(t.tiles) & 1) @ key_per_tile

    lane_pattern, lane_turn, block_open = _columns(pattern_box, turns)
    lanes = lane_pattern.shape[1]
    block_size = len(row_box) * lanes
    block, lane = np.nonzero(lane_pattern >= 0)
    place = np.empty((turns, len(pattern_box)), np.int64)
    place[lane_turn[block, lane], lane_pattern[block, lane]] = block * block_size + lane
    lane_box = np.where(lane_pattern >= 0, pattern_box[lane_pattern], -1)

    part_patterns, move_part = np.unique(move_key >> PATTERN_SHIFT, return_inverse=True)
    needed = pattern_box[part_patterns]
    link_counts, link_lanes, link_places = [], [], []
    for boxes, patterns in zip(lane_box, lane_pattern, strict=True):
        has_part = (boxes >= 0) & (needed[:, None] & ~boxes == 0) & (needed[:, None] > 0)
        part, lane = np.nonzero(has_part)
        link_counts.append(has_part.sum(axis=1))
        link_lanes.append(lane.astype(np.uint8))
        link_places.append(place[0, patterns[lane] - part_patterns[part]])

    with_all = roll_distribution(t, t.dice)
    with_one = roll_distribution(t, 1) if t.low_dice != t.dice else {}
    rolls = sorted(with_all.keys() | with_one.keys())
    return Grid(
        lanes=lanes,
        rows=len(row_box),
        patterns=len(pattern_box),
        turns_per_slot=turns,
        slot_size=len(block_open) * block_size,
        parts=len(part_patterns),
        void=void_chance(t),
        key_by_byte=sums_by_byte(key_per_tile.tolist()),
        place=place.ravel(),
        row_box=row_box,
        lane_box=lane_box.ravel(),
        lane_turn=lane_turn.ravel(),
        block_open=block_open,
        move_key=move_key,
        move_part=move_part,
        link_start=np.concatenate([[0], np.concatenate(link_counts).cumsum()]),
        link_lane=np.concatenate(link_lanes),
        link_place=np.concatenate(link_places),
        rest_of_sum=_rests(t, tiles[:low] if max(copies[:low], default=1) == 1 else ()),
        rolls=np.array(rolls),
        chance_all=np.array([with_all.get(roll, 0.0) for roll in rolls]),
        chance_one=np.array([with_one.get(roll, 0.0) for roll in rolls]),
        scores=searched_scores(engine),
    )


def _rests(t: Tables, low_tiles: tuple[int, ...]) -> Array:
    sums = t.dice * t.sides + 1
    needs, targets = np.array(t.needs), np.array(t.target)
    rests = np.zeros((len(low_tiles) + 1, sums), np.int64)
    for bit, tile in enumerate(low_tiles):
        uses = needs >> bit & 1 == 1
        for rest in range(1, sums - tile):
            # Under a rule such as "exactly two tiles", a move less one tile is not a move.
            shortened = np.sort(needs[uses & (targets == rest + tile)] ^ 1 << bit)
            if len(shortened) and np.array_equal(
                shortened, np.sort(needs[~uses & (targets == rest)])
            ):
                rests[bit, rest + tile] = rest
    return rests


def _worth_splitting(low: list[int], high: list[int]) -> bool:
    rows, patterns = prod(n + 1 for n in low), prod(n + 1 for n in high)
    if patterns == 1:
        return rows > _MAX_ROWS
    return rows > _MAX_ROWS or (patterns < _MANY_PATTERNS and rows > _MIN_ROWS)


def _boxes(copies: list[int], first_bit: int) -> tuple[Array, list[int]]:
    """All boxes over these groups of equal tiles, and what each tile adds to a box's index."""
    boxes = np.zeros(1, np.int64)
    strides: list[int] = []
    for count in copies:
        runs = ((1 << np.arange(count + 1)) - 1) << first_bit + len(strides)
        strides += [len(boxes)] * count
        boxes = (runs[:, None] | boxes).ravel()
    return boxes, strides


def _columns(pattern_box: Array, turns: int) -> tuple[Array, Array, Array]:
    """Each block's patterns and turns by lane, and its count of open high tiles."""
    if len(pattern_box) == 1:
        return np.zeros((1, turns), np.int64), np.arange(turns)[None], np.zeros(1, np.int64)
    lanes = _LANES if len(pattern_box) < _MANY_PATTERNS else 2 * _LANES
    open_count = np.bitwise_count(pattern_box)
    layers = [np.flatnonzero(open_count == count) for count in range(open_count.max() + 1)]
    padded = [np.pad(layer, (0, -len(layer) % lanes), constant_values=-1) for layer in layers]
    patterns = np.concatenate(padded).reshape(-1, lanes)
    return patterns, np.zeros_like(patterns), open_count[patterns[:, 0]].astype(np.int64)
