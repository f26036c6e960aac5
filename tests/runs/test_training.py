import csv
import json
import signal
import subprocess
import sys
import time

import numpy as np
import pytest
from PIL import Image
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

import stb_agents
from helpers import GAMBLING, MATCH, assert_agrees, vector_returns
from stb_env import Game, StbError, evaluate, exploitability, ground_truth
from stb_env.utils.storage import atomic_file, load_arrays
from stb_training import load_run, resume, train
from stb_training.common.files import lock_directory
from stb_training.learners.budget import Harness, builder_for
from stb_training.learners.loop import config_function
from stb_training.runs.grader import Grader

pytestmark = pytest.mark.filterwarnings("ignore:.*(rule of thumb|too few to learn)")

LEVELS = "ShutTheBoxLevels-v0"
TINY = {"steps": 6000, "evaluations": 4, "n_envs": 128, "progress": False}
NETWORK = TINY | {"batch_size": 128, "net_arch": [16]}
SETTINGS = {
    "ppo": NETWORK,
    "dqn": NETWORK
    | {"learning_starts": 256, "buffer_size": 2048, "target_update_interval": 640, "n_steps": 2},
    "qlearning": TINY,
}
SHORT_MATCH = {"env": MATCH, "tiles": 5, "sides": 3, "limit": 10}


def weights(run):
    return load_arrays(run.path / "agent.npz")[1]


def assert_same_run(one, other):
    np.testing.assert_equal(weights(one), weights(other))
    untimed = [[point | {"seconds": 0} for point in run.curve] for run in (one, other)]
    assert untimed[0] == untimed[1]


