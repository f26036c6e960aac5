"""Compiled code that carries a policy's probability from box to box, and notes its mistakes."""

from __future__ import annotations

from collections.abc import MutableSequence
from typing import Any, NamedTuple

import numpy as np

from stb_env.compiled import inlined, kernel_unless_small
from stb_env.game.bits import lowest_bit
from stb_env.game.tables import PASS, Tables
from stb_env.game.turn import (
    can_be_void,
    dice_for,
    fitting_moves,
    has_move,
    is_legal_move,
    list_legal_moves,
    next_target,
    reopen,
    score_in,
)
from stb_env.solver.grid import Grid
from stb_env.solver.value_kernels import NO_MOVE, best_move_value, key_of, offset_of, turn_origin
from stb_env.utils.types import Array

TIE = 1e-12  # values this close, relatively, are equally good

# How moves are chosen.
GIVEN_ACTIONS, GIVEN_CHANCES, PREFERRED, UNIFORM, GUIDED, PERFECT = range(6)


_NONE = np.empty(0)


class TurnBatch(NamedTuple):
    """A batch of turns and, for perfect play or finding mistakes, their solution."""

    states: Array  # at the start of each turn
    standings: Array  # what the heap calls each turn
    payoffs: Array = np.empty((0, 0))
    values: Array = _NONE
    forfeit_values: Array = _NONE


class Boxes(NamedTuple):
    """A batch of boxes before their roll."""

    turn: Array
    box: Array
    mass: Array  # the probability, or expected visits, of being there


class Choices(NamedTuple):
    """What a policy does in a batch of boxes."""

    how: int
    with_one: Array  # by box: the probability that it is rolled with one die
    with_all: Array  # the rest is an illegal choice of dice
    actions: Array  # by decision
    chances: Array  # by decision, then action


class MoveRule(NamedTuple):
    """What lets the kernel choose moves without calling the policy."""

    preferred: Tables  # PREFERRED: with each sum's moves from the most liked down
    order: Array  # those moves' real numbers
    liking: Array  # by real number
    guide: Array  # GUIDED: a score for each box, laid out like values


class MistakeHeap(NamedTuple):
    """The costliest mistakes so far: a heap, cheapest first, of rows in `where` and `sizes`."""

    cost: Array
    row: Array
    where: Array  # standing, box, roll, action, best action
    sizes: Array  # visits, loss
    least_loss: float  # smaller losses are rounding
    by_roll: Array  # the cost of all mistakes, by open tiles and roll; last those without a roll


@inlined
def is_tie(best: Any, value: Any, least_loss: float) -> Any:
    return best - value <= TIE * abs(best) + least_loss


@inlined
def _note(heap: MistakeHeap, where: tuple[object, ...], visits: float, loss: float) -> None:
    cost = visits * loss
    if cost <= heap.cost[0]:
        return
    row = heap.row[0]
    for field in range(5):
        heap.where[row, field] = where[field]
    heap.sizes[row, 0], heap.sizes[row, 1] = visits, loss
    at, child = 0, 1
    while child < len(heap.cost):
        if child + 1 < len(heap.cost) and heap.cost[child + 1] < heap.cost[child]:
            child += 1
        if heap.cost[child] >= cost:
            break
        heap.cost[at], heap.row[at] = heap.cost[child], heap.row[child]
        at, child = child, 2 * child + 1
    heap.cost[at], heap.row[at] = cost, row


@kernel_unless_small(lambda where: len(where))
def note_all(heap: MistakeHeap, where: Array, visits: Array, losses: Array) -> None:
    for index, w in enumerate(where):
        _note(heap, (w[0], w[1], w[2], w[3], w[4]), visits[index], losses[index])


