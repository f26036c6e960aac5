"""Every standing of a longer game for one or two players, and where each outcome leads.

A standing is the start of a turn, or a bet, as the acting player sees it. Turns come first in
the numbering. A successor is an index into `[standings, standings, returns]`: the first part
where the same player acts next, the second where the other does, the third where the game ends.
"""

from __future__ import annotations

from functools import lru_cache
from math import prod

import numpy as np

from stb_env._game.contest import RAISE
from stb_env._game.engine import Engine
from stb_env._game.games import Contest
from stb_env._game.observation import safe_lead
from stb_env._game.state import BETTING, OWN_SEAT, PHASE, RAISES, ROUND, SEAT, TOTALS
from stb_env._game.tables import BETS
from stb_env._solver import graph_kernels
from stb_env._solver.forward_pass import score_levels
from stb_env._support.types import Array
from stb_env.errors import TooLargeError

_FORFEIT = -1


class Graph:
    def __init__(self, engine: Engine) -> None:
        assert engine.contest is not None
        self.engine, self._contest = engine, engine.contest
        self.states, progress = _all_states(engine, engine.contest)
        self.size = len(self.states)
        self.turns = int((self.states[:, PHASE] != BETTING).sum())

        # A lead may be negative; every other part of a standing runs from 0 to its scale.
        spans = [scale * (2 if engine.contest.rounds else 1) + 1 for scale in engine.scales]
        if prod(spans) >= 2**62:
            raise TooLargeError(f"the stack of {engine.game} is too large to solve; scale it down")
        self._radix = np.array([prod(spans[:index]) for index in range(len(spans))])
        self._scratch = np.empty(len(spans), np.int64)
        keys = self._keys(self.states)
        self._by_key = np.argsort(keys)
        self._sorted_keys = keys[self._by_key]
        self.start = int(self._find(self._keys(np.array([engine.new_state()])))[0])

        self.returns = np.empty(0)
        self.after_turn = self._follow(self.states[: self.turns], score_levels(engine))
        self.after_bet = self._follow(self.states[self.turns :], np.arange(len(BETS)))

        # Play moves to later stages, except where a shut box scores nothing or wipes a total.
        _, stage = np.unique(progress, return_inverse=True)
        self.stages = np.split(np.argsort(stage, kind="stable"), np.bincount(stage).cumsum()[:-1])
        self.cyclic = not (engine.contest.rounds or engine.contest.shut_wins)

    def locate(self, standings: Array) -> Array:
        """The number of each observed standing, or -1 where the game is over."""
        return self._find(standings @ self._radix)

    def successors(self, nodes: Array) -> Array:
        """By outcome, the last being a forfeit. `nodes` are all turns or all bets."""
        if len(nodes) and nodes[0] >= self.turns:
            return np.asarray(self.after_bet[nodes - self.turns])
        return np.asarray(self.after_turn[nodes])

    def bars_raise(self, bets: Array) -> Array:
        ends = self.successors(bets)[:, RAISE] - 2 * self.size
        return np.asarray((ends >= 0) & np.isnan(self.returns[np.maximum(ends, 0)]))

    def _keys(self, states: Array) -> Array:
        keys = np.empty(len(states), np.int64)
        t = self.engine.arrays
        graph_kernels.keys_of(t, self._contest, states, self._radix, self._scratch, keys)
        return keys

    def _find(self, keys: Array) -> Array:
        at = np.minimum(self._sorted_keys.searchsorted(keys), self.size - 1)
        return np.where(self._sorted_keys[at] == keys, self._by_key[at], -1)

    def _follow(self, states: Array, outcomes: Array) -> Array:
        shape = len(states), len(outcomes) + 1
        keys, handed_over = np.empty(shape, np.int64), np.zeros(shape, np.bool_)
        returns = np.zeros(shape)
        graph_kernels.follow(
            self.engine.arrays,
            self._contest,
            states,
            np.append(outcomes, _FORFEIT),
            self._radix,
            np.empty(self.engine.state_slots, np.int64),
            self._scratch,
            keys,
            handed_over,
            returns,
        )
        ends = keys == graph_kernels.NO_KEY
        following = self._find(keys)
        assert (following[~ends] >= 0).all(), "a standing is missing from the graph"
        following += self.size * handed_over
        distinct, which = np.unique(returns[ends], return_inverse=True)
        following[ends] = 2 * self.size + len(self.returns) + which
        self.returns = np.append(self.returns, distinct)
        return following.astype(np.int32)


@lru_cache(maxsize=4)
def graph_for(engine: Engine) -> Graph:
    return Graph(engine)


def _combinations(*ranges: range) -> list[Array]:
    return [axis.ravel() for axis in np.meshgrid(*map(np.array, ranges), indexing="ij")]


def _all_states(engine: Engine, c: Contest) -> tuple[Array, Array]:
    """A state for each standing, turns first, and how far each is into the game."""
    columns: dict[int, Array]
    if c.rounds:
        most = safe_lead(engine.tables, c)
        number, seat, lead = _combinations(range(c.rounds), range(2), range(-most, most + 1))
        totals = {TOTALS: np.maximum(-lead, 0), TOTALS + 1: np.maximum(lead, 0)}
        columns, progress = {ROUND: number + 1, SEAT: seat, **totals}, 2 * number + seat
    elif not c.stack:
        points = _combinations(*[range(c.limit)] * c.players)
        columns, progress = dict(enumerate(points, TOTALS)), np.sum(points, axis=0)
    else:
        columns, progress = _gambling_columns(engine, c)
    states = np.tile(engine.new_state(), (len(progress), 1))
    for slot, column in columns.items():
        states[:, slot] = column
    states[:, OWN_SEAT] = states[:, SEAT]
    return states, progress


def _gambling_columns(engine: Engine, c: Contest) -> tuple[dict[int, Array], Array]:
    stakes = range(c.ante, c.stack + 1, c.raise_size)
    most = min(c.max_raises, len(stakes) - 1)
    # Raises of -1 stand for a turn.
    axes = _combinations(range(-1, most + 1), range(2), stakes, range(c.limit), range(c.limit))
    possible = axes[2] - c.raise_size * axes[0] >= c.ante
    raises, seat, top, first, second = (axis[possible] for axis in axes)
    owed = c.raise_size * (raises > 0)
    columns = {
        PHASE: np.where(raises < 0, engine.new_state()[PHASE], BETTING),
        RAISES: np.maximum(raises, 0),
        SEAT: seat,
        TOTALS: first,
        TOTALS + 1: second,
        TOTALS + 2: top - owed * (seat == 0),
        TOTALS + 3: top - owed * (seat == 1),
    }
    step = np.where(raises < 0, most + 2, np.where(raises == 0, seat, raises + 1))
    return columns, (first + second) * (most + 3) + step
