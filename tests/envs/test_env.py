import copy
import inspect
import pickle
import subprocess
import sys
import warnings
from collections import Counter

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.envs.registration import EnvSpec
from gymnasium.utils.env_checker import check_env, data_equivalence

import stb_env
from helpers import ALL_IDS, SOLITAIRE, Z, action_for, assert_agrees, choose, random_legal
from reference import Turn, random_rules, without
from stb_env import StbError, evaluate, policies
from stb_env.errors import IllegalActionError
from stb_env.game import play

NINE = "ShutTheBox-v0"


def open_tiles(env, info):
    return tuple(t for bit, t in enumerate(env.unwrapped.rules.tiles) if info["open"] >> bit & 1)


@pytest.mark.parametrize("game", ALL_IDS)
def test_gymnasium_checker_passes_without_warnings(game):
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        check_env(gym.make(game).unwrapped)


@pytest.mark.parametrize("game", ALL_IDS)
def test_spec_survives_json(game):
    env = gym.make(game, tiles=[1, 2, 2, 5])
    assert gym.make(EnvSpec.from_json(env.spec.to_json())).unwrapped.game == env.unwrapped.game


@pytest.mark.parametrize("rules", [{}, *map(random_rules, range(25))], ids=str)
def test_mask_and_next_box_equal_brute_force_in_every_state(rules):
    rules = rules | {"out_of_box": 0.0}
    env, turn = gym.make(NINE, **rules), Turn(**rules)
    moves = env.unwrapped.moves
    for box in turn.boxes[1:]:
        for faces, _ in (roll for count in turn.dice_options(box) for roll in turn.rolls(count)):
            position = {"open": box, "roll": faces}
            _, info = env.reset(options=position)
            legal = np.flatnonzero(info["action_mask"])
            assert sorted(moves[a] for a in legal) == (turn.moves(box, faces) or [()])
            assert (env.unwrapped.action_masks() == info["action_mask"]).all()
            assert info["score"] == turn.score(box)
            _, _, _, _, info = env.step(legal[-1])
            assert open_tiles(env, info) == without(box, moves[legal[-1]])


def test_actions_are_ordered_by_sum_then_tuple_then_other_decisions():
    env = gym.make("ShutTheBoxGambling-v0", tiles=3, one_die="may_always", opponents="random")
    assert env.unwrapped.action_names == (
        *("pass", "shut 1", "shut 2", "shut 1 2", "shut 3", "shut 1 3", "shut 2 3", "shut 1 2 3"),
        *("one die", "all dice", "see", "fold", "raise"),
    )
    assert env.unwrapped.moves[7:] == ((1, 2, 3), (), (), (), (), ())


def test_observation_has_the_tiles_and_the_total():
    env = gym.make(NINE)
    observation, info = env.reset(options={"open": [1, 4, 5, 8], "roll": [6, 3], "other": 1})
    layout = env.unwrapped.observation_layout
    assert list(layout) == ["tiles", "roll"]
    assert observation[layout["tiles"]].tolist() == [1, 0, 0, 1, 1, 0, 0, 1, 0]
    assert np.flatnonzero(observation[layout["roll"]]).tolist() == [8]
    assert (info["open"], info["roll"].tolist(), info["score"]) == (0b10011001, [6, 3], 18)


def test_the_last_open_copy_shuts_first():
    env = gym.make(NINE, tiles=[2, 2, 2, 3, 3])
    env.reset(options={"roll": [3, 4]})
    assert env.step(action_for(env, "shut 2 2 3"))[4]["open"] == 0b01001


@pytest.mark.parametrize("game", ALL_IDS)
def test_info_keeps_its_keys_and_types_and_no_mask_is_empty(game):
    env, generator = gym.make(game), np.random.default_rng(0)
    observation, info = env.reset(seed=0)
    kinds = {key: (type(value), value.dtype, value.shape) for key, value in info.items()}
    extra = {"totals"} if env.unwrapped.game.contest else {"level"} if "Levels" in game else set()
    assert (
        set(kinds)
        == {"action_mask", "open", "roll", "score", "is_success", "illegal_action"} | extra
    )
    for _ in range(200):
        observation, reward, ended, _, info = env.step(random_legal(generator, info["action_mask"]))
        assert {key: (type(v), v.dtype, v.shape) for key, v in info.items()} == kinds
        assert observation in env.observation_space
        assert info["action_mask"][0] == ended
        assert info["action_mask"].any() and not info["illegal_action"]
        assert ended or reward == 0
        if ended:
            _, info = env.reset()


