"""Commands in a benchmark, and what happens when the user's files change."""

import json
import shutil
import sys
from pathlib import Path

import numpy as np
import pytest

from stb_env import Game, StbError, evaluate, wrappers
from stb_training import benchmark
from stb_training.benchmarking import store
from stb_training.benchmarking.jobs import perform
from stb_training.benchmarking.report.summary import summarise
from stb_training.benchmarking.suite import read_suite
from stb_training.learners.file_record import EDITED, FileRecord, joint_digest, opponent_digest

GAMES = {"six": {"tiles": 6, "steps": 300, "evaluations": 1}}
SCRIPT = """
import json, random, sys
import gymnasium as gym

if __name__ == "__main__":
    yes = json.load(open("settings.json"))
    open("log.txt", "a").write(f"{sys.argv[2]} ")
    random.seed(int(sys.argv[2]))
    env = gym.make(sys.argv[1])
    env.reset()
    while True:
        if env.step(int(random.random() < yes))[2]:
            env.reset()
"""
COMMAND = [sys.executable, "script.py", "{env}", "{seed}"]
FUNCTION = """
import importlib, json
import sibling

def learn(make_env, steps, seed, checkpoint):
    env = make_env(100, autoreset_mode="SameStep")
    for _ in range(steps // 100):
        env.step([0] * 100)
    json.load(open("settings.json")), importlib.import_module("plugin")
    json.dump(seed, open("saved.json", "w")), json.load(open("saved.json"))
    return lambda observations, masks: masks.argmax(1)
"""


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch, stb):
    """Reports are left at their summaries, which saves the drawing."""
    monkeypatch.setattr(
        "stb_training.benchmarking.runner.report", lambda f: summarise(f) | {"page": ""}
    )
    (tmp_path / "project").mkdir()
    monkeypatch.chdir(tmp_path / "project")
    monkeypatch.syspath_prepend(tmp_path / "project")
    Path("script.py").write_text(SCRIPT)
    Path("settings.json").write_text("0.7")


def own_row(summary):
    return next(row for row in summary["leaderboard"] if not row["fixed"])


@pytest.mark.slow
def test_the_online_score_of_a_fixed_stochastic_script_is_its_exact_regret():
    games = {"six": {"tiles": 6, "steps": 20_000}}
    (job,) = read_suite({"games": games, "seeds": 1}, {"it": {"command": COMMAND}}).jobs
    result = perform(job.config)
    form = wrappers.action_form("binary", Game(tiles=6))
    exact = evaluate(form.as_plain(lambda o, m: np.tile([0.3, 0.7], (len(o), 1))), tiles=6).regret
    parts = [regret for _, regret in result.online_curve]
    standard_error = np.std(parts, ddof=1) / np.sqrt(len(parts))
    assert abs(result.online - exact) < 3 * standard_error < 0.1 * exact
    assert (result.final, result.actions, result.steps) == (None, "binary", 20_001)


@pytest.mark.slow
def test_a_command_goes_on_runs_anew_after_an_edit_and_loses_nothing(stb):
    Path("s.yaml").write_text(json.dumps({"games": GAMES}))

    def seeds_run(seeds):
        Path("log.txt").write_text("")
        summary = stb(f"benchmark s.yaml --json --workers 1 --seeds {seeds} --", *COMMAND).json
        assert own_row(summary)["algorithm"] == "script.py"
        assert own_row(summary)["notes"] == ["binary"]
        return Path("log.txt").read_text().split(), summary["unfinished"]

    assert seeds_run(2) == (["0", "1"], 0)
    Path("script.py").write_text(f"{SCRIPT}  # no change")
    assert seeds_run(2) == ([], 0)
    Path("script.py").write_text(SCRIPT.replace("< yes", "> yes"))
    assert "code changed" in own_row(summarise(Path("runs/s")))["notes"]
    assert seeds_run(1) == (["0"], 1)  # the other seed's result is of the old code
    Path("script.py").write_text(SCRIPT)
    assert seeds_run(2) == ([], 0)
    stb("benchmark s.yaml --", *COMMAND, "more").assert_refused("command=", "another name")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("ending", "error"),
    [
        ("sys.exit('no such option')", "could not be run"),
        ("time.sleep(600)", "could not be run: it hangs"),
    ],
)
def test_a_command_that_cannot_train_is_a_failure_with_its_output(ending, error):
    Path("script.py").write_text(f"import sys, time; print('started'); {ending}")
    (job,) = read_suite({"games": GAMES, "seeds": 1}, {"it": {"command": COMMAND}}).jobs
    result = perform(job.config, timeout=3 if "sleep" in ending else None)
    assert error in result.error and "started" in result.traceback


