"""The values of a solved game: of standings, of boxes within a turn, and of actions."""

from __future__ import annotations

from functools import cached_property
from math import prod
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from stb_env.game.contest import SEE
from stb_env.game.engine import Engine
from stb_env.game.state import SEAT, State
from stb_env.game.tables import PASS
from stb_env.game.turn import turn_return
from stb_env.solver.forward_kernels import TurnBatch
from stb_env.solver.graph import radix_of
from stb_env.solver.mistakes import first_best, least_loss
from stb_env.solver.play_kernels import NOT_REDUCED, UNKNOWN, Lookup
from stb_env.solver.scores import highest_score_that_matters, possible_scores
from stb_env.solver.turn_solver import ONE_TURN, TurnSolver
from stb_env.solver.value_kernels import NO_MOVE
from stb_env.utils.policy_output import nearest_legal
from stb_env.utils.types import Array

_CACHE_ENTRIES = 2**25
_BATCH_ENTRIES = 2**21
_MAX_KEYS = 2**24


class Values:
    """What the acting player can expect. This class is a game of one turn: a single standing.

    Longer games override `locate`, `outcome_values` and `payoffs`. They keep only the values of
    standings; the boxes of a turn are solved again when needed, and cached.
    """

    reduction = NOT_REDUCED

    def __init__(self, engine: Engine, states: Array | None = None, turns: int = 1) -> None:
        self.engine = engine
        self.solver = TurnSolver(engine)
        if states is not None:
            self.states = states
        self.turn_count = turns
        self.start = 0
        g = self.solver.grid
        self.turns_at_once = max(1, _BATCH_ENTRIES // g.slot_size) * g.turns_per_slot
        self._groups = -(-turns // g.turns_per_slot)
        slots = min(self._groups, max(1, _CACHE_ENTRIES // g.slot_size))
        self._cached_group = np.full(slots, -1)
        self._cache = np.empty(0)
        self._cached_payoffs = np.empty((0, 0))

    @cached_property
    def states(self) -> Array:
        """A state for each standing."""
        return np.array([self.engine.new_state()])

    def in_batches(self, nodes: Array) -> list[Array]:
        """Turns, as many at a time as are solved together."""
        size = self.turns_at_once
        return [nodes[first : first + size] for first in range(0, len(nodes), size)]

    def start_value(self, seat: int) -> float:
        """The value of a new game."""
        return self.box_value(self.start, self.engine.tables.full)

    def locate(self, standings: Array) -> Array:
        """The number of each observed standing, or -1 where the game is over."""
        return np.zeros(len(standings), np.int64)

    def outcome_values(self, nodes: Array) -> Array:
        """For turns or for bets, the value after each outcome; the last is a forfeit."""
        scores = [*possible_scores(self.engine).tolist(), self.engine.full_score]
        return np.tile([turn_return(self.engine.tables, s) for s in scores], (len(nodes), 1))

    def forfeit_values(self, nodes: Array) -> Array:
        return np.full(len(nodes), turn_return(self.engine.tables, self.engine.full_score))

    def payoffs(self, nodes: Array) -> Array:
        return ONE_TURN

    def solved_turns(self, nodes: Array, progress: bool = False) -> TurnBatch:
        payoffs = self.payoffs(nodes)
        if payoffs is ONE_TURN:
            self._cached_turns(nodes, progress)
            values = self._cache
        else:
            values = self.solver.solve(payoffs)
        forfeit_values = self.outcome_values(nodes)[:, -1].copy()
        return TurnBatch(self.states[nodes], nodes, payoffs, values, forfeit_values)

    def box_value(self, node: object, box: int, progress: bool = False) -> float:
        """Before the roll."""
        turns = self._cached_turns(np.array([node]), progress)
        return float(self._cache[self.solver.offsets(turns, box)[0]])

    def node_of(self, state: State) -> Any:
        """What `locate` calls this state's standing; None if it does not arise."""
        observation = self.engine.observe(state, state[SEAT] if self.engine.contest else 0)
        (node,) = self.locate(self.engine.decode(observation[None])[3])
        return None if np.any(node < 0) else node

    def q_values(self, observations: ArrayLike) -> Array:
        boxes, rolls, choosing, standings = self.engine.decode(observations)
        nodes = self.locate(standings)
        q_values = self.action_values(nodes, boxes, rolls, choosing)
        if self.engine.contest:  # a longer game shows an ended turn only once it is over
            q_values[np.isfinite(q_values[:, PASS]), PASS] = 0.0
        return q_values

    def losses(self, observations: Array, actions: Array, nearest: bool = False) -> Array:
        """What each action gives away. An illegal one forfeits, or stands for the `nearest`."""
        q_values = self.q_values(observations)
        actions = nearest_legal(actions, q_values > NO_MOVE) if nearest else actions
        got = q_values[np.arange(len(actions)), actions]
        over = np.isfinite(q_values[:, PASS])
        if (illegal := (got == NO_MOVE) & ~over).any():
            nodes = self.locate(self.engine.decode(observations[illegal])[3])
            got[illegal] = self.forfeit_values(nodes)
        return np.where(over, 0.0, q_values.max(axis=1) - got)

    def action_values(self, nodes: Array, boxes: Array, rolls: Array, choosing: Array) -> Array:
        t, g = self.engine.tables, self.solver.grid
        in_turn = (nodes >= 0) & (nodes < self.turn_count)
        # Turns share the cache's slots, so a batch is taken in rounds that cannot collide.
        rounds = np.where(in_turn, nodes // (g.turns_per_slot * len(self._cached_group)), -1)
        if len(nodes) and rounds.min() == rounds.max() >= 0:
            return self._within_turns(nodes, boxes, rolls, choosing)
        q_values = np.full((len(nodes), t.actions), NO_MOVE)
        q_values[nodes < 0, PASS] = 0.0
        if (bets := nodes >= self.turn_count).any():
            q_values[bets, t.first_bet :] = self.bet_values(nodes[bets])
        for number in np.unique(rounds[in_turn]):
            rows = rounds == number
            q_values[rows] = self._within_turns(
                nodes[rows], boxes[rows], rolls[rows], choosing[rows]
            )
        return q_values

    def bet_values(self, nodes: Array) -> Array:
        """`[N, 3]`, with minus infinity for a raise that is not allowed."""
        after = self.outcome_values(nodes)[:, :-1]
        return np.where(np.isnan(after), NO_MOVE, after)

    def keys(self) -> tuple[list[int], Array]:
        """How many values each part of a standing takes, and each node's key in that radix."""
        return [], np.zeros(1, np.int64)

    @cached_property
    def lookup(self) -> Lookup | None:
        """These values for compiled code; None if they are too many."""
        spans, keys = self.keys()
        if prod(spans) > _MAX_KEYS or len(self._cached_group) == 1 < self._groups:
            return None
        self._cached_turns(np.array([self.start]))  # from now on, the cache changes in place
        nodes = np.full(prod(spans), UNKNOWN, np.int32)
        nodes[keys] = np.arange(len(keys))
        bets, bet_nodes = np.full(len(keys), SEE, np.int8), np.arange(self.turn_count, len(keys))
        if len(bet_nodes):
            bets[bet_nodes] = first_best(self.engine, self.bet_values(bet_nodes))
        return Lookup(
            reduction=self.reduction,
            radix=radix_of(spans),
            nodes=nodes,
            bets=bets,
            first_values=np.empty((0, 0)),
            typical_score=0.0,
            groups=self._cached_group,
            values=self._cache,
            payoffs=self._cached_payoffs,
            least_loss=least_loss(self.engine),
        )

    def _within_turns(self, nodes: Array, boxes: Array, rolls: Array, choosing: Array) -> Array:
        turns = self._cached_turns(nodes)
        return self.solver.action_values(
            self._cached_payoffs, self._cache, turns, boxes, rolls, choosing
        )

    def _cached_turns(self, nodes: Array, progress: bool = False) -> Array:
        """Brings `nodes` into the cache, and returns their turn numbers there."""
        g, slots = self.solver.grid, len(self._cached_group)
        groups = nodes // g.turns_per_slot
        missing = groups[self._cached_group[groups % slots] != groups]
        missing = np.unique(missing) if len(missing) else missing
        at_once = self.turns_at_once // g.turns_per_slot
        for first in range(0, len(missing), at_once):
            batch = missing[first : first + at_once]
            members = (batch[:, None] * g.turns_per_slot + np.arange(g.turns_per_slot)).ravel()
            payoffs = self.payoffs(np.minimum(members, self.turn_count - 1))
            if slots == 1:  # no copy: this table may fill the memory
                self._cache = np.empty(0)
                self._cache, self._cached_payoffs = self.solver.solve(payoffs, progress), payoffs
            else:
                if not len(self._cache):
                    self._cache = np.empty(slots * g.slot_size)
                    self._cached_payoffs = np.empty((slots * g.turns_per_slot, payoffs.shape[1]))
                solved = self.solver.solve(payoffs).reshape(len(batch), -1)
                self._cache.reshape(slots, -1)[batch % slots] = solved
                self._cached_payoffs[members % len(self._cached_payoffs)] = payoffs
            self._cached_group[batch % slots] = batch
        return np.asarray(nodes % (slots * g.turns_per_slot))


class ContestValues(Values):
    """A longer game, whose turns pay what `outcome_values` says."""

    def payoffs(self, nodes: Array) -> Array:
        if len(self.solver.grid.scores):
            return np.ascontiguousarray(self.outcome_values(nodes)[:, :-1])
        scores = np.arange(highest_score_that_matters(self.engine) + 1)
        columns = possible_scores(self.engine).searchsorted(scores)
        return np.ascontiguousarray(self.outcome_values(nodes)[:, columns])

    def forfeit_values(self, nodes: Array) -> Array:
        forfeits = np.empty(len(nodes))
        for kind in (nodes < self.turn_count, nodes >= self.turn_count):
            forfeits[kind] = self.outcome_values(nodes[kind])[:, -1]
        return forfeits

    def turn_values(self, nodes: Array) -> Array:
        """The value of perfect play in each turn, from the full box."""
        found = []
        for payoffs in map(self.payoffs, self.in_batches(nodes)):
            full = self.solver.offsets(np.arange(len(payoffs)), self.engine.tables.full)
            found.append(self.solver.solve(payoffs)[full])
        return np.concatenate(found)
