import copy
import pickle
import subprocess
import sys
import warnings

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env, data_equivalence
from pettingzoo.test import api_test, seed_test

import stb_env
from helpers import (
    GAMBLING,
    MATCH,
    ROUNDS,
    TABLE_IDS,
    action_for,
    assert_agrees,
    linear_policy,
    random_legal,
    vector_returns,
)
from stb_env import StbError, evaluate, exploitability, head_to_head, policies, solve
from stb_env.errors import PolicyError
from stb_env.game import contest

SIZES = [(game, players) for game in TABLE_IDS for players in (2, 3, 5)]
STUCK = [6, 6]  # for the boxes that these tests leave open


def table_at(game, position, **keywords):
    env = stb_env.table.env(game, **keywords)
    env.reset(seed=0, options=position)
    return env


def act(env, *names):
    for name in names:
        env.step(action_for(env, name))


def legal_names(env):
    return [env.action_names[a] for a in np.flatnonzero(env.last()[0]["action_mask"])]


def totals(env):
    return env.last()[4]["totals"].tolist()


def final_rewards(env):
    if legal_names(env) == ["pass"] and not env.last()[2]:
        act(env, "pass")
    assert all(env.terminations.values())
    return list(env.rewards.values())


@pytest.mark.parametrize(("game", "players"), SIZES)
def test_the_checkers_of_pettingzoo_and_gymnasium_pass(game, players):
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        check_env(gym.make(game, players=players).unwrapped)
        # PettingZoo remarks on every Dict observation but those of its own listed games.
        warnings.filterwarnings(
            "ignore", "Observation (is not a NumPy array|space for each agent probably)"
        )
        api_test(stb_env.table.env(game, players=players), num_cycles=60)
        seed_test(lambda: stb_env.table.env(game, players=players), num_cycles=60)


@pytest.mark.parametrize("imports", ["pettingzoo, stb_env", "stb_env.table, pettingzoo"])
def test_the_games_are_in_pettingzoos_registry(imports):
    script = (
        f"import {imports}; print(pettingzoo.make('aec', '{MATCH}', players=3).possible_agents)"
    )
    assert "player_2" in subprocess.check_output([sys.executable, "-c", script], text=True)


def test_match_totals_add_up_and_a_shut_wipes_them():
    assert totals(table_at(MATCH, {"open": [1, 8, 9], "roll": STUCK})) == [18, 0]
    assert totals(table_at(MATCH, {"totals": [18, 5], "open": [1, 2], "roll": STUCK})) == [21, 5]
    for resets, after in ((True, 0), (False, 18)):
        env = table_at(MATCH, {"totals": [18, 5], "open": [4], "roll": 4}, shut_resets=resets)
        act(env, "shut 4")
        assert (totals(env), env.agent_selection) == ([after, 5], "player_1")


def test_a_player_is_out_at_exactly_the_limit():
    survives = table_at(MATCH, {"totals": [41, 0], "open": [1, 2], "roll": STUCK})
    assert (totals(survives), survives.agent_selection) == ([44, 0], "player_1")
    assert final_rewards(table_at(MATCH, {"totals": [42, 0], "open": [1, 2], "roll": STUCK})) == [
        -1,
        1,
    ]


def test_the_last_one_in_wins_at_once():
    position = {"totals": [50, 44, 44], "seat": 1, "open": [1], "roll": STUCK}
    assert final_rewards(table_at(MATCH, position, players=3)) == [-0.5, -0.5, 1]


@pytest.mark.parametrize(
    ("before", "rewards"),
    [
        ([10, 7], [0, 0]),
        ([9, 7], [1, -1]),
        ([10, 30, 7], [0.25, -0.5, 0.25]),
        ([11, 30, 7], [-0.5, -0.5, 1]),
    ],
)
def test_the_lowest_total_wins_rounds_and_ties_share(before, rewards):
    position = {
        "totals": before,
        "round": 3,
        "seat": len(before) - 1,
        "open": [1, 2],
        "roll": STUCK,
    }
    assert final_rewards(table_at(ROUNDS, position, players=len(before))) == rewards


