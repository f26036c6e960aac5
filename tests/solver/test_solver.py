import pickle
from statistics import fmean

import gymnasium as gym
import numpy as np
import pytest

import reference
import stb_env
from helpers import GAMBLING, MATCH, ROUNDS, SOLITAIRE, assert_agrees, linear_policy, vector_returns
from reference import Turn, random_rules
from stb_env import Model, Rules, StbError, evaluate, exploitability, policies, solve
from stb_env.errors import TooLargeError
from stb_env.game import engine
from stb_env.solver import grid, methods
from stb_env.solver.values import Values

NINE = "ShutTheBox-v0"
SEEDS = range(40)


def close_to(value, scale=None):
    return pytest.approx(value, abs=1e-12 * max(1, abs(scale or value)))


def assert_equals_reference(rules):
    turn, solved = Turn(**rules), solve(**rules)
    values, scale = turn.values(), turn.payoff(turn.full)
    for box in turn.boxes:
        assert solved.value_of(open=box) == close_to(values[box], scale)
        if box and len(options := turn.dice_options(box)) == 2:
            expected = [turn.dice_value(box, n, values, turn.payoff) for n in options]
            ranked = dict(solved.rank_actions(open=box))
            assert [ranked["one die"], ranked["all dice"]] == close_to(expected, scale or 1)
    assert evaluate("random", **rules).value == close_to(
        turn.values(choose=fmean)[turn.full], scale
    )


@pytest.mark.parametrize("seed", SEEDS)
def test_solver_equals_plain_recursion(seed):
    assert_equals_reference(random_rules(seed))


@pytest.mark.slow
@pytest.mark.parametrize("seed", SEEDS[:20])
def test_the_layout_of_big_boxes_equals_plain_recursion(seed, monkeypatch):
    """Small boxes are made to split into rows and patterns, as big ones do."""
    monkeypatch.setattr(grid, "_MAX_ROWS", 4)
    monkeypatch.setattr(grid, "_MIN_ROWS", 2)
    monkeypatch.setattr(grid, "_MANY_PATTERNS", 8)
    monkeypatch.setattr(methods, "_solved", type(methods._solved)())
    grid.grid_for.cache_clear()
    try:
        assert_equals_reference(random_rules(seed))
        assert solve(**random_rules(seed))._values.solver.grid.patterns > 1
    finally:
        grid.grid_for.cache_clear()


@pytest.mark.parametrize("seed", SEEDS)
def test_simulation_equals_the_solver_and_nothing_beats_the_optimum(seed):
    rules = random_rules(seed)
    env, solved = gym.make(NINE, **rules), solve(**rules)
    assert_agrees(vector_returns(solved.policy, NINE, 3000, seed, **rules), solved.value)
    assert evaluate(solved.policy.__call__, env).value == close_to(solved.value)
    for policy in ("highest-first", "fewest-tiles", linear_policy(env, seed, stochastic=True)):
        assert evaluate(policy, env).value <= solved.value + 1e-12 * max(1, abs(solved.value))


@pytest.mark.parametrize("seed", SEEDS)
def test_a_forfeit_never_pays_better_than_play(seed):
    rules = random_rules(seed)
    envs = gym.make_vec(NINE, 200, autoreset_mode="Disabled", **rules)
    observations, info = envs.reset(seed=seed)
    q_values = solve(**rules).q_values(observations)
    assert (np.isfinite(q_values) == info["action_mask"]).all()
    _, rewards, terminated, _, _ = envs.step(info["action_mask"].argmin(axis=1))
    worst_legal = np.where(np.isfinite(q_values), q_values, np.inf).min(axis=1)
    assert terminated.all() and (rewards <= worst_legal + 1e-9 * np.abs(rewards)).all()