def test_a_roll_without_a_move_ends_the_step_and_shows_in_info():
    env = gym.make(NINE)
    env.reset(seed=0, options={"open": [1, 9], "roll": [4, 5]})
    _, reward, terminated, _, info = env.step(action_for(env, "shut 9"))
    assert (reward, terminated, info["is_success"]) == (-1, True, False)
    assert info["roll"].min() >= 1


@pytest.mark.parametrize(("objective", "reward"), [("score", 0), ("shut", 1)])
def test_shutting_the_box(objective, reward):
    env = gym.make(NINE, objective=objective)
    env.reset(options={"open": [4, 5], "roll": 9})
    _, paid, terminated, _, info = env.step(action_for(env, "shut 4 5"))
    assert (paid, terminated, info["is_success"], info["roll"].tolist()) == (
        reward,
        True,
        True,
        [0, 0],
    )
    assert env.step(0)[1:3] == (0, True)  # a finished game pays once


def test_pass_is_the_only_action_where_reset_leaves_no_decision():
    env = gym.make(NINE)
    _, info = env.reset(options={"open": [1, 2], "roll": [6, 6]})
    assert np.flatnonzero(info["action_mask"]).tolist() == [0]
    assert env.step(0)[1:3] == (-3, True)


def test_the_choice_of_dice_is_a_step_with_no_roll_showing():
    env = gym.make(NINE, one_die="may_low_sum")
    observation, info = env.reset(seed=0, options={"open": [1, 2, 3]})
    assert [env.unwrapped.action_names[a] for a in np.flatnonzero(info["action_mask"])] == [
        "one die",
        "all dice",
    ]
    assert (
        not observation[env.unwrapped.observation_layout["roll"]].any() and not info["roll"].any()
    )
    faces = env.step(action_for(env, "one die"))[4]["roll"]
    assert faces[0] > 0 and faces[1] == 0


@pytest.mark.parametrize("seed", range(8))
def test_dense_return_is_the_plain_one_plus_the_starting_score(seed):
    rules = random_rules(seed, objective="score")
    plain, dense = gym.make(NINE, **rules), gym.make(NINE, dense_reward=True, **rules)
    generator = np.random.default_rng(seed)
    for episode in range(40):
        _, info = plain.reset(seed=episode)
        gap, ended = -dense.reset(seed=episode)[1]["score"], False
        while not ended:
            forfeit = generator.random() < 0.1
            action = random_legal(generator, info["action_mask"] ^ forfeit)
            _, reward, ended, _, info = plain.step(action)
            gap += dense.step(action)[1] - reward
        assert gap == 0


@pytest.mark.parametrize(
    ("game", "rules", "reward"),
    [(NINE, {}, -45), (NINE, {"objective": "shut"}, 0), (SOLITAIRE, {}, 0)],
)
def test_a_masked_out_action_forfeits(game, rules, reward):
    env = gym.make(game, **rules)
    env.reset(options={"open": [1, 2], "roll": 3})
    _, paid, terminated, _, info = env.step(action_for(env, "shut 9"))
    assert (paid, terminated, info["illegal_action"], info["score"]) == (reward, True, True, 45)


def test_refused_actions_and_positions_leave_the_game_as_it_was():
    env = gym.make(NINE, illegal="raise")
    env.reset(seed=1, options={"roll": [1, 2]})
    twin = copy.deepcopy(env)
    with pytest.raises(IllegalActionError, match=r"shut 9.*illegal.*shut 1 2"):
        env.step(action_for(env, "shut 9"))
    for outside in (-1, 10**30, 1.0, "1", None, True, np.array([1, 2])):
        with pytest.raises(IllegalActionError, match="outside the action space"):
            env.step(outside)
    for options, cause in [
        ({"open": [10]}, "tile 10"),
        ({"open": [1, 1]}, "2 times"),
        ({"roll": [7, 1]}, "at most 6"),
        ({"roll": [3]}, "2 dice"),
        ({"roll": 13}, "impossible"),
        ({"totals": [3]}, "totals has no meaning"),
    ]:
        with pytest.raises(StbError, match=cause):
            env.reset(seed=5, options=options)
    move = action_for(env, "shut 3")
    assert data_equivalence(env.step(np.array(move)), twin.step(np.uint8(move)), exact=True)


