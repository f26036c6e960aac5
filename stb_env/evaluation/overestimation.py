"""How far a value-based agent's estimates lie above the truth."""

from __future__ import annotations

from typing import Any

import numpy as np

from stb_env.errors import PolicyError
from stb_env.evaluation.checked_policy import CheckedPolicy
from stb_env.evaluation.policy_pass import PolicyPass
from stb_env.evaluation.results import Overestimation
from stb_env.game.state import BETTING
from stb_env.game.turn import score_in
from stb_env.solver.forward_kernels import TurnBatch
from stb_env.solver.values import Values
from stb_env.utils.policy_output import to_array
from stb_env.utils.types import Array, Policy


class GreedyOnEstimates:
    """Plays the legal action with the highest Q-value."""

    def __init__(self, q_function: Policy, is_library_model: bool) -> None:
        self._q_function, self.is_library_model = q_function, is_library_model

    def __call__(self, observations: Array, masks: Array) -> Array:
        return np.asarray(self.estimates(observations, masks).argmax(axis=1))

    def estimates(self, observations: Array, masks: Array) -> Array:
        q_values = to_array(self._q_function(observations.copy(), masks.copy()))
        if q_values.shape != masks.shape or not np.isfinite(q_values[masks]).all():
            raise PolicyError(f"Q-values must have shape {masks.shape} and be finite where legal")
        return np.where(masks, q_values, -np.inf)


def measure_overestimation(
    greedy: GreedyOnEstimates,
    dense: bool,
    player: CheckedPolicy,
    values: Values,
    visits: Array,
    progress: bool,
) -> Overestimation:
    """`visits` says how often `player`, which asks `greedy`, meets each standing."""
    sums = np.zeros(3)

    def tally(
        states: Array, turns: Array, boxes: Array, rolls: Array, phase: int, reach: Array
    ) -> None:
        for part, observations, masks in player.views(states, turns, boxes, rolls, phase):
            believed = greedy.estimates(observations, masks).max(axis=1)
            if dense:  # such a return counts from the score as it stands
                games: Any = states[turns[part]].T, boxes[part]
                believed = believed - score_in(player.engine.arrays, *games)
            excess = believed - values.q_values(observations).max(axis=1)
            weight = reach[part]
            sums[:] += weight @ excess, weight @ np.abs(excess), weight.sum()

    (turns,) = np.nonzero(visits[: values.turn_count])
    for nodes in values.in_batches(turns):
        walk = PolicyPass(values.solver, player, TurnBatch(values.states[nodes], nodes))
        walk.outcomes(visits=visits[nodes], progress=progress, visitor=tally)
    bets = np.flatnonzero(visits[values.turn_count :]) + values.turn_count
    boxes = np.full(len(bets), player.engine.tables.full)
    tally(values.states, bets, boxes, 0 * boxes, BETTING, visits[bets])
    signed, absolute, decisions = sums.tolist()
    return Overestimation(
        signed / (decisions or 1.0),
        absolute / (decisions or 1.0),
        decisions,
        str(player.engine.game),
    )
