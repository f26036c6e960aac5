"""`stb train`."""

import re

import pytest

from helpers import MATCH

SHORT = "--tiles 5 --sides 3 --limit 10"


def test_train_then_evaluate(stb):
    line = (
        "train dqn --tiles 6 --steps 4e3 --n-envs 64 --net-arch 8 8 --double-q --set batch_size=64"
    )
    trained = stb(f"{line} --learning_starts=64 --json").json
    assert {"value", "optimal_value", "regret", "steps", "seconds"} <= trained.keys()
    graded = stb("evaluate --json", trained["out"]).json
    assert graded["notes"] == trained["notes"] == ["knows moves"]
    assert (graded["regret"], graded["rules"]["tiles"]) == (trained["regret"], 6)
    table = stb("train --resume", trained["out"]).out
    assert all(
        name in table
        for name in (
            "dqn (this run, knows moves)",
            "random",
            "fewest-tiles",
            "optimal",
            "regret.png",
        )
    )
    stb("evaluate --tiles 9", trained["out"]).assert_refused("does not fit")
    stb(f"{line} --out", trained["out"]).assert_refused("--resume", "--overwrite")


def test_a_multiplayer_run_is_graded_as_it_was_after_training(stb):
    line = f"train qlearning --env {MATCH} {SHORT} --opponents random --steps 2000 --json"
    trained = stb(line).json
    graded = stb("evaluate --json", trained["out"]).json
    assert (graded["value"], graded["seat"], graded["against"]) == (
        trained["value"],
        "random",
        "random",
    )
    assert stb("evaluate --seat 1 --json", trained["out"]).json["against"] == "random"


def test_what_an_agent_knows_is_in_every_output(stb):
    line = f"train dqn --env {MATCH} --tiles 4 --limit 6 --steps 300 --evaluations 1 --out r --json"
    assert stb(line).json["notes"] == ["knows moves", "knows dice"]
    assert "r (knows moves, knows dice)" in stb("evaluate r").out
    assert "knows dice" in stb("evaluate r --against random --json").json["notes"]


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("train", "name a config"),
        ("train pop", "did you mean 'ppo'"),
        ("train stable_baselines3:A2C", "stb benchmark"),
        ("train nowhere.yaml", "no config file"),
        ("train ppo --learning-rat 1", "did you mean 'learning_rate'"),
        ("train ppo --steps lots", "steps should be a valid integer"),
        ("train ppo --steps 5 --set steps=6", "given twice"),
        (f"train ppo --env {MATCH} --opponents nobody", "unknown agent"),
        ("train --resume nowhere", "no run folder"),
        ("train --resume nowhere --steps 5", "own config"),
    ],
)
def test_bad_input_is_refused_and_leaves_no_files(stb, tmp_path, line, cause):
    stb(line).assert_refused(cause)
    assert not list(tmp_path.iterdir())


@pytest.mark.filterwarnings("ignore:.*rule of thumb")
def test_the_helps_example_of_init_runs(stb):
    (example,) = re.findall(r"stb (train .*--init .*) --steps", stb("train --help").out)
    assert stb(f"{example} --steps 2000 --evaluations 1 --json").json["regret"] < 1
