"""The fixed policies that rest on the solver. Each solves its game when first asked."""

from __future__ import annotations

from collections.abc import Callable
from functools import cached_property

import numpy as np

from stb_env.errors import StbError
from stb_env.game.engine import engine_for
from stb_env.game.games import Game, as_game
from stb_env.game.named_policy import NamedPolicy
from stb_env.solver.graph_values import GraphValues
from stb_env.solver.methods import perfect_values
from stb_env.solver.optimal_policy import OptimalPolicy, SolvedPolicy
from stb_env.solver.play_kernels import DUEL, Lookup, duel_bet, duel_standing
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
        self._contest = game.contest
        changes = {"players": 2}
        if game.contest.stack:
            changes |= {"stack": 1, "ante": 1, "raise_size": 1, "max_raises": 0}
        super().__init__(game, as_game(game, changes))

    @cached_property
    def _typical_score(self) -> float:
        if not self._contest.rounds:
            return 0.0
        return -perfect_values(engine_for(Game(self.game.rules))).start_value(0)

    @cached_property
    def _first_values(self) -> Array:
        values, totals = self.solved, self._contest.limit + 1
        assert isinstance(values, GraphValues)
        pairs = np.indices((totals, totals)).reshape(2, -1).T
        return np.reshape(values.acting[values.locate(_level_stakes(pairs))], (totals, totals))

    def _basis_standings(self, standings: Array) -> Array:
        pairs = np.column_stack(duel_standing(self._contest, standings.T, self._typical_score))
        return _level_stakes(pairs) if self._contest.stack else pairs

    def _bets(self, standings: Array, may_raise: Array) -> Array:
        return np.asarray(duel_bet(self._contest, standings.T, may_raise, self._first_values))

    def _completed(self, lookup: Lookup) -> Lookup:
        if self._contest.stack:  # the stakes add a constant to every key
            (of_stakes,) = _level_stakes(np.zeros((1, 2), np.int64)) @ lookup.radix
            lookup = lookup._replace(
                nodes=lookup.nodes[of_stakes:], first_values=self._first_values
            )
        return lookup._replace(
            reduction=DUEL, radix=lookup.radix[:2], typical_score=self._typical_score
        )


def _level_stakes(totals: Array) -> Array:
    """Standings of the two-player gambling game: stakes of 1, seat 0, no bet due, no raises."""
    return np.hstack([totals, np.tile((1, 1, 0, 0, 0), (len(totals), 1))])


BY_NAME: dict[str, Callable[[Game], NamedPolicy]] = {
    policy.name: policy for policy in (OptimalPolicy, LowestScorePolicy, DuelPolicy)
}