@pytest.mark.parametrize("game", [NINE, SOLITAIRE])
def test_a_turn_that_goes_on_and_on_is_truncated(game, monkeypatch):
    monkeypatch.setattr(play, "TRUNCATE_AFTER_VOIDS", 20)
    env = gym.make(game, out_of_box=0.9999999)
    _, info = env.reset(seed=0)
    for _ in range(20):
        _, reward, terminated, truncated, info = env.step(info["action_mask"].argmax())
        if truncated:
            break
    assert (reward, terminated, truncated) == (-info["score"] * (game == NINE), False, True)
    assert not env.step(env.reset()[1]["action_mask"].argmax())[3]


def test_step_before_reset_is_refused():
    with pytest.raises(gym.error.ResetNeeded):
        gym.make(NINE).step(0)


@pytest.mark.parametrize("game", ALL_IDS)
@pytest.mark.parametrize("clone", [copy.deepcopy, lambda env: pickle.loads(pickle.dumps(env))])
def test_a_copy_in_mid_game_continues_identically(game, clone):
    env, generator = gym.make(game), np.random.default_rng(0)
    _, info = env.reset(seed=3)
    info = env.step(random_legal(generator, info["action_mask"]))[4]
    twin = clone(env)
    for _ in range(40):
        action = random_legal(generator, info["action_mask"])
        result = env.step(action)
        assert data_equivalence(result, twin.step(action), exact=True)
        if result[2]:
            result = env.reset()
            assert data_equivalence(result, twin.reset(), exact=True)
        info = result[-1]


def test_dice_are_fair_and_independent():
    env = gym.make(NINE, tiles=3, dice=6, sides=4)
    env.reset(seed=0)
    faces = np.array([env.reset()[1]["roll"] for _ in range(20_000)])
    next_first = np.roll(faces[:, 0], 1)
    for pair in (faces[:, :2], faces[:, 3:5], np.column_stack([faces[:, 5], next_first])):
        counts = np.array(list(Counter(map(tuple, pair)).values()))
        assert len(counts) == 16
        assert np.abs(counts - 1250).max() < Z * np.sqrt(1250)


@pytest.mark.parametrize(
    ("game", "name"),
    [(NINE, "random"), ("ShutTheBox12-v0", "fewest-tiles"), (SOLITAIRE, "highest-first")],
)
def test_simulated_play_agrees_with_the_exact_value(game, name):
    env, policy, generator = gym.make(game), policies.make(name, game), np.random.default_rng(0)
    returns = []
    env.reset(seed=0)
    for _ in range(2000):
        (observation, info), ended = env.reset(), False
        while not ended:
            (action,) = choose(policy, observation[None], info["action_mask"][None], generator)
            observation, reward, ended, _, info = env.step(action)
        returns.append(reward)
    assert_agrees(returns, evaluate(name, game).value)


@pytest.mark.parametrize(
    "rules",
    [
        {"tiles": 32, "dice": 6},
        {"tiles": 20, "dice": 3, "sides": 20},
        {"tiles": [*range(1, 14)] * 4},
    ],
    ids=["32", "d20", "deck"],
)
def test_big_boxes_play(rules):
    env, generator = gym.make(NINE, **rules), np.random.default_rng(0)
    (_, info), ended = env.reset(seed=0), False
    while not ended:
        action, before = random_legal(generator, info["action_mask"]), info
        _, reward, ended, _, info = env.step(action)
        assert open_tiles(env, info) == without(
            open_tiles(env, before), env.unwrapped.moves[action]
        )
        assert sum(env.unwrapped.moves[action]) == before["roll"].sum()
    assert reward == -sum(open_tiles(env, info))


def test_one_player_environments_load_nothing_heavy():
    script = f"""
import sys, gymnasium
for game in ("stb_env:ShutTheBox24-v0", "{SOLITAIRE}"):
    env = gymnasium.make(game, render_mode="rgb_array")
    env.reset()
    env.step(0)
print(sorted({{"numba", "torch", "PIL", "pygame", "matplotlib", "pettingzoo"}} & set(sys.modules)))
"""
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == "[]"