def files_in(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_a_run_folder_holds_everything(tmp_path):
    run = train("ppo", out=tmp_path / "run", seed=5, **NETWORK)
    assert run.report == evaluate(run.policy) == load_run(run.path).report
    assert run.result["regret"] == run.report.regret == run.curve[-1]["regret"]
    assert run.result["baselines"]["fewest-tiles"]["value"] == evaluate("fewest-tiles").value
    assert 6000 <= run.result["steps"] < 6000 + 128 and len(run.curve) == 5

    stored = json.loads((run.path / "run.json").read_text())
    assert (stored["format"], stored["config"]["seed"]) == (1, 5) and "torch" in stored["versions"]
    with (run.path / "metrics.csv").open(newline="") as file:
        assert [float(row["regret"]) for row in csv.DictReader(file)] == [
            p["regret"] for p in run.curve
        ]
    events = EventAccumulator(str(run.path / "tensorboard")).Reload().Scalars("grade/regret")
    assert [event.step for event in events] == [point["steps"] for point in run.curve]
    with Image.open(run.plot) as plot:
        assert plot.width > 600
    assert_same_run(train(run.path / "config.yaml", out=tmp_path / "again", progress=False), run)


@pytest.mark.parametrize(
    ("config", "more"),
    [
        ("ppo", {}),
        ("dqn", {}),
        ("qlearning", {}),
        *(pytest.param(name, SHORT_MATCH, marks=pytest.mark.slow) for name in ("ppo", "dqn")),
    ],
    ids=str,
)
def test_a_seed_gives_one_run_even_if_it_is_stopped_and_resumed(
    config, more, tmp_path, monkeypatch
):
    settings = SETTINGS[config] | more
    if more and config == "dqn":
        settings["n_steps"] = 1  # the match has expected backups
    whole = train(config, out=tmp_path / "whole", **settings)
    other = train(config, out=tmp_path / "other", seed=1, **settings)
    assert whole.curve[1]["regret"] != other.curve[1]["regret"]

    point, calls = Grader.point, iter(range(100))

    def interrupted(*arguments):
        if next(calls) == 3:
            raise KeyboardInterrupt
        return point(*arguments)

    monkeypatch.setattr(Grader, "point", interrupted)
    with pytest.raises(KeyboardInterrupt):
        train(config, out=tmp_path / "stopped", **settings)
    with pytest.raises(StbError, match="has not finished"):
        load_run(tmp_path / "stopped")
    assert stb_agents.load(tmp_path / "stopped").algorithm == config
    assert_same_run(resume(tmp_path / "stopped", progress=False), whole)


@pytest.mark.parametrize("config", SETTINGS)
def test_a_config_learns_the_same_under_the_harness(config, tmp_path):
    settings = SETTINGS[config] | {"steps": 1500}
    run, graded = train(config, out=tmp_path, seed=3, tiles=6, **settings), []
    harness = Harness(
        builder_for(Game(tiles=6)),
        settings.pop("steps"),
        3,
        lambda policy, steps: graded.append((steps, evaluate(policy).regret)),
    )
    del settings["progress"]
    harness.run(config_function(config), **settings)
    assert graded == [(point["steps"], point["regret"]) for point in run.curve]


@pytest.mark.parametrize(("config", "greedy"), [("ppo", False), ("dqn", True)])
def test_the_curve_has_the_critics_exact_error(config, greedy, tmp_path):
    run = train(config, out=tmp_path, tiles=6, gamma=0.9, **SETTINGS[config] | {"steps": 1000})
    truth = ground_truth(run.policy, run.policy.game, 0.9, deterministic=greedy)
    error = truth.critic_error(run.policy)
    assert (run.curve[-1]["critic_rmse"], run.curve[-1]["critic_bias"]) == (error.rmse, error.bias)
    assert run.curve[0]["critic_bias"] > 5  # untrained values are near 0, and true ones below -5


def test_a_run_on_levels_is_graded_on_the_test_levels_and_on_its_own(stb):
    rules = {"tiles": 5, "sides": 3}
    line = f"train ppo --env {LEVELS} --levels 3 --start-level 7 --tiles 5 --sides 3 --out run"
    said = stb(line, "--steps", 500, "--evaluations", 1)
    run = load_run("run")

    def regret(levels, start):
        return evaluate(run.policy, LEVELS, levels=levels, start_level=start, **rules).regret

    assert run.result["regret"] == regret(1000, 10**9) == run.report.regret
    assert run.curve[-1]["regret"] == regret(100, 10**9)
    assert run.result["train_regret"] == run.curve[-1]["train_regret"] == regret(3, 7)
    (row,) = (row for row in said.out.splitlines() if "this run" in row)
    assert row.split()[-2:] == [f"{run.result[key]:.6f}" for key in ("regret", "train_regret")]


@pytest.mark.parametrize(("levels", "start"), [(1, 10**9 + 999), (10**9 + 1, 0)])
def test_the_test_levels_never_reach_a_learner(levels, start, tmp_path):
    with pytest.raises(StbError, match="would train on the test levels"):
        train("dqn", env=LEVELS, levels=levels, start_level=start, out=tmp_path)


def test_grading_never_changes_what_is_learnt(tmp_path):
    often, once = (
        train("dqn", out=tmp_path / str(n), **SETTINGS["dqn"] | {"evaluations": n}) for n in (9, 1)
    )
    np.testing.assert_equal(weights(often), weights(once))


@pytest.mark.slow
@pytest.mark.parametrize("how", ["kill", *["interrupt"] * (sys.platform != "win32")])
def test_the_command_goes_on_after_being_killed(how, tmp_path):
    folder = tmp_path / "run"
    command = [
        sys.executable,
        "-m",
        "stb_training",
        "train",
        "qlearning",
        "--steps",
        "1.5e6",
        "--out",
        folder,
    ]
    default_interrupt = {
        "preexec_fn": lambda: signal.signal(signal.SIGINT, signal.default_int_handler)
    }
    options = default_interrupt if how == "interrupt" else {}
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True, **options) as process:
        metrics = folder / "metrics.csv"
        while process.poll() is None and not (
            metrics.exists() and metrics.read_text().count("\n") > 2
        ):
            time.sleep(0.01)
        process.kill() if how == "kill" else process.send_signal(signal.SIGINT)
        said = process.stderr.read()
    assert not (folder / "result.json").exists()
    if how == "interrupt":
        assert process.returncode == 130 and "--resume" in said and "Traceback" not in said
    assert_same_run(resume(folder), train("qlearning", steps=1.5e6, out=tmp_path / "whole"))


