"""Published figures, and those of an independent solver."""

import gymnasium as gym
import numpy as np
import pytest

from helpers import GAMBLING, MATCH, ROUNDS, SOLITAIRE
from stb_env import evaluate, solve

NINE = "ShutTheBox-v0"
CARDS = [1, 1, 2, 2, 3, 3, 4, 4, 5, 5]
LOW_SUM = {"objective": "shut", "one_die": "must_low_sum"}


@pytest.mark.parametrize(
    ("rules", "value", "tolerance"),
    [
        ({}, -11.157508444202621, 1e-13),  # Leswing
        ({"objective": "shut"}, 0.071432, 5e-7),  # Butler
        (LOW_SUM, 956177159 / 9795520512, 1e-15),  # UnaryPlus
        (LOW_SUM | {"max_flip": 2}, 0.074194, 5e-7),  # Butler
        ({"scoring": "digits"}, -14762.17385, 5e-5),  # sabasallath, who cuts it to -14762.1738
    ],
)
def test_published_values(rules, value, tolerance):
    assert solve(NINE, **rules).value == pytest.approx(value, abs=tolerance)


def test_published_share_of_a_single_round():
    solution = solve(ROUNDS, tiles=9, rounds=1, shut_wins=True, one_die="must_low_sum")
    assert (1 + solution.value) / 2 == pytest.approx(0.502810, abs=5e-7)  # Yale's CS474


@pytest.mark.parametrize(
    ("game", "rules", "value"),
    [
        (NINE, {"one_die": "may_low_tiles"}, -11.009208593218),
        (NINE, {"tiles": CARDS}, -3.491351574081),
        (NINE, {"flip": "thai", "objective": "shut"}, 0.079987397174),
        (NINE, {"out_of_box": 0.05}, -12.115228041439),
        (NINE, {"out_of_box": 0.05, "out_of_box_penalty": "end_turn"}, -15.911959058596),
        ("ShutTheBox12-v0", {}, -35.081420652921),
        (SOLITAIRE, {}, 0.274203355078),
        (MATCH, {}, -0.163820832817),
        (ROUNDS, {}, -0.000861649169),
        (GAMBLING, {}, -0.336380004279),
        (GAMBLING, {"stack": 3}, -0.271412998989),  # from reference.gambling_value
    ],
)
def test_perfect_play(game, rules, value):
    assert solve(game, **rules).value == pytest.approx(value, abs=1e-12)


def test_sixteen_tiles():
    assert solve(tiles=16, dice=3).value == pytest.approx(-46.4961175941, abs=1e-10)


@pytest.mark.slow
def test_twenty_four_tiles():
    assert solve("ShutTheBox24-v0").value == pytest.approx(-142.6471431825, abs=1e-10)


@pytest.mark.parametrize(
    ("policy", "game", "rules", "value"),
    [
        ("random", NINE, {}, -20.418812228185),
        ("highest-first", NINE, {}, -11.373255046173),
        ("fewest-tiles", NINE, {}, -11.323146869747),
        ("random", NINE, {"tiles": CARDS}, -7.237833174601),
        ("random", NINE, {"one_die": "may_always"}, -27.636527964839),
        ("fewest-tiles", "ShutTheBox12-v0", {}, -35.343822787977),
    ],
)
def test_fixed_policies(policy, game, rules, value):
    assert evaluate(policy, game, **rules).value == pytest.approx(value, abs=1e-12)


def test_the_six_moves_for_a_six_and_a_two():
    env = gym.make(NINE)
    _, info = env.reset(options={"roll": [6, 2]})
    moves = {env.unwrapped.moves[action] for action in np.flatnonzero(info["action_mask"])}
    assert moves == {(8,), (1, 7), (2, 6), (3, 5), (1, 2, 5), (1, 3, 4)}
