"""Compiled code that fills a table of values, and reads actions' values from it.

`payoffs[turn, score]` is what a turn is worth when it ends with that score; the last column
stands for all higher scores. In a game of one turn, the first column is added to the return
instead, and with levels the others are the tiles' points.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from stb_env.compiled import inlined, kernel_unless_small
from stb_env.compiled.intrinsics import larger
from stb_env.compiled.packed import unpack
from stb_env.game.bits import lowest_bit
from stb_env.game.tables import PASS, Tables
from stb_env.game.turn import (
    can_be_void,
    dice_for,
    fitting_moves,
    list_legal_moves,
    next_target,
    reopen,
    score_of,
    turn_return,
)
from stb_env.solver.grid import PATTERN_SHIFT, Grid
from stb_env.utils.types import Array

_ROW_MASK = (1 << PATTERN_SHIFT) - 1
NO_MOVE = -np.inf
SPARE_ROWS = 4  # of each `best` scratch array, beyond one for each sum


@inlined
def key_of(t: Tables, g: Grid, box: int) -> Any:
    key = 0
    for byte in range(t.bytes):
        key += g.key_by_byte[byte << 8 | box >> 8 * byte & 255]
    return key


@inlined
def turn_origin(g: Grid, turn: int) -> int:
    """Where a turn's entries start. With several turns in a slot, there is one pattern."""
    return turn // g.turns_per_slot * g.slot_size + turn % g.turns_per_slot


@inlined
def offset_of(g: Grid, origin: int, key: int) -> Any:
    return origin + g.place[key >> PATTERN_SHIFT] + (key & _ROW_MASK) * g.lanes


@inlined
def _place_in(rising: Array, number: int) -> int:
    """`np.searchsorted`, which takes a tenth of a first solve to compile."""
    low, high = 0, len(rising)
    while low < high:
        middle = (low + high) >> 1
        if rising[middle] < number:
            low = middle + 1
        else:
            high = middle
    return low


@inlined
def payoff_of(t: Tables, g: Grid, payoffs: Array, turn: int, box: int) -> Any:
    if t.levels:
        payoff = payoffs[turn, 0]
        for tile in range(t.tiles):
            payoff -= payoffs[turn, 1 + tile] * (box >> tile & 1)
        return payoff
    score = score_of(t, box)
    if payoffs.shape[1] == 1:
        return turn_return(t, score) + payoffs[turn, 0]
    if len(g.scores):
        return payoffs[turn, _place_in(g.scores, score)]
    return payoffs[turn, min(score, payoffs.shape[1] - 1)]


@inlined
def void_value(t: Tables, g: Grid, values: Array, origin: int, box: int, stop: float) -> Any:
    if t.void_ends_turn:
        return stop
    return values[offset_of(g, origin, key_of(t, g, reopen(t, box)))]


@inlined
def _raise_to(best: Array, at: int, others: Array, start: int, lanes: int) -> None:
    # Unsigned indices spare numba its check for negative ones, so this loop vectorises.
    for lane in range(np.uint64(lanes)):
        here, there = best[np.uint64(at) + lane], others[np.uint64(start) + lane]
        best[np.uint64(at) + lane] = larger(here, there)


@inlined
def _add_rolled(best: Array, total: int, at: int, stop: int, chance: float, lanes: int) -> None:
    for lane in range(np.uint64(lanes)):
        moved, stuck = best[np.uint64(at) + lane], best[np.uint64(stop) + lane]
        best[np.uint64(total) + lane] += chance * (moved if moved > NO_MOVE else stuck)


@inlined
def _lowest_tile(g: Grid, row: int) -> int:
    return lowest_bit(row | 1 << len(g.rest_of_sum) - 1)


@inlined
def _best_by_sum(
    t: Tables, g: Grid, values: Array, slot: int, block: int, row: int, tiles: int, kept: Array
) -> None:
    """For each sum and lane, the best box that a move leaves. `tiles` are open in some lane.

    The moves that shut the row's lowest tile were compared already, for the row without that
    tile. Its results are still in `kept`, which holds the latest row for each lowest tile.
    """
    own_block, lowest = slot + block * g.rows * g.lanes, _lowest_tile(g, row)
    best, earlier = kept[lowest], kept[_lowest_tile(g, row & row - 1)]
    for target in range(1, t.dice * t.sides + 1):
        at, rest, usable = target * g.lanes, g.rest_of_sum[lowest, target], tiles
        if rest:
            usable ^= 1 << lowest
            for lane in range(np.uint64(g.lanes)):
                best[np.uint64(at) + lane] = earlier[np.uint64(rest * g.lanes) + lane]
        else:
            for lane in range(np.uint64(g.lanes)):
                best[np.uint64(at) + lane] = NO_MOVE
        for word in range(t.first_word[target], t.first_word[target + 1]):
            fits = fitting_moves(t, usable, word)
            while fits:
                action = np.uint64(t.word_action[word] + lowest_bit(fits))
                fits &= fits - 1
                after = (row - (g.move_key[action] & _ROW_MASK)) * g.lanes
                if g.move_part[action] == 0:
                    _raise_to(best, at, values, own_block + after, g.lanes)
                    continue
                links = np.uint64(block * g.parts + g.move_part[action])
                first, last = g.link_start[links], g.link_start[links + np.uint64(1)]
                for link in range(np.uint64(first), np.uint64(last)):
                    here = np.uint64(at + g.link_lane[link])
                    there = values[np.uint64(slot + g.link_place[link] + after)]
                    best[here] = larger(best[here], there)


