"""Hints during a game, and a review of the mistakes after it.

Both use the solver's action values, which assume that every player plays perfectly from then on.
The loss of an action is the value of the best action minus its own value.
"""

from collections import Counter
from functools import cached_property
from typing import NamedTuple

import numpy as np

from stb_env import Model, Solution, StbError, policies, solve
from stb_env.utils.types import Array

_ACTIONS_IN_HINT = 10
_MISTAKE_LINE = "  With {0.position}: {0.played} lost {0.loss:.4g}; best was {0.best}."


class Decision(NamedTuple):
    """An action that a player chose. `position` describes the position in words."""

    player: str
    position: str
    observation: Array
    action: int


class Mistake(NamedTuple):
    """A decision with a loss above zero. `played` and `best` are the names of actions."""

    player: str
    position: str
    played: str
    best: str
    loss: float


class Coach:
    """Gives hints and reviews `decisions`. The game is solved on first use."""

    def __init__(self, model: Model) -> None:
        self._game = model.game
        self._names = model.action_names
        self.decisions: list[Decision] = []
        self._unavailable = ""  # The reason, if the game cannot be solved.
        try:
            policies.make("optimal", self._game)
        except StbError as error:
            self._unavailable = f"There are no hints or review: {error}."

    @cached_property
    def _solution(self) -> Solution:
        # A solution solves further levels on demand, so one is enough to start.
        return solve(self._game, levels=1) if self._game.levels else solve(self._game)

    def hint(self, observation: Array) -> str:
        """Lists the best legal actions with their values and losses."""
        if self._unavailable:
            return self._unavailable
        values = self._solution.q_values(observation)
        (losses,) = self._solution.losses([observation])
        return "\n".join(
            f"  {self._names[action]:<20} value {values[action]:.4f}   "
            + (f"loses {losses[action]:.4g}" if losses[action] else "best")
            for action in np.argsort(losses, kind="stable")[:_ACTIONS_IN_HINT]
            if np.isfinite(losses[action])
        )

    def mistakes(self) -> list[Mistake]:
        """Returns the decisions that were not optimal, in the order of play."""
        found: list[Mistake] = []
        for player, position, observation, action in [] if self._unavailable else self.decisions:
            (losses,) = self._solution.losses([observation])
            if loss := float(losses[action]):
                best = self._names[losses.argmin()]
                found.append(Mistake(player, position, self._names[action], best, loss))
        return found

    def review(self) -> str:
        """Describes each player's mistakes and their total loss."""
        if self._unavailable or not self.decisions:
            return self._unavailable
        lines = ["Review"]
        mistakes = self.mistakes()
        for player, count in Counter(decision.player for decision in self.decisions).items():
            own = [mistake for mistake in mistakes if mistake.player == player]
            loss = sum(mistake.loss for mistake in own)
            rest = f"; the rest cost {loss:.4g} {self._unit()}" if own else ""
            lines.append(f"{player}: {count - len(own)} of {count} decisions were perfect{rest}.")
            lines += map(_MISTAKE_LINE.format, own)
        return "\n".join(lines)

    def _unit(self) -> str:
        if self._game.players > 1:
            has_chips = "stack" in self._game.keywords()
            return "chips on average" if has_chips else "of the expected return (a win is 1)"
        counts_points = self._game.one_turn and self._game.rules.objective == "score"
        return "points on average" if counts_points else "of the probability of winning"
