"""`Evaluator`, which grades policies in one game."""

from __future__ import annotations

from dataclasses import replace
from functools import cached_property
from typing import Any, Unpack

import numpy as np

from stb_env.errors import PolicyError, StbError
from stb_env.evaluation.arena import Arena, played
from stb_env.evaluation.checked_policy import CheckedPolicy
from stb_env.evaluation.exact import (
    best_response,
    grade_contest,
    grade_turn,
    outcome_probabilities,
    shortfall,
)
from stb_env.evaluation.outcomes import OutcomeProbabilities, follow_play, perfect_for
from stb_env.evaluation.overestimation import GreedyOnEstimates, measure_overestimation
from stb_env.evaluation.report import Report
from stb_env.evaluation.results import HeadToHead, Overestimation
from stb_env.evaluation.sampling import estimate, sample_returns, simulate_seats
from stb_env.game.games import GameLike
from stb_env.game.named_policy import NamedPolicy
from stb_env.game.play import RANDOM_SEAT
from stb_env.game.turn import score_in
from stb_env.policies.adapter import adapt, learnt_dense_rewards, resolve
from stb_env.policies.opponents import seat_opponents
from stb_env.policies.preprocessing.setup import Setup
from stb_env.policies.preprocessing.statistics_reader import Statistics
from stb_env.policies.sb3 import is_sb3_model
from stb_env.solver.graph_values import first_turns
from stb_env.solver.limits import check_gradable, check_solvable, is_gradable
from stb_env.solver.methods import perfect_values
from stb_env.solver.optimal_policy import OptimalPolicy
from stb_env.solver.solution import Solution
from stb_env.solver.values import Values
from stb_env.stepping.opponents import Opponents
from stb_env.stepping.settings import Settings
from stb_env.utils.checks import check_bool, check_int
from stb_env.utils.types import Array, GameKeywords, Policy, PolicyLike, Seated

MAX_EPISODES = 10**8
HEAD_TO_HEAD_EPISODES = 20_000


