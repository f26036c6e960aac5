import json

import gymnasium as gym
import numpy as np
import pytest

from helpers import GAMBLING, MATCH, ROUNDS, SOLITAIRE
from stb_env import Rules, StbError, evaluate, solve
from stb_env.errors import TooLargeError


def test_rules_round_trip_through_json():
    rules = Rules(tiles=np.array([3, 1, 1]), dice=np.int64(3), one_die="may_always")
    assert rules.tiles == (1, 1, 3)
    assert Rules(**json.loads(json.dumps(rules.keywords()))) == rules
    assert Rules(tiles=[3, 2, 1]) == Rules(tiles=3)


@pytest.mark.parametrize("build", [Rules, solve, lambda **k: gym.make("ShutTheBox-v0", **k)])
@pytest.mark.parametrize(
    ("keywords", "cause"),
    [
        ({"tils": 9}, "did you mean 'tiles'"),
        ({"tiles": 0}, "tiles must be at least 1"),
        ({"tiles": []}, "number of tiles"),
        ({"tiles": [1, -2]}, "each of tiles"),
        ({"tiles": 9.5}, "integer"),
        ({"tiles": True}, "integer"),
        ({"tiles": "nine"}, "tiles must be a number or a list"),
        ({"scoring": "digit"}, "did you mean 'digits'"),
        ({"objective": None}, "objective"),
        ({"out_of_box": 1}, "out_of_box"),
        ({"out_of_box": float("nan")}, "out_of_box"),
        ({"dice": 1, "one_die": "may_always"}, "one_die='may_always' has no meaning with dice=1"),
        ({"flip": "thai", "max_flip": 2}, "max_flip=2 has no meaning with flip='thai'"),
        ({"tiles": 10**6}, "tiles must be at most 62"),
        ({"dice": 1000}, "dice must be at most 10"),
        ({"tiles": 13, "scoring": "digits"}, "17 digits"),
    ],
)
def test_bad_rules_name_their_cause(build, keywords, cause):
    with pytest.raises(StbError, match=cause):
        build(**keywords)


@pytest.mark.parametrize(
    ("game", "keywords", "cause"),
    [
        (MATCH, {"players": 1}, "players must be at least 2"),
        (MATCH, {"players": 33}, "players must be at most 32"),
        (MATCH, {"seat": 2}, "seat must be at most 1"),
        (MATCH, {"seat": "last"}, "seat must be a number"),
        (MATCH, {"opponents": "optiml"}, "did you mean 'optimal'"),
        (MATCH, {"opponents": 3}, "opponents: a policy is"),
        (MATCH, {"opponents": "no_such_module:f"}, "cannot import"),
        (MATCH, {"players": 3, "opponents": ["random"]}, "lists 1 policies.*2 other seats"),
        (MATCH, {"players": 3, "opponents": "optimal"}, "no exact solution"),
        (MATCH, {"objective": "shut"}, "one-turn games only"),
        (MATCH, {"stack": 3}, "stack has no meaning"),
        (MATCH, {"shut_resets": "yes"}, "true or false"),
        (MATCH, {"dense_reward": True}, "dense_reward"),
        (MATCH, {"tiles": [2], "sides": 1}, "can never end"),
        (MATCH, {"tiles": [2], "sides": 2, "flip": "thai"}, "can never end"),
        (GAMBLING, {"ante": 11}, "ante=11 is more than"),
        (GAMBLING, {"raise_size": 0}, "raise_size"),
        (ROUNDS, {"scoring": "digits"}, "scoring='digits'.*opponents='fewest-tiles'"),
        (SOLITAIRE, {"seat": 0}, "one player"),
        ("ShutTheBox-v0", {"objective": "shut", "dense_reward": True}, "dense_reward"),
        ("ShutTheBox-v0", {"ilegal": "raise"}, "did you mean 'illegal'"),
    ],
)
def test_bad_games_name_their_cause(game, keywords, cause):
    with pytest.raises(StbError, match=cause):
        gym.make(game, **keywords)


def test_too_many_actions_are_counted_not_listed():
    with pytest.raises(TooLargeError, match=r"actions, and the limit is 65,536"):
        gym.make("ShutTheBox-v0", tiles=62, dice=10, sides=50)


@pytest.mark.parametrize("grade", [solve, lambda **rules: evaluate("random", **rules)])
def test_forty_tiles_can_be_played_but_not_solved(grade):
    assert gym.make("ShutTheBox-v0", tiles=40).reset(seed=0)[1]["open"] == 2**40 - 1
    with pytest.raises(TooLargeError, match="40 tiles takes 8,192 GiB"):
        grade(tiles=40)


def test_unknown_game_gets_the_nearest_id():
    with pytest.raises(StbError, match="did you mean 'ShutTheBoxMatch-v0'"):
        solve("ShutTheBoxMach-v0")