def test_shut_wins_ends_rounds_at_once():
    position = {"totals": [40, 0], "round": 2, "open": [4], "roll": 4}
    env, plain = table_at(ROUNDS, position, shut_wins=True), table_at(ROUNDS, position)
    act(env, "shut 4"), act(plain, "shut 4")
    assert final_rewards(env) == [1, -1]
    assert not any(plain.terminations.values())


def test_betting_follows_a_full_round_and_a_fold_loses_the_stake():
    env = table_at(GAMBLING, {"totals": [9, 0], "seat": 1, "open": [1], "roll": STUCK})
    assert (env.agent_selection, legal_names(env)) == ("player_0", ["see", "fold", "raise"])
    act(env, "see", "raise", "fold")
    assert final_rewards(env) == [-1, 1]


def test_a_re_raise_comes_back_and_the_third_raise_is_barred():
    env = table_at(GAMBLING, {"betting": True}, players=3)
    act(env, "raise", "see", "raise")
    assert (env.agent_selection, legal_names(env)) == ("player_0", ["see", "fold"])
    act(env, "see")
    assert env.agent_selection == "player_1"
    act(env, "fold")
    assert env.agent_selection == "player_0" and legal_names(env)[0].startswith("shut")
    act(env, "pass")  # a forfeit
    assert final_rewards(env) == [-3, -2, 5]


def test_a_stake_may_not_pass_the_stack():
    env = table_at(GAMBLING, {"betting": True, "stakes": [9, 9]})
    act(env, "raise")
    assert legal_names(env) == ["see", "fold"]


def test_a_shut_takes_the_pot_with_the_stakes_of_those_who_are_out():
    position = {"totals": [45, 3, 3], "stakes": [2, 4, 4], "seat": 2, "open": [4], "roll": 4}
    env = table_at(GAMBLING, position, players=3)
    act(env, "shut 4")
    assert final_rewards(env) == [-2, -4, 6]
    assert [info["is_success"] for info in env.infos.values()] == [False, False, True]


def test_after_a_forfeit_the_rest_play_on():
    env = table_at(MATCH, {}, players=3)
    act(env, "pass")
    assert env.agent_selection == "player_1" and not any(env.terminations.values())
    assert [info["illegal_action"] for info in env.infos.values()] == [True, False, False]


@pytest.mark.parametrize(
    ("game", "position", "cause"),
    [
        (MATCH, {"totals": [1]}, "one number a player"),
        (MATCH, {"totals": [45, 0]}, "out at limit=45"),
        (MATCH, {"seat": 2}, "seat"),
        (MATCH, {"stakes": [1, 1]}, "stakes has no meaning"),
        (ROUNDS, {"round": 4}, "round must be at most 3"),
        (GAMBLING, {"stakes": [11, 11]}, "stakes must be at most 10"),
        (GAMBLING, {"stakes": [2, 1]}, "cannot arise for seat 0"),
    ],
)
def test_bad_positions_name_their_cause(game, position, cause):
    with pytest.raises(StbError, match=cause):
        table_at(game, position)


@pytest.mark.parametrize(("game", "players"), [*SIZES, (MATCH, 32)])
def test_random_games_are_zero_sum_and_copies_continue_identically(game, players):
    generator = np.random.default_rng(players)
    for seed in range(2 if players > 5 else 8):
        env = stb_env.table.env(game, players=players, one_die="may_low_sum", out_of_box=0.05)
        env.reset(seed=seed)
        twins, returns = [], {}
        for turn, agent in enumerate(env.agent_iter()):
            if turn == 4:
                twins = [copy.deepcopy(env), pickle.loads(pickle.dumps(env))]
            seen, returns[agent], terminated, _, _ = last = env.last()
            assert all(data_equivalence(last, twin.last(), exact=True) for twin in twins)
            action = random_legal(generator, seen["action_mask"] ^ (generator.random() < 0.01))
            for table in (env, *twins):
                table.step(None if terminated else action)
        assert len(returns) == players and sum(returns.values()) == pytest.approx(0, abs=1e-12)


