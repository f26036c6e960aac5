"""Hints, and the review of what each mistake cost."""

from __future__ import annotations

from functools import cached_property
from typing import Any

import numpy as np

from stb_env import Model, Solution, StbError, policies, solve
from stb_env._support.types import Array


class Coach:
    """Judges by perfect play from everyone. It solves the game only once it is asked."""

    def __init__(self, model: Model) -> None:
        self._game, self._names = model.game, model.action_names
        self._decisions: list[tuple[str, str, Array, int]] = []
        self.excuse = ""
        try:
            policies.make("optimal", self._game)
        except StbError as error:
            self.excuse = f"There are no hints or review: {error}."

    @cached_property
    def _solution(self) -> Solution:
        # Any level can be looked up, so there is no need to solve them all first.
        return solve(self._game, levels=1) if self._game.levels else solve(self._game)

    def hint(self, observation: Array) -> str:
        if self.excuse:
            return self.excuse
        values, (losses,) = (
            self._solution.q_values(observation),
            self._solution.losses([observation]),
        )
        return "\n".join(
            f"  {self._names[action]:<20} value {values[action]:.4f}   "
            + (f"loses {losses[action]:.4g}" if losses[action] else "best")
            for action in np.argsort(losses, kind="stable")[: min(10, np.isfinite(losses).sum())]
        )

    def watch(self, who: str, where: str, observation: Array, action: int) -> None:
        self._decisions.append((who, where, observation, action))

    def mistakes(self) -> list[dict[str, Any]]:
        found = []
        for who, where, observation, action in [] if self.excuse else self._decisions:
            (losses,) = self._solution.losses([observation])
            if loss := float(losses[action]):
                names = {"played": self._names[action], "best": self._names[losses.argmin()]}
                found.append({"player": who, "position": where, **names, "loss": loss})
        return found

    def review(self) -> str:
        if self.excuse or not self._decisions:
            return self.excuse
        mistakes, lines = self.mistakes(), ["Review"]
        for who in dict.fromkeys(decision[0] for decision in self._decisions):
            own = [mistake for mistake in mistakes if mistake["player"] == who]
            decisions = sum(decision[0] == who for decision in self._decisions)
            lost = (
                f"; the rest cost {sum(m['loss'] for m in own):.4g} {self._unit()}" if own else ""
            )
            lines.append(
                f"{who}: {decisions - len(own)} of {decisions} decisions were perfect{lost}."
            )
            lines += [
                f"  With {m['position']}: {m['played']} lost {m['loss']:.4g}; best was {m['best']}."
                for m in own
            ]
        return "\n".join(lines)

    def _unit(self) -> str:
        if self._game.players > 1:
            has_chips = "stack" in self._game.keywords()
            return "chips on average" if has_chips else "of the expected return (a win is 1)"
        scores = self._game.one_turn and self._game.rules.objective == "score"
        return "points on average" if scores else "of the chance to win"
