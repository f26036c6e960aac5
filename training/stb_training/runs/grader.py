"""Grades the policies of one run. Nothing that it finds goes back to the learner."""

from __future__ import annotations

from contextlib import suppress
from dataclasses import astuple
from typing import Any, NamedTuple

import stb_env
from stb_env import Evaluator, Game, Report
from stb_env.errors import StbError, TooLargeError
from stb_env.utils.checks import printable
from stb_env.utils.intervals import confidence_interval
from stb_env.utils.types import PolicyLike, Seated
from stb_env.utils.warn import warn
from stb_training.common.players import SELF_PLAY
from stb_training.runs.records import CRITIC_COLUMNS, DIVERGED, CurvePoint, FinalGrade, Grade

BASELINES = ("random", "highest-first", "fewest-tiles")
MULTIPLAYER_BASELINES = ("lowest-score", "duel")
CURVE_EPISODES = 2_000
FINAL_EPISODES = 20_000
MULTIPLAYER_EPISODES = 200_000  # the differences between good players are small
CURVE_LEVELS = 100
_QUICK_POSITIONS = 2**16  # boxes x standings or levels; larger games have a sampled curve
_CRITIC_POSITIONS = 2**13  # in larger games, the critic is not graded


class Graded(NamedTuple):
    """The grade to store and, in a game that can be solved, the full report."""

    grade: FinalGrade
    report: Report | None


class Grader:
    """After self-play, agents are graded against perfect play or, failing that, fewest-tiles.

    A game with levels is graded on the test levels, whichever it is learnt on. What is named
    `train_` is on its own levels, up to as many.
    """

    def __init__(
        self,
        game: Game,
        seat: int | str | None,
        opponents: Seated,
        progress: bool = False,
        illegal: str = "raise",
    ) -> None:
        def on(graded: Game) -> Evaluator:
            return Evaluator(
                graded, seat=seat, opponents=opponents, illegal=illegal, progress=progress
            )

        def on_levels(levels: range) -> Evaluator:
            return on(Game(game, levels=len(levels), start_level=levels.start))

        graded = Game(game, levels=0, start_level=0) if game.levels else game
        self.solvable = Evaluator(graded).solvable
        self._self_play = opponents == SELF_PLAY
        self.opponent_names: str | None = None
        if self._self_play:
            self.opponent_names = opponents = "optimal" if self.solvable else "fewest-tiles"
        self._final_episodes = MULTIPLAYER_EPISODES if game.players > 2 else FINAL_EPISODES
        self.evaluator = self._for_curve = on(graded)
        self._own_levels = self._own_for_curve = None
        if game.levels and self.solvable:
            own = game.levels.drawn[: len(Game.TEST_LEVELS)]
            self._for_curve = on_levels(Game.TEST_LEVELS[:CURVE_LEVELS])
            self._own_levels = on_levels(own)
            self._own_for_curve = on_levels(own[:CURVE_LEVELS])
        quick = self.solvable and self._for_curve.size <= _QUICK_POSITIONS
        self.curve_is_exact = quick and game.players == 1
        self._curve_episodes = None if self.curve_is_exact else CURVE_EPISODES
        self._illegal = illegal

    def point(
        self, policy: PolicyLike, steps: int, seconds: float, dense_reward: bool = False
    ) -> CurvePoint:
        """Returns a point of the learning curve, which is exact where that takes little time."""
        grade = self._grade(self._for_curve, policy, self._curve_episodes)
        errors: dict[str, Any] = {}
        # After self-play the critic values another game than the one that is graded.
        if not self._self_play:
            try:
                errors = _critic_error(policy, self.evaluator, self._illegal, dense_reward)
            except Exception as error:  # an unreadable critic does not cost a run its score
                warn(f"the critic is not graded: {printable(describe_error(error))}")
        fields = grade.model_dump(include={"value", "regret", "exact"})
        return CurvePoint(steps=steps, seconds=round(seconds, 3), **fields, **errors)

    def add_train_regret(self, point: CurvePoint, policy: PolicyLike) -> None:
        """In a game with levels, adds the regret on the first training levels to a point."""
        if self._own_for_curve:
            grade = self._grade(self._own_for_curve, policy, self._curve_episodes)
            point.train_regret = grade.regret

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

    def add_train_grade(self, grade: Grade, policy: PolicyLike) -> None:
        """In a game with levels, adds `train_value` and `train_regret` to a policy's grade."""
        if self._own_levels:
            own = self._grade(self._own_levels, policy, None if grade.exact else FINAL_EPISODES)
            grade.train_value = own.value
            grade.train_regret = own.regret

    def _grade(self, evaluator: Evaluator, policy: PolicyLike, episodes: int | None) -> Grade:
        if not self.solvable:
            returns = evaluator.returns(policy, episodes or FINAL_EPISODES)
            interval = confidence_interval(returns)
            return Grade(value=returns.mean(), regret=None, exact=False, value_interval=interval)
        report = evaluator.evaluate(policy, episodes=episodes, mistakes=False)
        return Grade(value=report.value, regret=report.regret, exact=report.exact)

    def final(self, policy: PolicyLike, exploitability: bool = True) -> Graded:
        if not self.solvable:
            grade = self._grade(self.evaluator, policy, self._final_episodes)
            return Graded(FinalGrade(**grade.to_dict(), optimal_value=None), None)
        exploitability &= self.evaluator.game.players > 1
        report = self.evaluator.evaluate(policy, exploitability=exploitability)
        return Graded(FinalGrade(**report.to_dict()), report)


def _critic_error(
    policy: PolicyLike, evaluator: Evaluator, illegal: str, dense_reward: bool
) -> dict[str, float | None]:
    """Returns `CRITIC_COLUMNS` for a point of a curve, or nothing.

    Values are compared with those of the stochastic policy, and Q-values against those of the
    greedy one, which is what each estimates. The discount is the policy's `gamma`, or else 1.
    """
    adapted = stb_env.as_policy(policy, evaluator.game)
    greedy = hasattr(adapted, "q_values")
    has_critic = greedy or callable(getattr(adapted, "values", None))
    if not (has_critic and evaluator.solvable and evaluator.size <= _CRITIC_POSITIONS):
        return {}
    truth = stb_env.ground_truth(
        policy,
        evaluator.game,
        getattr(getattr(policy, "hyperparameters", policy), "gamma", 1.0),
        deterministic=greedy,
        seat=evaluator.seat,
        opponents=evaluator.opponents,
        progress=False,
        illegal=illegal,
        dense_reward=dense_reward,
    )
    errors = (
        value if abs(value) < DIVERGED else None for value in astuple(truth.critic_error(policy))
    )
    return dict(zip(CRITIC_COLUMNS, errors, strict=True))


def describe_error(error: BaseException) -> str:
    """Returns one short line. The package's own errors need no class name."""
    named = str(error) if isinstance(error, StbError) else f"{type(error).__name__}: {error}"
    return " ".join(named.split())[:500]
