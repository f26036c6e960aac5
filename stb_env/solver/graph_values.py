"""Solves a graph of standings from the end: perfect play for both, or the best response to one."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from stb_env.errors import StbError
from stb_env.game.play import RANDOM_SEAT
from stb_env.game.state import State
from stb_env.game.tables import PASS
from stb_env.solver.forward_pass import ForwardPass
from stb_env.solver.graph import StandingGraph
from stb_env.solver.graph_kernels import value_fixed_play
from stb_env.solver.value_kernels import NO_MOVE
from stb_env.solver.values import ContestValues
from stb_env.utils.progress import ProgressBar
from stb_env.utils.types import Array

_MAX_SWEEPS = 300
_MAX_IMPROVEMENTS = 30
_SLOW_RATE = 0.5  # of convergence, from which policy iteration is quicker than sweeps


def first_turns(seat: int) -> Array:
    """The probability that the policy, and that its opponent, has the first turn."""
    return np.array([0.5, 0.5]) if seat == RANDOM_SEAT else np.eye(2)[seat]


class GraphValues(ContestValues):
    """`opponent` gives the other player's probability of each outcome; without it both are perfect.

    An opponent is known only as far as play can go, and so the values only at the standings `met`.
    """

    def __init__(
        self,
        graph: StandingGraph,
        opponent: Callable[[Array], Array] | None = None,
        progress: bool = False,
        met: Array | None = None,
    ) -> None:
        super().__init__(graph.engine, graph.states, graph.turns)
        self.graph, self.start = graph, graph.start
        # The value to the perfect player of each successor of a standing where that player acts.
        self._ahead = np.concatenate([np.zeros(2 * graph.size), graph.returns])
        self.acting = self._ahead[: graph.size]
        self.waiting = self._ahead[graph.size : 2 * graph.size]
        self._opponent, self._met = opponent, met
        with ProgressBar("solving", 1, progress) as bar:
            self._solve(bar)

    def start_value(self, seat: int) -> float:
        return float(first_turns(seat) @ [self.acting[self.start], self.waiting[self.start]])

    def locate(self, standings: Array) -> Array:
        return self.graph.locate(standings)

    def keys(self) -> tuple[list[int], Array]:
        return self.graph.spans, self.graph.keys

    def node_of(self, state: State) -> Any:
        node = super().node_of(state)
        return node if node is None or self._met is None or self._met[node] else None

    def q_values(self, observations: ArrayLike) -> Array:
        q_values = super().q_values(observations)
        if self._met is not None:
            nodes = self.locate(self.engine.decode(observations)[3])
            if not self._met[nodes[q_values[:, PASS] == NO_MOVE]].all():
                raise StbError(
                    "this position does not arise against this opponent, so it has no value"
                )
        return q_values

    def outcome_values(self, nodes: Array) -> Array:
        return np.asarray(self._ahead[self.graph.successors(nodes)])

    def _solve(self, bar: ProgressBar) -> None:
        if not self.graph.cyclic:
            self._sweep(bar)
            return
        # Sweeps solve a stage at a time, which is slow where each turn has cycles of its own.
        if not self.solver.cyclic and self._sweep_until_still(bar, _SLOW_RATE):
            return
        # Policy iteration for two players can go round in circles, though hardly ever.
        if not self._iterate_policies(bar) and not self._sweep_until_still(bar, np.inf):
            raise self.graph.too_long()

    def _sweep_until_still(self, bar: ProgressBar, slowest_rate: float) -> bool:
        change = np.inf
        for sweep in range(_MAX_SWEEPS):
            before, change = change, self._sweep(None)
            rate = min(change / before, 0.999)
            only_rounding = before <= change < 1e-14
            if only_rounding or change < 1e-15 or change < 1e-14 * (1 - rate):
                return True
            if sweep >= 2 and rate > slowest_rate:
                break
            _show(bar, change)
        return False

    def _iterate_policies(self, bar: ProgressBar) -> bool:
        """Values greedy play exactly, until that changes nothing. A cyclic game has no bets."""
        graph, nodes = self.graph, np.arange(self.graph.size)
        order = np.concatenate(graph.stages[::-1])
        for _ in range(_MAX_IMPROVEMENTS):
            before, batches = self._ahead[: 2 * graph.size].copy(), self.in_batches(nodes)
            own = np.concatenate(
                [ForwardPass(self.solver, self.solved_turns(b)).outcomes() for b in batches]
            )
            other = self._opponent(nodes) if self._opponent else own[:0]
            if not value_fixed_play(
                order, graph.after_turn, own, other, self._ahead, graph.most_sweeps
            ):
                raise graph.too_long()
            change = np.abs(self._ahead[: len(before)] - before).max()
            if change < 1e-12:
                return True
            _show(bar, change)
        return False

    def _sweep(self, bar: ProgressBar | None) -> float:
        before = self._ahead[: 2 * self.graph.size].copy()
        for nodes in reversed(self.graph.stages):
            if nodes[0] < self.turn_count:
                self.acting[nodes] = self.turn_values(nodes)
            else:
                self.acting[nodes] = np.nanmax(self.outcome_values(nodes), axis=1)
            if self._opponent:
                self.waiting[nodes] = np.nansum(self._opponent(nodes) * self._behind(nodes), axis=1)
            else:
                self.waiting[nodes] = -self.acting[nodes]
            if bar:
                bar.advance(1 / len(self.graph.stages))
        return float(np.abs(self._ahead[: len(before)] - before).max())

    def _behind(self, nodes: Array) -> Array:
        """The value to the perfect player of each outcome where the opponent acts."""
        following, both = self.graph.successors(nodes), 2 * self.graph.size
        swapped = self._ahead[(following + self.graph.size) % both]
        return np.where(following < both, swapped, -self._ahead[following])


def _show(bar: ProgressBar, change: float) -> None:
    bar.move_to(max(0.0, -np.log10(change) / 14), f"change {change:.0e}")