def test_a_game_that_runs_too_long_is_truncated_and_shared(monkeypatch):
    monkeypatch.setattr(contest, "TRUNCATE_AFTER_ROUNDS", 3)
    env = table_at(MATCH, {"totals": [0, 0, 10**6]}, players=3, limit=10**6)
    while not any(env.truncations.values()):
        act(env, legal_names(env)[0])
    assert list(env.rewards.values()) == [0.25, 0.25, -0.5]
    assert list(env.truncations.values()) == [True, True, False]


def test_a_game_that_ends_before_the_seats_first_decision_is_paid_on_a_pass():
    env = gym.make(MATCH, seat=1, limit=1, shut_resets=False, tiles=[50])
    _, info = env.reset(seed=0)
    assert np.flatnonzero(info["action_mask"]).tolist() == [0]
    assert env.step(0)[1:3] == (1, True)


def test_the_seat_sees_itself_first_and_its_episode_ends_when_it_is_out():
    env = gym.make(MATCH, players=3, seat=1)
    observation, _ = env.reset(
        seed=0, options={"totals": [9, 36, 18], "open": [9, 8, 7], "roll": 7}
    )
    assert observation[env.unwrapped.observation_layout["totals"]] * 45 == pytest.approx(
        [36, 18, 9]
    )
    assert env.step(0)[1:3] == (-0.5, True)


def test_an_opponents_illegal_action_is_an_error():
    env = gym.make(MATCH, seat=1, opponents=lambda o, m: np.zeros(len(m), int))
    with pytest.raises(PolicyError, match="opponent 0 chose the illegal action 0"):
        env.reset(seed=0)


@pytest.mark.slow
@pytest.mark.parametrize("game", TABLE_IDS)
def test_perfect_play_cannot_be_exploited_and_agrees_with_simulation(game):
    solution = solve(game)
    assert exploitability(solution.policy, game) < 1e-9
    assert_agrees(vector_returns(solution.policy, game, 4000, seat=1), -solution.value)


@pytest.mark.parametrize("game", TABLE_IDS)
def test_grades_against_a_fixed_opponent_are_consistent(game):
    rules = {"tiles": 5, "sides": 3} | ({"rounds": 2} if game == ROUNDS else {"limit": 12})
    other = linear_policy(gym.make(game, **rules), stochastic=True)
    reports = [evaluate("optimal", game, opponents=other, seat=seat, **rules) for seat in (0, 1)]
    assert reports[0].optimal_value > reports[0].value > solve(game, **rules).value
    assert exploitability(other, game, **rules) == pytest.approx(
        np.mean([r.optimal_value for r in reports])
    )
    duel = head_to_head("optimal", other, game, **rules)
    assert duel.exact and duel.by_seat == pytest.approx([report.value for report in reports])
    assert head_to_head(other, "optimal", game, **rules).value == pytest.approx(-duel.value)
    sampled = head_to_head("optimal", other, game, episodes=6000, **rules)
    assert abs(sampled.value - duel.value) < 2.3 * (sampled.interval[1] - sampled.value)


@pytest.mark.parametrize(("players", "shut_wins"), [(3, False), (3, True), (5, False)])
def test_a_single_round_for_more_players(players, shut_wins):
    rules = {"tiles": 5, "sides": 3, "players": players, "rounds": 1, "shut_wins": shut_wins}
    solution = solve(ROUNDS, **rules)
    assert_agrees(
        vector_returns(solution.policy, ROUNDS, 30_000, opponents="optimal", **rules),
        solution.value,
    )
    last = {"seat": players - 1, "totals": [3] * (players - 1) + [0]}
    chances = evaluate("optimal", ROUNDS, **rules | {"players": 2})
    assert chances.regret < 1e-12
    assert solution.value_of(**last, open=[3], roll=6) == pytest.approx(0)  # everyone ties


def test_larger_tables_have_no_optimal_but_a_strong_policy():
    with pytest.raises(StbError, match="no exact solution"):
        solve(MATCH, players=3)
    with pytest.raises(StbError, match="head_to_head"):
        evaluate("random", MATCH, players=3)
    for game in TABLE_IDS:
        result = head_to_head("duel", "random", game, players=3, episodes=600)
        assert not result.exact and len(result.by_seat) == 3 and result.interval[0] > 0.2
    assert exploitability(policies.make("duel", ROUNDS, tiles=6), ROUNDS, tiles=6) < 1e-9
