"""Grades the policies of one run. Nothing that it finds goes back to the learner."""

from __future__ import annotations

from typing import Any, NamedTuple

from stb_env import Evaluator, Game, Report
from stb_env._support.intervals import confidence_interval
from stb_training._critic import critic_error
from stb_training._players import SELF_PLAY

BASELINES = ("random", "highest-first", "fewest-tiles")
CURVE_EPISODES = 2_000
FINAL_EPISODES = 20_000
CURVE_LEVELS = 100
_QUICK_POSITIONS = 2**16  # boxes x standings or levels; larger games have a sampled curve
_CRITIC_POSITIONS = 2**10  # beyond, the critic's error would cost a short run more than learning


class Grade(NamedTuple):
    """`regret` is None in a game that cannot be solved, where `value` is a mean over episodes."""

    value: float
    regret: float | None
    exact: bool


class FinalGrade(NamedTuple):
    summary: dict[str, Any]
    report: Report | None


class Grader:
    """After self-play, agents are graded against perfect play or, failing that, fewest-tiles.

    A game with levels is graded on the test levels, whichever it is learnt on. What is named
    `train_` is on its own levels, up to as many.
    """

    def __init__(
        self, game: Game, seat: Any, opponents: Any, progress: bool = False, illegal: str = "raise"
    ) -> None:
        def on(graded: Game) -> Evaluator:
            return Evaluator(
                graded, seat=seat, opponents=opponents, illegal=illegal, progress=progress
            )

        def on_levels(levels: range) -> Evaluator:
            return on(Game(game, levels=len(levels), start_level=levels.start))

        graded = Game(game, levels=0, start_level=0) if game.levels else game
        self.solvable, self._self_play = Evaluator(graded).solvable, opponents == SELF_PLAY
        if self._self_play:
            opponents = "optimal" if self.solvable else "fewest-tiles"
        self.evaluator = self._for_curve = on(graded)
        self._own_levels = self._own_for_curve = None
        if game.levels and self.solvable:
            own = game.levels.drawn[: len(Game.TEST_LEVELS)]
            self._for_curve = on_levels(Game.TEST_LEVELS[:CURVE_LEVELS])
            self._own_levels, self._own_for_curve = on_levels(own), on_levels(own[:CURVE_LEVELS])
        quick = self.solvable and self._for_curve.size <= _QUICK_POSITIONS
        self.curve_is_exact = quick and game.players == 1

    def quick(self, policy: Any) -> Grade:
        """For a point on the curve: exact where that takes no time."""
        return self._grade(self._for_curve, policy, None if self.curve_is_exact else CURVE_EPISODES)

    def point(self, policy: Any) -> dict[str, Any]:
        """`quick`, with the regret on its own levels and the critic's error, where they exist."""
        point = self.quick(policy)._asdict()
        if self._own_for_curve:
            episodes = None if self.curve_is_exact else CURVE_EPISODES
            point["train_regret"] = self._grade(self._own_for_curve, policy, episodes).regret
        # After self-play the critic values another game than the one that is graded.
        if self.solvable and not self._self_play and self.evaluator.size <= _CRITIC_POSITIONS:
            point |= critic_error(policy, self.evaluator)
        return point

    def baselines(self) -> dict[str, Grade]:
        # Fixed policies are quick to grade at any table.
        exact = self.curve_is_exact or (self.solvable and self.evaluator.game.players > 1)
        episodes = None if exact else FINAL_EPISODES
        return {name: self._grade(self.evaluator, name, episodes) for name in BASELINES}

    def on_own_levels(self, policy: Any, exact: bool = True) -> dict[str, float | None]:
        """`train_value` and `train_regret`; nothing in a game without levels."""
        if self._own_levels is None:
            return {}
        grade = self._grade(self._own_levels, policy, None if exact else FINAL_EPISODES)
        return {"train_value": grade.value, "train_regret": grade.regret}

    def _grade(self, evaluator: Evaluator, policy: Any, episodes: int | None) -> Grade:
        if not self.solvable:
            returns = evaluator.returns(policy, episodes or FINAL_EPISODES)
            return Grade(float(returns.mean()), None, False)
        report = evaluator.evaluate(policy, episodes=episodes, mistakes=False)
        return Grade(report.value, report.regret, report.exact)

    def final(self, policy: Any, exploitability: bool = True) -> FinalGrade:
        if not self.solvable:
            returns = self.evaluator.returns(policy, FINAL_EPISODES)
            unknown = {"optimal_value": None, "regret": None, "exact": False}
            summary = {
                "value": float(returns.mean()),
                "value_interval": confidence_interval(returns),
            }
            return FinalGrade(summary | unknown, None)
        exploitability &= self.evaluator.game.players > 1
        report = self.evaluator.evaluate(policy, exploitability=exploitability)
        return FinalGrade(report.to_dict(), report)
