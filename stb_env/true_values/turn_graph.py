"""One turn of Shut the Box as an explicit graph, found by applying the rules to every position.

A *box* is the set of open tiles, stored as a bit mask. A *void roll* is one in which a die lands
outside the tray (the `out_of_box` rule); it reopens a tile or ends the turn.
"""

from __future__ import annotations

from array import array
from collections import Counter
from collections.abc import Iterable
from functools import cache
from math import prod

import numpy as np

from stb_env.game import play, turn
from stb_env.game.chance import roll_distribution, void_chance
from stb_env.game.engine import Engine
from stb_env.game.state import (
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
from stb_env.game.state_numbers import possible_rolls, turn_observations
from stb_env.game.tables import PASS, Tables
from stb_env.mdp import SparseGraph
from stb_env.utils.progress import ProgressBar
from stb_env.utils.types import Array


def count_positions(engine: Engine) -> int:
    """Returns boxes x rolls for one turn, without building the graph.

    A tile that is part of no move stays open, so it adds no boxes.
    """
    movable = {tile for move in engine.moves for tile in move}
    copies = Counter(tile for tile in engine.game.rules.tiles if tile in movable)
    return prod(count + 1 for count in copies.values()) * len(possible_rolls(engine.tables))


class TurnGraph(SparseGraph):
    """Every position of a turn that can be reached from the full box, or from `boxes`.

    A node is a chance node (the dice are about to be rolled), a decision, or an end of the turn.
    Nodes are sorted in the order of play, so only an edge that reopens a tile leads to an earlier
    node. An end has one edge, to itself, which `GameGraph` redirects to whatever follows the turn.

    Attributes:
        box, roll, phase: `[nodes]`, the position at each node.
        is_decision, is_end: bool `[nodes]`.
        actions: `[edges]`, the action of each edge that leaves a decision.
        probabilities: `[edges]`, which are 0 for the edges that leave a decision.
        start: the node of the full box before the first roll.
    """

    def __init__(
        self, tables: Tables, boxes: Iterable[int] = (), bar: ProgressBar | None = None
    ) -> None:
        node_numbers: dict[tuple[int, int, int, int], int] = {}
        positions: list[tuple[int, int, int, int]] = []
        rolls_of = cache(lambda dice: roll_distribution(tables, dice))

        def node_of(state: State) -> int:
            position = (
                state[BOX],
                state[ROLL],
                state[PHASE],
                state[DICE] * (state[PHASE] == ROLLING),
            )
            if node_numbers.setdefault(position, len(positions)) == len(positions):
                positions.append(position)
            return node_numbers[position]

        @cache
        def before_roll(box: int) -> int:
            turn.pick_up_dice(tables, state := [0] * ONE_TURN_SLOTS, box)
            return node_of(state)

        for box in (tables.full, *boxes):
            before_roll(box)
        degrees = []
        flat_edges = array("d")  # far smaller than a list of tuples
        state = [0] * ONE_TURN_SLOTS
        legal = [0] * tables.actions
        # A breadth-first search: `node_of` appends to `positions` during the loop.
        for node, (box, roll, phase, dice) in enumerate(positions):
            state[BOX], state[ROLL], state[PHASE], state[DICE] = box, roll, phase, dice
            edges: list[float] = []  # the target, action and probability of each edge in turn
            if phase == MOVING:
                for move in legal[: turn.list_legal_moves(tables, box, roll, legal)]:
                    edges += before_roll(turn.shut(tables, box, move)), move, 0.0
            elif phase == CHOOSING_DICE:
                for choice in legal[: play.list_legal(tables, None, state, legal)]:
                    play.act(tables, None, chosen := state.copy(), choice)
                    edges += node_of(chosen), choice, 0.0
            elif phase == ROLLING:
                void_probability = void_chance(tables) * turn.can_be_void(tables, box)
                for outcome, probability in rolls_of(dice).items():
                    turn.land(tables, state, outcome, 0)
                    edges += node_of(state), PASS, (1 - void_probability) * probability
                if void_probability:
                    state[ROLL] = 0
                    turn.void_roll(tables, state)
                    edges += node_of(state), PASS, void_probability
                if bar:
                    bar.advance(len(rolls_of(dice)))
            else:
                edges += node, PASS, 1.0
            degrees.append(len(edges) // 3)
            flat_edges.extend(edges)

        # Sort the nodes: fuller boxes first, and for each box the dice choice, roll and moves.
        columns = np.array(positions, np.int64).T[:3]
        order = np.lexsort((columns[2] != ROLLING, columns[2] != CHOOSING_DICE, -columns[0]))
        new_number = np.argsort(order)
        edge_order = np.argsort(np.repeat(new_number, degrees), kind="stable")
        targets, actions, probabilities = np.asarray(flat_edges).reshape(-1, 3)[edge_order].T
        super().__init__(np.array(degrees)[order], new_number[targets.astype(np.int64)])
        self.tables = tables
        self.start = int(new_number[0])
        self.box, self.roll, self.phase = columns[:, order]
        self.actions = actions.astype(np.int64)
        self.probabilities = probabilities.copy()
        self.is_decision = (self.phase == MOVING) | (self.phase == CHOOSING_DICE)
        self.is_end = ~self.is_decision & (self.phase != ROLLING)

    def decisions(self) -> tuple[Array, Array, Array]:
        """Returns each decision's node, the turn's part of its observation, and its action mask."""
        nodes = np.flatnonzero(self.is_decision)
        choosing = self.phase[nodes] == CHOOSING_DICE
        masks = np.zeros((len(nodes), self.tables.actions), np.bool_)
        edges = self.is_decision[self.sources]
        masks[np.searchsorted(nodes, self.sources[edges]), self.actions[edges]] = True
        observations = turn_observations(self.tables, self.box[nodes], self.roll[nodes], choosing)
        return nodes, observations, masks

    def scores(self, state: State) -> Array:
        """Returns `[nodes]`, the score of each node's box, with the points of `state`'s level."""
        boxes, which = np.unique(self.box, return_inverse=True)
        return np.array([turn.score_in(self.tables, state, box) for box in boxes.tolist()])[which]

    def rewards(self, state: list[int], dense_reward: bool) -> tuple[Array, Array]:
        """Returns each edge's reward and each node's for an illegal action, in a one-turn game.

        `state` is the start of the game, which gives the level.
        """
        scores, which = np.unique(self.scores(state), return_inverse=True)
        returns = np.array([turn.turn_return(self.tables, each) for each in scores.tolist()])[which]
        play.forfeit(self.tables, None, forfeited := state.copy())
        worst = np.full(self.size, play.final_return(self.tables, None, forfeited))
        if dense_reward:  # each step's reward is the change in the return
            return returns[self.targets] - returns[self.sources], worst - returns
        return np.where(self.is_end, returns, 0.0)[self.sources], worst
