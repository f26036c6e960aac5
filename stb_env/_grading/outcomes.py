"""Follows fixed players through a graph of standings: how often each is met, and the result."""

from __future__ import annotations

from collections.abc import Callable, Sequence

import numpy as np

from stb_env._game.contest import RAISE
from stb_env._game.state import BETTING
from stb_env._grading.checked_policy import CheckedPolicy
from stb_env._grading.policy_pass import PolicyPass
from stb_env._policies.solved import LowestScorePolicy, OptimalPolicy
from stb_env._solver.forward_kernels import TurnBatch
from stb_env._solver.forward_pass import ForwardPass
from stb_env._solver.graph import Graph
from stb_env._solver.values import Values
from stb_env._support.progress import Progress
from stb_env._support.types import Array
from stb_env.errors import TooLargeError

_MAX_PASSES = 20_000


def perfect_for(player: CheckedPolicy) -> Values | None:
    """The values that `player` plays perfectly by, if it is this game's optimal policy."""
    policy = player.policy
    if type(policy) is OptimalPolicy and policy.game == player.engine.game:
        return policy.values
    return None


class OutcomeChances:
    """A player's chance of each outcome at each standing, worked out when first needed."""

    def __init__(self, graph: Graph, player: CheckedPolicy, values: Values) -> None:
        self.graph, self.player, self._solver = graph, player, values.solver
        self._at_once = values.turns_at_once
        self._perfect = perfect_for(player)
        self._same_every_turn = player.ignores_standing or type(player.policy) is LowestScorePolicy
        self._known = np.zeros(graph.size, np.bool_)
        self._in_turns = np.zeros(graph.after_turn.shape)
        self._in_bets = np.zeros(graph.after_bet.shape)

    def __call__(self, nodes: Array) -> Array:
        """`nodes` are all turns or all bets."""
        new = nodes[~self._known[nodes]]
        for first in range(0, len(new), self._at_once):
            self._learn(new[first : first + self._at_once])
        return self.as_far_as_known(nodes)

    def as_far_as_known(self, nodes: Array) -> Array:
        """Zeros for standings that play has not reached."""
        if len(nodes) and nodes[0] >= self.graph.turns:
            return np.asarray(self._in_bets[nodes - self.graph.turns])
        return np.asarray(self._in_turns[nodes])

    def bet_chances(self, nodes: Array) -> Array:
        """By action."""
        t = self.graph.engine.tables
        boxes = np.full(len(nodes), t.full)
        states, turns = self.graph.states[nodes], np.arange(len(nodes))
        return self.player.chances(self.player.ask_at(states, turns, boxes, 0 * boxes, BETTING))

    def _learn(self, nodes: Array) -> None:
        graph = self.graph
        if nodes[0] >= graph.turns:
            chances = self.bet_chances(nodes)
            first_bet = graph.engine.tables.first_bet
            bets = np.column_stack([chances[:, first_bet:], chances[:, :first_bet].sum(axis=1)])
            barred = graph.bars_raise(nodes)
            bets[barred, -1] += bets[barred, RAISE]
            bets[barred, RAISE] = 0.0
            self._in_bets[nodes - graph.turns] = bets
        elif self._perfect:
            turns = self._perfect.solved_turns(nodes)
            self._in_turns[nodes] = ForwardPass(self._solver, turns).outcomes()
        elif self._same_every_turn:
            turn = TurnBatch(graph.states[nodes[:1]], nodes[:1])
            self._in_turns[:] = PolicyPass(self._solver, self.player, turn).outcomes()
            self._known[: graph.turns] = True
        else:
            turns = TurnBatch(graph.states[nodes], nodes)
            self._in_turns[nodes] = PolicyPass(self._solver, self.player, turns).outcomes()
        self._known[nodes] = True


def follow_play(
    graph: Graph,
    players: Sequence[Callable[[Array], Array]],
    start: Array,
    progress: bool = False,
    only_reach: bool = False,
) -> tuple[Array, float]:
    """Each player's expected visits to each standing, `[2, size]`, and the first one's return.

    `start` is each player's chance of having the first turn. With `only_reach`, the walk stops
    once it finds nothing new, and only which visits are positive means anything.
    """
    waiting, visits = np.zeros((2, 2, graph.size))
    waiting[:, graph.start] = start
    returns = np.nan_to_num(graph.returns)
    result = 0.0
    with Progress("evaluating", len(graph.stages), progress) as bar:
        for number in range(_MAX_PASSES):
            for stage in graph.stages:
                for who, player in enumerate(players):
                    nodes = stage[waiting[who, stage] > 0]
                    if not len(nodes):
                        continue
                    mass = np.ones(len(nodes)) if only_reach else waiting[who, nodes]
                    waiting[who, nodes] = 0.0
                    visits[who, nodes] += mass
                    flow, following = mass[:, None] * player(nodes), graph.successors(nodes)
                    ends = following >= 2 * graph.size
                    result += (1 - 2 * who) * flow[ends] @ returns[following[ends] - 2 * graph.size]
                    onward = (following[~ends] + who * graph.size) % (2 * graph.size)
                    np.add.at(waiting.ravel(), onward, flow[~ends])
                if number == 0:
                    bar.advance()
            if only_reach:
                waiting[visits > 0] = 0.0
            if waiting.sum() <= (0.0 if only_reach else 1e-16):
                return visits, float(result)
    raise TooLargeError(f"{graph.engine.game} is too long to evaluate with these players")


def every_outcome(graph: Graph) -> Callable[[Array], Array]:
    """A stand-in for a player who might do anything."""
    return lambda nodes: np.ones(graph.successors(nodes).shape)
