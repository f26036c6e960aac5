"""Compiled code with which the solved policies decide, straight from a game's state.

A game of three or more players is reduced to one that has been solved. The functions that do that
take one standing, `[S]`, or many as columns, `[S, N]`, so they branch on nothing but the rules.
"""

from __future__ import annotations

from typing import Any, NamedTuple

from stb_env.compiled import inlined
from stb_env.compiled.intrinsics import prefetch
from stb_env.game.bits import select
from stb_env.game.contest import FOLD, RAISE, SEE
from stb_env.game.games import Contest
from stb_env.game.tables import Tables
from stb_env.solver.forward_kernels import is_tie
from stb_env.solver.grid import Grid
from stb_env.solver.value_kernels import (
    best_move_value,
    dice_values,
    offset_of,
    payoff_of,
    turn_origin,
)
from stb_env.utils.types import Array

UNKNOWN = -1
NO_SCORE = 2**62
NOT_REDUCED, DUEL, SINGLE_ROUND = range(3)


class Lookup(NamedTuple):
    """What compiled code needs of a solved game. A node is the number of one of its standings."""

    reduction: int
    radix: Array  # a reduced standing's key is its dot product with this
    nodes: Array  # by key
    bets: Array  # by node, the bet to make
    first_values: Array  # see `duel_bet`
    typical_score: float  # see `duel_standing`
    groups: Array  # which group of turns each slot of `values` holds at present
    values: Array
    payoffs: Array
    least_loss: float


@inlined
def duel_standing(c: Contest, standing: Any, typical_score: float) -> tuple[Any, Any]:
    """The standing of a two-player game against the strongest rival, without any stakes.

    In Rounds, a rival who has yet to play this round is expected to add `typical_score`.
    """
    if not c.rounds:
        lowest = standing[1]
        for place in range(2, c.players):
            lowest = select(standing[place] < lowest, standing[place], lowest)
        return standing[0], lowest
    turns_left = standing[-1]
    yet_to_play = (turns_left - 1) % c.players
    lead, is_due = standing[0], 1 * (yet_to_play >= 1)
    for place in range(2, c.players):
        other_lead, other_is_due = standing[place - 1], 1 * (yet_to_play >= place)
        is_stronger = other_lead + typical_score * other_is_due < lead + typical_score * is_due
        lead = select(is_stronger, other_lead, lead)
        is_due = select(is_stronger, other_is_due, is_due)
    own_turns = -(-turns_left // c.players)
    return lead, 2 * own_turns - 1 + is_due


@inlined
def duel_bet(c: Contest, standing: Any, may_raise: Any, first_values: Array) -> Any:
    """Raises with more than an even share of the win, and folds against the pot's odds.

    `first_values[a, b]` is the value of a duel to the first player, with a total of `a` to `b`.
    """
    total, own_stake, seat = standing[0], standing[c.players], standing[2 * c.players]
    top = own_stake
    for stake in standing[c.players + 1 : 2 * c.players]:
        top = select(stake > top, stake, top)
    odds_against, pot, still_in = 0.0, top, 1
    for place in range(1, c.players):
        other = standing[place]
        is_in, is_first = other < c.limit, seat + place < c.players  # in the next round
        value = first_values[select(is_first, total, other), select(is_first, other, total)]
        value = value * (2 * is_first - 1)
        odds_against = odds_against + is_in * (1 - value) / (1 + value + 1e-12)
        pot = pot + select(is_in, top, standing[c.players + place])
        still_in = still_in + is_in
    share = 1 / (1 + odds_against)
    bet = select(may_raise & (share * still_in > 1), RAISE, SEE)
    return select(share * pot < top - own_stake, FOLD, bet)


@inlined
def single_round_standing(c: Contest, standing: Any) -> tuple[Any, Any, Any, Any]:
    """The seat, the lowest score so far or NO_SCORE, and how many players have that score.

    The last result is whether a seat that has yet to play has a total, which cannot arise.
    """
    others, seat = c.players - 1, c.players - standing[-1]
    lowest, holders, is_odd = NO_SCORE, 0, False
    for place in range(others):
        has_played = place >= others - seat
        counts = has_played & (standing[others + place] == 1)
        score = select(counts, standing[place], NO_SCORE)
        holders = select(score < lowest, 0, holders) + (counts & (score <= lowest))
        lowest = select(score < lowest, score, lowest)
        is_odd = is_odd | (standing[place] != 0) & (place < others - seat)
    return seat, lowest, holders, is_odd


@inlined
def find_node(c: Contest, lookup: Lookup, standing: Any) -> Any:
    """The node of a standing, which is overwritten by the reduced one; or UNKNOWN."""
    if lookup.reduction == DUEL:
        standing[0], standing[1] = duel_standing(c, standing, lookup.typical_score)
    elif lookup.reduction == SINGLE_ROUND:
        seat, lowest, holders, is_odd = single_round_standing(c, standing)
        if is_odd or lowest < 0:
            return UNKNOWN
        standing[0], standing[1], standing[2] = seat, holders, select(holders > 0, lowest, 0)
    key = 0
    for index in range(len(lookup.radix)):
        key += standing[index] * lookup.radix[index]
    return lookup.nodes[key] if 0 <= key < len(lookup.nodes) else UNKNOWN


@inlined
def find_origin(g: Grid, lookup: Lookup, node: int) -> int:
    """Where a turn's values start, or UNKNOWN if they are not in the cache."""
    group, slots = node // g.turns_per_slot, len(lookup.groups)
    if node == UNKNOWN or lookup.groups[group % slots] != group:
        return UNKNOWN
    return turn_origin(g, node % (slots * g.turns_per_slot))


@inlined
def first_best_dice(t: Tables, g: Grid, lookup: Lookup, origin: int, box: int, moves: Any) -> Any:
    turn = origin // g.slot_size * g.turns_per_slot + origin % g.slot_size
    stop = payoff_of(t, g, lookup.payoffs, turn, box)
    with_one, with_all = dice_values(t, g, lookup.values, origin, box, stop, moves)
    return t.first_choice + (not is_tie(max(with_one, with_all), with_one, lookup.least_loss))


@inlined
def prefetch_moves(g: Grid, lookup: Lookup, origin: int, key: int, moves: Any, count: int) -> None:
    for index in range(count):
        prefetch(lookup.values, offset_of(g, origin, key - g.move_key[moves[index]]))


@inlined
def first_best_move(g: Grid, lookup: Lookup, origin: int, key: int, moves: Any, count: int) -> Any:
    best, choice = best_move_value(g, lookup.values, origin, key, moves, count), 0
    for index in range(count - 1, -1, -1):
        value = lookup.values[offset_of(g, origin, key - g.move_key[moves[index]])]
        choice = select(is_tie(best, value, lookup.least_loss), moves[index], choice)
    return choice