class Evaluator:
    """Grades many policies in one game. The game and the opponent are worked out once, when
    first needed.

    A policy is anything that `as_policy` takes.

    Args:
        game: an id, a `Game`, a `Rules`, or an environment, whose wrappers, seat and opponents
            are used. By default ShutTheBox-v0, except for a model that records no game.
        seat: in a multiplayer game, the policy's seat, or `"random"` for the mean over the seats.
        opponents: in a multiplayer game, the other players; by default as in `gym.make`.
        illegal: `"raise"` refuses a masked-out choice; `"forfeit"` and `"nearest"` grade it as
            those environments would. Instead of `"raise"`, `"nearest"` holds where `game` or the
            model's own environment has it.
        dense_reward: whether returns are those of dense rewards, which add the starting score. By
            default as in `game`, if that is an environment. The regret is the same.
        progress: whether slow work shows progress on standard error.
        **rules: keywords that override those of `game`.

    Raises:
        StbError: for a bad keyword, or a wrapper that changes the game.
    """

    def __init__(
        self,
        game: GameLike | Setup | None = None,
        *,
        seat: int | str | None = None,
        opponents: Seated = None,
        illegal: str = "raise",
        dense_reward: bool | None = None,
        progress: bool = True,
        **rules: Unpack[GameKeywords],
    ) -> None:
        self._arena = Arena(game, seat, opponents, illegal, dense_reward, rules)
        self._engine = self._arena.engine
        self._seat = self._arena.seat_index
        self._progress = check_bool("progress", progress)
        self.game = self._arena.game
        """The game. With `levels=0`, policies are graded on the test levels."""
        self.seat = self._arena.seat
        """The policy's seat; None for one player."""
        self.opponents = self._arena.opponents
        """As they were given; None for one player."""
        self.dense_reward = self._arena.dense_reward

    @property
    def solvable(self) -> bool:
        """Whether there are exact grades: the game has one or two players, and is within limits."""
        return self.game.players <= 2 and is_gradable(self._engine)

    @property
    def size(self) -> int:
        """Boxes x standings, or levels, which the time for an exact grade follows."""
        return self.game.boxes * self._values.turn_count

    @cached_property
    def solution(self) -> Solution:
        """Perfect play; in a multiplayer game, the best response to the opponent."""
        others = self._arena.settings.opponents if self.game.players > 2 else None
        if others and any(type(policy) is not OptimalPolicy for policy in others.policies):
            raise StbError(
                f"a best response needs two players, not {self.game.players}; for perfect play by "
                "everyone, pass solve the game instead of an environment"
            )
        return Solution(self._values, self._seat, is_reply=self.game.players > 1)

    def evaluate(
        self,
        policy: PolicyLike,
        *,
        deterministic: bool = True,
        episodes: int | None = None,
        seed: int = 0,
        mistakes: bool = True,
        statistics: Statistics = None,
        exploitability: bool = False,
    ) -> Report:
        """Grades a policy against perfect play, exactly unless `episodes` is given.

        Args:
            policy: what is graded.
            deterministic: whether a model or loaded agent plays greedily.
            episodes: estimate the regret from the losses in this many episodes. A policy that
                samples or remembers is played one position at a time.
            seed: for those episodes.
            mistakes: False skips the list of mistakes, which saves time in big games.
            statistics: as for `as_policy`.
            exploitability: also compute `report.exploitability`. This is faster than a separate
                call to `exploitability`, because the policy is evaluated only once.

        Returns:
            The grade.

        Raises:
            PolicyError: if the policy's answers cannot be graded.
            StbError: if the game is not `solvable`.
        """
        self._require_solvable()
        check_bool("mistakes", mistakes)
        check_int("seed", seed, 0)
        if check_bool("exploitability", exploitability):
            self._require_two_players()
        player = self._arena.checked(policy, deterministic, statistics)
        progress = self._progress
        own = None
        if exploitability or not (self.game.one_turn or episodes is not None):
            own = outcome_probabilities(player, progress)
        gain = self._exploit([own]) if own and exploitability else None
        if episodes is not None:
            how = self._arena.settings, self._values, *_sampling(episodes, seed), progress
            report = played([player], lambda: estimate(player, *how))
        elif own:
            report = grade_contest(
                own, self._opponent, self._values, self._seat, mistakes, progress
            )
        else:
            report = grade_turn(player, mistakes, progress)
        player.confirm()
        if self.dense_reward:
            tables, states = self._engine.tables, self._values.states.tolist()
            start = float(np.mean([score_in(tables, state, tables.full) for state in states]))
            value, optimal_value = report.value + start, report.optimal_value + start
            report = replace(report, value=value, optimal_value=optimal_value)
        return self._arena.with_sources(replace(report, exploitability=gain), player)

    def exploitability(
        self,
        policy: PolicyLike | list[PolicyLike],
        *,
        deterministic: bool = True,
        statistics: Statistics = None,
    ) -> float:
        """What a perfect counter-strategy gains over the game's value, averaged over both seats.

        Args:
            policy: what is countered; or a list of two, one for each seat.
            deterministic: whether a model or loaded agent plays greedily.
            statistics: as for `as_policy`.

        Returns:
            The gain, which is 0 for perfect play.

        Raises:
            StbError: unless the game is `solvable` and for two.
        """
        self._require_solvable()
        self._require_two_players()
        listed = list(policy) if isinstance(policy, list | tuple) else [policy]
        if isinstance(policy, list | tuple) and len(listed) != 2:
            raise StbError(f"exploitability takes one policy or a list of two, not {len(listed)}")
        players = [self._arena.checked(one, deterministic, statistics) for one in listed]
        return self._exploit([outcome_probabilities(player, self._progress) for player in players])

    def _require_two_players(self) -> None:
        if self.game.players == 1:
            raise StbError(f"exploitability needs a game for two, not {self.game.id}; use evaluate")

    def _exploit(self, chances: list[OutcomeProbabilities]) -> float:
        seats = [RANDOM_SEAT] if len(chances) == 1 else [1, 0]
        gains = [
            best_response(own, seat, self._progress).start_value(seat)
            for own, seat in zip(chances, seats, strict=True)
        ]
        # The game's values in the two seats cancel.
        return shortfall(self._engine, sum(gains) / len(gains), 0.0)

    def head_to_head(
        self,
        policy: PolicyLike,
        *,
        deterministic: bool = True,
        episodes: int | None = None,
        seed: int = 0,
        statistics: Statistics = None,
    ) -> HeadToHead:
        """Puts a policy in each seat in turn, with the opponents in the others.

        Args:
            policy: whose return is measured.
            deterministic: whether models and loaded agents play greedily, on both sides.
            episodes: simulate this many games, shared evenly among the seats. Where the game is
                not `solvable`, 20,000 by default.
            seed: for those games.
            statistics: the policy's, as for `as_policy`.

        Returns:
            The policy's expected return.

        Raises:
            StbError: in a game for one player.
        """
        if self.game.players == 1:
            raise StbError(f"{self.game.id} is a game for one player, so it has no head-to-head")
        check_int("seed", seed, 0)
        player = self._arena.checked(policy, deterministic, statistics)
        progress = self._progress
        opponents = seat_opponents(self.opponents, self._engine, deterministic)
        others = [
            CheckedPolicy(one, self._engine, self._arena.illegal, "the opponent")
            for one in opponents.policies
        ]
        if episodes is not None or not self.solvable:
            sampling = _sampling(HEAD_TO_HEAD_EPISODES if episodes is None else episodes, seed)
            # The fixed policies need no checks, and so can play in compiled code.
            asked: list[Policy] = [
                o.policy if isinstance(o.policy, NamedPolicy) else o.ask for o in others
            ]
            seated = Opponents(opponents.given, asked, self._engine)
            settings = Settings(self._engine, opponents=seated)
            return played(
                [player, *others], lambda: simulate_seats(player, settings, *sampling, progress)
            )
        both = [outcome_probabilities(one, progress) for one in (player, others[0])]
        by_seat = [follow_play(both[0].graph, both, first_turns(s), progress)[1] for s in (0, 1)]
        player.confirm()
        others[0].confirm()
        return HeadToHead(sum(by_seat) / 2, tuple(by_seat), exact=True, game=str(self.game))

    def overestimation(self, agent: PolicyLike, *, statistics: Statistics = None) -> Overestimation:
        """The exact over-estimation of a value-based agent.

        Args:
            agent: a loaded agent or an SB3 model with Q-values, or a function
                `(observations, masks) -> Q-values[N, A]` in units of the undiscounted return.
            statistics: as for `as_policy`.

        Returns:
            Means over the decisions that its greedy play meets.

        Raises:
            PolicyError: if the agent has no Q-values.
            StbError: if the game is not `solvable`.
        """
        self._require_solvable()
        agent = resolve(agent)
        is_model = is_sb3_model(agent) or hasattr(agent, "policy_for") or isinstance(agent, str)
        source = agent if is_model else getattr(agent, "q_values", agent)
        adapted: Any = adapt(source, self.game, self._arena.setup, True, statistics)
        if is_model and not hasattr(adapted, "q_values"):
            raise PolicyError(
                f"over-estimation needs an agent with Q-values, and {agent!r} has none"
            )
        greedy = GreedyOnEstimates(adapted.q_values if is_model else adapted, is_model)
        player = CheckedPolicy(greedy, self._engine)
        visits = np.full(self._values.turn_count, 1 / self._values.turn_count)
        if not self.game.one_turn:
            own = outcome_probabilities(player, self._progress)
            both = [own, self._opponent] if self._opponent else [own]
            visits = follow_play(own.graph, both, first_turns(self._seat), self._progress)[0][0]
        dense = bool(learnt_dense_rewards(adapted))
        found = measure_overestimation(greedy, dense, player, self._values, visits, self._progress)
        player.confirm()
        return found

    def returns(
        self, policy: PolicyLike, episodes: int, seed: int = 0, *, deterministic: bool = True
    ) -> Array:
        """Plays episodes. This works in every game, solvable or not.

        Args:
            policy: who plays.
            episodes: how many.
            seed: fixes the dice.
            deterministic: whether a model or loaded agent plays greedily.

        Returns:
            Each episode's return, `[episodes]`.
        """
        player = self._arena.checked(policy, deterministic)
        how = self._arena.settings, *_sampling(episodes, seed), self._progress
        return played([player], lambda: sample_returns(player, *how))

    def _require_solvable(self) -> None:
        self._arena.check_players()
        check_gradable(self._engine)

    @cached_property
    def _opponent(self) -> OutcomeProbabilities | None:
        if self._arena.settings.opponents is None:
            return None
        opponent = CheckedPolicy(
            self._arena.settings.opponents.policies[0], self._engine, who="the opponent"
        )
        return outcome_probabilities(opponent, self._progress)

    @cached_property
    def _values(self) -> Values:
        """What losses are measured against. Against perfect play, these are the game's own."""
        check_solvable(self._engine)
        if self.game.players != 2 or not self._opponent or perfect_for(self._opponent.player):
            return perfect_values(self._engine, self._progress)
        return best_response(self._opponent, RANDOM_SEAT, self._progress)


def _sampling(episodes: object, seed: object) -> tuple[int, int]:
    return check_int("episodes", episodes, 2, MAX_EPISODES), check_int("seed", seed, 0)
