"""`stb advise` and the hints of `stb play` speak in a player's units, in every game."""

import io

import pytest

from helpers import GAMBLING, MATCH, ROUNDS, SOLITAIRE
from stb_env import Model, policies, solve

SMALL = {"tiles": 5, "sides": 3}
FLAGS = "--tiles 5 --sides 3"


def test_a_score_has_its_units(stb):
    assert stb("advise --open 1,4,5,8 --roll 9").out.splitlines() == [
        "shut 4 5   expected score 6.9   best",
        "shut 1 8   expected score 7.0   loses 0.14 points",
    ]


def test_probabilities_are_percentages(stb):
    # With 2 open, only a double 1 shuts the box: 1 in 36.
    assert "2.8% to shut" in stb("advise --objective shut --open 2,3 --roll 3").out
    assert "100% to win" in stb(f"advise --env {SOLITAIRE} {FLAGS} --open 3 --roll 3").out


@pytest.mark.parametrize(
    ("game", "rules", "players"), [(MATCH, {"limit": 8}, 2), (ROUNDS, {"rounds": 1}, 3)]
)
def test_a_return_becomes_the_probability_of_winning(stb, game, rules, players):
    value = solve(game, players=players, **SMALL, **rules).value_of(roll=4)
    loss = -1 / (players - 1)
    flags = " ".join(f"--{name} {number}" for name, number in rules.items())
    first = stb(f"advise --env {game} {FLAGS} {flags} --players {players} --roll 4").out
    assert f" {100 * (value - loss) / (1 - loss):.0f}% to win" in first.splitlines()[0]


def test_a_fold_costs_the_stake_in_chips(stb):
    line = f"advise --env {GAMBLING} {FLAGS} --limit 8 --stack 3 --stakes 1,2"
    assert "-1.00 chips" in next(row for row in stb(line).out.splitlines() if "fold" in row)


@pytest.mark.parametrize("totals", [[0, 7, 3], [7, 0, 0, 2, 5]])
def test_three_or_more_players_get_the_move_of_duel(stb, totals):
    rules = {"limit": 8, "players": len(totals), **SMALL}
    model = Model(MATCH, **rules)
    node = model.start(totals=totals, roll=5)
    duel = policies.make("duel", MATCH, **rules)
    (action,) = duel(model.observation(node)[None], model.mask(node)[None])
    line = f"advise --env {MATCH} {FLAGS} --limit 8 --players {len(totals)} --roll 5 --totals "
    line += ",".join(map(str, totals))
    advice = stb(f"{line} --json").json
    assert (advice["exact"], advice["source"]) == (False, "duel")
    assert advice["actions"][0]["action"] == model.action_names[action]
    assert "not exact" in stb(line).out
    assert "no move" in stb(f"{line} --open 1").out


def lowest_action(observations, masks):
    return masks.argmax(axis=1)


def test_an_agent_advises_and_gives_hints(stb, monkeypatch):
    agent = f"{__name__}:lowest_action"
    advice = stb(f"advise --agent {agent} --roll 9").out
    assert advice.startswith("shut 1 2 6\n") and "not exact" in advice
    monkeypatch.setattr("sys.stdin", io.StringIO("h\n"))
    assert f"what {agent} would play" in stb(f"play --hints {agent} --seed 0").out


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("play --humans 2", f"--env {MATCH}"),
        (f"play --env {MATCH} --humans 4", "--players 4"),
        (f"advise --env {MATCH} --totals 1,2,3 --roll 5", "--players 3"),
        ("advise --roll 5 --statistics stats.npz", "--agent"),
        ("play --statistics stats.npz", "--agent"),
        (f"evaluate {__name__}:lowest_action --env ShutTheBoxBinary-v0", "as_policy"),
        ("advise --agent qlearning --tiles 12 --roll 5", "that fit: dqn-12, ppo-12"),
        ("advise --agent qlearning --tiles 10 --roll 5", "stb train"),
        ("play --overwrite", "--record"),
        ("play --agent optimal --hints random", "--hints"),
    ],
)
def test_a_refusal_says_what_to_do(stb, line, cause):
    stb(line).assert_refused(cause)
