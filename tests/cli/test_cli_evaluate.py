"""`stb evaluate` and `stb dataset`."""

import numpy as np
import pytest

from helpers import MATCH, assert_agrees, vector_returns
from stb_env import Game, evaluate, head_to_head, policies

SHORT = "--tiles 5 --sides 3 --limit 10"
SHORT_RULES = {"tiles": 5, "sides": 3, "limit": 10}


def test_evaluate_takes_names_and_functions(stb, tmp_path):
    assert stb("evaluate fewest-tiles --json").json["regret"] == evaluate("fewest-tiles").regret
    assert "costliest mistakes" in stb("evaluate highest-first").out
    assert "95% interval" in stb("evaluate random --episodes 1e3").out
    (tmp_path / "cli_policy.py").write_text("def unmasked(o, m):\n    return 0 * m.argmax(1)\n")
    stb("evaluate cli_policy:unmasked").assert_refused("illegal action")
    assert stb("evaluate cli_policy:unmasked --illegal forfeit --json").json[
        "value"
    ] == pytest.approx(-45)


def test_evaluate_head_to_head(stb):
    exact = stb(
        f"evaluate optimal --against random --env {MATCH} {SHORT} --exploitability --json"
    ).json
    assert exact["value"] == head_to_head("optimal", "random", MATCH, **SHORT_RULES).value
    assert exact["exact"] and exact["exploitability"] < 1e-9
    three = stb(
        f"evaluate duel --against random,random --env {MATCH} {SHORT} --players 3 --json"
    ).json
    returns = [
        vector_returns(
            policies.make("duel", game),
            MATCH,
            3000,
            seat=seat,
            opponents="random",
            **game.keywords(),
        )
        for game in [Game(MATCH, players=3, **SHORT_RULES)]
        for seat in range(3)
    ]
    assert_agrees(np.ravel(returns), three["value"])
    margin = 1.96 * np.sqrt(np.var(returns, axis=1).mean() / three["episodes"])
    assert not three["exact"] and np.ptp(three["interval"]) == pytest.approx(2 * margin, rel=0.05)


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("evaluate runs/nowhere", "no run folder"),
        ("evaluate optimall", "did you mean 'optimal'"),
        ("evaluate random --against random", "one player"),
        ("dataset --error-rate 2", "error_rate"),
    ],
)
def test_bad_input_is_refused_and_leaves_no_files(stb, tmp_path, line, cause):
    stb(line).assert_refused(cause)
    assert not list(tmp_path.iterdir())
