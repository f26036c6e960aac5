import contextlib
import importlib.util
import os
import subprocess
import sys
import time

import numpy as np
import pytest

from helpers import GAMBLING, MATCH, SOLITAIRE, assert_agrees, vector_returns
from stb_env import evaluate, head_to_head, policies, solve
from stb_env._game.games import Game
from stb_env._game.positions import POSITION_KEYS
from stb_env._support import progress
from stb_training._cli import options

SHORT = "--tiles 5 --sides 3 --limit 10"
SHORT_RULES = {"tiles": 5, "sides": 3, "limit": 10}


def test_every_keyword_has_a_flag():
    assert set(options._GAME_FLAGS) == {"env", *Game.KEYWORDS}
    assert set(options._POSITION_FLAGS) == set(POSITION_KEYS)


def test_solve(stb):
    assert stb("solve --json").json["value"] == solve().value
    assert "-11.1575084442" in stb("solve").out
    rules = {"tiles": [1, 1, 2], "one_die": "may_always", "out_of_box": 0.05}
    assert (
        stb("solve --tiles 1,1,2 --one-die may_always --out-of-box 5% --json").json["value"]
        == solve(**rules).value
    )
    found = stb(f"solve --env {MATCH} {SHORT} --no-shut-resets --totals 3 8 --seat 1 --json").json
    assert found["value"] == solve(MATCH, shut_resets=False, **SHORT_RULES).value_of(
        totals=[3, 8], seat=1
    )


@pytest.mark.parametrize(
    "position",
    [
        "--open 1,4,5,8 --roll 9",
        "--open 1 4 5 8 --roll 6+3",
        "--roll 6 + 3 --open 1,4-5,8",
        "--open=8,5,4,1 --roll 5-4",
    ],
)
def test_advise_reads_positions_as_people_type_them(stb, position):
    ranked = [
        (tuple(a["tiles"]), a["value"]) for a in stb(f"advise --json {position}").json["actions"]
    ]
    assert ranked == solve().rank_moves(open=[1, 4, 5, 8], roll=9)


def test_advise_covers_dice_bets_and_dead_ends(stb):
    assert (
        stb("advise --open 1,2 --one-die may_low_sum --json").json["actions"][0]["action"]
        == "one die"
    )
    assert (
        stb(f"advise --env {GAMBLING} --totals 44,5 --stakes 1,2 --json").json["actions"][0][
            "action"
        ]
        == "fold"
    )
    assert "no move" in stb("advise --open 1 --roll 9").out
    assert "shut 9" in stb(f"advise --env {SOLITAIRE} --totals 30 --roll 9").out


def test_points_and_levels_in_the_command(stb):
    found = stb("solve --points 9 8 7 6 5 4 3 2 1 --hardness --json").json
    assert found["value"] == solve(points=range(9, 0, -1)).value
    assert found["hardness"]["one_step"] == pytest.approx(0.21, abs=0.005)
    assert "one step" in stb("solve --tiles 4 --hardness").out
    advised = stb("advise --env ShutTheBoxLevels-v0 --level 5 --open 1,4,5,8 --roll 9 --json").json
    fixed = solve(Game("ShutTheBoxLevels-v0").rules_of(5))
    assert advised["value"] == pytest.approx(fixed.value_of(open=[1, 4, 5, 8], roll=9))
    assert "level 1000000" in stb("evaluate fewest-tiles --env ShutTheBoxLevels-v0 --tiles 5").out


def test_train_then_evaluate(stb):
    line = (
        "train dqn --tiles 6 --steps 4e3 --n-envs 64 --net-arch 8 8 --double-q --set batch_size=64"
    )
    trained = stb(f"{line} --learning_starts=64 --json").json
    assert {"value", "optimal_value", "regret", "steps", "seconds"} <= trained.keys()
    graded = stb("evaluate --json", trained["out"]).json
    assert (graded["regret"], graded["rules"]["tiles"]) == (trained["regret"], 6)
    table = stb("train --resume", trained["out"]).out
    assert all(
        name in table
        for name in ("dqn (this run)", "random", "fewest-tiles", "optimal", "regret.png")
    )
    stb("evaluate --tiles 9", trained["out"]).assert_refused("does not fit")
    stb(f"{line} --out", trained["out"]).assert_refused("--resume", "--overwrite")