@kernel_unless_small(lambda g, mass: len(mass) * len(g.rolls))
def take_layer(
    g: Grid, mass: Array, rows: Array, row_start: Array, open_count: int, first: int, out: Boxes
) -> tuple[int, int]:
    """Moves the mass on boxes with `open_count` open tiles to `out`, from block `first` on.

    `rows` is sorted by open tiles. Returns how many boxes, and the block to go on from, or -1.
    """
    count = 0
    for numbered in range(first, len(mass) // (g.rows * g.lanes)):
        slot, block = divmod(numbered, len(g.block_open))
        low = open_count - g.block_open[block]
        if low < 0 or low >= len(row_start) - 1:
            continue
        if count + (row_start[low + 1] - row_start[low]) * g.lanes > len(out.box):
            return count, numbered
        for row in rows[row_start[low] : row_start[low + 1]]:
            for lane in range(g.lanes):
                at = (numbered * g.rows + row) * g.lanes + lane
                if mass[at] > 0:
                    column = block * g.lanes + lane
                    out.turn[count] = slot * g.turns_per_slot + g.lane_turn[column]
                    out.box[count] = g.row_box[row] | g.lane_box[column]
                    out.mass[count] = mass[at]
                    mass[at] = 0.0
                    count += 1
    return count, -1


@kernel_unless_small(lambda dice: len(dice))
def survey(
    t: Tables, g: Grid, states: Array, batch: Boxes, dice: Array, scores: Array, offsets: Array
) -> None:
    for index, box in enumerate(batch.box):
        dice[index] = dice_for(t, box) if box else t.dice
        scores[index] = score_in(t, states[batch.turn[index]], box)
        offsets[index] = offset_of(g, turn_origin(g, batch.turn[index]), key_of(t, g, box))


@inlined
def _chance_of(g: Grid, choices: Choices, index: int, roll: int) -> Any:
    with_one, with_all = choices.with_one[index], choices.with_all[index]
    return with_one * g.chance_one[roll] + with_all * g.chance_all[roll]


@kernel_unless_small(lambda which: len(which))
def list_decisions(
    t: Tables, g: Grid, boxes: Array, choices: Choices, which: Array, rolls: Array, chances: Array
) -> int:
    """Each box and roll that can come up and has a move, in the order that `carry` meets them."""
    count = 0
    for index, box in enumerate(boxes):
        for number, roll in enumerate(g.rolls):
            chance = _chance_of(g, choices, index, number)
            if chance > 0 and has_move(t, box, roll):
                which[count], rolls[count] = index, roll
                chances[count] = chance * (1 - g.void * can_be_void(t, box))
                count += 1
    return count


@inlined
def _first_best(
    g: Grid,
    values: Array,
    origin: int,
    key: int,
    moves: MutableSequence[int],
    count: int,
    heap: MistakeHeap,
) -> tuple[Any, Any]:
    best = best_move_value(g, values, origin, key, moves, count)
    for action in moves[:count]:
        if is_tie(best, values[offset_of(g, origin, key - g.move_key[action])], heap.least_loss):
            return action, best
    return moves[0], best


@inlined
def _most_liked(move_rule: MoveRule, box: int, roll: int) -> Any:
    t, liked = move_rule.preferred, PASS
    while roll:
        target, roll = next_target(roll)
        for word in range(t.first_word[target], t.first_word[target + 1]):
            fits = fitting_moves(t, box, word)
            if fits:
                action = move_rule.order[t.word_action[word] + lowest_bit(fits)]
                if liked == PASS or move_rule.liking[action] > move_rule.liking[liked]:
                    liked = action
                break
    return liked


@inlined
def _best_guided(
    g: Grid, guide: Array, origin: int, key: int, moves: MutableSequence[int], count: int
) -> Any:
    chosen, best = moves[0], NO_MOVE
    for index in range(count):
        score = guide[offset_of(g, origin, key - g.move_key[moves[index]])]
        chosen, best = (moves[index], score) if score > best else (chosen, best)
    return chosen


@inlined
def _given_moves(t: Tables, choices: Choices, decision: int, moves: MutableSequence[int]) -> int:
    if choices.how == GIVEN_ACTIONS:
        moves[0] = choices.actions[decision]
        return 1
    count = 0
    for action in range(t.actions):
        if choices.chances[decision, action] > 0:
            moves[count] = action
            count += 1
    return count


@kernel_unless_small(lambda g, mass: len(mass) * len(g.rolls))
def carry(
    t: Tables,
    g: Grid,
    batch: Boxes,
    choices: Choices,
    move_rule: MoveRule,
    turns: TurnBatch,
    mass: Array,
    stopped: Array,
    forfeited: Array,
    heap: MistakeHeap,
    roll_costs: Array,
    moves: MutableSequence[int],
    spare: MutableSequence[int],
) -> None:
    """Rolls each box once. Its mass goes on to other boxes, `stopped` or `forfeited`."""
    decision, how, values = 0, choices.how, turns.values
    for index, box in enumerate(batch.box):
        turn, here = batch.turn[index], batch.mass[index]
        stopped[index], forfeited[index] = here, 0.0
        if box == 0:
            continue
        origin, key = turn_origin(g, turn), key_of(t, g, box)
        rolled = choices.with_one[index] + choices.with_all[index]
        stuck, lost = 0.0, here * (1 - rolled) if rolled < 1 - 1e-14 else 0.0
        if can_be_void(t, box):
            if t.void_ends_turn:
                stuck = here * rolled * g.void
            else:
                mass[offset_of(g, origin, key_of(t, g, reopen(t, box)))] += here * rolled * g.void
            here *= 1 - g.void

        for number, roll in enumerate(g.rolls):
            chance = _chance_of(g, choices, index, number)
            if chance == 0:
                continue
            reach = here * chance
            if how == PREFERRED:
                moves[0] = _most_liked(move_rule, box, roll)
                count = int(moves[0] != PASS)
            elif how <= GIVEN_CHANCES:
                count = _given_moves(t, choices, decision, moves) if has_move(t, box, roll) else 0
            else:
                count = list_legal_moves(t, box, roll, moves)
                if count > 1 and how == GUIDED:
                    moves[0], count = _best_guided(g, move_rule.guide, origin, key, moves, count), 1
                elif count > 1 and how == PERFECT:
                    moves[0] = _first_best(g, values, origin, key, moves, count, heap)[0]
                    count = 1
            if count == 0:
                stuck += reach
                continue

            best_action, best = PASS, 0.0
            if len(heap.where):
                legal = list_legal_moves(t, box, roll, spare)
                best_action, best = _first_best(g, values, origin, key, spare, legal, heap)
            for choice in range(count):
                action, after, visits = moves[choice], -1, reach
                if how == GIVEN_CHANCES:
                    visits *= choices.chances[decision, action]
                elif how == UNIFORM:
                    visits /= count
                if how > GIVEN_CHANCES or is_legal_move(t, box, roll, action):
                    after = offset_of(g, origin, key - g.move_key[action])
                    mass[np.uint64(after)] += visits
                else:
                    lost += visits
                if best_action != PASS:
                    value = values[after] if after >= 0 else turns.forfeit_values[turn]
                    if not is_tie(best, value, heap.least_loss):
                        where = (turns.standings[turn], box, roll, action, best_action)
                        _note(heap, where, visits, best - value)
                        roll_costs[number] += visits * (best - value)
            decision += 1
        stopped[index], forfeited[index] = stuck, lost
