"""`solve` and what it returns."""

from __future__ import annotations

from typing import Any, Unpack

import numpy as np
from numpy.typing import ArrayLike

from stb_env.errors import StbError
from stb_env.game.engine import engine_for
from stb_env.game.games import DEFAULT_ID, GameLike, as_game, base_env, in_other_processes
from stb_env.game.positions import state_at
from stb_env.game.state import BOX, CHOOSING_DICE, PHASE, ROLL, ROLLING
from stb_env.game.state_numbers import as_observations
from stb_env.solver.forward_kernels import is_tie
from stb_env.solver.limits import check_gradable
from stb_env.solver.methods import perfect_values
from stb_env.solver.mistakes import first_best, least_loss
from stb_env.solver.optimal_policy import BestReply, OptimalPolicy
from stb_env.solver.values import Values
from stb_env.utils.checks import check_bool, check_choice
from stb_env.utils.types import Array, GameKeywords, Policy


def solve(
    game: GameLike = DEFAULT_ID, *, progress: bool = True, **rules: Unpack[GameKeywords]
) -> Solution:
    """Solves a game exactly, with everyone playing perfectly.

    Args:
        game: an id, a `Game`, a `Rules` or an environment, whose seat is used.
        progress: whether a solve of over a second shows progress on standard error.
        **rules: keywords that override those of `game`.

    Returns:
        The solution. With levels, its `value` is the mean over those that are graded.

    Raises:
        TooLargeError: past the solver's limits.
        StbError: for a bad keyword, a game of more than two players that has no solution, or an
            environment whose opponents do not play perfectly.
    """
    engine = engine_for(as_game(game, rules, also=("progress",)))
    check_gradable(engine)
    seat = _seat_in(game) if engine.game.players > 1 else 0
    return Solution(perfect_values(engine, check_bool("progress", progress)), seat)


def _seat_in(game: GameLike) -> int:
    """Returns an environment's seat, if its opponents play perfectly."""
    base = getattr(game, "unwrapped", game)
    members = [base_env(member) for member in getattr(base, "envs", [base])]
    settings = [member.settings for member in members if hasattr(member, "settings")]
    seats = {each.seat for each in settings}
    others = [policy for each in settings if each.opponents for policy in each.opponents.policies]
    is_perfect = all(type(policy) is OptimalPolicy for policy in others)
    if len(seats) > 1 or not is_perfect or in_other_processes(base):
        raise StbError(
            "solve has everyone play perfectly, which this environment's opponents may not do; "
            "Evaluator(env).solution is the best response to them, and solve(Game(env)) is "
            "perfect play by everyone"
        )
    return next(iter(seats), 0)


