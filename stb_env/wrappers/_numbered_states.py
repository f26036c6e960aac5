"""A one-turn game as numbered states with a table of transitions, as in FrozenLake."""

from __future__ import annotations

from collections import defaultdict
from functools import cache, cached_property, lru_cache

import numpy as np

from stb_env._game import turn
from stb_env._game.chance import roll_chances
from stb_env._game.engine import Engine
from stb_env._game.state import BOX, CHOOSING_DICE, PHASE, ROLL
from stb_env._game.tables import PASS
from stb_env._model import Model, Node
from stb_env._support.types import Array
from stb_env.errors import StbError, TooLargeError

MAX_TILES = 12
MAX_STATES = 100_000

Transition = tuple[float, int, float, bool]


class Tabular:
    """State `box * len(rolls) + index of the roll`. The first roll stands for none showing, and
    the second for a choice of dice, where the rules have one."""

    def __init__(self, engine: Engine) -> None:
        t = engine.tables
        if engine.contest:
            raise StbError(f"numbered states are for one-turn games, not {engine.game.id}")
        too_large = TooLargeError(
            f"numbered states are for small boxes, of at most {MAX_TILES} tiles and "
            f"{MAX_STATES:,} states; {engine.game} has more"
        )
        if t.tiles > MAX_TILES:
            raise too_large
        counts = {t.dice} if t.low_dice == t.dice else {1, t.dice}
        rolls = sorted({roll for dice in counts for roll in roll_chances(t, dice)})
        self._rolls = [0, *[-1] * (t.low_dice == 0), *rolls]
        self._roll_number = np.argsort(self._rolls)
        self._engine = engine
        self.size = len(self._rolls) << t.tiles
        if self.size > MAX_STATES:
            raise too_large

    def numbers(self, observations: Array) -> Array:
        boxes, rolls, choosing, _ = self._engine.decode(observations)
        index = np.searchsorted(sorted(self._rolls), np.where(choosing, -1, rolls))
        return np.asarray(boxes * len(self._rolls) + self._roll_number[index])

    @cached_property
    def start(self) -> Array:
        chances = np.zeros(self.size)
        model = Model(self._engine.game)
        for node, chance in _after_chance(model, model.start()).items():
            chances[self._number(node)] += chance
        return chances

    def transitions(self, dense_reward: bool) -> dict[int, dict[int, list[Transition]]]:
        """`P[s][a]` for every action. A masked-out one forfeits, as in the environment."""
        t, model = self._engine.tables, Model(self._engine.game)

        def paid(before: int, after: int, ended: bool) -> float:
            if dense_reward:
                return float(turn.score_of(t, before) - turn.score_of(t, after))
            return turn.turn_return(t, turn.score_of(t, after)) if ended else 0.0

        @cache
        def following(before: int, node: Node) -> list[Transition]:
            return [
                (
                    chance,
                    self._number(to),
                    paid(before, to._state[BOX], to.is_terminal),
                    to.is_terminal,
                )
                for to, chance in _after_chance(model, node).items()
            ]

        table = {}
        for number in range(self.size):
            box, index = divmod(number, len(self._rolls))
            forfeit = [(1.0, t.full * len(self._rolls), paid(box, t.full, True), True)]
            table[number] = dict.fromkeys(range(t.actions), forfeit)
            node = self._node(model, box, self._rolls[index])
            if node is None or node.is_terminal:
                table[number][PASS] = [(1.0, number, paid(box, box, True), True)]
                continue
            for action in model.actions(node):
                table[number][action] = following(box * dense_reward, model.successor(node, action))
        return table

    def _number(self, node: Node) -> int:
        roll = -1 if node._state[PHASE] == CHOOSING_DICE else node._state[ROLL]
        return node._state[BOX] * len(self._rolls) + self._rolls.index(roll)

    def _node(self, model: Model, box: int, roll: int) -> Node | None:
        """None for a state in which no decision can be due."""
        t, state = self._engine.tables, self._engine.new_state()
        turn.pick_up_dice(t, state, box)
        if box >> 1 & t.twins & ~box or roll == 0 or (roll < 0 and state[PHASE] != CHOOSING_DICE):
            return None
        if roll > 0:
            turn.land(t, state, roll, 0)
        return model._node(state)


def _after_chance(model: Model, node: Node) -> dict[Node, float]:
    """The decisions and ends that `node` leads to. Void rolls only open tiles, so this stops."""
    if not node.is_chance:
        return {node: 1.0}
    found: dict[Node, float] = defaultdict(float)
    for chance, outcome in model.chance_outcomes(node):
        for end, further in _after_chance(model, outcome).items():
            found[end] += chance * further
    return found


@lru_cache(maxsize=4)
def tabular_for(engine: Engine) -> Tabular:
    return Tabular(engine)
