"""The exact grade: of one turn, and of a longer game against a fixed opponent."""

from __future__ import annotations

import numpy as np

from stb_env.errors import StbError
from stb_env.evaluation.checked_policy import CheckedPolicy
from stb_env.evaluation.outcomes import (
    OutcomeProbabilities,
    every_outcome,
    follow_play,
    perfect_for,
    reach,
)
from stb_env.evaluation.policy_pass import PolicyPass
from stb_env.evaluation.report import MistakeList, Report
from stb_env.game.engine import Engine
from stb_env.game.state import BETTING, GAME_OVER, PHASE, SEAT, TOTALS
from stb_env.game.tables import PASS
from stb_env.game.turn import TOTAL_MASK, can_be_void, dice_for, has_move, score_in
from stb_env.solver.forward_kernels import MistakeHeap
from stb_env.solver.forward_pass import ForwardPass
from stb_env.solver.graph import graph_for
from stb_env.solver.graph_values import GraphValues, first_turns
from stb_env.solver.methods import perfect_values
from stb_env.solver.mistakes import ROUNDING, new_heap, note_choices
from stb_env.solver.scores import possible_scores
from stb_env.solver.values import Values
from stb_env.utils.progress import ProgressBar
from stb_env.utils.types import Array

SMALL_GAME = 2**15  # boxes x turns; a small game lists every mistake
MISTAKES_OF_BIG_GAMES = 1_000


def _heap_for(values: Values, player: CheckedPolicy) -> MistakeHeap:
    engine = values.engine
    positions = engine.game.boxes * values.turn_count
    all_rolls = len(values.solver.grid.rolls)
    if positions > SMALL_GAME:
        return new_heap(engine, MISTAKES_OF_BIG_GAMES, all_rolls)
    rolls = all_rolls if engine.tables.reads_faces or player.forfeits else 1
    bets = len(values.states) * engine.tables.actions
    return new_heap(
        engine, min(500_000, positions * engine.tables.actions * rolls + bets), all_rolls
    )


def shortfall(engine: Engine, best: float, value: float) -> float:
    """How far `value` lies below the best. Only rounding may put it above."""
    if value - best > ROUNDING * max(1.0, abs(best)):
        raise StbError(
            f"a policy is worth {value!r} in {engine.game}, more than perfect play's {best!r}: "
            "the solver is wrong about this game; please report it"
        )
    return max(0.0, best - value)


def build_report(
    engine: Engine, value: float, optimal: float, by_score: Array, **fields: object
) -> Report:
    """`by_score` counts an episode's turns that end with each of `possible_scores`."""
    turns = by_score.sum() or 1.0
    scores = possible_scores(engine)[by_score > 0].tolist()
    is_solitaire = engine.contest is not None and engine.contest.players == 1
    known = {
        "game": engine.game,
        "value": value,
        "optimal_value": optimal,
        "regret": shortfall(engine, optimal, value),
        "shut_probability": float(by_score[0] / (1.0 if is_solitaire else turns)),
        "score_distribution": dict(
            zip(scores, (by_score[by_score > 0] / turns).tolist(), strict=True)
        ),
    }
    return Report(**known | fields)  # type: ignore[arg-type]


def grade_turn(player: CheckedPolicy, mistakes: bool, progress: bool) -> Report:
    """The mean over the game's levels; a game without levels is a single one."""
    engine, full = player.engine, player.engine.tables.full
    values, scores = perfect_values(engine, progress), possible_scores(engine)
    count, perfect = values.turn_count, perfect_for(player) is not None
    heap = _heap_for(values, player) if mistakes else None
    (got, best), by_score, illegal = np.empty((2, count)), np.zeros(len(scores)), 0.0
    with ProgressBar("evaluating", count, progress and count > 1) as bar:
        for nodes in values.in_batches(np.arange(count)):
            turns = values.solved_turns(nodes)
            walk = (
                ForwardPass(values.solver, turns)
                if perfect
                else PolicyPass(values.solver, player, turns)
            )
            outcomes = walk.outcomes(None if perfect else heap, 1 / count, progress and count == 1)
            got[nodes] = (outcomes * values.outcome_values(nodes)).sum(axis=1)
            best[nodes] = turns.values[values.solver.offsets(nodes - nodes[0], full)]
            by_score += outcomes[:, :-1].sum(axis=0) / count
            full_scores = [score_in(engine.tables, state, full) for state in turns.states.tolist()]
            np.add.at(by_score, scores.searchsorted(full_scores), outcomes[:, -1] / count)
            illegal += (
                outcomes[:, -1].sum() + _refused_opening_pass(player, values, nodes)
            ) / count
            bar.advance(len(nodes))
    levels = engine.game.levels.graded if engine.game.levels else ()
    return build_report(
        engine,
        float(got.mean()),
        float(best.mean()),
        by_score,
        illegal_probability=float(illegal),
        level_regrets={
            k: shortfall(engine, best.item(at), got.item(at)) for at, k in enumerate(levels)
        },
        _list_mistakes=MistakeList(engine, heap, values.states) if heap else list,
        regret_by=split_regret(values, heap) if heap else {},
    )


def _refused_opening_pass(player: CheckedPolicy, values: Values, nodes: Array) -> float:
    """The probability that the first roll leaves only the pass, and the policy does not take it.

    That forfeit scores the full box, as the pass would, so it costs nothing. The probabilities of
    `nodes` are added up.
    """
    t, g = player.engine.tables, values.solver.grid
    dice = dice_for(t, t.full)
    if dice == 0:
        return 0.0
    chances = dict(
        zip(g.rolls.tolist(), g.chance_all if dice == t.dice else g.chance_one, strict=True)
    )
    if can_be_void(t, t.full):
        chances = {0: g.void} | {roll: p * (1 - g.void) for roll, p in chances.items()}
    stuck = [roll for roll, p in chances.items() if p and not has_move(t, t.full, roll)]
    if not stuck:
        return 0.0
    turns, rolls = np.repeat(nodes, len(stuck)), np.tile(stuck, len(nodes))
    answer = player.ask_at(values.states, turns, np.full(len(rolls), t.full), rolls, GAME_OVER)
    return float(np.dot([chances[roll] for roll in rolls], 1 - player.chances(answer)[:, PASS]))


