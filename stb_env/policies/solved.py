"""The fixed policies that rest on the solver. Each solves its game when first asked."""

from __future__ import annotations

from collections.abc import Callable
from functools import cached_property

import numpy as np

from stb_env.errors import PolicyError, StbError
from stb_env.game.contest import FOLD, RAISE, SEE
from stb_env.game.engine import Engine, engine_for
from stb_env.game.games import Game, as_game
from stb_env.game.tables import PASS
from stb_env.policies.fixed import NamedPolicy
from stb_env.solver.graph_values import GraphValues
from stb_env.solver.limits import check_solvable
from stb_env.solver.mistakes import first_best
from stb_env.solver.perfect import perfect_values
from stb_env.solver.values import Values
from stb_env.utils.types import Array, Policy


class _SolvedPolicy(NamedPolicy):
    """Plays its turns perfectly for `basis`, a game that can be solved."""

    def __init__(self, game: Game, basis: Game) -> None:
        super().__init__(game)
        self._basis = engine_for(basis)
        check_solvable(self._basis)

    def __reduce__(self) -> tuple[object, ...]:
        return type(self), (self.game,)

    def policy_for(self, game: Game, deterministic: bool) -> Policy:
        super().policy_for(game, deterministic)
        if engine_for(game).scales != self.engine.scales:
            raise PolicyError(f"the {self.name} policy is for {self.game}, and cannot read {game}")
        return self

    @cached_property
    def solved(self) -> Values:
        return perfect_values(self._basis, progress=True)

    def __call__(self, observations: Array, masks: Array) -> Array:
        if np.ndim(observations) == 1:
            return np.asarray(self(observations[None], np.asarray(masks)[None])[0])
        actions = np.full(len(masks), PASS)
        (live,) = np.nonzero(np.asarray(masks)[:, PASS] == 0)
        if len(live):
            actions[live] = self._decide(np.asarray(observations)[live], np.asarray(masks)[live])
        return actions

    def _decide(self, observations: Array, masks: Array) -> Array:
        boxes, rolls, choosing, standings = self.engine.decode(observations)
        actions = np.empty(len(boxes), np.int64)
        rows = (rolls > 0) | choosing
        if not rows.all():
            first_bet = self.engine.tables.first_bet
            may_raise = masks[~rows, first_bet + RAISE] > 0
            actions[~rows] = first_bet + self._bets(standings[~rows], may_raise)
        nodes = self.solved.locate(self._basis_standings(standings[rows]))
        q_values = self.solved.action_values(nodes, boxes[rows], rolls[rows], choosing[rows])
        actions[rows] = first_best(self._basis, q_values)
        return actions

    def _basis_standings(self, standings: Array) -> Array:
        return standings

    def _bets(self, standings: Array, may_raise: Array) -> Array:
        return np.full(len(standings), SEE)


class OptimalPolicy(_SolvedPolicy):
    name = "optimal"

    def __init__(self, game: Game, values: Values | None = None) -> None:
        super().__init__(game, game)
        if values:
            self.solved = values

    def _decide(self, observations: Array, masks: Array) -> Array:
        return first_best(self.engine, self.solved.q_values(observations))

    def make_moves_in(self, engine: Engine, states: Array, rows: Array) -> bool:
        """As an opponent in a batch, moves without being shown observations, if it can."""
        is_plain = type(self) is OptimalPolicy and engine.game == self.game
        return is_plain and self.solved.make_moves(states, rows)


class BestReply(OptimalPolicy):
    """Perfect play against one opponent. Its values cannot be made again from the game alone."""

    name = "best response"

    def __reduce__(self) -> tuple[object, ...]:
        return BestReply, (self.game, self.solved)


class LowestScorePolicy(_SolvedPolicy):
    name = "lowest-score"

    def __init__(self, game: Game) -> None:
        super().__init__(game, game if game.levels else Game(game.rules, objective="score"))


class DuelPolicy(_SolvedPolicy):
    name = "duel"

    def __init__(self, game: Game) -> None:
        if game.contest is None or game.players == 1:
            raise StbError(f"the duel policy needs a rival, and {game.id} has one player")
        level_stakes = {"stack": 1, "ante": 1, "raise_size": 1} if game.contest.stack else {}
        super().__init__(game, as_game(game, {"players": 2, **level_stakes}))

    def _basis_standings(self, standings: Array) -> Array:
        contest = self.game.contest
        assert contest is not None
        players = contest.players
        if contest.rounds:
            return self._rounds_standings(standings, players)
        pair = np.stack([standings[:, 0], standings[:, 1:players].min(axis=1)], axis=1)
        return _level_stakes(pair) if contest.stack else pair

    def _bets(self, standings: Array, may_raise: Array) -> Array:
        """Raises with more than an even share of the win, and folds against the pot's odds."""
        contest, values = self.game.contest, self.solved
        assert contest is not None and isinstance(values, GraphValues)
        players = contest.players
        totals, stakes = standings[:, :players], standings[:, players : 2 * players]
        seat = standings[:, 2 * players]
        still_in = totals < contest.limit
        odds_against = np.zeros(len(totals))
        for place in range(1, players):
            # In the next round the earlier seat plays first.
            first = seat + place < players
            pair = np.where(first[:, None], totals[:, [0, place]], totals[:, [place, 0]])
            value = values.acting[values.locate(_level_stakes(pair))] * np.where(first, 1, -1)
            odds_against += still_in[:, place] * (1 - value) / (1 + value + 1e-12)
        share, top = 1 / (1 + odds_against), stakes.max(axis=1)
        pot = np.where(still_in, top[:, None], stakes).sum(axis=1)
        bets = np.where(may_raise & (share * still_in.sum(axis=1) > 1), RAISE, SEE)
        return np.where(share * pot < top - stakes[:, 0], FOLD, bets)

    def _rounds_standings(self, standings: Array, players: int) -> Array:
        leads, turns_left = standings[:, : players - 1], standings[:, -1]
        own_turns = -(-turns_left // players)
        has_played = np.arange(1, players) > (turns_left[:, None] - 1) % players
        # A rival who has yet to play this round will add a turn's score before totals compare.
        typical_score = -perfect_values(engine_for(Game(self.game.rules))).box_value(
            0, self.engine.tables.full
        )
        rival = (leads + typical_score * ~has_played).argmin(axis=1)
        rows = np.arange(len(leads))
        return np.stack([leads[rows, rival], 2 * own_turns - has_played[rows, rival]], axis=1)


def _level_stakes(totals: Array) -> Array:
    """Standings of the two-player gambling game: stakes of 1, seat 0, no bet due, no raises."""
    return np.hstack([totals, np.tile((1, 1, 0, 0, 0), (len(totals), 1))])


BY_NAME: dict[str, Callable[[Game], NamedPolicy]] = {
    policy.name: policy for policy in (OptimalPolicy, LowestScorePolicy, DuelPolicy)
}