@pytest.mark.parametrize(("chosen", "played"), [(0, 1), (2, 1), (3, 3), (62, 3)])
def test_nearest_plays_the_closest_legal_action_and_the_lower_of_two(chosen, played):
    """With 1, 3 and 9 open and a roll of 1 and 2, Thai rules allow actions 1 and 3, but not 2."""
    rules = {"tiles": 62, "flip": "thai", "dice": 2, "sides": 31}
    position = {"open": [1, 3, 9], "roll": [1, 2]}
    env, plain = gym.make(NINE, illegal="nearest", **rules), gym.make(NINE, **rules)
    envs = gym.make_vec(NINE, 1, illegal="nearest", **rules)
    table = stb_env.table.env(illegal="nearest", **rules)
    for each in (env, plain, envs, table):
        each.reset(seed=0, options=position)
    info, expected = env.step(chosen)[4], plain.step(played)[4]
    assert (info["open"], info["illegal_action"]) == (expected["open"], chosen != played)
    info = envs.step([chosen])[4]
    assert (info["open"][0], info["illegal_action"][0]) == (expected["open"], chosen != played)
    table.step(chosen)
    assert table.infos["player_0"]["illegal_action"] == (chosen != played)
    assert not any(table.terminations.values())


@pytest.mark.parametrize(
    ("key", "advice"),
    [
        *((key, "the key is 'open'") for key in ("tiles", "open_tiles", "opne", "Open")),
        *((key, "the key is 'roll'") for key in ("dice", "rolls", "initial_roll")),
        ("total", "the key is 'totals'"),
        ("reset_masks", "the key is 'reset_mask'"),
        ("opponents", "when you make the environment"),
    ],
)
def test_an_option_that_would_be_ignored_is_refused(key, advice):
    for env in (gym.make(NINE), gym.make_vec(NINE, 2), stb_env.table.env()):
        env.reset(seed=0)
        with pytest.raises(StbError, match=advice):
            env.reset(options={key: [1, 2]})
    with pytest.raises(StbError, match=advice):
        stb_env.Model().start(**{key: [1, 2]})


def test_other_libraries_options_change_nothing():
    foreign = dict.fromkeys(("options", "low", "goal", "task_id", "log_level", "state", 3), 1)
    for env in (gym.make(NINE), gym.make_vec(NINE, 2)):
        assert data_equivalence(env.reset(seed=0, options=foreign), env.reset(seed=0))


def test_misplaced_arguments_are_refused():
    with pytest.raises(StbError, match="options must be a dict"):
        gym.make(NINE).reset(options=[1, 2])
    with pytest.raises(StbError, match="2 options were given for 3"):
        gym.make_vec(NINE, 3).reset(options=[{"roll": 3}, {"roll": 4}])
    with pytest.raises(StbError, match="reset_mask goes in one dict"):
        gym.make_vec(NINE, 1).reset(options=[{"reset_mask": [False]}])
    with pytest.raises(StbError, match=r"vector_kwargs=\{'autoreset_mode'"):
        gym.make_vec(NINE, 2, vectorization_mode="sync", autoreset_mode="SameStep")
    with pytest.raises(StbError, match="has other actions"):
        stb_env.ShutTheBoxEnv("ShutTheBoxBinary-v0")


@pytest.mark.parametrize("game", ALL_IDS)
def test_pickled_games_and_rules_name_only_public_paths(game):
    game = stb_env.Game(game, tiles=[3, 1, 2])
    for thing in (game, game.rules):
        assert b"stb_env." not in pickle.dumps(thing)
        assert pickle.loads(pickle.dumps(thing)) == thing


def test_the_environments_name_every_keyword():
    for make in (stb_env.ShutTheBoxEnv, stb_env.ShutTheBoxVectorEnv, stb_env.table.env):
        assert set(inspect.signature(make).parameters) > set(stb_env.Game.KEYWORDS)


def test_a_listener_sees_each_turn_end_while_one_caller_plays_every_seat():
    env, scores = gym.make("ShutTheBoxRounds-v0", players=3, seat="all"), [0, 0, 0]

    def listen(event, seat, info):
        scores[seat] += info["score"]

    env.unwrapped.watch(listen)
    (_, info), ended = env.reset(seed=0), False
    while not ended:
        _, reward, ended, _, info = env.step(info["action_mask"].argmax())
    assert info["totals"].tolist() == scores and (reward > 0) == (scores[0] == min(scores))
