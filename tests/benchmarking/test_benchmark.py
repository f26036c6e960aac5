"""Benchmarks as users run them: on processes and on Ray."""

import csv
import json
import os
import shutil
import subprocess
import sys
from html.parser import HTMLParser
from pathlib import Path
from xml.etree import ElementTree

import psutil
import pytest

from stb_env import StbError, evaluate
from stb_training import benchmark
from stb_training.benchmarking.report.summary import summarise
from stb_training.benchmarking.suite import read_suite

ODD_NAME = '=<script>alert("$x_1$")</script>|\\\x1b[2J/../\xe9'
SHOWN = ODD_NAME.replace("\x1b", "\\x1b")
FILES = {
    "bench_algorithms.py": """
import ctypes, os, subprocess, sys, threading, time

LOCK = threading.Lock()
ctypes.CDLL(None).printf(b"chatter from C, on import")

def steady(make_env, steps, seed, checkpoint):
    from bench_helper import policy

    print("chatter"), os.write(1, b"chatter")
    envs = make_env(num_envs=10, autoreset_mode="SameStep")
    observations, info = envs.reset()
    checkpoint.watch(policy())
    for _ in range(steps // 10):
        observations, *_, info = envs.step(policy()(observations, info["action_mask"]))
    return policy()

def flaky(make_env, steps, seed, checkpoint):
    if not os.path.exists("mended"):
        if seed == 0:
            os._exit(3)
        if seed == 1:
            raise ValueError("\\x1b[31mred")
        child = subprocess.Popen([sys.executable, "-c", "import time; time.sleep(60)"])
        open("child", "w").write(str(child.pid))
        time.sleep(60)
    return steady(make_env, steps, seed, checkpoint)
""",
    "bench_helper.py": """
import functools, os, sys

sys.path.append(os.path.join(os.path.dirname(__file__), "libs"))

@functools.cache
def policy():
    from bench_library.play import first_legal
    return first_legal
""",
    "libs/bench_library/__init__.py": "",
    "libs/bench_library/play.py": "def first_legal(o, m):\n    return m.argmax(1)\n",
}
SUITE = {
    "algorithms": {
        "dqn": {"n_envs": 64, "batch_size": 64, "net_arch": [8], "learning_starts": 64},
        ODD_NAME: "bench_algorithms:steady",
    },
    "seeds": 2,
    "games": {
        "six": {"kind": "<b>plain</b>", "tiles": 6, "steps": 2000, "evaluations": 2},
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
    """A user's folder, with a suite, algorithms and a library of their own."""
    folder = tmp_path_factory.mktemp("home")
    for name, text in (FILES | {"mine.yaml": json.dumps(SUITE)}).items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
    return folder


def python(home, *arguments, **variables):
    paths = [str(home / "libs"), *filter(None, [os.environ.get("PYTHONPATH")])]
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(paths)} | variables
    return subprocess.run(
        [sys.executable, *arguments], cwd=home, env=environment, capture_output=True, timeout=600
    )


def command(home, *arguments, **variables):
    return python(home, "-m", "stb_training", "benchmark", *arguments, **variables)


@pytest.fixture(scope="module")
def local(home):
    finished = command(home, "mine.yaml", "--json", "--out", "local", "--workers", "2")
    assert finished.returncode == 0 and b"\x1b" not in finished.stderr, finished.stderr
    return json.loads(finished.stdout)


def untimed(summary):
    return [run | {"seconds": 0} for run in summary["runs"]]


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


def table(path):
    with path.open(newline="", encoding="utf-8-sig") as file:
        return list(csv.DictReader(file))


@pytest.mark.slow
def test_scores_are_exact_regret_on_the_scale_of_random_play(local):
    assert len(local["runs"]) == 8 and not local["failures"]
    run = next(r for r in local["runs"] if (r["algorithm"], r["game"]) == (SHOWN, "six"))
    scale = evaluate("random", tiles=6).regret
    expected = evaluate(lambda o, m: m.argmax(1), tiles=6).regret / scale
    assert (run["scaled_regret"], run["scaled_area"]) == pytest.approx((expected, expected))
    assert [row["algorithm"] for row in local["leaderboard"] if not row["fixed"]] == ["dqn", SHOWN]
    assert all((r["overestimation"] is None) == (r["algorithm"] != "dqn") for r in local["runs"])
    (fixed,) = [row for row in local["leaderboard"] if row["algorithm"] == "fewest-tiles"]
    expected = evaluate("fewest-tiles", tiles=6).regret / scale
    assert fixed["by_game"]["six"]["final"]["iqm"] == pytest.approx(expected)


@pytest.mark.slow
def test_the_report_is_self_contained_and_names_stay_text(home, local):
    folder = home / "local"
    page = Page(folder / "report.html")
    assert SHOWN in page.text and "<b>plain</b>" in page.text and "script" not in page.tags
    assert len(page.links) == 10 and all(link.startswith("data:") for link in page.links)
    rows = table(folder / "runs.csv")
    assert {row["algorithm"] for row in rows} == {"dqn", f"'{SHOWN}"}
    assert {row["game"] for row in rows} == {"six", "'+match"} and float(rows[0]["value"]) < 0
    assert json.loads((folder / "report.json").read_bytes())["runs"] == local["runs"]
    latex, markdown = ((folder / f"leaderboard.{end}").read_text("utf-8") for end in ("tex", "md"))
    assert r'("\$x\_1\$")\textless{}/script\textgreater{}\textbar{}\textbackslash{}' in latex
    assert r'\<script\>alert("\$x\_1\$")\</script\>\|\\\\x1b\[2J' in markdown
    for name in ("scorecard", "improvement", "profiles", "curves", "distributions"):
        assert (folder / "figures" / f"{name}.pdf").read_bytes().startswith(b"%PDF")
        words = "".join(ElementTree.parse(folder / "figures" / f"{name}.svg").getroot().itertext())
        assert SHOWN in words and "knows moves; tuned per game" in words


@pytest.mark.slow
def test_every_table_says_what_sets_a_learner_apart_and_curves_are_tidy(home, local):
    paths = [*(home / "local").glob("*.csv"), *(home / "local").glob("leaderboard.*")]
    assert len(set(paths)) == 8
    assert all("knows moves; tuned per game" in path.read_text("utf-8") for path in paths)
    points = table(home / "local" / "curves.csv")
    assert len(points) == sum(len(run["curve"]) for run in local["runs"])
    own = [p for p in points if (p["algorithm"], p["game"], p["seed"]) == (f"'{SHOWN}", "six", "0")]
    assert [point["steps"] for point in own] == ["0", "1000", "2000"]
    with_critic = {p["algorithm"] for p in points if p["critic_rmse"]}
    assert with_critic == {"dqn"} and all(p["critic_bias"] for p in points[:3])


@pytest.mark.slow
def test_failures_are_reported_and_only_unfinished_runs_are_redone(home, local, monkeypatch):
    monkeypatch.chdir(home)
    monkeypatch.syspath_prepend(home)
    folder = shutil.copytree(home / "local", home / "resumed")
    jobs = read_suite("mine.yaml", {"dqn": SUITE["algorithms"]["dqn"]}, ["six"]).jobs
    lost, damaged = (folder / "jobs" / f"{job.file_stem()}.json" for job in jobs)
    lost.unlink()
    damaged.write_text('{"form')
    kept = {
        path: path.stat().st_mtime_ns
        for path in (folder / "jobs").rglob("*.json")
        if path != damaged
    }
    assert summarise(folder)["unfinished"] == 1

    flaky = ["mine.yaml", "--out", "resumed", "--game", "six", "--workers", "1"]
    flaky += ["--algorithm", "bench_algorithms:flaky", "--seeds", "3"]
    finished = command(home, *flaky, "--timeout", "8")
    said = finished.stderr.decode()
    assert finished.returncode == 1 and b"\x1b" not in finished.stdout + finished.stderr
    assert [failure["error"] for failure in summarise(folder)["failures"]][1:] == [
        "the process exited with status 3",
        "ValueError: \\x1b[31mred",
        "stopped at the timeout of 8 s",
    ]
    assert "running bench_algorithms:flaky on six, seed 2" in said
    child = int((home / "child").read_text())
    assert not psutil.pid_exists(child) or psutil.Process(child).status() == "zombie"

    (home / "mended").touch()
    algorithms = {"dqn": SUITE["algorithms"]["dqn"], "bench_algorithms:flaky": None}
    again = {"algorithms": algorithms, "games": ["six"], "out": folder, "workers": 1}
    summary = benchmark("mine.yaml", seeds=3, **again)
    assert not summary["failures"] and summary["leaderboard"][-1]["missing_games"] == ["+match"]
    assert untimed(summary)[:8] == untimed(local)
    assert kept == {path: path.stat().st_mtime_ns for path in kept}
    with pytest.raises(StbError, match="holds game 'six' with steps=2000, not 5"):
        benchmark("mine.yaml", steps=5, **again)


ON_LOOPBACK = {
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_AUTH_MODE": "disabled",
}
PLAIN_SCRIPT = """
import sys, gymnasium

env = gymnasium.make(sys.argv[1])
while True:
    env.reset()
    while not env.step(1)[2]:
        pass
"""
CONNECTED_SCRIPT = """
import json, sys, time
from bench_algorithms import steady

def own(*arguments):
    return steady(*arguments)

def stuck(*arguments):
    time.sleep(600)

if __name__ == "__main__":
    import ray, stb_training

    ray.init(sys.argv[1], log_to_driver=False, runtime_env={"working_dir": "."})
    wanted = {"algorithms": {"own": own, "stuck": stuck}, "games": ["six"], "seeds": 1}
    summary = stb_training.benchmark("mine.yaml", out="own", ray="auto", timeout=8, **wanted)
    json.dump(summary | {"connected": ray.is_initialized()}, open("summary.json", "w"))
"""


@pytest.fixture(scope="module")
def ray_address(tmp_path_factory):
    start = [sys.executable, Path(__file__).parents[1] / "support" / "ray_instance.py"]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    folder = tmp_path_factory.mktemp("node")
    with subprocess.Popen(start, cwd=folder, env=os.environ | ON_LOOPBACK, **pipes) as instance:
        address = instance.stdout.readline().strip()
        assert address.startswith("127.0.0.1:")
        yield address


@pytest.fixture
def away(home, tmp_path):
    """A copy of the user's folder that the nodes never see."""
    return shutil.copytree(home, tmp_path / "away", ignore=shutil.ignore_patterns("local", "res*"))


@pytest.mark.slow
def test_ray_gives_the_same_numbers_and_fails_one_run_at_a_time(away, local, ray_address):
    (away / "script.py").write_text(PLAIN_SCRIPT)
    algorithms = SUITE["algorithms"] | {
        "script": {"command": [sys.executable, "script.py", "{env}"]},
        "broken": {"command": [sys.executable, "missing.py", "{env}"]},
    }
    (away / "mine.yaml").write_text(json.dumps(SUITE | {"algorithms": algorithms}))
    finished = command(away, "mine.yaml", "--json", "--ray", ray_address, **ON_LOOPBACK)
    on_ray = json.loads(finished.stdout)
    assert [failure["algorithm"] for failure in on_ray["failures"]] == ["broken"] * 4
    assert [run for run in untimed(on_ray) if run["algorithm"] != "script"] == untimed(local)
    assert sum(run["algorithm"] == "script" for run in on_ray["runs"]) == 4
    code = json.loads((away / "runs" / "mine" / "benchmark.json").read_bytes())["code"]
    assert list(code["script"]["files"]) == ["script.py"]
    assert not any("code changed" in row["notes"] for row in on_ray["leaderboard"])


@pytest.mark.slow
def test_a_script_that_has_connected_to_ray_sends_its_code_and_stops_a_stuck_run(
    away, local, ray_address
):
    (away / "my-study.py").write_text(CONNECTED_SCRIPT)
    finished = python(away, "my-study.py", ray_address, **ON_LOOPBACK)
    assert finished.returncode == 0, finished.stderr
    summary = json.loads((away / "summary.json").read_bytes())
    (own,), (stuck,) = summary["runs"], summary["failures"]
    assert own["regret"] == next(r["regret"] for r in local["runs"] if r["algorithm"] == SHOWN)
    assert stuck["error"] == "stopped at the timeout of 8 s" and summary["connected"]
