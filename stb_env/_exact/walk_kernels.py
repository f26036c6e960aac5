"""Compiled code that carries a policy's probability from box to box, and notes its mistakes."""

from __future__ import annotations

from typing import Any, NamedTuple

from stb_env._envs.kernels import write_view
from stb_env._exact.grid import Grid
from stb_env._exact.value_kernels import (
    best_move_value,
    key_of,
    offset_of,
    turn_origin,
)
from stb_env._game.games import Contest
from stb_env._game.state import BOX, PHASE, ROLL, SEAT
from stb_env._game.tables import Tables
from stb_env._game.turn import (
    can_be_void,
    dice_for,
    has_move,
    is_legal_move,
    list_legal_moves,
    reopen,
    score_of,
)
from stb_env._jit import inlined, kernel
from stb_env._types import Array

TIE = 1e-12  # values this close, relatively, are equally good

# How moves are chosen.
GIVEN_ACTIONS, GIVEN_CHANCES, PREFERRED, UNIFORM, PERFECT = range(5)


class Boxes(NamedTuple):
    """A batch of boxes before their roll."""

    turn: Array
    box: Array
    mass: Array  # the probability, or expected visits, of being there


class Choices(NamedTuple):
    """What a policy does in a batch of boxes."""

    how: int
    with_one: Array  # by box: the chance that it is rolled with one die
    with_all: Array  # the rest is an illegal choice of dice
    actions: Array  # by decision; or, if PREFERRED, each action's preference
    chances: Array  # by decision, then action


class Ledger(NamedTuple):
    """The costliest mistakes so far: a heap, cheapest first, of rows in `where` and `sizes`."""

    cost: Array
    row: Array
    where: Array  # standing, box, roll, action, best action
    sizes: Array  # visits, loss
    least_loss: float  # smaller losses are rounding


@inlined
def is_tie(best: Any, value: Any, least_loss: float) -> Any:
    return best - value <= TIE * abs(best) + least_loss


@inlined
def _note(ledger: Ledger, where: tuple[Any, ...], visits: float, loss: float) -> None:
    cost = visits * loss
    if cost <= ledger.cost[0]:
        return
    row = ledger.row[0]
    for field in range(5):
        ledger.where[row, field] = where[field]
    ledger.sizes[row, 0], ledger.sizes[row, 1] = visits, loss
    at, child = 0, 1
    while child < len(ledger.cost):
        if child + 1 < len(ledger.cost) and ledger.cost[child + 1] < ledger.cost[child]:
            child += 1
        if ledger.cost[child] >= cost:
            break
        ledger.cost[at], ledger.row[at] = ledger.cost[child], ledger.row[child]
        at, child = child, 2 * child + 1
    ledger.cost[at], ledger.row[at] = cost, row


@kernel
def note_all(ledger: Ledger, where: Array, visits: Array, losses: Array) -> None:
    for index, w in enumerate(where):
        _note(ledger, (w[0], w[1], w[2], w[3], w[4]), visits[index], losses[index])


@kernel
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


@kernel
def survey(t: Tables, g: Grid, batch: Boxes, dice: Array, scores: Array, offsets: Array) -> None:
    for index, box in enumerate(batch.box):
        dice[index] = dice_for(t, box) if box else t.dice
        scores[index] = score_of(t, box)
        offsets[index] = offset_of(g, turn_origin(g, batch.turn[index]), key_of(t, g, box))


@inlined
def _chance_of(g: Grid, choices: Choices, index: int, roll: int) -> Any:
    with_one, with_all = choices.with_one[index], choices.with_all[index]
    return with_one * g.chance_one[roll] + with_all * g.chance_all[roll]


@kernel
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


@kernel
def observe(
    t: Tables,
    c: Contest | None,
    states: Array,
    turns: Array,
    boxes: Array,
    rolls: Array,
    phase: int,
    scales: Array,
    scratch: Array,
    observations: Array,
    masks: Array,
) -> None:
    """Zeroed outputs get the view of each decision. `states`, by turn, is scribbled on."""
    for index, turn in enumerate(turns):
        s = states[turn]
        s[BOX], s[ROLL], s[PHASE] = boxes[index], rolls[index], phase
        seat = 0
        if c is not None:
            seat = s[SEAT]
        write_view(t, c, s, seat, scales, scratch, observations[index], masks[index])


