"""Advice on a position, and a review of a game's mistakes, in the units that a player knows.

Exact values assume that every player plays perfectly from then on. The loss of an action is the
value of the best action minus its own value.
"""

from collections import Counter
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

import numpy as np

from stb_env import Game, Model, Node, PolicyLike, Solution, StbError, as_policy, solve
from stb_env.errors import PolicyError, TooLargeError
from stb_env.utils.policy_output import check_policy_output, first_illegal
from stb_env.utils.types import Array, Policy

_ACTIONS_IN_HINT = 10
_TIE = 1e-9  # a smaller loss is rounding error
_STRONGEST_FIRST = ("optimal", "duel", "lowest-score", "fewest-tiles")


class Decision(NamedTuple):
    """An action that a player chose. `position` describes the position in words."""

    player: str
    position: str
    observation: Array
    action: int


class CostlyDecision(NamedTuple):
    """A decision with a loss above zero. `played` and `best` are the names of actions."""

    player: str
    position: str
    played: str
    best: str
    loss: float


def name_of(agent: PolicyLike) -> str:
    return agent if isinstance(agent, str) else getattr(agent, "algorithm", type(agent).__name__)


def ask_policy(policy: Policy, model: Model, node: Node) -> Array:
    """Returns a policy's checked answer for one position: an action `[1]`, or `[1, A]`."""
    mask = model.mask(node)[None]
    answer = check_policy_output(policy(model.observation(node)[None], mask.copy()), mask)
    if illegal := first_illegal(answer, mask):
        raise PolicyError(f"the agent chose the illegal action {model.action_names[illegal[1]]!r}")
    return answer


class Coach:
    """Advises from the solver, or else from a policy, and reviews `decisions`.

    Args:
        game: it is solved on first use.
        agent: advises instead of the solver. By default, a game that cannot be solved gets the
            strongest fixed policy that can play it.
        statistics: the agent's.

    Attributes:
        source: who advises.
        exact: whether that is the solver.
    """

    def __init__(
        self, game: Game, agent: PolicyLike | None = None, statistics: Path | None = None
    ) -> None:
        self._solvable = _can_play("optimal", game)
        self.model = Model(game)
        self.decisions: list[Decision] = []
        self.exact = self._solvable and agent is None
        if agent is None:
            agent = next(name for name in _STRONGEST_FIRST if _can_play(name, game))
        self.source = name_of(agent)
        self._policy = as_policy(agent, game, statistics=statistics)

    @cached_property
    def solution(self) -> Solution:
        game = self.model.game
        # A solution solves further levels on demand, so one is enough to start.
        return solve(game, levels=1) if game.levels else solve(game)

    def choice(self, node: Node) -> int:
        """Returns the most probable action of the advising policy."""
        (answer,) = ask_policy(self._policy, self.model, node)
        return int(answer.argmax() if answer.ndim else answer)

    def hint(self, node: Node) -> str:
        """Lists the best legal actions with their values, or names the advising policy's choice."""
        names = self.model.action_names
        if not self.exact:
            why = "" if self._solvable else ", since the game cannot be solved"
            choice = names[self.choice(node)]
            return f"{choice}\nThat is what {self.source} would play. It is not exact{why}."
        values = self.solution.q_values(self.model.observation(node))
        ranked = sorted(self.model.actions(node), key=lambda action: -values[action])
        return self.ranking([(names[a], values[a]) for a in ranked[:_ACTIONS_IN_HINT]])

    def ranking(self, ranked: list[tuple[str, float]]) -> str:
        """Describes actions with their exact values, given best first."""
        best = ranked[0][1]
        outlooks = [self.describe_value(value) for _, value in ranked]
        name_width = max(len(name) for name, _ in ranked)
        outlook_width = max(map(len, outlooks))
        lines = []
        for (name, value), outlook in zip(ranked, outlooks, strict=True):
            is_best = best - value <= _TIE * abs(best) + _TIE**2
            verdict = "best" if is_best else f"loses {self._describe_loss(best - value)}"
            lines.append(f"{name:<{name_width}}   {outlook:<{outlook_width}}   {verdict}")
        if "rounds" in self.model.game.keywords():
            lines.append("A tie counts as a share of a win.")
        return "\n".join(lines)

    def describe_value(self, value: float) -> str:
        """Turns an expected return into words, such as "expected score 6.9" or "51% to win"."""
        game = self.model.game
        if self._unit == "points":
            return f"expected score {0.0 - value:,.1f}"
        if self._unit == "chips":
            return f"{round(value, 2) + 0.0:+,.2f} chips on average"
        # With n players, a win returns 1 and a loss -1 / (n - 1).
        probability = (value * (game.players - 1) + 1) / game.players if game.players > 1 else value
        return f"{_percent(probability)}% to {'shut' if game.one_turn else 'win'}"

    def mistakes(self) -> list[CostlyDecision]:
        """Returns the decisions that were not optimal, in the order of play."""
        if not self._solvable:
            return []
        names = self.model.action_names
        found = []
        for player, position, observation, action in self.decisions:
            (losses,) = self.solution.losses([observation])
            if loss := float(losses[action]):
                best = names[losses.argmin()]
                found.append(CostlyDecision(player, position, names[action], best, loss))
        return found

    def review(self) -> str:
        """Describes each player's mistakes and their total loss."""
        if not self._solvable:
            return "There is no review, since the game cannot be solved."
        lines = ["Review"] if self.decisions else []
        mistakes = self.mistakes()
        for player, count in Counter(decision.player for decision in self.decisions).items():
            own = [mistake for mistake in mistakes if mistake.player == player]
            total = self._describe_loss(sum(mistake.loss for mistake in own))
            rest = f"; the rest cost {total} on average" if own else ""
            lines.append(f"{player}: {count - len(own)} of {count} decisions were perfect{rest}.")
            for _, position, played, best, loss in own:
                lost = self._describe_loss(loss)
                lines.append(f"  With {position}: {played} lost {lost}; best was {best}.")
        return "\n".join(lines)

    @cached_property
    def _unit(self) -> str:
        game = self.model.game
        if game.one_turn and game.rules.objective == "score":
            return "points"
        return "chips" if "stack" in game.keywords() else "percentage points"

    def _describe_loss(self, loss: float) -> str:
        players = self.model.game.players
        if self._unit == "percentage points":
            loss *= 100 * (players - 1) / players if players > 1 else 100
        return f"{_two_digits(loss)} {self._unit}"


def _can_play(name: str, game: Game) -> bool:
    """Whether a fixed policy can play a game. Nothing is solved yet."""
    if name == "duel" and game.players == 1:
        return False
    try:
        as_policy(name, game)
    except StbError as error:
        if isinstance(error, TooLargeError) or (name == "optimal" and game.players > 2):
            return False
        raise
    return True


def _two_digits(number: float) -> str:
    if number >= 9.95:
        return f"{number:,.0f}"
    return np.format_float_positional(number, 2, unique=False, fractional=False)


def _percent(probability: float) -> str:
    """Never rounds an uncertain outcome to 0 or to 100."""
    percent = round(100 * probability, 9) + 0.0
    if percent > 99:
        return f"{100 - float(_two_digits(100 - percent)):.11g}"
    return _two_digits(percent)