@pytest.mark.slow
def test_a_function_is_recorded_with_all_that_it_reads(tmp_path, monkeypatch):
    for folder, text in ("library", "A = 1"), ("other", "A = 2"):
        (tmp_path / folder).mkdir()
        (tmp_path / folder / "sibling.py").write_text(text)
    monkeypatch.syspath_prepend(tmp_path / "library")
    Path("recorded.py").write_text(FUNCTION)
    Path("plugin.py").write_text("B = 1")
    Path("unused.py").write_text("C = 1")
    options = {"algorithms": {"it": "recorded:learn"}, "out": "out", "workers": 1}
    benchmark({"games": GAMES}, seeds=2, **options)
    files = store.read_plan(Path("out")).code["it"].files
    assert files.keys() == {"recorded.py", "sibling.py", "plugin.py", "settings.json"}

    monkeypatch.setattr("stb_training.benchmarking.runner.run_locally", lambda *_: (x for x in ()))

    def runs_that_count():
        return len(benchmark({"games": GAMES}, seeds=2, **options)["runs"])

    for name in "settings.json", "plugin.py", "../library/sibling.py":
        before = Path(name).read_text()
        Path(name).write_text(f"{before}0")
        assert runs_that_count() == 0
        Path(name).write_text(before)
    shutil.copytree(".", tmp_path / "moved")
    monkeypatch.chdir(tmp_path / "moved")
    assert runs_that_count() == 2
    monkeypatch.syspath_prepend(tmp_path / "other")
    assert runs_that_count() == 0


def test_a_record_tells_an_edit_from_what_the_run_writes():
    record = FileRecord()
    paths = {name: Path(name).resolve() for name in ("kept", "edited", "updated", "removed")}
    for path in paths.values():
        path.write_text("1")
        record.note(str(path))
    record.note(str(paths["updated"]), is_written=True)
    paths["updated"].write_text("2")
    paths["edited"].write_text("2")
    paths["removed"].unlink()
    digests = record.digests()
    assert digests.keys() == {paths["kept"], paths["edited"]}
    assert digests[paths["edited"]] == EDITED != digests[paths["kept"]]


@pytest.mark.slow
def test_runs_with_one_joint_digest_count_until_a_run_reads_more(monkeypatch):
    """That is what version 0.2 stored."""
    for name, text in {"old": FUNCTION, "sibling": "A = 1", "plugin": "B = 1"}.items():
        Path(f"{name}.py").write_text(text)
    monkeypatch.delitem(sys.modules, "sibling", raising=False)
    suite = {"games": GAMES, "algorithms": {"it": "old:learn"}}
    plan, folder = read_suite(suite, seeds=1), Path("out")
    (job,) = plan.jobs
    job.source = joint_digest([Path("old.py"), Path("sibling.py")])
    (folder / "jobs").mkdir(parents=True)
    store.write_plan(folder, plan)
    result = perform(job.config).model_dump(
        mode="json", exclude={"online", "online_curve", "files"}
    )
    old_file = folder / "jobs" / f"{job.file_stem(job.source)}.json"
    old_file.write_text(json.dumps({"format": 1, **result}))
    summary = benchmark(suite, seeds=1, out=folder, workers=1)
    assert [run["online"] for run in summary["runs"]] == [None]
    summary = benchmark(suite, seeds=2, out=folder, workers=1)
    assert [run["online"] is None for run in summary["runs"]] == [
        False,
        False,
    ] and old_file.exists()


@pytest.mark.slow
def test_an_opponents_digest_covers_what_it_reads_when_it_plays():
    Path("lazy_opponent.py").write_text(
        "def play(o, masks):\n    open('settings.json').read()\n    return masks.argmax(1)"
    )
    game = Game("ShutTheBoxMatch-v0", tiles=5, sides=3, limit=8)
    before = opponent_digest("lazy_opponent:play", game)
    Path("settings.json").write_text("0.8")
    assert opponent_digest("lazy_opponent:play", game) != before


@pytest.mark.parametrize(
    ("entry", "cause"),
    [
        ({"command": "python ppo.py {env}"}, "a list of words"),
        ({"command": ["python", "ppo.py"]}, "needs .*env"),
        ({"command": ["no-such-program", "{env}"]}, "no such program"),
        ({"command": [*COMMAND, {"steps": None}]}, "in quotes"),
        ({"command": COMMAND, "actions": "binary"}, "discrete"),
        ({"command": COMMAND, "rate": 1}, "put rate in the command"),
        ({"command": COMMAND, "config": "ppo"}, "both a config and a command"),
        ({"function": "script.py"}, "whole command"),
    ],
)
def test_a_bad_command_is_refused(entry, cause):
    with pytest.raises(StbError, match=cause):
        benchmark({"games": GAMES}, algorithms={"it": entry})
