import csv
import json
import os
import shutil
import subprocess
import sys
from html.parser import HTMLParser
from pathlib import Path

import numpy as np
import pytest

from stb_env import StbError, evaluate
from stb_training import benchmark, report
from stb_training._benchmark.suite import read_suite
from stb_training._report.scores import aggregate, area_under

ODD_NAME = '=<script>alert("$x_1$")</script>/../\xe9'
ALGORITHMS = """
import os
from bench_helper import first_legal

def steady(make_env, steps, seed, checkpoint):
    print("chatter")
    envs = make_env(num_envs=10)
    observations, info = envs.reset()
    for _ in range(20):
        observations, *_, info = envs.step(first_legal(observations, info["action_mask"]))
    return first_legal

def flaky(make_env, steps, seed, checkpoint):
    if not os.path.exists("mended"):
        os._exit(3) if seed == 0 else 1 / 0
    return "fewest-tiles"
"""
SUITE = {
    "algorithms": {
        "dqn": {
            "config": "dqn",
            "n_envs": 64,
            "batch_size": 64,
            "net_arch": [8],
            "learning_starts": 64,
        },
        ODD_NAME: "bench_algorithms:steady",
    },
    "seeds": 2,
    "games": {
        "six": {"kind": "<b>dense</b>", "tiles": 6, "steps": 2000, "evaluations": 2},
        "+match": {
            "env": "ShutTheBoxMatch-v0",
            "tiles": 5,
            "sides": 3,
            "limit": 8,
            "steps": 1000,
            "evaluations": 1,
        },
    },
}


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    """A user's folder, with a suite and algorithms of their own, as the current one."""
    folder = tmp_path_factory.mktemp("home")
    (folder / "bench_algorithms.py").write_text(ALGORITHMS)
    (folder / "bench_helper.py").write_text("def first_legal(o, m):\n    return m.argmax(1)\n")
    (folder / "mine.yaml").write_text(json.dumps(SUITE))
    return folder


@pytest.fixture(scope="module")
def local(home):
    command = [sys.executable, "-m", "stb_training", "benchmark", "mine.yaml", "--json"]
    return json.loads(
        subprocess.check_output([*command, "--out", "local", "--workers", "2"], cwd=home)
    )


def untimed(summary):
    return [run | {"seconds": 0} for run in summary["runs"]], summary["leaderboard"]


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.text, self.links = set(), [], []
        self.feed(path.read_text("utf-8"))

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.links += [value for name, value in attributes if name in ("src", "href")]

    def handle_data(self, data):
        self.text.append(data)


@pytest.mark.slow
def test_scores_are_exact_regret_on_the_scale_of_random_play(local):
    assert len(local["runs"]) == 8 and not local["failures"]
    run = next(r for r in local["runs"] if (r["algorithm"], r["game"]) == (ODD_NAME, "six"))
    expected = (
        evaluate(lambda o, m: m.argmax(1), tiles=6).regret / evaluate("random", tiles=6).regret
    )
    assert run["scaled_regret"] == pytest.approx(expected)
    assert 100 < run["steps"] < 200  # its autoreset steps are free
    assert [row["algorithm"] for row in local["leaderboard"]] == ["dqn", ODD_NAME]
    assert all((r["overestimation"] is None) == (r["algorithm"] != "dqn") for r in local["runs"])


@pytest.mark.slow
def test_the_report_is_self_contained_and_names_stay_text(home, local):
    page = Page(home / "local" / "report.html")
    assert ODD_NAME in page.text and "<b>dense</b>" in page.text and "script" not in page.tags
    assert len(page.links) == 5 and all(link.startswith("data:") for link in page.links)
    with (home / "local" / "runs.csv").open(newline="", encoding="utf-8-sig") as file:
        rows = list(csv.DictReader(file))
    assert {row["algorithm"] for row in rows} == {"dqn", f"'{ODD_NAME}"}
    assert {row["game"] for row in rows} == {"six", "'+match"} and float(rows[0]["value"]) < 0
    assert json.loads((home / "local" / "report.json").read_bytes())["runs"] == local["runs"]


