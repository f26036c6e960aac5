"""Starting from an agent, splitting the regret, and the page that compares runs."""

import json
import shutil
from collections import Counter

import pytest

import stb_agents
from stb_env import StbError, evaluate
from stb_training import benchmark, report_runs, resume, train

pytestmark = pytest.mark.filterwarnings("ignore:.*rule of thumb")
GAMBLING = {"env": "ShutTheBoxGambling-v0", "tiles": 4, "limit": 8, "stack": 3}
BRIEF = {"steps": 600, "evaluations": 2, "progress": False}


@pytest.mark.parametrize(
    "rules",
    [
        {"tiles": 6, "one_die": "may_always", "out_of_box": 0.2},
        {"tiles": 6, "flip": "thai"},
        {"game": "ShutTheBoxLevels-v0", "tiles": 4, "levels": 3},
        {"game": "ShutTheBoxSolitaire-v0", "tiles": 5, "limit": 12},
        {
            "game": GAMBLING["env"],
            "tiles": 4,
            "limit": 8,
            "stack": 3,
            "one_die": "may_always",
            "seat": 1,
        },
    ],
)
def test_each_split_of_the_regret_sums_to_it_and_agrees_with_the_mistakes(rules):
    report = evaluate("random", **rules)
    by_hand = {name: Counter() for name in report.regret_by}
    for m in report.mistakes:
        kind = "move" if m.roll else "bet" if m.standing.get("betting") else "dice"
        keys = {"decision": kind, "open_tiles": len(m.open), "roll": sum(m.roll)}
        if totals := m.standing.get("totals"):
            keys["totals"] = tuple(totals[:: -1 if m.standing.get("seat") else 1])
        for name, key in keys.items():
            by_hand[name][key] += m.cost
    for name, parts in report.regret_by.items():
        assert sum(parts.values()) == pytest.approx(report.regret)
        assert parts == pytest.approx(dict(by_hand[name]), abs=1e-9)


def test_the_command_prints_the_main_parts(stb):
    assert "open tiles" in stb("evaluate fewest-tiles").out
    assert stb("evaluate optimal --json").json["regret_by"]["decision"] == {"move": 0}


def test_a_run_starts_from_an_agent_records_it_and_resumes_without_it(tmp_path):
    stb_agents.load("dqn-12").save(origin := tmp_path / "origin.npz")

    def interrupt(point):
        if point["steps"]:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        train("dqn", init=origin, out=tmp_path / "run", callback=interrupt, **BRIEF)
    origin.unlink()
    run = resume(tmp_path / "run", progress=False)
    assert run.curve[0]["regret"] == pytest.approx(evaluate(stb_agents.load("dqn-12")).regret)
    assert run.config["init"] == str(origin) and run.config["env"] == "ShutTheBox12-v0"
    assert json.loads((run.path / "run.json").read_text())["origin"]["env"] == "ShutTheBox12-v0"


def test_other_rules_are_taken_and_weights_that_do_not_fit_are_refused(stb):
    assert stb(
        "train ppo --init ppo --objective shut --steps 600 --evaluations 1 --out a --json"
    ).json
    stb("train ppo --init a --tiles 10").assert_refused("initial agent", "tiles")
    stb("train dqn --init a").assert_refused("of ppo, not of dqn")
    stb("train ppo --init a --net-arch 8").assert_refused("net_arch")
    stb("train --resume a --steps 1e6").assert_refused('--init "a"')


def test_the_page_groups_seeds_and_shows_bets(tmp_path, stb):
    runs = [
        train("dqn", out=tmp_path / name, seed=seed, learning_rate=rate, **GAMBLING, **BRIEF)
        for name, seed, rate in [("<b>", 0, 0.001), ("second", 1, 0.001), ("third", 0, 0.002)]
    ]
    assert {"lowest-score", "duel"} < runs[0].result["baselines"].keys()
    page = report_runs([run.path for run in runs], tmp_path / "page").read_text()
    for text in (
        "1. &lt;b&gt;",
        "2. third",
        "learning_rate",
        "knows dice",
        "facing a raise",
        "By the totals",
    ):
        assert text in page
    assert "3. " not in page and ">n_envs<" not in page
    stb("report second third").assert_refused("--out")
    shutil.rmtree(tmp_path / "page")
    with pytest.raises(StbError, match="no run folder"):
        report_runs([tmp_path / "page"])


@pytest.mark.slow
def test_a_run_with_more_players_names_its_opponent_and_gives_intervals(stb):
    out = stb("train dqn --env ShutTheBoxMatch-v0 --players 3 --tiles 4 --limit 6 --steps 600").out
    assert "against fewest-tiles" in out and "95% interval" in out and "duel" in out


@pytest.mark.slow
def test_an_edited_opponent_is_refused_and_a_diverged_critic_costs_no_score(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    code = """
import numpy as np
def opponent(observations, masks):
    return masks.argmax(axis=1)
def learner(make_env, steps, seed, checkpoint):
    policy = lambda observations, masks: masks.argmax(axis=1)
    policy.q_values = lambda observations, masks: np.full(masks.shape, 1e169)
    return policy
"""
    (file := tmp_path / "edited_module.py").write_text(code)
    game = {
        "env": "ShutTheBoxMatch-v0",
        "tiles": 4,
        "limit": 6,
        "opponents": "edited_module:opponent",
    }
    suite = {"algorithms": ["edited_module:learner"], "seeds": 1, "games": {"match": game}}
    summary = benchmark(suite, out="out", workers=1, progress=False)
    assert not summary["failures"] and summary["runs"][0]["critic_rmse"] is None
    file.write_text(
        code.replace("masks.argmax(axis=1)\ndef", "masks.cumsum(1).argmax(axis=1)\ndef")
    )
    with pytest.raises(StbError, match="earlier version of edited_module:opponent"):
        benchmark(suite, out="out", workers=1, progress=False)