@inlined
def _first_best(
    g: Grid, values: Array, origin: int, key: int, moves: Any, count: int, least_loss: float
) -> tuple[Any, Any]:
    best = best_move_value(g, values, origin, key, moves, count)
    for action in moves[:count]:
        if is_tie(best, values[offset_of(g, origin, key - g.move_key[action])], least_loss):
            return action, best
    return moves[0], best


@kernel
def carry(
    t: Tables,
    g: Grid,
    batch: Boxes,
    choices: Choices,
    values: Array,
    mass: Array,
    stopped: Array,
    forfeited: Array,
    ledger: Ledger,
    standings: Array,
    forfeit_values: Array,
    moves: Any,
    spare: Any,
) -> None:
    """Rolls each box once. Its mass goes on to other boxes, `stopped` or `forfeited`.

    Mistakes are noted unless `forfeit_values`, by turn, is empty.
    """
    decision = 0
    for index, box in enumerate(batch.box):
        turn, here = batch.turn[index], batch.mass[index]
        stopped[index] = here if box == 0 else 0.0
        forfeited[index] = 0.0
        if box == 0:
            continue
        origin, key = turn_origin(g, turn), key_of(t, g, box)
        rolled = choices.with_one[index] + choices.with_all[index]
        if rolled < 1 - 1e-14:
            forfeited[index] = here * (1 - rolled)
        if can_be_void(t, box):
            if t.void_ends_turn:
                stopped[index] += here * rolled * g.void
            else:
                mass[offset_of(g, origin, key_of(t, g, reopen(t, box)))] += here * rolled * g.void
            here *= 1 - g.void
        most_loss = 0.0  # no move loses more than a forfeit would
        if len(forfeit_values):
            most_loss = values[offset_of(g, origin, 0)] - forfeit_values[turn]

        for number, roll in enumerate(g.rolls):
            chance = _chance_of(g, choices, index, number)
            if chance == 0:
                continue
            reach = here * chance
            if not has_move(t, box, roll):
                stopped[index] += reach
                continue

            count = 1
            if choices.how == GIVEN_ACTIONS:
                moves[0] = choices.actions[decision]
            elif choices.how == GIVEN_CHANCES:
                count = 0
                for action in range(t.actions):
                    if choices.chances[decision, action] > 0:
                        moves[count] = action
                        count += 1
            elif choices.how == UNIFORM:
                count = list_legal_moves(t, box, roll, moves)
            elif choices.how == PERFECT:
                legal = list_legal_moves(t, box, roll, moves)
                moves[0] = _first_best(g, values, origin, key, moves, legal, ledger.least_loss)[0]
            else:
                for action in moves[: list_legal_moves(t, box, roll, moves)]:
                    if choices.actions[action] > choices.actions[moves[0]]:
                        moves[0] = action

            noting = reach * most_loss > ledger.cost[0]
            best_action, best = 0, 0.0
            if noting:
                legal = list_legal_moves(t, box, roll, spare)
                best_action, best = _first_best(
                    g, values, origin, key, spare, legal, ledger.least_loss
                )
            for action in moves[:count]:
                visits = reach / count
                if choices.how == GIVEN_CHANCES:
                    visits = reach * choices.chances[decision, action]
                after = -1
                if choices.how > GIVEN_CHANCES or is_legal_move(t, box, roll, action):
                    after = offset_of(g, origin, key - g.move_key[action])
                    mass[after] += visits
                else:
                    forfeited[index] += visits
                if noting:
                    value = values[after] if after >= 0 else forfeit_values[turn]
                    if not is_tie(best, value, ledger.least_loss):
                        where = (standings[turn], box, roll, action, best_action)
                        _note(ledger, where, visits, best - value)
            decision += 1