def outcome_probabilities(player: CheckedPolicy, progress: bool) -> OutcomeProbabilities:
    return OutcomeProbabilities(
        graph_for(player.engine), player, perfect_values(player.engine, progress)
    )


def best_response(opponent: OutcomeProbabilities, seat: int, progress: bool) -> GraphValues:
    """The values of perfect play from `seat`; RANDOM_SEAT serves for both."""
    graph = opponent.graph
    met = reach(graph, [every_outcome(graph), opponent], first_turns(seat), progress)
    opponent.player.confirm()
    return GraphValues(graph, opponent.as_far_as_known, progress, met[0])


def grade_contest(
    own: OutcomeProbabilities,
    opponent: OutcomeProbabilities | None,
    values: Values,
    seat: int,
    mistakes: bool,
    progress: bool,
) -> Report:
    graph, engine = own.graph, own.graph.engine
    assert isinstance(values, GraphValues)
    players = [own] if opponent is None else [own, opponent]
    (visits, _), value = follow_play(graph, players, first_turns(seat), progress)
    (turns,) = np.nonzero(visits[: graph.turns])
    bets = np.flatnonzero(visits[graph.turns :]) + graph.turns
    outcomes = visits[turns] @ own(turns)
    heap = _heap_for(values, own.player) if mistakes else None
    costs = _find_mistakes(own, values, heap, visits, turns, bets, progress) if heap else None
    return build_report(
        engine,
        value,
        values.start_value(seat),
        np.append(outcomes[:-2], outcomes[-2:].sum()),  # a forfeit scores the full box
        illegal_probability=float(outcomes[-1] + visits[bets] @ own(bets)[:, -1]),
        _list_mistakes=MistakeList(engine, heap, graph.states) if heap else list,
        regret_by=split_regret(values, heap, costs) if heap else {},
    )


def _find_mistakes(
    own: OutcomeProbabilities,
    values: GraphValues,
    heap: MistakeHeap,
    visits: Array,
    turns: Array,
    bets: Array,
    progress: bool,
) -> Array:
    """Fills the heap, and returns the cost of the mistakes at each node of the graph."""
    engine = values.engine
    by_node = np.zeros(len(visits))
    for first in range(0, len(bets), own.player.batch_rows):
        nodes = bets[first : first + own.player.batch_rows]
        boxes = np.full(len(nodes), engine.tables.full)
        q_values = values.action_values(nodes, boxes, 0 * boxes, boxes < 0)
        taken = visits[nodes, None] * own.bet_chances(nodes)
        forfeits = values.forfeit_values(nodes)
        by_node[nodes] = note_choices(engine, heap, nodes, boxes, taken, q_values, forfeits)

    got = (own(turns) * values.outcome_values(turns)).sum(axis=1)
    costs = visits[turns] * (values.acting[turns] - got)
    order = np.argsort(-costs)[: np.count_nonzero(costs > 1e-14 * visits[turns])]
    with ProgressBar("listing mistakes", max(len(order), 1), progress) as bar:
        for first in range(0, len(order), values.turns_at_once):
            nodes = turns[order[first : first + values.turns_at_once]]
            walk = PolicyPass(values.solver, own.player, values.solved_turns(nodes))
            walk.outcomes(heap, visits[nodes])
            bar.advance(len(nodes))
    by_node[turns[order]] = costs[order]
    return by_node


Parts = dict[str | int | tuple[int, ...], float]


def split_regret(
    values: Values, heap: MistakeHeap, by_node: Array | None = None
) -> dict[str, Parts]:
    """Splits a policy's regret by the kind of situation, for `Report.regret_by`.

    The regret is the sum over all decisions of expected visits times the action's loss (the
    performance difference lemma), so it can be grouped in any way. `by_node` is the cost at each
    turn and bet of a game of several turns.
    """
    engine = values.engine
    by_roll = heap.by_roll
    decisions: Parts = {"move": float(by_roll[:, :-1].sum())}
    bets = 0.0 if by_node is None else float(by_node[values.states[:, PHASE] == BETTING].sum())
    if engine.tables.low_dice == 0:
        decisions["dice"] = max(float(by_roll[:, -1].sum()) - bets, 0.0)
    if engine.game.contest and engine.game.contest.stack:
        decisions["bet"] = bets
    parts = {
        "decision": decisions,
        "open_tiles": _summed(np.arange(len(by_roll)), by_roll.sum(axis=1)),
        "roll": _summed(np.r_[values.solver.grid.rolls & TOTAL_MASK, 0], by_roll.sum(axis=0)),
    }
    if by_node is not None:
        states = values.states
        seats = (states[:, SEAT, None] + np.arange(engine.game.players)) % engine.game.players
        parts["totals"] = _summed(np.take_along_axis(states, TOTALS + seats, axis=1), by_node)
    return parts


def _summed(keys: Array, costs: Array) -> Parts:
    """Adds up the costs with equal keys, which are numbers or rows. Zeros are left out."""
    distinct, index = np.unique(keys[costs > 0], axis=0, return_inverse=True)
    sums = np.bincount(index.ravel(), costs[costs > 0]).tolist()
    names = map(tuple, distinct.tolist()) if keys.ndim > 1 else distinct.tolist()
    return dict(zip(names, sums, strict=True))
