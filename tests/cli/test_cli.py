"""The `stb` command as a whole, with `stb solve` and `stb advise`."""

import contextlib
import importlib.util
import os
import subprocess
import sys
import time

import pytest

from helpers import GAMBLING, MATCH, SOLITAIRE
from stb_env import solve
from stb_env.game.games import Game
from stb_env.game.positions import POSITION_KEYS
from stb_env.utils import progress
from stb_training.cli import options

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


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("solv", "solve"),
        ("solve --tils 3", "--tiles"),
        ("solve --tiles 40", "40 tiles"),
        ("solve --tiles many", "tiles takes "),
        ("solve --dice 2.5", "dice must be a"),
        ("solve --env ShutTheBox13-v0", "did you mean"),
        ("advise", "give a position"),
        ("advise --open 1-12 --roll 9", "--tiles 12"),
        ("solve --points 1,2", "points needs one number for each of 9 tiles"),
        ("solve --tiles 2 --points 1,2.5", "points takes "),
        ("solve --env ShutTheBox24-v0 --hardness", "positions"),
        ("advise --env ShutTheBoxLevels-v0 --roll 9", "needs its level"),
        ("advise --open 1,10 --roll 9", "tile 10"),
        ("advise --open 1-9 --roll 13", "impossible"),
        (f"advise --env {GAMBLING} --stakes 1,20", "stakes must be at most 10"),
        ("benchmark quik", "did you mean 'quick'"),
        ("report .", "not a benchmark's folder"),
        ("play --against optimal", "no seat is left"),
        ("play --record game.png", ".gif"),
    ],
)
def test_bad_input_is_refused_and_leaves_no_files(stb, tmp_path, line, cause):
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
from stb_training.cli import run
statuses = [run(["--help"]), run(["train", "--help"]), run(["--version"])]
print(statuses, sorted({"numba", "torch"} & set(sys.modules)))
"""
    said = subprocess.check_output(
        [sys.executable, "-c", script], env=os.environ | {"PYTHONIOENCODING": "ascii"}
    )
    assert said.decode("ascii").splitlines()[-1] == "[0, 0, 0] []"


def test_only_the_help_of_train_lists_the_configs(stb):
    assert "ppo-solitaire" in stb("train --help").out
    assert "ppo-solitaire" not in stb("--help").out + stb("train zzz").err


@pytest.mark.skipif(sys.platform == "win32", reason="a closed pipe is another error there")
@pytest.mark.parametrize(("unbuffered", "status"), [("1", 141), ("", 0)])
def test_a_command_that_a_closed_pipe_cuts_short_does_not_succeed(unbuffered, status):
    reader, writer = os.pipe()
    os.close(reader)
    finished = subprocess.run(
        [sys.executable, "-m", "stb_training", "--version"],
        stdout=writer,
        stderr=subprocess.PIPE,
        env=os.environ | {"PYTHONUNBUFFERED": unbuffered},
    )
    os.close(writer)
    assert (finished.returncode, finished.stderr) == (status, b"")


def test_a_policy_that_exits_is_an_error(stb, tmp_path):
    (tmp_path / "quitter.py").write_text("import sys\ndef play(o, m):\n    sys.exit(0)\n")
    stb("evaluate quitter:play --tiles 4").assert_refused("exit")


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
        with progress.ProgressBar("job", 2) as bar:
            with waiting:
                time.sleep(0.3)
            bar.advance(), bar.advance()
        assert capsys.readouterr().err == said
