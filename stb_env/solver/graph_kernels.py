"""Compiled code that applies the rules between turns to every standing."""

from __future__ import annotations

from typing import Any

import numpy as np

from stb_env.compiled import inlined, kernel, kernel_unless_small
from stb_env.game import contest
from stb_env.game.games import Contest
from stb_env.game.observation import write_standing
from stb_env.game.state import BETTING, GAME_OVER, PHASE, SEAT, State
from stb_env.game.tables import Tables
from stb_env.utils.types import Array

NO_KEY = np.iinfo(np.int64).min


@inlined
def _key(t: Tables, c: Contest, s: State, radix: Array, standing: Any) -> Any:
    write_standing(t, c, s, s[SEAT], standing)
    key = 0
    for index in range(len(radix)):
        key += standing[index] * radix[index]
    return key


@kernel_unless_small(lambda states: len(states))
def keys_of(t: Tables, c: Contest, states: Array, radix: Array, scratch: Array, out: Array) -> None:
    for row, s in enumerate(states):
        out[row] = _key(t, c, s, radix, scratch)


@kernel_unless_small(lambda keys: keys.size)
def follow(
    t: Tables,
    c: Contest,
    states: Array,
    outcomes: Array,
    radix: Array,
    s: Any,
    scratch: Array,
    keys: Array,
    handed_over: Array,
    returns: Array,
) -> None:
    """Where each outcome (a score or a bet; -1 forfeits) leads from each state.

    Gives the next standing's key and whether another player acts there; or NO_KEY and the acting
    player's return, which is NaN for a raise that is not allowed.
    """
    for row, state in enumerate(states):
        for column, outcome in enumerate(outcomes):
            for slot in range(len(s)):
                s[slot] = state[slot]
            keys[row, column] = NO_KEY
            if outcome < 0:
                contest.drop_out(c, s)
            elif state[PHASE] != BETTING:
                contest.score_turn(c, s, outcome)
            elif outcome != contest.RAISE or contest.can_raise(c, s):
                contest.bet(c, s, outcome)
            else:
                returns[row, column] = np.nan
                continue
            if s[PHASE] == GAME_OVER:
                returns[row, column] = contest.contest_return(c, s, state[SEAT])
            else:
                keys[row, column] = _key(t, c, s, radix, scratch)
                handed_over[row, column] = s[SEAT] != state[SEAT]


@kernel
def value_fixed_play(
    order: Array, successors: Array, own: Array, other: Array, ahead: Array, sweeps: int
) -> bool:
    """Sweeps `ahead` (see `GraphValues`) for given probabilities of each outcome, until it is
    still.

    With no probabilities for the `other` player, both play alike.
    """
    size = len(successors)
    for _ in range(sweeps):
        change = 0.0
        for node in order:
            acting = waiting = 0.0
            for outcome, to in enumerate(successors[node]):
                acting += own[node, outcome] * ahead[to]
                if len(other):
                    behind = ahead[(to + size) % (2 * size)] if to < 2 * size else -ahead[to]
                    waiting += other[node, outcome] * behind
            waiting = waiting if len(other) else -acting
            change = max(change, abs(acting - ahead[node]), abs(waiting - ahead[size + node]))
            ahead[node], ahead[size + node] = acting, waiting
        if change < 1e-15:
            return True
    return False


@kernel
def carry_fixed_play(
    order: Array, successors: Array, chances: Array, waiting: Array, visits: Array, passes: int
) -> bool:
    """Moves all the mass in `waiting[player, standing]` through the game, counting its `visits`."""
    size = len(successors)
    for _ in range(passes):
        moved = 0.0
        for node in order:
            for who in range(2):
                mass, waiting[who, node] = waiting[who, node], 0.0
                visits[who, node] += mass
                moved += mass
                for outcome, to in enumerate(successors[node]):
                    if to < 2 * size:
                        waiting[who ^ to // size, to % size] += mass * chances[who, node, outcome]
        if moved <= 1e-17:
            return True
    return False
