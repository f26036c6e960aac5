"""Grades the policies of one run. Nothing that it finds goes back to the learner."""

from __future__ import annotations

from typing import Any, NamedTuple

from stb_agents._games import SELF_PLAY
from stb_env._adapters import as_policy
from stb_env._envs.settings import Settings
from stb_env._exact.evaluate import gain_against
from stb_env._exact.examination import opponent_habits
from stb_env._exact.grading import best_reply, grade_contest, grade_turn, habits_of
from stb_env._exact.limits import is_solvable
from stb_env._exact.player import Player
from stb_env._exact.report import Report
from stb_env._exact.sampling import estimate, interval_of, sample_returns
from stb_env._exact.solution import perfect_values
from stb_env._exact.wrapped import model_transform
from stb_env._game.engine import engine_for
from stb_env._game.games import Game
from stb_env._game.rules import count_boxes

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
        self, game: Game, seat: Any, opponents: Any, progress: bool = False, forfeits: bool = False
    ) -> None:
        self._engine = engine = engine_for(game)
        self.solvable = game.players <= 2 and is_solvable(engine)
        if opponents == SELF_PLAY:
            opponents = "optimal" if self.solvable else "fewest-tiles"
        self.settings = Settings.read(game, {"seat": seat, "opponents": opponents})
        self._progress, self._forfeits = progress, forfeits
        self.curve_is_exact = False
        if self.solvable:
            self._opponent = opponent_habits(self.settings, progress)
            self.values = perfect_values(engine, progress)
            if self._opponent:
                self.values = best_reply(engine, self._opponent, progress)
            positions = count_boxes(game.rules) * self.values.turn_count
            self.curve_is_exact = game.players == 1 and positions <= _QUICK_POSITIONS

    def quick(self, policy: Any, episodes: int = CURVE_EPISODES) -> Grade:
        """For a point on the curve: exact where that takes no time."""
        player = self._player(policy)
        if not self.solvable:
            returns = sample_returns(player, self.settings, episodes, 0, False)
            return Grade(float(returns.mean()), None, False)
        if self.curve_is_exact:
            report, _ = self._exact(player, mistakes=False, progress=False)
        else:
            report = estimate(player, self.settings, self.values, episodes, 0, False)
        return Grade(report.value, report.regret, report.exact)

    def baselines(self) -> dict[str, Grade]:
        if self.solvable and self._opponent:  # fixed policies are quick to grade at any table
            reports = {name: self._exact(self._player(name), False, False)[0] for name in BASELINES}
            return {name: Grade(r.value, r.regret, True) for name, r in reports.items()}
        return {name: self.quick(name, FINAL_EPISODES) for name in BASELINES}

    def final(self, policy: Any, exploitability: bool = True) -> FinalGrade:
        player = self._player(policy)
        if not self.solvable:
            returns = sample_returns(player, self.settings, FINAL_EPISODES, 0, self._progress)
            unknown = {"optimal_value": None, "regret": None, "exact": False}
            summary = {"value": float(returns.mean()), "value_interval": interval_of(returns)}
            return FinalGrade(summary | unknown, None)
        report, habits = self._exact(player, mistakes=True, progress=self._progress)
        summary = report.to_dict()
        if self._opponent and exploitability:
            summary["exploitability"] = gain_against(habits, self._progress)
        return FinalGrade(summary, report)

    def _player(self, policy: Any) -> Player:
        function = as_policy(policy, self._engine)
        return Player(function, self._engine, self._forfeits, model_transform(policy))

    def _exact(self, player: Player, mistakes: bool, progress: bool) -> tuple[Report, Any]:
        if self._engine.contest is None:
            return grade_turn(player, mistakes, progress), None
        own = habits_of(player, progress)
        return grade_contest(own, self._opponent, self.settings.seat, mistakes, progress), own
