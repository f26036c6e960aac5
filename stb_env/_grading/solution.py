"""`solve` and what it returns."""

from __future__ import annotations

from typing import Any

import numpy as np

from stb_env._game.engine import engine_for
from stb_env._game.games import DEFAULT_ID, as_game
from stb_env._game.positions import POSITION_KEYS, arrange, position_in
from stb_env._game.state import BETTING, BOX, CHOOSING_DICE, PHASE, ROLL, ROLLING, SEAT
from stb_env._policies.solved import BestReply, OptimalPolicy
from stb_env._solver.forward_kernels import is_tie
from stb_env._solver.mistakes import first_best, least_loss
from stb_env._solver.perfect import perfect_values
from stb_env._solver.values import Values
from stb_env._support.checks import unknown
from stb_env._support.types import Array, Policy
from stb_env.errors import StbError


def solve(game: Any = DEFAULT_ID, *, progress: bool = True, **rules: Any) -> Solution:
    """Solves `game` (an id, an environment or a `Rules`, with `rules` laid over it) exactly.

    A solve that takes more than a second shows progress on standard error.
    """
    return Solution(perfect_values(engine_for(as_game(game, rules, also=("progress",))), progress))


class Solution:
    """Perfect play in one game.

    A position is given by the keywords of `reset`'s options: `open`, `roll` and, in longer games,
    `totals`, `seat`, `round`, `stakes`, `betting` and `raises`. Its values are the expected
    return of the seat that acts.
    """

    def __init__(self, values: Values, seat: int = 0, is_reply: bool = False) -> None:
        self._values = values
        self._engine = values.engine
        self.game = values.engine.game
        self._is_reply = is_reply
        self.value = values.start_value(seat)
        """The expected return of perfect play; at a table, seat 0's or the evaluator's seat's."""

    def __repr__(self) -> str:
        return f"<Solution of {self.game}: value {self.value:.6f}>"

    def __reduce__(self) -> str | tuple[Any, ...]:
        return super().__reduce__() if self._is_reply else (solve, (self.game,))

    @property
    def policy(self) -> Policy:
        """Perfect play. Among equally good actions it takes the lowest."""
        return (BestReply if self._is_reply else OptimalPolicy)(self.game, self._values)

    def value_of(self, **position: Any) -> float:
        """The value of a position: before the roll, unless `roll` is given."""
        state, node = self._find(position)
        if state[PHASE] == ROLLING:
            return self._values.box_value(node, state[BOX])
        return float(self._action_values(state, node).max())

    def rank_actions(self, **position: Any) -> list[tuple[str, float]]:
        """The legal actions by name, with their values, best first."""
        return [(self._engine.action_names[a], value) for a, value in self._rank(position)]

    def rank_moves(self, **position: Any) -> list[tuple[tuple[int, ...], float]]:
        """The tile sets that the roll can shut, with their values, best first."""
        if position.get("roll") is None:
            raise StbError("rank_moves needs a roll; rank_actions ranks dice choices and bets")
        moves = self._engine.moves
        return [(moves[a], value) for a, value in self._rank(position) if moves[a]]

    def q_values(self, observations: Any) -> Array:
        """The exact value of each action, `[N, A]`, with minus infinity for illegal ones.

        One observation gives one row, `[A]`. Values are whole returns, not what is yet to come.
        In a finished game only the pass is legal; after several turns its value is given as 0.
        """
        if np.ndim(observations) == 1:
            return np.asarray(self._values.q_values(np.asarray(observations)[None])[0])
        return self._values.q_values(observations)

    def losses(self, observations: Any) -> Array:
        """What each action gives away against the best one.

        Args:
            observations: `[N, D]`.

        Returns:
            `[N, A]`: exactly 0 for the best actions, ties included, and infinity for illegal ones.
        """
        q_values = self._values.q_values(observations)
        best = q_values.max(axis=1, keepdims=True)
        return np.where(is_tie(best, q_values, least_loss(self._engine)), 0.0, best - q_values)

    def _find(self, position: dict[str, Any]) -> tuple[list[int], int]:
        for key in position.keys() - POSITION_KEYS:
            raise unknown("position keyword", key, POSITION_KEYS)
        engine, state = self._engine, self._engine.new_state()
        given = position_in(position)
        if position.get("seat") == 0 and not engine.contest:
            del given["seat"]
        arrange(engine, state, given)
        observation = engine.observe(state, state[SEAT] if engine.contest else 0)
        node = int(self._values.locate(engine.decode(observation[None])[3])[0])
        if node < 0:
            raise StbError(f"the position {given} does not arise in {self.game}")
        return state, node

    def _action_values(self, state: list[int], node: int) -> Array:
        columns = [node], [state[BOX]], [state[ROLL]], [state[PHASE] == CHOOSING_DICE]
        return np.asarray(self._values.action_values(*map(np.array, columns))[0])

    def _rank(self, position: dict[str, Any]) -> list[tuple[int, float]]:
        contest = self._engine.contest
        in_turn = any(position.get(key) is not None for key in ("open", "roll", "betting"))
        if contest and contest.stack and not in_turn:
            position = {**position, "betting": True}
        state, node = self._find(position)
        if state[PHASE] == ROLLING:
            raise StbError("there is nothing to decide before the roll here; give roll")
        assert (state[PHASE] == BETTING) == (node >= self._values.turn_count)
        q_values = self._action_values(state, node)
        ranked = []
        while np.isfinite(q_values).any():
            action = int(first_best(self._engine, q_values[None])[0])
            ranked.append((action, float(q_values[action])))
            q_values[action] = -np.inf
        return ranked
