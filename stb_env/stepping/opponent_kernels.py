"""Compiled loops that play the opponents, or describe their decisions to a policy.

`states` has one row per environment, and `rows` holds the indices of those to process. `packed`
holds the lookup tables for a turn, and `c` holds the rules that combine turns into a game. An
opponent's place is its index among the opponents.
"""

from __future__ import annotations

from typing import Any

from stb_env.compiled import inlined, kernel_unless_small
from stb_env.compiled.intrinsics import row_of
from stb_env.compiled.packed import unpack
from stb_env.game import play
from stb_env.game.bits import select
from stb_env.game.contest import can_raise
from stb_env.game.games import MAX_PLAYERS, Contest
from stb_env.game.observation import write_standing
from stb_env.game.state import BETTING, BOX, CHOOSING_DICE, OWN_SEAT, PHASE, ROUND, SEAT
from stb_env.game.tables import Tables
from stb_env.game.turn import usual_dice_choice
from stb_env.solver.grid import Grid
from stb_env.solver.play_kernels import (
    DUEL,
    UNKNOWN,
    Lookup,
    duel_bet,
    find_node,
    find_origin,
    first_best_dice,
    first_best_move,
    prefetch_moves,
)
from stb_env.solver.value_kernels import key_of
from stb_env.stepping.kernels import batch_kernel, write_view
from stb_env.utils.types import Array

NO_ACTION = -1
_ASK, _DONE = -1, -2
_CACHED_VALUES = 2**17  # so many stay in the processor's cache

Player = tuple[int, Array, Array, Array, Any]
"""The places that a `Strategy` plays, as bits; its `preference` and `tile_numbers`; the scales of
the observation; and a work array, which ends with the last action played, as in `LastAction`."""


@inlined
def _turn_of(s: Any) -> Any:
    return s[ROUND] * MAX_PLAYERS + s[SEAT]


@inlined
def _place_of(s: Any) -> Any:
    return s[SEAT] - (s[SEAT] > s[OWN_SEAT])


@inlined
def _open_sum(tile_numbers: Array, box: int) -> float:
    total = 0.0
    for bit, number in enumerate(tile_numbers):
        total += number * (box >> bit & 1)
    return total


@inlined
def _preferred(preference: Array, legal: Any, count: int) -> Any:
    best = legal[0]
    for index in range(1, count):
        best = select(preference[legal[index]] > preference[best], legal[index], best)
    return best


@inlined
def _play_fixed(
    t: Tables,
    c: Contest,
    s: Any,
    action: int,
    origin: int,
    pauses: bool,
    player: Player,
    lookup: Lookup | None,
    g: Any,
) -> int:
    """Plays a legal `action`, and then a `Strategy` for as long as one of its places acts.

    Returns _DONE, or _ASK if an opponent is still to act: one in another place, or one whose values
    are not in the solver's cache.

    With `pauses`, it stops to prefetch the values of each decision, and returns the turn's `origin`
    for the call that continues. Other games play meanwhile, instead of waiting for memory.
    """
    places, preference, tile_numbers, scales, scratch = player
    standing = scratch[t.actions : t.actions + len(scales)]
    is_fetched = origin != UNKNOWN
    turn = _turn_of(s) if is_fetched else UNKNOWN
    while True:
        if action != NO_ACTION:
            scratch[-3], scratch[-2], scratch[-1] = s[SEAT], action, s[BOX]
            play.act(t, c, s, action)
            play.run_on(t, c, s)
        if play.has_ended(c, s) or s[SEAT] == s[OWN_SEAT]:
            return _DONE
        if not places >> _place_of(s) & 1:
            return _ASK
        count = play.list_legal(t, c, s, scratch)
        if lookup is not None:
            node, is_bet = UNKNOWN, s[PHASE] == BETTING
            if is_bet or turn != _turn_of(s):
                turn = _turn_of(s)
                write_standing(t, c, s, s[SEAT], standing)
                if not (is_bet and lookup.reduction == DUEL):
                    node = find_node(c, lookup, standing)
                    origin = node if is_bet else find_origin(g, lookup, node)
                    if origin == UNKNOWN:
                        return _ASK
            if is_bet and lookup.reduction == DUEL:
                action = t.first_bet + duel_bet(c, standing, can_raise(c, s), lookup.first_values)
            elif is_bet:
                action = t.first_bet + lookup.bets[node]
            elif t.low_dice == 0 and s[PHASE] == CHOOSING_DICE:
                action = first_best_dice(t, g, lookup, origin, s[BOX], scratch)
            elif count == 1:
                action = scratch[0]
            elif pauses and not is_fetched:
                prefetch_moves(g, lookup, origin, key_of(t, g, s[BOX]), scratch, count)
                return origin
            else:
                action = first_best_move(g, lookup, origin, key_of(t, g, s[BOX]), scratch, count)
                is_fetched = False
        uniform = play.side_draw(s)  # every decision of an opponent takes one, needed or not
        if lookup is None:
            if len(preference) == 0:
                action = scratch[int(uniform * count)]
            elif t.low_dice == 0 and s[PHASE] == CHOOSING_DICE:
                action = usual_dice_choice(t, _open_sum(tile_numbers, s[BOX]))
            else:
                action = _preferred(preference, scratch, count)


