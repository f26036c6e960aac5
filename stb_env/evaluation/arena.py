"""The conditions under which policies are graded: game, seat, opponents and wrappers."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from typing import Any, TypeVar

from stb_env.errors import StbError
from stb_env.evaluation.checked_policy import CheckedPolicy
from stb_env.evaluation.report import Report
from stb_env.evaluation.sampling import check_time_limit
from stb_env.game.engine import engine_for
from stb_env.game.games import Game, GameLike, as_game, base_env
from stb_env.game.levels import TEST_LEVELS
from stb_env.policies.adapted import AdaptedPolicy
from stb_env.policies.adapter import adapt
from stb_env.policies.opponents import (
    ENV_KEYWORDS,
    check_seating,
    default_opponent,
    seat_opponents,
)
from stb_env.policies.preprocessing.setup import read_environment
from stb_env.policies.preprocessing.statistics import Statistics
from stb_env.stepping.settings import Settings, read_illegal, read_seat
from stb_env.utils.steadiness import UnsteadyPolicyError
from stb_env.utils.types import PolicyLike, Seated

_CALLERS_KEYWORDS = ("deterministic", "episodes", "progress", *ENV_KEYWORDS)

Result = TypeVar("Result")


class Arena:
    """Checks and completes the arguments that `Evaluator` and `ground_truth` share."""

    def __init__(
        self,
        game: GameLike,
        seat: int | str | None,
        opponents: Seated,
        illegal: str,
        rules: Mapping[str, object],
    ) -> None:
        rules = {name: value for name, value in rules.items() if name not in ENV_KEYWORDS}
        self.setup = read_environment(game)
        self.game = as_game(self.setup.checked_game() or game, rules, also=_CALLERS_KEYWORDS)
        graded = self.game
        if graded.levels and not graded.levels.count:
            graded = Game(graded, levels=len(TEST_LEVELS), start_level=TEST_LEVELS.start)
        self.engine = engine_for(graded)
        self.illegal = read_illegal(illegal)
        if self.illegal == "raise" and self.setup.illegal == "nearest":
            self.illegal = "nearest"
        check_seating(self.game, seat, opponents)
        defaults: dict[str, Any] = {}
        if self.game.players > 1:
            settings = getattr(base_env(game), "settings", None)
            defaults = {"seat": 0, "opponents": default_opponent(self.game)}
            defaults |= settings.seating() if settings else {}
        self.seat = defaults.get("seat") if seat is None else seat
        self.opponents = defaults.get("opponents") if opponents is None else opponents
        self.seat_index = read_seat(self.seat, self.game.players)

    @cached_property
    def settings(self) -> Settings:
        opponents = seat_opponents(self.opponents, self.engine) if self.game.players > 1 else None
        return Settings(self.engine, seat=self.seat_index, opponents=opponents)

    def check_players(self) -> None:
        if self.game.players > 2:
            raise StbError(
                f"exact grades need one or two players, not players={self.game.players}; "
                "stb_env.head_to_head simulates games with more"
            )

    def checked(
        self, policy: PolicyLike, deterministic: bool, statistics: Statistics = None
    ) -> CheckedPolicy:
        """Adapts a policy to the game, and checks each answer that it then gives."""
        adapted = adapt(policy, self.game, self.setup, deterministic, statistics)
        if self.illegal == "forfeit" and isinstance(adapted, AdaptedPolicy):
            adapted = replace(adapted, setup=replace(adapted.setup, illegal="forfeit"))
        if limit := self.setup.time_limit:
            tester = CheckedPolicy(adapted, self.engine, self.illegal)
            played([tester], lambda: check_time_limit(tester, self.settings, limit))
        return CheckedPolicy(adapted, self.engine, self.illegal)

    def with_sources(self, report: Report, player: CheckedPolicy) -> Report:
        """Adds to a report what its grade was based on."""
        policy = player.policy
        transforms = policy.setup.transforms if isinstance(policy, AdaptedPolicy) else ()
        names = tuple(transform.name for transform in transforms)
        return replace(report, preprocessing=names, game_source=self.setup.source)


def played(players: list[CheckedPolicy], play: Callable[[], Result]) -> Result:
    """Plays many episodes at once, unless that makes a difference to the players."""
    if not hasattr(players[0].policy, "reset"):
        with suppress(UnsteadyPolicyError):
            result = play()
            for player in players:
                player.confirm()
            return result
    for player in players:
        player.play_alone()
    return play()
