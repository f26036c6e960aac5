"""Hints, and the review of what each mistake cost."""

from __future__ import annotations

from typing import Any

import numpy as np

from stb_env._exact.limits import check_solvable
from stb_env._exact.mistakes import first_best, least_loss
from stb_env._exact.solution import perfect_values
from stb_env._exact.walk_kernels import is_tie
from stb_env._game.engine import Engine
from stb_env._types import Array
from stb_env.errors import StbError


class Coach:
    """Judges by perfect play from everyone. It solves the game only once it is asked."""

    def __init__(self, engine: Engine) -> None:
        self._engine = engine
        self._decisions: list[tuple[str, str, Array, int]] = []
        self.excuse = ""
        try:
            check_solvable(engine)
        except StbError as error:
            self.excuse = f"There are no hints or review: {error}."

    def hint(self, observation: Array) -> str:
        if self.excuse:
            return self.excuse
        values = self._q_values(observation)
        ranked = sorted(
            np.flatnonzero(np.isfinite(values)).tolist(), key=lambda action: -values[action]
        )
        return "\n".join(
            f"  {self._engine.action_names[action]:<20} value {values[action]:.4f}"
            + (
                "   best"
                if self._loss(values, action) == 0
                else f"   loses {self._loss(values, action):.4g}"
            )
            for action in ranked[:10]
        )

    def watch(self, who: str, where: str, observation: Array, action: int) -> None:
        self._decisions.append((who, where, observation, action))

    def mistakes(self) -> list[dict[str, Any]]:
        found = []
        for who, where, observation, action in [] if self.excuse else self._decisions:
            values = self._q_values(observation)
            if loss := self._loss(values, action):
                best = int(first_best(self._engine, values[None])[0])
                played, better = (self._engine.action_names[a] for a in (action, best))
                found.append(
                    {
                        "player": who,
                        "position": where,
                        "played": played,
                        "best": better,
                        "loss": loss,
                    }
                )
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
        contest = self._engine.contest
        if contest and contest.players > 1:
            return "chips on average" if contest.stack else "of the expected return (a win is 1)"
        return (
            "of the chance to win"
            if contest or self._engine.tables.shut_is_aim
            else "points on average"
        )

    def _q_values(self, observation: Array) -> Array:
        return np.asarray(
            perfect_values(self._engine, progress=True).q_values(observation[None])[0]
        )

    def _loss(self, values: Array, action: int) -> float:
        best = values.max()
        return (
            0.0
            if is_tie(best, values[action], least_loss(self._engine))
            else float(best - values[action])
        )
