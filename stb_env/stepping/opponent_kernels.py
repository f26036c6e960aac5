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
from stb_env.solver.grid import Grid
from stb_env.solver.play_kernels import (
    DUEL,
    UNKNOWN,
    Lookup,
    duel_bet,
    find_node,
    find_origin,
    first_best_move,
)
from stb_env.stepping.kernels import batch_kernel, write_view
from stb_env.utils.types import Array

NO_ACTION = -1


@inlined
def _place_of(s: Any) -> Any:
    return s[SEAT] - (s[SEAT] > s[OWN_SEAT])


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
    places: int,
    preference: Array,
    lookup: Lookup | None,
    g: Any,
    scales: Array,
    scratch: Any,
    last_action: Array,
) -> bool:
    """Plays `action`, and then a `Strategy` in the `places`, which are bits, as far as it can.

    Returns whether an opponent is still to act. The choice of dice is left to the policy, unless it
    is random, and so is a turn whose values are not in the solver's cache.
    """
    standing, turn, origin = scratch[t.actions : t.actions + len(scales)], -1, UNKNOWN
    while True:
        if action != NO_ACTION:
            last_action[0], last_action[1], last_action[2] = s[SEAT], action, s[BOX]
            play.step(t, c, s, action)
        if play.has_ended(c, s) or s[SEAT] == s[OWN_SEAT]:
            return False
        is_random = lookup is None and len(preference) == 0
        if not places >> _place_of(s) & 1 or (s[PHASE] == CHOOSING_DICE and not is_random):
            return True
        count = play.list_legal(t, c, s, scratch)
        if lookup is not None:
            node, is_bet = UNKNOWN, s[PHASE] == BETTING
            if is_bet or turn != s[ROUND] * MAX_PLAYERS + s[SEAT]:
                turn = s[ROUND] * MAX_PLAYERS + s[SEAT]
                write_standing(t, c, s, s[SEAT], standing)
                if not (is_bet and lookup.reduction == DUEL):
                    node = find_node(c, lookup, standing)
                    origin = node if is_bet else find_origin(g, lookup, node)
                    if origin == UNKNOWN:
                        return True
            if not is_bet:
                action = first_best_move(t, g, lookup, origin, s[BOX], scratch, count)
            elif lookup.reduction == DUEL:
                action = t.first_bet + duel_bet(c, standing, can_raise(c, s), lookup.first_values)
            else:
                action = t.first_bet + lookup.bets[node]
        uniform = play.side_draw(s)  # every decision of an opponent takes one, needed or not
        if lookup is None:
            if is_random:
                action = scratch[int(uniform * count)]
            else:
                action = _preferred(preference, scratch, count)


@batch_kernel
def play_opponents(
    packed: Array,
    c: Contest,
    states: Array,
    rows: Array,
    actions: Array,
    places: int,
    preference: Array,
    lookup: Lookup | None,
    g: Grid | None,
    scales: Array,
    scratch: Array,
    last_action: Array,
) -> int:
    """`_play_fixed` in each of `rows`, with `actions`, if any.

    Returns the number of games in which an opponent is still to act. Their indices overwrite the
    start of `rows`.
    """
    t, waiting = unpack(packed), 0
    for index in range(len(rows)):
        row = rows[waiting] = rows[index]
        s, action = row_of(states, row), actions[index] if len(actions) else NO_ACTION
        waiting += _play_fixed(
            t, c, s, action, places, preference, lookup, g, scales, scratch, last_action
        )
    return waiting


@kernel_unless_small(lambda: 1)
def step_one_game(
    packed: Array,
    c: Contest,
    states: Array,
    action: int,
    observation: Array,
    mask: Array,
    places: int,
    preference: Array,
    lookup: Lookup | None,
    g: Grid | None,
    scales: Array,
    scratch: Array,
    last_action: Array,
) -> bool:
    """`_play_fixed` in the first row. If no opponent is left to act, it fills the zeroed view."""
    t, s = unpack(packed), row_of(states, 0)
    if _play_fixed(t, c, s, action, places, preference, lookup, g, scales, scratch, last_action):
        return True
    write_view(t, c, s, s[OWN_SEAT], scales, scratch, observation, mask, 0)
    return False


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
