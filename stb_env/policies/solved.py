"""The fixed policies that rest on the solver. Each solves its game when first asked."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from stb_env.errors import StbError
from stb_env.game.contest import FOLD, RAISE, SEE
from stb_env.game.engine import engine_for
from stb_env.game.games import Game, as_game
from stb_env.game.named_policy import NamedPolicy
from stb_env.solver.graph_values import GraphValues
from stb_env.solver.optimal_policy import OptimalPolicy, SolvedPolicy
from stb_env.solver.perfect import perfect_values
from stb_env.utils.types import Array


class LowestScorePolicy(SolvedPolicy):
    name = "lowest-score"

    def __init__(self, game: Game) -> None:
        super().__init__(game, game if game.levels else Game(game.rules, objective="score"))


class DuelPolicy(SolvedPolicy):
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