@pytest.mark.slow
def test_failures_are_reported_and_only_unfinished_runs_are_redone(home, local, monkeypatch):
    monkeypatch.chdir(home)
    folder = shutil.copytree(home / "local", home / "resumed")
    jobs = {
        job.id: job
        for job in read_suite("mine.yaml").jobs
        if job.algorithm == "dqn" and job.game == "six"
    }
    lost, damaged = (folder / "jobs" / f"{name}.json" for name in jobs)
    lost.unlink()
    damaged.write_text('{"form')
    kept = {
        path: path.stat().st_mtime_ns for path in (folder / "jobs").iterdir() if path != damaged
    }
    assert report(folder)["unfinished"] == 1

    algorithms = SUITE["algorithms"] | {"flaky": "bench_algorithms:flaky"}
    flaky = {"algorithms": algorithms, "out": folder, "workers": 1, "progress": False}
    summary = benchmark("mine.yaml", games=["six"], **flaky)
    assert [f["error"] for f in summary["failures"]] == [
        "the process died with exit code 3",
        "ZeroDivisionError: division by zero",
    ]
    assert untimed(summary)[0] == untimed(local)[0]
    assert kept == {path: path.stat().st_mtime_ns for path in kept}

    (home / "mended").touch()
    summary = benchmark("mine.yaml", games=["six"], **flaky)
    assert not summary["failures"] and summary["leaderboard"][-1]["missing_games"] == ["+match"]
    with pytest.raises(StbError, match="holds game 'six' with steps=2000, not 5"):
        benchmark("mine.yaml", out=folder, steps=5)


@pytest.mark.slow
def test_ray_gives_the_same_numbers_with_no_shared_files(home, local, tmp_path):
    on_loopback = os.environ | {
        "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
        "RAY_USAGE_STATS_ENABLED": "0",
        "RAY_AUTH_MODE": "disabled",
    }
    start = [sys.executable, Path(__file__).with_name("ray_instance.py")]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen(start, cwd=tmp_path, env=on_loopback, **pipes) as instance:
        address = instance.stdout.readline().strip()
        assert address.startswith("127.0.0.1:")
        # Once imported, the user's files are gone: their code has to travel with the tasks.
        away = shutil.copytree(
            home,
            tmp_path / "away",
            ignore=shutil.ignore_patterns("local", "resumed", "__pycache__"),
        )
        script = f"""
import os, sys
sys.dont_write_bytecode = True
import bench_algorithms
os.remove("bench_algorithms.py"), os.remove("bench_helper.py")
from stb_training._cli import main
main(["benchmark", "mine.yaml", "--json", "--ray", "{address}"])
"""
        on_ray = json.loads(
            subprocess.check_output(
                [sys.executable, "-c", script], cwd=away, env=on_loopback, timeout=300
            )
        )
    assert untimed(on_ray) == untimed(local)


def test_the_area_counts_an_agent_as_random_until_its_first_point():
    assert area_under([{"steps": 0, "regret": 4}, {"steps": 100, "regret": 0}], 4, 100) == 0.5
    assert area_under([{"steps": 25, "regret": 0}], 4, 100) == pytest.approx(0.25)
    assert area_under([{"steps": 0, "regret": 4}, {"steps": 200, "regret": 0}], 4, 100) == 0.75


def test_the_interquartile_mean_ignores_outliers_and_resamples_within_games():
    assert aggregate([[0, 1, 2, 100]])["iqm"] == 1.5
    assert aggregate([[1, 1], [3, 3]]) == {"iqm": 2, "low": 2, "high": 2}
    assert aggregate([[1], [3]])["low"] is None
    wide = aggregate([np.random.default_rng(0).normal(size=400)])
    assert wide["high"] - wide["low"] == pytest.approx(2 * 1.96 * 1.09 / 20, rel=0.2)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"seed": 3}, "did you mean 'seeds'"),
        ({"seeds": 0}, "seeds must be at least 1"),
        ({"algorithms": []}, "a suite needs algorithms"),
        ({"algorithms": ["ppo", "ppo"]}, "twice"),
        ({"algorithms": ["no_such_module:f"]}, "cannot import"),
        ({"algorithms": {"a": {"config": "ppo", "steps": 5}}}, "steps is the suite's to set"),
        ({"games": {"g": {"tils": 3}}}, "game 'g'.*did you mean 'tiles'"),
        ({"games": {"g": {"tiles": 40}}}, "game 'g': solving 40 tiles"),
    ],
)
def test_a_bad_suite_is_refused_before_anything_runs(change, cause, tmp_path):
    with pytest.raises(StbError, match=cause):
        benchmark(
            {"algorithms": ["ppo"], "games": ["ShutTheBox-v0"]} | change, out=tmp_path / "out"
        )
    assert not (tmp_path / "out").exists()
