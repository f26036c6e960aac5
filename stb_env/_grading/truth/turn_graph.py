"""One turn as an explicit graph, found by playing the rules."""

from __future__ import annotations

from array import array
from collections import Counter
from collections.abc import Iterable
from functools import cache
from math import prod

import numpy as np

from stb_env._game import play, turn
from stb_env._game.chance import roll_chances, void_chance
from stb_env._game.engine import Engine
from stb_env._game.observation import turn_parts, write_turn
from stb_env._game.state import (
    BOX,
    CHOOSING_DICE,
    DICE,
    MOVING,
    ONE_TURN_SLOTS,
    PHASE,
    ROLL,
    ROLLING,
    State,
)
from stb_env._game.tables import PASS, Tables
from stb_env._support.progress import ProgressBar
from stb_env._support.types import Array


def rolls_by_dice(t: Tables) -> dict[int, dict[int, float]]:
    return {dice: roll_chances(t, dice) for dice in {t.dice, t.low_dice or 1}}


def count_nodes(engine: Engine) -> int:
    """Boxes x rolls, without building anything. A tile in no move stays open."""
    movable = {tile for move in engine.moves for tile in move}
    copies = Counter(tile for tile in engine.game.rules.tiles if tile in movable)
    rolls = {roll for chances in rolls_by_dice(engine.tables).values() for roll in chances}
    return prod(count + 1 for count in copies.values()) * len(rolls)


class TurnGraph:
    """The positions that play can reach from some boxes; by default, from the full one.

    A node is a roll to come, a decision, or an end. Nodes are in playing order, so only an edge
    that reopens a tile leads back.

    Attributes:
        box, roll, phase: by node.
        first: by node, its first edge, and at last the number of edges.
        target, action, chance: by edge. A decision's edges have chance 0, and an end has one
            edge, to itself.
        start: the node of the full box.
    """

    def __init__(
        self, t: Tables, boxes: Iterable[int] = (), bar: ProgressBar | None = None
    ) -> None:
        nodes: list[tuple[int, int, int, int]] = []
        numbers: dict[tuple[int, int, int, int], int] = {}
        rolls, legal = rolls_by_dice(t), [0] * t.actions

        def number(s: State) -> int:
            node = s[BOX], s[ROLL], s[PHASE], s[DICE] * (s[PHASE] == ROLLING)
            if node not in numbers:
                numbers[node] = len(nodes)
                nodes.append(node)
            return numbers[node]

        @cache
        def before_the_roll(box: int) -> int:
            state = [0] * ONE_TURN_SLOTS
            turn.pick_up_dice(t, state, box)
            return number(state)

        for box in (t.full, *boxes):
            before_the_roll(box)
        counts, targets, actions, chances = array("q"), array("q"), array("q"), array("d")
        s = [0] * ONE_TURN_SLOTS
        for index, (box, roll, phase, dice) in enumerate(nodes):  # which grows meanwhile
            s[BOX], s[ROLL], s[PHASE], s[DICE] = box, roll, phase, dice
            edges: list[tuple[int, int, float]] = []
            if phase == MOVING:
                moves = legal[: turn.list_legal_moves(t, box, roll, legal)]
                edges = [(before_the_roll(turn.shut(t, box, move)), move, 0.0) for move in moves]
            elif phase == CHOOSING_DICE:
                for choice in legal[: play.list_legal(t, None, s, legal)]:
                    play.act(t, None, chosen := s.copy(), choice)
                    edges.append((number(chosen), choice, 0.0))
            elif phase == ROLLING:
                void = void_chance(t) * turn.can_be_void(t, box)
                for landed, chance in rolls[dice].items():
                    turn.land(t, s, landed, 0)
                    edges.append((number(s), PASS, (1 - void) * chance))
                if void:
                    s[ROLL] = 0
                    turn.void_roll(t, s)
                    edges.append((number(s), PASS, void))
                if bar:
                    bar.advance(len(rolls[dice]))
            else:
                edges = [(index, PASS, 1.0)]
            counts.append(len(edges))
            for target, action, chance in edges:
                targets.append(target)
                actions.append(action)
                chances.append(chance)

        box_of, roll_of, phase_of, _ = np.array(nodes, np.int64).T
        order = np.lexsort((phase_of != ROLLING, phase_of != CHOOSING_DICE, -box_of))
        place = np.argsort(order)
        edge_order = np.argsort(np.repeat(place, counts), kind="stable")
        self.tables, self.start = t, int(place[0])
        self.box, self.roll, self.phase = box_of[order], roll_of[order], phase_of[order]
        self.first = np.r_[0, np.asarray(counts)[order].cumsum()]
        self.target = place[np.asarray(targets)[edge_order]]
        self.action, self.chance = np.asarray(actions)[edge_order], np.asarray(chances)[edge_order]
        self.decides = (self.phase == MOVING) | (self.phase == CHOOSING_DICE)
        self.ends = ~self.decides & (self.phase != ROLLING)
        self.source = np.repeat(np.arange(len(order)), np.diff(self.first))

    def decisions(self) -> tuple[Array, Array]:
        """The turn's part of each decision's observation, and its mask."""
        t, (nodes,) = self.tables, self.decides.nonzero()
        width = sum(part.size for part in turn_parts(t))
        observations = np.zeros((len(nodes), width), np.float32)
        choosing = self.phase[nodes] == CHOOSING_DICE
        positions = zip(self.box[nodes].tolist(), self.roll[nodes].tolist(), choosing, strict=True)
        for row, (box, roll, chooses) in enumerate(positions):
            write_turn(t, box, roll, chooses, bits := [0.0] * width)
            observations[row] = bits
        masks = np.zeros((len(nodes), t.actions), np.bool_)
        edges = self.decides[self.source]
        masks[np.searchsorted(nodes, self.source[edges]), self.action[edges]] = True
        return observations, masks

    def scores(self, state: State) -> Array:
        """By node, its box's score in the game `state`, whose level may give the points."""
        boxes, which = np.unique(self.box, return_inverse=True)
        return np.array([turn.score_in(self.tables, state, box) for box in boxes.tolist()])[which]


def turn_rewards(graph: TurnGraph, state: list[int], dense: bool) -> tuple[Array, Array]:
    """In a game of one turn: each edge's reward, and by node the reward for a forfeit."""
    t = graph.tables
    scores, which = np.unique(graph.scores(state), return_inverse=True)
    returns = np.array([turn.turn_return(t, score) for score in scores.tolist()])[which]
    play.forfeit(t, None, forfeited := state.copy())
    worst = np.full(len(returns), play.final_return(t, None, forfeited))
    if dense:  # the return is paid as it changes
        return returns[graph.target] - returns[graph.source], worst - returns
    return np.where(graph.ends, returns, 0.0)[graph.source], worst
