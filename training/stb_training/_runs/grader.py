"""Grades the policies of one run. Nothing that it finds goes back to the learner."""

from __future__ import annotations

from typing import Any, NamedTuple

from stb_env import Evaluator, Game, Report
from stb_env._support.intervals import interval_of
from stb_training._players import SELF_PLAY

BASELINES = ("random", "highest-first", "fewest-tiles")
CURVE_EPISODES = 2_000
FINAL_EPISODES = 20_000
_QUICK_POSITIONS = 2**16  # boxes x standings; larger games have a sampled curve


class Grade(NamedTuple):
    """`regret` is None in a game that cannot be solved, where `value` is a mean over episodes."""

    value: float
    regret: float | None
    exact: bool


class FinalGrade(NamedTuple):
    summary: dict[str, Any]
    report: Report | None


class Grader:
    """After self-play, agents are graded against perfect play or, failing that, fewest-tiles."""

    def __init__(
        self, game: Game, seat: Any, opponents: Any, progress: bool = False, illegal: str = "raise"
    ) -> None:
        self.solvable = Evaluator(game).solvable
        if opponents == SELF_PLAY:
            opponents = "optimal" if self.solvable else "fewest-tiles"
        self.evaluator = Evaluator(
            game, seat=seat, opponents=opponents, illegal=illegal, progress=progress
        )
        quick = self.solvable and self.evaluator.size <= _QUICK_POSITIONS
        self.curve_is_exact = quick and game.players == 1

    def quick(self, policy: Any, episodes: int | None = CURVE_EPISODES) -> Grade:
        """For a point on the curve: exact where that takes no time."""
        if not self.solvable:
            return Grade(
                float(self.evaluator.returns(policy, episodes or FINAL_EPISODES).mean()),
                None,
                False,
            )
        episodes = None if self.curve_is_exact else episodes
        report = self.evaluator.evaluate(policy, episodes=episodes, mistakes=False)
        return Grade(report.value, report.regret, report.exact)

    def baselines(self) -> dict[str, Grade]:
        # Fixed policies are quick to grade at any table.
        episodes = None if self.evaluator.game.players > 1 else FINAL_EPISODES
        return {name: self.quick(name, episodes) for name in BASELINES}

    def final(self, policy: Any, exploitability: bool = True) -> FinalGrade:
        if not self.solvable:
            returns = self.evaluator.returns(policy, FINAL_EPISODES)
            unknown = {"optimal_value": None, "regret": None, "exact": False}
            summary = {"value": float(returns.mean()), "value_interval": interval_of(returns)}
            return FinalGrade(summary | unknown, None)
        report = self.evaluator.evaluate(policy)
        summary = report.to_dict()
        if self.evaluator.game.players > 1 and exploitability:
            summary["exploitability"] = self.evaluator.exploitability(policy)
        return FinalGrade(summary, report)
