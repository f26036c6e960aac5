"""The conditions under which policies are graded: game, seat, opponents and wrappers."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from typing import TypeVar

from stb_env.errors import StbError
from stb_env.evaluation.checked_policy import CheckedPolicy
from stb_env.evaluation.report import Report
from stb_env.evaluation.sampling import check_time_limit
from stb_env.game.engine import engine_for
from stb_env.game.games import Game, GameLike, as_game
from stb_env.game.levels import TEST_LEVELS
from stb_env.policies.adapter import AdaptedPolicy, adapt, game_for
from stb_env.policies.opponents import (
    check_seating,
    default_opponent,
    seat_opponents,
)
from stb_env.policies.preprocessing.setup import Setup
from stb_env.policies.preprocessing.statistics_reader import Statistics
from stb_env.policies.steadiness import UnsteadyPolicyError
from stb_env.stepping.settings import Settings, read_dense_reward, read_illegal, read_seat
from stb_env.utils.types import PolicyLike, Seated

_CALLERS_KEYWORDS = ("deterministic", "episodes", "progress", "illegal", "seat", "opponents")

Result = TypeVar("Result")


class Arena:
    """Checks and completes the arguments that `Evaluator` and `ground_truth` share."""

    def __init__(
        self,
        game: GameLike | Setup | None,
        seat: int | str | None,
        opponents: Seated,
        illegal: str,
        dense_reward: bool | None,
        rules: Mapping[str, object],
    ) -> None:
        self.setup = game_for(None, game)
        self.game = as_game(self.setup.checked_game(), rules, also=_CALLERS_KEYWORDS)
        graded = self.game
        if graded.levels and not graded.levels.count:
            graded = Game(graded, levels=len(TEST_LEVELS), start_level=TEST_LEVELS.start)
        self.engine = engine_for(graded)
        self.illegal = read_illegal(illegal)
        if self.illegal == "raise" and self.setup.illegal == "nearest":
            self.illegal = "nearest"
        if dense_reward is not None:
            self.setup = replace(self.setup, dense_reward=dense_reward)
        dense_reward = self.setup.dense_reward
        self.dense_reward = dense_reward is not None and read_dense_reward(dense_reward, self.game)
        check_seating(self.game, seat, opponents)
        self.seat, self.opponents = seat, opponents
        if self.game.players > 1:
            self._complete_seating()
        self.seat_index = read_seat(self.seat, self.game.players)

    def _complete_seating(self) -> None:
        own = self.setup.seating
        if own is None and (self.seat is None or self.opponents is None):
            raise StbError(
                "the seats or opponents of this vector environment differ between its members, or "
                "cannot be read from other processes; pass seat= and opponents="
            )
        own = own or {"seat": 0, "opponents": default_opponent(self.game)}
        if self.seat is None:
            self.seat = own["seat"]
        if self.opponents is None:
            self.opponents = own["opponents"]

    @cached_property
    def settings(self) -> Settings:
        opponents = seat_opponents(self.opponents, self.engine) if self.game.players > 1 else None
        return Settings(
            self.engine, dense_reward=self.dense_reward, seat=self.seat_index, opponents=opponents
        )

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
        names = policy.setup.names if isinstance(policy, AdaptedPolicy) else ()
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
