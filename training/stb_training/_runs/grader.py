"""Grades the policies of one run. Nothing that it finds goes back to the learner."""

from __future__ import annotations

from contextlib import suppress
from typing import Any, NamedTuple

from stb_env import Evaluator, Game, Report
from stb_env._support.intervals import confidence_interval
from stb_env._support.types import PolicyLike
from stb_env.errors import TooLargeError
from stb_training._critic import critic_error
from stb_training._players import SELF_PLAY

BASELINES = ("random", "highest-first", "fewest-tiles")
MULTIPLAYER_BASELINES = ("lowest-score", "duel")
CURVE_EPISODES = 2_000
FINAL_EPISODES = 20_000
MULTIPLAYER_EPISODES = 200_000  # the differences between good players are small
CURVE_LEVELS = 100
_QUICK_POSITIONS = 2**16  # boxes x standings or levels; larger games have a sampled curve
_CRITIC_POSITIONS = 2**10  # beyond, the critic's error would cost a short run more than learning


class Grade(NamedTuple):
    """`regret` is None in a game that cannot be solved, where `value` is a mean over episodes."""

    value: float
    regret: float | None
    exact: bool
    value_interval: tuple[float, float] | None = None

    def as_dict(self) -> dict[str, Any]:
        """Returns the fields as they are stored."""
        return {k: v for k, v in self._asdict().items() if k != "value_interval" or v}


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
        self.opponent_names = opponents if self._self_play else None
        self._final_episodes = MULTIPLAYER_EPISODES if game.players > 2 else FINAL_EPISODES
        self.evaluator = self._for_curve = on(graded)
        self._own_levels = self._own_for_curve = None
        if game.levels and self.solvable:
            own = game.levels.drawn[: len(Game.TEST_LEVELS)]
            self._for_curve = on_levels(Game.TEST_LEVELS[:CURVE_LEVELS])
            self._own_levels, self._own_for_curve = on_levels(own), on_levels(own[:CURVE_LEVELS])
        quick = self.solvable and self._for_curve.size <= _QUICK_POSITIONS
        self.curve_is_exact = quick and game.players == 1

    def quick(self, policy: PolicyLike) -> Grade:
        """For a point on the curve: exact where that takes no time."""
        episodes = None if self.curve_is_exact else CURVE_EPISODES
        return self._grade(self._for_curve, policy, episodes)._replace(value_interval=None)

    def point(self, policy: Any) -> dict[str, Any]:
        """`quick`, with the regret on its own levels and the critic's error, where they exist."""
        point = self.quick(policy).as_dict()
        if self._own_for_curve:
            episodes = None if self.curve_is_exact else CURVE_EPISODES
            point["train_regret"] = self._grade(self._own_for_curve, policy, episodes).regret
        # After self-play the critic values another game than the one that is graded.
        if self.solvable and not self._self_play and self.evaluator.size <= _CRITIC_POSITIONS:
            point |= critic_error(policy, self.evaluator)
        return point

    def baselines(self) -> dict[str, Grade]:
        # Fixed policies are quick to grade exactly in any multiplayer game.
        is_multiplayer = self.evaluator.game.players > 1
        exact = self.curve_is_exact or (self.solvable and is_multiplayer)
        episodes = None if exact else self._final_episodes
        grades = {name: self._grade(self.evaluator, name, episodes) for name in BASELINES}
        for name in MULTIPLAYER_BASELINES if is_multiplayer else ():
            with suppress(TooLargeError):  # these rest on the solver
                grades[name] = self._grade(self.evaluator, name, episodes)
        return grades

    def on_own_levels(self, policy: PolicyLike, exact: bool = True) -> dict[str, float | None]:
        """`train_value` and `train_regret`; nothing in a game without levels."""
        if self._own_levels is None:
            return {}
        grade = self._grade(self._own_levels, policy, None if exact else FINAL_EPISODES)
        return {"train_value": grade.value, "train_regret": grade.regret}

    def _grade(self, evaluator: Evaluator, policy: PolicyLike, episodes: int | None) -> Grade:
        if not self.solvable:
            returns = evaluator.returns(policy, episodes or FINAL_EPISODES)
            return Grade(float(returns.mean()), None, False, confidence_interval(returns))
        report = evaluator.evaluate(policy, episodes=episodes, mistakes=False)
        return Grade(report.value, report.regret, report.exact)

    def final(self, policy: PolicyLike, exploitability: bool = True) -> FinalGrade:
        if not self.solvable:
            grade = self._grade(self.evaluator, policy, self._final_episodes)
            return FinalGrade(grade.as_dict() | {"optimal_value": None}, None)
        exploitability &= self.evaluator.game.players > 1
        report = self.evaluator.evaluate(policy, exploitability=exploitability)
        return FinalGrade(report.to_dict(), report)