@batch_kernel
def play_opponents(
    packed: Array,
    c: Contest,
    states: Array,
    rows: Array,
    actions: Array,
    queue: Array,
    player: Player,
    lookup: Lookup | None,
    g: Grid | None,
) -> int:
    """`_play_fixed` in each of `rows`, with `actions`, if any. `queue` is room, `[len(rows), 3]`.

    Returns the number of games in which an opponent is still to act. Their indices overwrite the
    start of `rows`.
    """
    t, waiting, pauses = unpack(packed), 0, False
    if lookup is not None:
        pauses = len(lookup.values) > _CACHED_VALUES
    for index, row in enumerate(rows):
        action = actions[index] if len(actions) else NO_ACTION
        queue[index, 0], queue[index, 1], queue[index, 2] = row, action, UNKNOWN
    paused = len(rows)
    while paused:
        count, paused = paused, 0
        for index in range(count):
            row, action, origin = queue[index, 0], queue[index, 1], queue[index, 2]
            s = row_of(states, row)
            result = _play_fixed(t, c, s, action, origin, pauses, player, lookup, g)
            queue[paused, 0], queue[paused, 1], queue[paused, 2] = row, NO_ACTION, result
            paused += result >= 0
            if result == _ASK:
                rows[waiting] = row
                waiting += 1
    return waiting


@kernel_unless_small(lambda: 1)
def step_one_game(
    packed: Array,
    c: Contest,
    states: Array,
    action: int,
    observation: Array,
    mask: Array,
    player: Player,
    lookup: Lookup | None,
    g: Grid | None,
) -> bool:
    """`_play_fixed` in the first row. Returns whether it is done, and if so fills the view."""
    t, s = unpack(packed), row_of(states, 0)
    result = _play_fixed(t, c, s, action, UNKNOWN, False, player, lookup, g)
    if result == _DONE:
        _, _, _, scales, scratch = player
        write_view(t, c, s, s[OWN_SEAT], scales, scratch, observation, mask, 0)
    return result == _DONE


@batch_kernel
def describe_opponents(
    packed: Array,
    c: Contest,
    states: Array,
    rows: Array,
    scales: Array,
    scratch: Array,
    observations: Array,
    masks: Array,
    places: Array,
    uniforms: Array,
) -> None:
    """Writes the inputs of the acting opponent's policy for each environment in `rows`.

    The outputs are `observations`, `masks` (flattened, and all zeros on entry), `places` (the
    player's index among the opponents) and `uniforms` (a number in [0, 1) for sampling an action).
    """
    t = unpack(packed)
    for index, row in enumerate(rows):
        s = row_of(states, row)
        write_view(t, c, s, s[SEAT], scales, scratch, observations[index], masks, index * t.actions)
        places[index] = _place_of(s)
        uniforms[index] = play.side_draw(s)