@pytest.mark.parametrize("chance", [0.9, 0.999])
def test_mostly_void_rolls_are_solved_to_the_end(chance):
    """Against a linear solve of the policy's own chain, in exact fractions of the visits."""
    rules = {"tiles": 6, "sides": 4, "out_of_box": chance}
    model, solved = Model(**rules), solve(**rules)
    nodes, edges = {model.start(): 0}, []
    while len(edges) < len(nodes):
        node = list(nodes)[len(edges)]
        following = model.chance_outcomes(node) if node.is_chance else []
        if model.actions(node):
            action = solved.policy(model.observation(node), model.mask(node))
            following = [(1.0, model.successor(node, action))]
        edges.append([(p, nodes.setdefault(to, len(nodes))) for p, to in following])
    chain = np.eye(len(nodes))
    for source, targets in enumerate(edges):
        for p, target in targets:
            chain[source, target] -= p
    exact = np.linalg.solve(chain, [model.returns(node)[0] for node in nodes])[0]
    assert solved.value == pytest.approx(exact, rel=1e-8)  # the chain is ill-conditioned
    assert evaluate("optimal", **rules).value == close_to(solved.value)


@pytest.mark.parametrize("seed", range(8))
def test_longer_games_equal_plain_recursion(seed):
    tiles, scoring = [[1, 2, 3], [1, 1, 4]][seed % 2], ["sum", "count"][seed // 4]
    rules = random_rules(seed, tiles=tiles, sides=3, scoring=scoring, objective=...)
    rules |= {"out_of_box": rules["out_of_box"] / 4}
    turn, flag = Turn(**rules), seed % 3 == 0
    bets = {
        "limit": 7,
        "stack": 2 + seed,
        "ante": 1 + flag,
        "raise_size": 1 + seed % 2,
        "max_raises": seed % 4,
    }
    for game, keywords, value in [
        (SOLITAIRE, {"limit": 9}, reference.solitaire_value),
        (MATCH, {"limit": 4, "shut_resets": not flag}, reference.match_value),
        (ROUNDS, {"rounds": 2, "shut_wins": flag}, reference.rounds_value),
        (GAMBLING, bets, reference.gambling_value),
    ]:
        assert solve(game, **rules, **keywords).value == close_to(value(turn, **keywords))
        if game != SOLITAIRE:
            assert exploitability("optimal", game, **rules, **keywords) < 1e-9


def test_solitaire_with_digit_scores():
    rules = {"tiles": 4, "sides": 3, "scoring": "digits"}
    expected = reference.solitaire_value(Turn(**rules), 40)
    assert solve(SOLITAIRE, limit=40, **rules).value == close_to(expected)


def test_the_best_solitaire_move_depends_on_the_points_so_far():
    solved = solve(SOLITAIRE)
    best = {
        (box, total): solved.rank_moves(open=box, roll=9, totals=[total])[0][0]
        for box in Turn().boxes[-130:]
        for total in (0, 35)
        if solved.rank_moves(open=box, roll=9)
    }
    assert any(best[box, 0] != best[box, 35] for box, _ in best)


def test_rank_moves_is_best_first_and_ties_go_to_the_lowest_action():
    solved = solve(Rules())
    ranked = solved.rank_moves(open=[1, 4, 5, 8], roll=[6, 3])
    assert ranked == [
        ((4, 5), solved.value_of(open=[1, 8])),
        ((1, 8), solved.value_of(open=[4, 5])),
    ]
    assert solved.value_of(open=[1, 4, 5, 8], roll=9) == ranked[0][1]
    assert solved.rank_moves(open=[1], roll=9) == []
    hopeless = solve(tiles=[1, 2, 3, 50], objective="shut")
    assert [tiles for tiles, _ in hopeless.rank_moves(roll=3)] == [(1, 2), (3,)]


def test_positions_are_checked():
    with pytest.raises(StbError, match="the key is 'open'"):
        solve().value_of(opn=[1])
    with pytest.raises(StbError, match="give roll"):
        solve().rank_actions(open=[1, 2])
    with pytest.raises(StbError, match="give the faces"):
        solve(flip="thai").rank_moves(roll=9)
    with pytest.raises(StbError, match="not observations"):
        solve().q_values(np.full((1, 21), 0.5))


def test_results_do_not_depend_on_the_threads(monkeypatch):
    values = []
    for threads in ("1", "3"):
        monkeypatch.setenv("STB_THREADS", threads)
        monkeypatch.setattr(methods, "_solved", type(methods._solved)())
        values.append(solve(tiles=17, dice=3).value)
    assert values[0] == values[1]


def test_solutions_and_policies_pickle_without_their_tables():
    for thing in (solve(MATCH), policies.make("optimal", MATCH)):
        assert len(pickle.dumps(thing)) < 2000
        assert pickle.loads(pickle.dumps(thing)).game == thing.game


@pytest.mark.parametrize(
    ("game", "rules", "cause"),
    [
        (ROUNDS, {"scoring": "digits"}, "scoring='digits'"),
        (MATCH, {"limit": 10**6}, "limit=1000000"),
        (MATCH, {"tiles": 24}, "tiles=24"),
        (GAMBLING, {"stack": 10**5}, "stack=100000"),
    ],
)
def test_games_too_large_to_solve_are_refused_and_can_still_be_played(game, rules, cause):
    with pytest.raises(TooLargeError, match=cause):
        solve(game, **rules)
    assert gym.make(game, opponents="fewest-tiles", **rules).reset(seed=0)[1]["action_mask"].any()


def test_a_match_whose_sweeps_end_in_rounding_noise_is_solved():
    rules = {"tiles": 2, "dice": 3, "sides": 2, "flip": "thai", "scoring": "count"}
    assert exploitability("optimal", MATCH, limit=6, shut_resets=False, **rules) < 1e-9


def test_a_rule_whose_moves_do_not_shorten_needs_nothing_more(monkeypatch):
    """Exactly two tiles a move: a move less one tile is then no move."""
    list_moves, moves_of = engine.list_moves, Turn._moves
    monkeypatch.setattr(
        engine, "list_moves", lambda *a, **k: [m for m in list_moves(*a, **k) if len(m) == 2]
    )
    monkeypatch.setattr(Turn, "_moves", lambda *a: [m for m in moves_of(*a) if len(m) == 2])
    values = Values(engine.Engine(stb_env.Game()))
    assert values.start_value(0) == close_to(Turn().values()[Turn().full])
    assert values.start_value(0) == pytest.approx(-28.470, abs=5e-4)


@pytest.mark.parametrize(("tiles", "rounds"), [([2, 3, 4, 10], 2), (6, 1)])
def test_rounds_with_digit_scores_equal_plain_recursion(tiles, rounds):
    rules = {"tiles": tiles, "sides": 3, "scoring": "digits"}
    expected = reference.rounds_value(Turn(**rules), rounds)
    assert solve(ROUNDS, rounds=rounds, **rules).value == close_to(expected)


@pytest.mark.slow
def test_one_round_of_digit_scores_on_nine_tiles_is_played_perfectly():
    rules = {"tiles": 9, "rounds": 1, "scoring": "digits"}
    solved = solve(ROUNDS, **rules)
    assert evaluate(solved.policy.__call__, ROUNDS, seat=1, **rules).regret < 1e-12
    assert_agrees(vector_returns(solved.policy, ROUNDS, 4000, **rules), solved.value)
    with pytest.raises(StbError, match="does not arise"):
        solved.value_of(totals=[21, 0], seat=1)
    with pytest.raises(TooLargeError, match="cannot tell apart"):
        solve(ROUNDS, **rules | {"tiles": 12})


def test_a_match_that_keeps_starting_over_equals_plain_recursion():
    rules = {"tiles": 2, "dice": 1, "sides": 3, "out_of_box": 0.1}
    expected = reference.match_value(Turn(**rules), 5)
    assert solve(MATCH, limit=5, **rules).value == pytest.approx(expected, abs=1e-11)
    assert exploitability("optimal", MATCH, limit=5, **rules) < 1e-9


def test_what_cannot_be_held_or_done_quickly_is_refused():
    with pytest.raises(TooLargeError, match="too close to 1"):
        solve(out_of_box=1 - 1e-14)
    assert solve(out_of_box=1 - 1e-4).value == pytest.approx(-35.26, abs=0.01)
    with pytest.raises(TooLargeError, match="players=16"):
        solve(ROUNDS, rounds=1, players=16)
