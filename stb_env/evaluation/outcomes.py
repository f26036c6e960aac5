"""Follows fixed players through a graph of standings: how often each is met, and the result."""

from __future__ import annotations

from collections.abc import Callable, Sequence

import numpy as np

from stb_env.evaluation.checked_policy import CheckedPolicy
from stb_env.evaluation.policy_pass import PolicyPass
from stb_env.game.contest import RAISE
from stb_env.game.state import BETTING
from stb_env.policies.solved import LowestScorePolicy
from stb_env.solver.forward_kernels import TurnBatch
from stb_env.solver.forward_pass import ForwardPass
from stb_env.solver.graph import StandingGraph
from stb_env.solver.graph_kernels import carry_fixed_play
from stb_env.solver.optimal_policy import OptimalPolicy
from stb_env.solver.values import Values
from stb_env.utils.progress import ProgressBar
from stb_env.utils.types import Array


def perfect_for(player: CheckedPolicy) -> Values | None:
    """The values that `player` plays perfectly by, if it is this game's optimal policy."""
    policy, game = player.policy, player.engine.game
    if (
        type(policy) is OptimalPolicy
        and policy.game.rules == game.rules
        and policy.game.contest == game.contest
    ):
        return policy.solved
    return None


class OutcomeProbabilities:
    """A player's probability of each outcome at each standing, worked out when first needed."""

    def __init__(self, graph: StandingGraph, player: CheckedPolicy, values: Values) -> None:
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


def reach(
    graph: StandingGraph, players: Sequence[Callable[[Array], Array]], start: Array, progress: bool
) -> Array:
    """Asks each player about every standing that it can meet, and about no other.

    `start` is each player's probability of having the first turn. Returns those, `[2, size]`.
    """
    met, asked = np.zeros((2, 2, graph.size), np.bool_)
    met[:, graph.start] = start > 0
    with ProgressBar("evaluating", len(graph.stages), progress) as bar:
        while (met & ~asked).any():
            for stage in graph.stages:
                for who, player in enumerate(players):
                    if len(nodes := stage[met[who, stage] & ~asked[who, stage]]):
                        asked[who, nodes] = True
                        following = graph.successors(nodes)[player(nodes) > 0]
                        onward = following[following < 2 * graph.size]
                        met.ravel()[(onward + who * graph.size) % (2 * graph.size)] = True
                bar.advance()
    return met


def follow_play(
    graph: StandingGraph,
    players: Sequence[OutcomeProbabilities],
    start: Array,
    progress: bool = False,
) -> tuple[Array, float]:
    """Each player's expected visits to each standing, `[2, size]`, and the first one's return."""
    reach(graph, players, start, progress)
    successors, chances = graph.all_successors, np.zeros((2, *graph.all_successors.shape))
    for who, player in enumerate(players):
        for nodes in np.split(np.arange(graph.size), [graph.turns]):
            known = player.as_far_as_known(nodes)
            chances[who, nodes, : known.shape[1]] = known
    waiting, visits = np.zeros((2, 2, graph.size))
    waiting[:, graph.start] = start
    if not carry_fixed_play(
        np.concatenate(graph.stages), successors, chances, waiting, visits, graph.most_sweeps
    ):
        raise graph.too_long()
    paid = np.append(np.zeros(2 * graph.size), np.nan_to_num(graph.returns))[successors]
    own, other = np.einsum("pn,pno,no->p", visits, chances, paid)
    return visits, float(own - other)


def every_outcome(graph: StandingGraph) -> Callable[[Array], Array]:
    """A stand-in for a player who might do anything."""
    return lambda nodes: np.ones(graph.successors(nodes).shape)