@kernel_unless_small(lambda g, values: len(values) * len(g.rolls))
def sweep(
    packed: Array, g: Grid, payoffs: Array, values: Array, blocks: Array, kept: Array, pinned: bool
) -> float:
    """Updates `blocks`, numbered across slots, from the boxes below. Returns the largest gain.

    With `pinned`, a void roll that restores the full box is worth 0.
    """
    t = unpack(packed)
    lanes, sums = g.lanes, t.dice * t.sides + 1
    stop = sums * lanes  # `best` has a row for each sum, and then these four
    with_all, with_one, merged = stop + lanes, stop + 2 * lanes, stop + 3 * lanes
    gain = 0.0
    for numbered in blocks:
        slot, block = divmod(numbered, len(g.block_open))
        high = 0
        for lane in range(lanes):
            high |= max(g.lane_box[block * lanes + lane], 0)
        for row in range(g.rows):
            low, best = g.row_box[row], kept[_lowest_tile(g, row)]
            _best_by_sum(t, g, values, slot * g.slot_size, block, row, low | high, kept)
            for lane in range(lanes):
                column = block * lanes + lane
                turn = slot * g.turns_per_slot + g.lane_turn[column]
                best[stop + lane] = payoff_of(t, g, payoffs, turn, low | max(g.lane_box[column], 0))
                best[with_all + lane] = best[with_one + lane] = 0.0
            for index in range(len(g.rolls)):
                target, rest = next_target(g.rolls[index])
                at = target * lanes
                if rest:
                    for lane in range(lanes):
                        best[merged + lane] = best[at + lane]
                    while rest:
                        target, rest = next_target(rest)
                        _raise_to(best, merged, best, target * lanes, lanes)
                    at = merged
                if g.chance_all[index]:
                    _add_rolled(best, with_all, at, stop, g.chance_all[index], lanes)
                if g.chance_one[index]:
                    _add_rolled(best, with_one, at, stop, g.chance_one[index], lanes)
            for lane in range(lanes):
                column = block * lanes + lane
                if g.lane_box[column] < 0:
                    continue
                box = low | g.lane_box[column]
                dice = dice_for(t, box)
                value = best[with_all + lane] if dice == t.dice else best[with_one + lane]
                if dice == 0:
                    value = max(value, best[with_all + lane])
                if box == 0:
                    value = best[stop + lane]
                elif g.void and (t.void_ends_turn or box != t.full):
                    origin = slot * g.slot_size + g.lane_turn[column]
                    voided = void_value(t, g, values, origin, box, best[stop + lane])
                    if pinned and reopen(t, box) == t.full:
                        voided = 0.0
                    value = (1 - g.void) * value + g.void * voided
                here = slot * g.slot_size + (block * g.rows + row) * lanes + lane
                gain = max(gain, value - values[here])
                values[here] = value
    return gain


@inlined
def best_move_value(g: Grid, values: Array, origin: int, key: int, moves: Any, count: int) -> Any:
    best = NO_MOVE
    for index in range(count):
        best = max(best, values[offset_of(g, origin, key - g.move_key[moves[index]])])
    return best


@inlined
def dice_values(
    t: Tables, g: Grid, values: Array, origin: int, box: int, stop: float, moves: Any
) -> tuple[Any, Any]:
    """The values of rolling one die and all dice. `stop` is the payoff if the turn ends here."""
    with_one = with_all = 0.0
    key = key_of(t, g, box)
    for index, roll in enumerate(g.rolls):
        count = list_legal_moves(t, box, roll, moves)
        value = best_move_value(g, values, origin, key, moves, count) if count else stop
        with_one += g.chance_one[index] * value
        with_all += g.chance_all[index] * value
    void = g.void if can_be_void(t, box) else 0.0
    voided = void * void_value(t, g, values, origin, box, stop)
    return (1 - void) * with_one + voided, (1 - void) * with_all + voided


@kernel_unless_small(lambda g, boxes: len(boxes) * len(g.rolls))
def action_values(
    t: Tables,
    g: Grid,
    payoffs: Array,
    values: Array,
    turns: Array,
    boxes: Array,
    rolls: Array,
    choosing: Array,
    moves: Any,
    out: Array,
) -> None:
    """Writes the legal actions' values into `out`. A turn that has ended has only the pass."""
    for row, box in enumerate(boxes):
        origin, key = turn_origin(g, turns[row]), key_of(t, g, box)
        stop = payoff_of(t, g, payoffs, turns[row], box)
        if choosing[row]:
            with_one, with_all = dice_values(t, g, values, origin, box, stop, moves)
            out[row, t.first_choice], out[row, t.first_choice + 1] = with_one, with_all
            continue
        count = list_legal_moves(t, box, rolls[row], moves)
        if count == 0:
            out[row, PASS] = stop
        for action in moves[:count]:
            out[row, action] = values[offset_of(g, origin, key - g.move_key[action])]
