"""Perfect play as a policy. It solves its game when first asked."""

from __future__ import annotations

from functools import cached_property

import numpy as np

from stb_env.errors import PolicyError
from stb_env.game.contest import RAISE, SEE
from stb_env.game.engine import engine_for
from stb_env.game.games import Game
from stb_env.game.named_policy import NamedPolicy, Strategy
from stb_env.game.tables import PASS
from stb_env.solver.limits import check_solvable
from stb_env.solver.methods import perfect_values
from stb_env.solver.mistakes import first_best
from stb_env.solver.play_kernels import Lookup
from stb_env.solver.values import Values
from stb_env.utils.types import Array, Policy


class SolvedPolicy(NamedPolicy):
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

    def strategy(self) -> Strategy | None:
        lookup = self.solved.lookup
        return lookup and Strategy(lookup=self._completed(lookup), grid=self.solved.solver.grid)

    def _completed(self, lookup: Lookup) -> Lookup:
        """Adds how the policy reduces its game to the basis."""
        return lookup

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


class OptimalPolicy(SolvedPolicy):
    name = "optimal"

    def __init__(self, game: Game, values: Values | None = None) -> None:
        super().__init__(game, game)
        if values:
            self.solved = values

    def _decide(self, observations: Array, masks: Array) -> Array:
        return first_best(self.engine, self.solved.q_values(observations))


class BestReply(OptimalPolicy):
    """Perfect play against one opponent. Its values cannot be made again from the game alone."""

    name = "best response"

    def __reduce__(self) -> tuple[object, ...]:
        return BestReply, (self.game, self.solved)

    def strategy(self) -> None:
        return None  # `q_values` must refuse the positions that have no value
