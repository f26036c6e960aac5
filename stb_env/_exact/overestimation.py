"""How far a value-based agent's estimates lie above the truth."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from stb_env._adapters import is_sb3_model
from stb_env._exact.examination import Examination, game_for, opponent_habits, require_two_at_most
from stb_env._exact.forward import follow_play
from stb_env._exact.grading import best_reply, first_turns, habits_of
from stb_env._exact.player import Player
from stb_env._exact.solution import perfect_values
from stb_env._exact.values import Values
from stb_env._exact.walk import Onlooker, Walk
from stb_env._exact.walk_kernels import Turns
from stb_env._game.state import BETTING
from stb_env._types import Array
from stb_env.errors import PolicyError


@dataclass(frozen=True)
class Overestimation:
    """Means over the decisions that the agent's greedy play meets, weighted by their visits."""

    mean: float
    """Of the agent's highest legal Q-value less the exact value of perfect play from there."""
    mean_absolute: float
    decisions: float
    """The expected number of decisions in an episode."""


def overestimation(
    agent: Any, game: Any = None, *, progress: bool = True, **keywords: Any
) -> Overestimation:
    """The exact over-estimation of a value-based agent.

    `agent` is a loaded DQN or Q-learning agent, an SB3 DQN model, or a function
    `(observations, masks) -> Q-values[N, A]` in units of the plain, undiscounted return.
    """
    game = game_for(agent, game)
    require_two_at_most(game, keywords)
    q_function = _q_function(agent)

    def estimates(observations: Any, masks: Array) -> Array:
        answer = q_function(observations, masks)
        q_values = np.asarray(answer.detach().cpu() if hasattr(answer, "detach") else answer)
        if q_values.shape != masks.shape or not np.isfinite(q_values[masks]).all():
            raise PolicyError(f"Q-values must have shape {masks.shape} and be finite where legal")
        return np.where(masks, q_values, -np.inf)

    exam = Examination.prepare(lambda o, m: estimates(o, m).argmax(axis=1), game, keywords)
    engine, player = exam.settings.engine, exam.player
    if hasattr(agent, "policy_for"):
        agent.policy_for(engine.game, True)
    values = perfect_values(engine, progress)
    visits = np.ones(1)
    if engine.contest:
        own, other = habits_of(player, progress), opponent_habits(exam.settings, progress)
        values = best_reply(engine, other, progress)
        players = [own] if other is None else [own, other]
        visits = follow_play(own.graph, players, first_turns(exam.settings.seat), progress)[0][0]

    sums = np.zeros(3)

    def tally(
        states: Array, turns: Array, boxes: Array, rolls: Array, phase: int, reach: Array
    ) -> None:
        for part, observations, masks in player.views(states, turns, boxes, rolls, phase):
            believed = estimates(player.as_shown(observations, masks), masks).max(axis=1)
            excess = believed - values.q_values(observations).max(axis=1)
            weight = reach[part]
            sums[:] += weight @ excess, weight @ np.abs(excess), weight.sum()

    _visit_decisions(player, values, visits, tally, progress)
    signed, absolute, decisions = sums.tolist()
    return Overestimation(signed / (decisions or 1.0), absolute / (decisions or 1.0), decisions)


def _visit_decisions(
    player: Player, values: Values, visits: Array, tally: Onlooker, progress: bool
) -> None:
    (turns,) = np.nonzero(visits[: values.turn_count])
    for first in range(0, len(turns), values.turns_at_once):
        nodes = turns[first : first + values.turns_at_once]
        walk = Walk(values.solver, player, Turns(values.states[nodes], nodes))
        walk.outcomes(visits=visits[nodes], progress=progress, onlooker=tally)
    bets = np.flatnonzero(visits[values.turn_count :]) + values.turn_count
    boxes = np.full(len(bets), player.engine.tables.full)
    tally(values.states, bets, boxes, 0 * boxes, BETTING, visits[bets])


def _q_function(agent: Any) -> Callable[[Any, Array], Any]:
    if hasattr(agent, "q_values"):
        method: Callable[[Any, Array], Any] = agent.q_values
        return method
    if hasattr(agent, "q_net") and is_sb3_model(agent):
        return lambda observations, _: agent.q_net(agent.policy.obs_to_tensor(observations)[0])
    if callable(agent) and not hasattr(agent, "policy_for"):
        function: Callable[[Any, Array], Any] = agent
        return function
    raise PolicyError(f"over-estimation needs an agent with Q-values, and {agent!r} has none")
