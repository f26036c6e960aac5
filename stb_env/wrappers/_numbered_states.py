"""A one-turn game as numbered states with a table of transitions, as in FrozenLake."""

from __future__ import annotations

from functools import cache, cached_property, lru_cache

import numpy as np

from stb_env._game.engine import Engine
from stb_env._game.state import CHOOSING_DICE, ROLLING
from stb_env._grading.truth.turn_graph import TurnGraph, rolls_by_dice, turn_rewards
from stb_env._support.policy_output import nearest_legal
from stb_env._support.types import Array
from stb_env.errors import StbError, TooLargeError

MAX_TILES = 12
MAX_STATES = 100_000

_SHUT = 0  # the state of the shut box

Transition = tuple[float, int, float, bool]
Table = dict[int, dict[int, list[Transition]]]


class Tabular:
    """State `box * len(rolls) + index of the roll`. The first roll stands for none showing, and
    the second for a choice of dice, where the rules have one."""

    def __init__(self, engine: Engine) -> None:
        t = engine.tables
        if engine.contest or engine.game.levels:
            raise StbError(f"numbered states are for one turn without levels, not {engine.game.id}")
        too_large = TooLargeError(
            f"numbered states are for small boxes, of at most {MAX_TILES} tiles and "
            f"{MAX_STATES:,} states; {engine.game} has more"
        )
        if t.tiles > MAX_TILES:
            raise too_large
        rolls = sorted({roll for chances in rolls_by_dice(t).values() for roll in chances})
        self._rolls = [0, *[-1] * (t.low_dice == 0), *rolls]
        self._roll_number = np.argsort(self._rolls)
        self._engine = engine
        self.size = len(self._rolls) << t.tiles
        if self.size > MAX_STATES:
            raise too_large

    def numbers(self, observations: Array) -> Array:
        boxes, rolls, choosing, _ = self._engine.decode(observations)
        return self._number(boxes, rolls, choosing)

    @cached_property
    def start(self) -> Array:
        chances = np.zeros(self.size)
        for node, (chance, _) in self._arrivals(self._graph.start, self._graph.chance).items():
            chances[self._states[node]] += chance
        return chances

    def transitions(self, dense_reward: bool, nearest: bool) -> Table:
        """`P[s][a]` for every action. A masked-out one forfeits, or plays the `nearest` legal one.

        An end state leads to itself and pays nothing, so the `terminated` flag may be ignored.
        """
        graph, states, t = self._graph, self._states, self._engine.tables
        rewards, forfeits = turn_rewards(graph, self._engine.new_state(), dense_reward)
        # A game that is over at reset is paid in its one step, so its state is no end state.
        unpaid = {node for node in np.flatnonzero(graph.ends).tolist() if self.start[states[node]]}
        no_end = {states[node] for node in unpaid}

        def ending(chance: float, state: int, reward: float) -> Transition:
            return chance, _SHUT if state in no_end else state, float(reward), True

        @cache
        def following(node: int, so_far: float) -> list[Transition]:
            return [
                ending(chance, states[to], so_far + paid + rewards[graph.first[to]])
                if graph.ends[to]
                else (chance, states[to], float(so_far + paid), False)
                for to, (chance, paid) in self._arrivals(node, rewards).items()
            ]

        def whatever_is_played(transition: Transition) -> dict[int, list[Transition]]:
            outcomes = [transition]  # one list for all actions, which saves most of the memory
            return dict.fromkeys(range(t.actions), outcomes)

        table = {state: whatever_is_played((1.0, state, 0.0, True)) for state in range(self.size)}
        every = np.arange(t.actions)
        for node in [*np.flatnonzero(graph.decides).tolist(), *unpaid]:
            forfeit = ending(1.0, t.full * len(self._rolls), forfeits[node])
            row = table[states[node]] = whatever_is_played(forfeit)
            for edge in range(graph.first[node], graph.first[node + 1]):
                paid = 0.0 if node in unpaid else rewards[edge]
                row[int(graph.action[edge])] = following(int(graph.target[edge]), paid)
            if nearest:
                mask = np.isin(every, graph.action[graph.first[node] : graph.first[node + 1]])
                played = nearest_legal(every, np.broadcast_to(mask, (t.actions, t.actions)))
                row.update(enumerate([row[action] for action in played.tolist()]))
        return table

    @cached_property
    def _graph(self) -> TurnGraph:
        t = self._engine.tables
        return TurnGraph(t, (box for box in range(t.full) if not box >> 1 & t.twins & ~box))

    @cached_property
    def _states(self) -> list[int]:
        """By node of the graph."""
        graph = self._graph
        return list(self._number(graph.box, graph.roll, graph.phase == CHOOSING_DICE).tolist())

    def _number(self, boxes: Array, rolls: Array, choosing: Array) -> Array:
        index = np.searchsorted(sorted(self._rolls), np.where(choosing, -1, rolls))
        return np.asarray(boxes * len(self._rolls) + self._roll_number[index])

    def _arrivals(self, node: int, rewards: Array) -> dict[int, tuple[float, float]]:
        """The decisions and ends that `node` leads to, with their chances and rewards on the way.

        Void rolls only open tiles, so this stops, and one way leads to each box.
        """
        graph = self._graph
        if graph.phase[node] != ROLLING:
            return {node: (1.0, 0.0)}
        return {
            end: (float(graph.chance[edge] * chance), rewards[edge] + paid)
            for edge in range(graph.first[node], graph.first[node + 1])
            for end, (chance, paid) in self._arrivals(int(graph.target[edge]), rewards).items()
        }


@lru_cache(maxsize=4)
def tabular_for(engine: Engine) -> Tabular:
    return Tabular(engine)