class Solution:
    """Perfect play in one game.

    A position is given by the keywords of `reset`'s options: `open`, `roll`, `level` and, in longer
    games, `totals`, `seat`, `round`, `stakes`, `betting` and `raises`. Its values are the
    expected return of the seat that acts.
    """

    def __init__(self, values: Values, seat: int = 0, is_reply: bool = False) -> None:
        self._values = values
        self._engine = values.engine
        self.game = values.engine.game
        self._is_reply = is_reply
        self.value = values.start_value(seat)
        """The expected return of perfect play; in a multiplayer game, for the seat of the
        environment or evaluator, or else seat 0."""

    def __repr__(self) -> str:
        return f"<Solution of {self.game}: value {self.value:.6f}>"

    def __reduce__(self) -> str | tuple[object, ...]:
        if self._is_reply:
            return super().__reduce__()
        return solve, (self.game,), {"value": self.value}

    @property
    def policy(self) -> Policy:
        """Perfect play. Among equally good actions it takes the lowest."""
        return (BestReply if self._is_reply else OptimalPolicy)(self.game, self._values)

    def value_of(self, **position: object) -> float:
        """The value of a position: before the roll, unless `roll` is given.

        Args:
            **position: as in `reset`'s options.

        Returns:
            The acting seat's expected return.

        Raises:
            StbError: for a position that cannot arise.
        """
        state, node = self._find(position)
        if state[PHASE] == ROLLING:
            return self._values.box_value(node, state[BOX])
        return float(self._action_values(state, node).max())

    def rank_actions(self, **position: object) -> list[tuple[str, float]]:
        """The legal actions, best first.

        Args:
            **position: as in `reset`'s options.

        Returns:
            Each action's name and value.

        Raises:
            StbError: for a position that cannot arise, or has nothing to decide.
        """
        return [(self._engine.action_names[a], value) for a, value in self._rank(position)]

    def rank_moves(self, **position: object) -> list[tuple[tuple[int, ...], float]]:
        """The tile sets that the roll can shut, best first.

        Args:
            **position: as in `reset`'s options, with `roll`.

        Returns:
            Each move's tiles and value.

        Raises:
            StbError: for a position that cannot arise, or has no roll.
        """
        if position.get("roll") is None:
            raise StbError("rank_moves needs a roll; rank_actions ranks dice choices and bets")
        moves = self._engine.moves
        return [(moves[a], value) for a, value in self._rank(position) if moves[a]]

    def q_values(self, observations: ArrayLike) -> Array:
        """The exact value of each action: the whole return, not what is yet to come.

        In a finished game only the pass is legal; after several turns its value is given as 0.

        Args:
            observations: `[N, D]`, one `[D]`, or the state numbers of `DiscreteObservation`.

        Returns:
            `[N, A]` or `[A]`, with minus infinity for illegal actions.

        Raises:
            StbError: if these are not observations of the game.
        """
        observations = as_observations(self._engine, np.asarray(observations))
        if np.ndim(observations) == 1:
            return np.asarray(self._values.q_values(np.asarray(observations)[None])[0])
        return self._values.q_values(observations)

    def losses(
        self, observations: ArrayLike, actions: ArrayLike | None = None, *, illegal: str = "forfeit"
    ) -> Array:
        """What each action gives away against the best one: V*(s) - Q*(s, a).

        Args:
            observations: `[N, D]`.
            actions: `[N]`, to ask only about the action that was played in each.
            illegal: what an illegal one of those stands for, `"forfeit"` or `"nearest"`.

        Returns:
            `[N, A]`: exactly 0 for the best actions, ties included, and infinity for illegal ones.
                With `actions`, `[N]`.
        """
        nearest = check_choice("illegal", illegal, ("forfeit", "nearest")) == "nearest"
        if actions is not None:
            return self._values.losses(np.asarray(observations), np.asarray(actions), nearest)
        q_values = self.q_values(observations)
        best = q_values.max(axis=1, keepdims=True)
        return np.where(is_tie(best, q_values, least_loss(self._engine)), 0.0, best - q_values)

    def _find(self, position: dict[str, object]) -> tuple[list[int], Any]:
        if position.get("seat") == 0 and self.game.one_turn:
            position = position | {"seat": None}
        state = state_at(self._engine, position)
        if (node := self._values.node_of(state)) is None:
            raise StbError(f"the position {position} does not arise in {self.game}")
        return state, node

    def _action_values(self, state: list[int], node: object) -> Array:
        columns = [node], [state[BOX]], [state[ROLL]], [state[PHASE] == CHOOSING_DICE]
        return np.asarray(self._values.action_values(*map(np.array, columns))[0])

    def _rank(self, position: dict[str, object]) -> list[tuple[int, float]]:
        contest = self._engine.contest
        in_turn = any(position.get(key) is not None for key in ("open", "roll", "betting"))
        if contest and contest.stack and not in_turn:
            position = {**position, "betting": True}
        state, node = self._find(position)
        if state[PHASE] == ROLLING:
            raise StbError("there is nothing to decide before the roll here; give roll")
        q_values = self._action_values(state, node)
        ranked = []
        while np.isfinite(q_values).any():
            action = int(first_best(self._engine, q_values[None])[0])
            ranked.append((action, float(q_values[action])))
            q_values[action] = -np.inf
        return ranked
