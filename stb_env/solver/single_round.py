"""One round of Rounds for three or more players, by backward induction over the seats.

All that matters to a player is the seat, the lowest score so far and how many share it.
"""

from __future__ import annotations

import numpy as np

from stb_env.errors import StbError
from stb_env.game.contest import zero_sum
from stb_env.game.engine import Engine
from stb_env.solver.forward_pass import ForwardPass
from stb_env.solver.graph import radix_of
from stb_env.solver.play_kernels import SINGLE_ROUND, single_round_standing
from stb_env.solver.scores import possible_scores
from stb_env.solver.values import ContestValues
from stb_env.utils.progress import ProgressBar
from stb_env.utils.types import Array


class SingleRoundValues(ContestValues):
    reduction = SINGLE_ROUND

    def __init__(self, engine: Engine, progress: bool = False) -> None:
        assert engine.contest is not None
        self._contest, self._scores = engine.contest, possible_scores(engine)
        players, no_score = engine.contest.players, len(self._scores)
        self._shape = players, no_score + 1, players
        count = int(np.prod(self._shape))
        super().__init__(engine, np.zeros((count, 0), np.int64), count)
        self.start = int(np.ravel_multi_index((0, no_score, 0), self._shape))

        # The share of the win of each player who holds the lowest score, before a seat plays.
        self._holder = np.zeros((players + 1, no_score + 1, players + 2))
        self._holder[players, :, 1:] = 1 / np.arange(1, players + 2)
        if engine.contest.shut_wins:
            self._holder[:, 0, 1] = 1.0
        with ProgressBar("solving", players, progress) as bar:
            for seat in range(players - 1, 0, -1):
                self._solve_seat(seat)
                bar.advance()

    def locate(self, standings: Array) -> Array:
        others = self._contest.players - 1
        seat, lowest, holders, odd = single_round_standing(self._contest, standings.T)
        over = (seat > others) | ~standings[:, others:-1].any(axis=1)
        over |= lowest < 0  # only the acting player's own finished turn makes a lead negative
        rank = self._scores.searchsorted(lowest)
        odd |= (holders > 0) & ~np.isin(lowest, self._scores)
        if (odd & ~over).any():
            raise StbError("in a single round, totals are the scores of the earlier seats, then 0")
        nodes = np.ravel_multi_index((seat, rank, holders), self._shape, mode="clip")
        return np.where(over, -1, nodes)

    def keys(self) -> tuple[list[int], Array]:
        players = self._contest.players
        seat, rank, holders = np.unravel_index(np.arange(self.turn_count), self._shape)
        spans = [players, players, int(self._scores[-1]) + 1]
        lowest = np.append(self._scores, 0)[rank]
        keys = np.column_stack([seat, holders, lowest]) @ radix_of(spans)  # as in `find_node`
        arises = (holders == 0) == (rank == len(self._scores))
        return spans, np.where(arises, keys, players)  # no one holds a score before seat 0 plays

    def outcome_values(self, nodes: Array) -> Array:
        seat, lowest, holders = (axis[:, None] for axis in np.unravel_index(nodes, self._shape))
        score = np.arange(len(self._scores) + 1)
        share = self._holder[seat + 1, score, np.where(score == lowest, holders + 1, 1)]
        share[(score > lowest) | (score == len(self._scores))] = 0.0
        return np.asarray(zero_sum(self._contest, share))  # type: ignore[arg-type]

    def _solve_seat(self, seat: int) -> None:
        first = int(self._contest.shut_wins)
        cells = np.mgrid[first : len(self._scores), 1 : seat + 1].reshape(2, -1)
        for start in range(0, cells.shape[1], self.turns_at_once):
            lowest, holders = cells[:, start : start + self.turns_at_once]
            nodes = np.ravel_multi_index((seat, lowest, holders), self._shape)
            chances = ForwardPass(self.solver, self.solved_turns(nodes)).outcomes()
            worse = (chances * (np.arange(chances.shape[1]) > lowest[:, None])).sum(axis=1)
            equal = chances[np.arange(len(nodes)), lowest]
            later = self._holder[seat + 1]
            self._holder[seat, lowest, holders] = (
                worse * later[lowest, holders] + equal * later[lowest, holders + 1]
            )
