"""Every standing of a longer game for one or two players, and where each outcome leads.

A standing is the start of a turn, or a bet, as the acting player sees it. Turns come first in
the numbering. A successor is an index into `[standings, standings, returns]`: the first part
where the same player acts next, the second where the other does, the third where the game ends.
"""

from __future__ import annotations

from functools import cached_property, lru_cache
from math import prod

import numpy as np

from stb_env.errors import TooLargeError
from stb_env.game.contest import RAISE
from stb_env.game.engine import Engine
from stb_env.game.games import Contest
from stb_env.game.state import BETTING, OWN_SEAT, PHASE, RAISES, ROUND, SEAT, TOTALS
from stb_env.game.tables import BETS
from stb_env.solver import graph_kernels
from stb_env.solver.limits import EXACT_IN_FLOAT32, leads_by_turn
from stb_env.solver.scores import possible_scores
from stb_env.utils.types import Array

_FORFEIT = -1


def radix_of(spans: list[int]) -> Array:
    """The weights that number the standings whose parts take `spans` values each."""
    return np.array([prod(spans[:index]) for index in range(len(spans))], np.int64)


class _Index:
    """Gives each key's place, or -1."""

    def __init__(self, keys: Array) -> None:
        self._places = np.argsort(keys)
        self._keys = keys[self._places]

    def __call__(self, keys: Array) -> Array:
        at = np.minimum(self._keys.searchsorted(keys), len(self._keys) - 1)
        return np.where(self._keys[at] == keys, self._places[at], -1)


class StandingGraph:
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
        self.spans, self._radix = spans, radix_of(spans)
        self._scratch = np.empty(len(spans), np.int64)
        self.keys = self._keys(self.states)
        self._find = self._find_observed = _Index(self.keys)
        if max(engine.scales) > EXACT_IN_FLOAT32:
            self._find_observed = _Index(self._observed_keys())
        self.start = int(self._find(self._keys(np.array([engine.new_state()])))[0])

        self.returns = np.empty(0)
        self.after_turn = self._follow_turns()
        self.after_bet = self._follow(self.states[self.turns :], np.arange(len(BETS)))

        # Play moves to later stages, except where a shut box scores nothing or wipes a total.
        _, stage = np.unique(progress, return_inverse=True)
        self.stages = np.split(np.argsort(stage, kind="stable"), np.bincount(stage).cumsum()[:-1])
        self.cyclic = not (engine.contest.rounds or engine.contest.shut_wins)

    @property
    def most_sweeps(self) -> int:
        """Of the compiled loops over a cyclic graph: a few seconds' worth."""
        return max(20_000, 3 * 10**9 // self.after_turn.size)

    def too_long(self) -> TooLargeError:
        return TooLargeError(
            f"{self.engine.game} is too long to solve or evaluate: the box is shut so often that "
            "totals hardly ever reach the limit"
        )

    def locate(self, standings: Array) -> Array:
        """The number of each observed standing, or -1 where the game is over."""
        return self._find_observed(standings @ self._radix)

    def successors(self, nodes: Array) -> Array:
        """By outcome, the last being a forfeit. `nodes` are all turns or all bets."""
        if len(nodes) and nodes[0] >= self.turns:
            return np.asarray(self.after_bet[nodes - self.turns])
        return np.asarray(self.after_turn[nodes])

    @cached_property
    def all_successors(self) -> Array:
        """Of turns and bets, padded to one width with the forfeit."""
        width = max(self.after_turn.shape[1], self.after_bet.shape[1])
        parts = (self.after_turn, self.after_bet)
        return np.concatenate([np.pad(p, ((0, 0), (0, width - p.shape[1])), "edge") for p in parts])

    def bars_raise(self, bets: Array) -> Array:
        ends = self.successors(bets)[:, RAISE] - 2 * self.size
        return np.asarray((ends >= 0) & np.isnan(self.returns[np.maximum(ends, 0)]))

    def _keys(self, states: Array) -> Array:
        keys = np.empty(len(states), np.int64)
        t = self.engine.arrays
        graph_kernels.keys_of(t, self._contest, states, self._radix, self._scratch, keys)
        return keys

    def _observed_keys(self) -> Array:
        """The keys that come back from float32 observations, which round large leads."""
        engine = self.engine
        observations = [engine.observe(state, state[SEAT]) for state in self.states.tolist()]
        keys = np.asarray(engine.decode(observations)[3] @ self._radix)
        if len(np.unique(keys)) < len(keys):
            raise TooLargeError(
                f"{engine.game} has leads that a float32 observation cannot tell apart, so no "
                "policy can play it perfectly; use fewer tiles or another scoring"
            )
        return keys

    def _follow_turns(self) -> Array:
        turns, scores = self.states[: self.turns], possible_scores(self.engine)
        limit = self._contest.limit
        if not limit:
            return self._follow(turns, scores)
        # Scoring b > 0 with a total of a leads where scoring a + b does with a total of 0. That
        # leaves so few outcomes to follow that a match need not wait for the compiler.
        totals = self.keys[: self.turns] % self.spans[0]
        (at_zero,) = np.nonzero(totals == 0)
        by_total = self._follow(turns[at_zero], np.arange(limit + 1))
        rows = at_zero.searchsorted(self._find(self.keys[: self.turns] - totals))
        scored = by_total[rows[:, None], np.minimum(totals[:, None] + scores[1:], limit)]
        shut, forfeited = self._follow(turns, scores[:1]).T
        return np.column_stack([shut, scored, forfeited])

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
def graph_for(engine: Engine) -> StandingGraph:
    return StandingGraph(engine)


def _combinations(*ranges: range) -> list[Array]:
    return [axis.ravel() for axis in np.meshgrid(*map(np.array, ranges), indexing="ij")]


def _all_states(engine: Engine, c: Contest) -> tuple[Array, Array]:
    """A state for each standing, turns first, and how far each is into the game."""
    columns: dict[int, Array]
    if c.rounds:
        leads = leads_by_turn(engine)
        number, seat = np.divmod(np.repeat(np.arange(len(leads)), list(map(len, leads))), 2)
        lead = np.concatenate(leads)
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