def test_a_table_run_is_graded_as_it_was_at_its_end(stb):
    line = f"train qlearning --env {MATCH} {SHORT} --opponents random --steps 2000 --json"
    trained = stb(line).json
    graded = stb("evaluate --json", trained["out"]).json
    assert (graded["value"], graded["seat"], graded["against"]) == (
        trained["value"],
        "random",
        "random",
    )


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
        ("solv", "solve"),
        ("solve --tils 3", "--tiles"),
        ("solve --tiles 40", "40 tiles"),
        ("solve --tiles many", "tiles takes whole numbers"),
        ("solve --dice 2.5", "dice must be a whole number"),
        ("solve --env ShutTheBox13-v0", "did you mean"),
        ("advise", "give a position"),
        ("advise --open 1-12 --roll 9", "--tiles 12"),
        ("solve --points 1,2", "points needs one number for each of 9 tiles"),
        ("solve --tiles 2 --points 1,2.5", "points takes whole numbers"),
        ("solve --env ShutTheBox24-v0 --hardness", "positions"),
        ("advise --env ShutTheBoxLevels-v0 --roll 9", "needs its level"),
        ("advise --open 1,10 --roll 9", "tile 10"),
        ("advise --open 1-9 --roll 13", "impossible"),
        (f"advise --env {GAMBLING} --stakes 1,20", "stakes must be at most 10"),
        ("train", "name a config"),
        ("train pop", "did you mean 'ppo'"),
        ("train nowhere.yaml", "no config file"),
        ("train ppo --learning-rat 1", "did you mean 'learning_rate'"),
        ("train ppo --steps lots", "steps should be a valid integer"),
        ("train ppo --steps 5 --set steps=6", "given twice"),
        (f"train ppo --env {MATCH} --opponents nobody", "unknown agent"),
        ("train --resume nowhere", "no run folder"),
        ("train --resume nowhere --steps 5", "own config"),
        ("evaluate runs/nowhere", "no run folder"),
        ("evaluate optimall", "did you mean 'optimal'"),
        ("evaluate random --against random", "one player"),
        ("benchmark quik", "did you mean 'quick'"),
        ("report .", "not a benchmark's folder"),
        ("play --against optimal", "no seat is left"),
        ("play --record game.png", ".gif"),
        ("dataset --error-rate 2", "error_rate"),
    ],
)
def test_a_mistake_is_one_line_and_status_2_and_leaves_nothing(stb, tmp_path, line, cause):
    stb(line).assert_refused(cause)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("line", "module", "extra"),
    [
        ("train ppo", "torch", "train"),
        ("dataset", "minari", "minari"),
        ("play --record a.gif", "PIL", "render"),
        ("benchmark quick --ray auto", "ray", "ray"),
    ],
)
def test_a_missing_extra_gives_the_install_command(stb, monkeypatch, line, module, extra):
    find_spec = importlib.util.find_spec
    monkeypatch.setattr(
        importlib.util, "find_spec", lambda name: None if name == module else find_spec(name)
    )
    stb(line).assert_refused(f'pip install ".[{extra}]"')


def test_help_loads_neither_torch_nor_numba():
    script = """
import sys
from stb_training._cli import run
statuses = [run(["--help"]), run(["train", "--help"]), run(["--version"])]
print(statuses, sorted({"numba", "torch"} & set(sys.modules)))
"""
    said = subprocess.check_output(
        [sys.executable, "-c", script], env=os.environ | {"PYTHONIOENCODING": "ascii"}
    )
    assert said.decode("ascii").splitlines()[-1] == "[0, 0, 0] []"


def test_output_survives_a_terminal_that_is_not_utf_8(tmp_path):
    (tmp_path / "caf\xe9.py").write_text("def f(o, m):\n    return m.argmax(1)\n")
    command = [sys.executable, "-m", "stb_training", "evaluate", "caf\xe9:f"]
    said = subprocess.check_output(
        command, cwd=tmp_path, env=os.environ | {"PYTHONIOENCODING": "ascii"}
    )
    assert "regret" in said.decode("ascii")


def test_work_that_takes_no_time_shows_no_progress(monkeypatch, capsys):
    """A first call waits for the compiler, which is no part of the job."""
    from numba.core.compiler_lock import global_compiler_lock

    monkeypatch.setattr(progress, "_QUIET_SECONDS", 0.2)
    for waiting, said in ((global_compiler_lock, ""), (contextlib.nullcontext(), "job: 50%\n")):
        with progress.Progress("job", 2) as bar:
            with waiting:
                time.sleep(0.3)
            bar.advance(), bar.advance()
        assert capsys.readouterr().err == said