def test_nothing_is_overwritten_unasked_or_for_a_bad_config(tmp_path):
    folder = tmp_path / "run"
    train("qlearning", out=folder, **TINY)
    (folder / "notes.txt").write_text("mine")
    before = files_in(folder)
    with pytest.raises(StbError, match="already holds a run"):
        train("qlearning", out=folder, **TINY)
    for bad, cause in [
        ({"device": "cuda:99"}, "cannot be used"),
        ({"buffer_size": 1}, "buffer_size"),
    ]:
        with pytest.raises(StbError, match=cause):
            train("dqn", out=folder, overwrite=True, **SETTINGS["dqn"] | bad)
    with lock_directory(folder), pytest.raises(StbError, match="another process"):
        train("qlearning", out=folder, overwrite=True, **TINY)
    with pytest.raises(StbError, match="files that are not a run"):
        train("qlearning", out=tmp_path, overwrite=True, **TINY)
    assert resume(folder).result["steps"] >= 6000
    assert files_in(folder) == before

    assert train("qlearning", out=folder, overwrite=True, seed=9, **TINY).config["seed"] == 9
    assert (folder / "notes.txt").read_text() == "mine"


def test_a_failed_write_leaves_the_old_file(tmp_path):
    path = tmp_path / "checkpoint.npz"
    path.write_bytes(b"old")
    with pytest.raises(KeyboardInterrupt), atomic_file(path) as file:
        file.write(b"half")
        raise KeyboardInterrupt
    assert files_in(tmp_path) == {path: b"old"}


def test_damaged_run_folders_name_their_cause(tmp_path):
    folder = train("qlearning", out=tmp_path / "run", **TINY).path
    for change, cause in [
        ((folder / "result.json").unlink, "checkpoint.npz is missing"),
        (lambda: (folder / "checkpoint.npz").write_bytes(b"PK\x03"), "checkpoint.npz is cut off"),
        (lambda: (folder / "run.json").write_text('{"format": 2}'), "upgrade stb-env"),
        (lambda: (folder / "run.json").write_text('{"form'), "run.json is cut off"),
        ((folder / "run.json").unlink, "not a run folder"),
    ]:
        change()
        with pytest.raises(StbError, match=cause):
            resume(folder)


def test_a_table_run_has_a_sampled_curve_and_an_exact_end(tmp_path):
    rules = {"tiles": 5, "sides": 3, "limit": 10}
    run = train(
        "dqn",
        out=tmp_path / "run",
        env=GAMBLING,
        opponents="fewest-tiles",
        **rules,
        **SETTINGS["dqn"] | {"n_steps": 1},
    )
    assert run.result["exact"] and not any(point["exact"] for point in run.curve)
    assert run.report == evaluate(
        run.policy, GAMBLING, seat="random", opponents="fewest-tiles", **rules
    )
    assert run.result["exploitability"] == exploitability(run.policy, GAMBLING, **rules)
    against_it = train(
        "ppo", out=tmp_path / "next", env=GAMBLING, opponents=run.path, **rules, **NETWORK
    )
    assert against_it.result["optimal_value"] == pytest.approx(run.result["exploitability"])


@pytest.mark.parametrize(
    "game",
    [{"tiles": 40}, pytest.param(SHORT_MATCH | {"players": 3}, marks=pytest.mark.slow)],
    ids=str,
)
def test_a_game_that_cannot_be_solved_still_trains(game, tmp_path):
    run = train("ppo", out=tmp_path / "run", **game, **NETWORK)
    low, high = run.result["value_interval"]
    assert run.report is None and run.result["regret"] is None
    seat = {"seat": "random"} if "players" in game else {}
    played = vector_returns(
        run.policy, run.config["env"], 4000, **run.policy.game.keywords(), **seat
    )
    assert_agrees(played, run.result["value"])
    assert high - low == pytest.approx(
        2 * 1.96 * played.std() / (200_000 if seat else 20_000) ** 0.5, rel=0.1
    )


@pytest.mark.filterwarnings("error::UserWarning")
def test_a_game_with_nothing_to_learn_still_finishes(tmp_path):
    run = train("ppo", out=tmp_path / "run", tiles=1, steps=16, n_envs=1, evaluations=4)
    assert run.result["regret"] == 0
