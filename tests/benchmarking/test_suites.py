"""Suites, folders and rankings, with the jobs run in this process."""

import hashlib
import json
import random
import runpy
import sys
from collections import Counter
from pathlib import Path

import pytest

from stb_env import StbError, evaluate, policies
from stb_training import benchmark
from stb_training.benchmarking import store
from stb_training.benchmarking.jobs import perform
from stb_training.benchmarking.report import tables
from stb_training.benchmarking.report.ranking import legend
from stb_training.benchmarking.report.summary import summarise
from stb_training.benchmarking.suite import read_suite
from stb_training.learners.config import game_of

GAMES = {"five": {"tiles": 5, "sides": 3, "steps": 200, "evaluations": 2}}


@pytest.fixture(autouse=True)
def performed(monkeypatch, tmp_path):
    """The runs that were made. Reports are left at their summaries, which saves the drawing."""
    runs = []

    def run_here(tasks, *_):
        runs.extend(task for task in tasks if "seed" in task)
        yield from enumerate(map(perform, tasks))

    monkeypatch.setattr("stb_training.benchmarking.runner.run_locally", run_here)
    monkeypatch.setattr(
        "stb_training.benchmarking.runner.report", lambda f: summarise(f) | {"page": ""}
    )
    monkeypatch.setattr(sys, "path", [str(tmp_path), *sys.path])
    monkeypatch.chdir(tmp_path)
    return runs


def plays(make_env, steps, seed, checkpoint, share=1.0, returns=None, watch=True):
    def policy(observations, masks):
        return masks.argmax(1)

    envs = make_env(num_envs=100, autoreset_mode="SameStep")
    if watch:
        checkpoint.watch(policy)
    for _ in range(int(steps * share) // 100):
        envs.step([0] * 100)
    return {None: policy, "name": "optimal", "made": policies.make("random", make_env.game)}[
        returns
    ]


def test_runs_that_cannot_be_compared_are_flagged_and_get_no_rank():
    algorithms = {
        "fair": plays,
        "idle": {"function": plays, "share": 0},
        "unwatched": {"function": plays, "watch": False},
        "fixed": {"function": plays, "grid": {"returns": ["name", "made"]}},
    }
    summary = benchmark({"games": GAMES, "algorithms": algorithms, "seeds": 1})
    rows = {row["algorithm"]: row for row in summary["leaderboard"] if not row["fixed"]}
    assert list(rows)[:2] == ["fair", "unwatched"] and rows["fair"]["area"]
    assert [bool(row["rank"]) for row in rows.values()] == [True, True, False, False, False]
    assert not {"idle", "fixed (returns=name)"} & summary["improvement"].keys()
    assert {
        "idle took 0 counted steps on a budget of 200 on five, seed 0.",
        "fixed (returns=name) returned the fixed policy optimal on five, seed 0.",
        "fixed (returns=made) returned the fixed policy random on five, seed 0.",
        "unwatched has too few points for an area; use checkpoint.watch(policy).",
    } <= set(legend(summary))


def test_settings_from_the_command_line_make_a_grid(stb, performed, tmp_path):
    (tmp_path / "s.yaml").write_text(json.dumps({"games": GAMES, "seeds": 1}))
    line = (
        f"benchmark s.yaml --algorithm {__name__}:plays --set share=1 --set watch=no --set share=.5"
    )
    assert "plays (share=0.5, watch=False)" in stb(line).out
    settings = [{"share": 1, "watch": False}, {"share": 0.5, "watch": False}]
    assert [task["settings"] for task in performed] == settings
    stb("benchmark s.yaml --set share=1").assert_refused("--algorithm")
    stb("benchmark s.yaml --algorithm ppo --set share").assert_refused("KEY=VALUE")
    stb("benchmark s.yaml --algorithm ppo --timeout 0").assert_refused("timeout")
    (tmp_path / "s.yaml").write_text(json.dumps({"games": {"\x1b[2J": {}}}))
    stb("benchmark s.yaml --game other").assert_refused("choose from \\x1b[2J")


def test_a_row_can_be_named_on_the_command_line(stb, tmp_path):
    (tmp_path / "s.yaml").write_text(json.dumps({"games": GAMES, "seeds": 1}))
    named = ("--algorithm", f"rate=1 = {__name__}:plays")
    summary = stb("benchmark s.yaml --json", *named).json
    assert [row["algorithm"] for row in summary["leaderboard"] if not row["fixed"]] == ["rate=1"]
    stb("benchmark s.yaml", *named, *named).assert_refused("twice")
    stb("benchmark s.yaml --algorithm mine=").assert_refused("NAME=ALGORITHM")
    stb("benchmark s.yaml --algorithm =ppo").assert_refused("empty name")


def test_a_suite_extends_a_shipped_one():
    core = read_suite("core")
    mine = read_suite({"extends": "core", "algorithms": ["qlearning"]}, games=["classic"], seeds=1)
    assert (mine.version, mine.games) == (1, {"classic": core.games["classic"]})
    changed = {"classic": {"steps": 5}, **GAMES}
    more = read_suite({"extends": "core", "algorithms": ["sb3-ppo"], "games": changed})
    assert list(more.games) == [*core.games, "five"] and more.version is None
    assert more.games["classic"] == core.games["classic"] | {"steps": 5}


def damaged_copies(text, count):
    """With a flipped bit, or with one value missing or of another type."""
    draw = random.Random(0)
    yield from (b"", b"[]", b"[" * 100_000)
    for _ in range(count):
        flipped = bytearray(text)
        flipped[draw.randrange(len(text))] ^= 1 << draw.randrange(8)
        yield bytes(flipped)
        holder = whole = json.loads(text)
        while True:
            key = draw.choice(list(holder) if isinstance(holder, dict) else range(len(holder)))
            if not (isinstance(holder[key], dict | list) and holder[key] and draw.random() < 0.8):
                break
            holder = holder[key]
        holder[key] = draw.choice([None, [], {}, "x", -1, 10**400, float("nan"), ...])
        if holder[key] is ...:
            del holder[key]
        yield json.dumps(whole).encode()


@pytest.mark.slow
def test_a_damaged_file_is_refused_or_run_again(tmp_path, stb):
    suite = {"games": GAMES, "algorithms": {"it": plays}, "seeds": 1}
    folder, outcomes = tmp_path / "out", Counter()
    benchmark(suite, out=folder)
    for path in sorted(folder.rglob("*.json")):
        text = path.read_bytes()
        for damaged in damaged_copies(text, 30):
            path.write_bytes(damaged)
            try:
                summary = summarise(folder)
                json.dumps(summary, allow_nan=False), tables.csv_tables(summary)
                store.merged_plan(folder, read_suite(suite))
                outcomes["due again" if summary["failures"] else "read"] += 1
            except StbError:
                outcomes["refused"] += 1
        path.write_bytes(text)
    assert min(outcomes["refused"], outcomes["due again"]) > 25
    for path in (folder / "jobs").rglob("*.json"):
        path.write_text('{"format": 1, "curve": null}')
    assert len(benchmark(suite, out=folder)["runs"]) == 1
    (folder / "benchmark.json").write_text('{"format": 1, "name": "x", "games": {}, "jobs": null}')
    stb("report out").assert_refused("benchmark.json is damaged", "jobs")


def test_only_a_name_that_picks_among_configs_counts_as_tuned_per_game():
    suite = read_suite({"games": GAMES, "seeds": 1}, ["ppo", "ppo-mlp", "qlearning", "sb3-ppo"])
    assert [job.algorithm for job in suite.jobs if job.tuned] == ["ppo"]


def test_core_is_pinned():
    """If this fails, the games have changed, which makes a new version with results of its own."""
    core = read_suite("core")
    played = {n: {k: v for k, v in game.items() if v is not None} for n, game in core.games.items()}
    digest = hashlib.sha256(json.dumps(played, sort_keys=True).encode()).hexdigest()[:16]
    assert (core.version, digest) == (1, "1fe27fdd287782d5")


@pytest.mark.slow
def test_a_stored_run_is_made_again():
    summary = benchmark("core", algorithms={"again": "dqn-mlp"}, games=["classic"], seeds=1)
    again, stored = (
        next(run for run in summary["runs"] if run["algorithm"] == name)
        for name in ("again", "dqn-mlp")
    )
    assert [p["steps"] for p in again["curve"]] == [p["steps"] for p in stored["curve"]]
    # Another kind of CPU rounds differently, and so learns as another seed would.
    assert again["curve"][0]["regret"] == pytest.approx(stored["curve"][0]["regret"], rel=1e-3)
    assert stored["regret"] / 2 < again["regret"] < stored["regret"] * 2


@pytest.mark.slow
def test_rules_of_thumb_do_not_solve_core():
    easy = []
    for name, game in read_suite("core").games.items():
        random_play, *rules = (
            evaluate(policy, game_of(game), opponents=game.get("opponents")).regret
            for policy in ("random", "highest-first", "fewest-tiles")
        )
        easy += [name] * (min(rules) < 0.15 * random_play)
    assert easy == ["classic"]


def test_only_the_users_algorithm_runs_and_is_ranked_among_the_stored(performed):
    options = {"algorithms": {"ppo": plays}, "games": ["reversed points"], "seeds": 1}
    summary = benchmark("core", **options)
    rows = {row["algorithm"]: row for row in summary["leaderboard"]}
    assert len(performed) == 1 and not rows["ppo"]["stored"] and rows["fewest-tiles"]["fixed"]
    counts = {name: row["runs"] for name, row in rows.items() if row["stored"]}
    assert counts.items() >= {"ppo (stored)": 5, "rloo": 5, "dqn": 10, "sb3-dqn": 5}.items()
    assert rows["dqn"]["notes"] == ["stored", "knows moves", "tuned per game"]
    assert rows["sb3-dqn"]["notes"] == ["stored", "nearest"]
    assert rows["dqn"]["rank"] < rows["ppo"]["rank"] and all(row["area"] for row in rows.values())
    stored = [run for run in summary["runs"] if run["algorithm"] in ("dqn", "sb3-ppo")]
    assert all(point["critic_rmse"] > 0 for run in stored for point in run["curve"])
    for text in (tables.latex(summary), tables.markdown(summary)):
        assert "part of core v1 (1 of 9 games): reversed points (200,000 steps)" in text
    shorter = benchmark("core", out="shorter", steps=200, **options)
    assert shorter["title"] == "core v1, modified (1 game)"
    assert shorter["reference"] is None and not any(r["stored"] for r in shorter["leaderboard"])


def test_reference_results_are_added_and_replaced_by_algorithm(tmp_path):
    script = runpy.run_path(str(Path(__file__).parents[2] / "scripts" / "reference_results.py"))
    store_results = script["store_results"]
    suite = {"games": GAMES, "algorithms": {"a": plays, "b": plays}, "seeds": 2}
    store_results.__globals__["read_suite"] = lambda name: read_suite(suite)
    path = tmp_path / "results.json"
    benchmark(suite, out="first")
    benchmark(suite, algorithms={"b": plays, "c": plays}, seeds=1, out="second")
    store_results(tmp_path / "first", path)
    store_results(tmp_path / "second", path)
    stored = json.loads(path.read_bytes())
    assert Counter(run[0] for run in stored["runs"]) == {"a": 2, "b": 2, "c": 1}
    assert stored["algorithms"]["c"]["argument"] == f"c={__name__}:plays"
    benchmark(suite, algorithms=["qlearning"], seeds=1, out="third")
    path.write_text(path.read_text().replace('["a",', '["qlearning",'))
    store_results(tmp_path / "third", path)  # other results, so the other seed no longer holds
    assert [run[0] for run in json.loads(path.read_bytes())["runs"]].count("qlearning") == 1


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"seed": 3}, "did you mean 'seeds'"),
        ({"extends": "cor"}, "core"),
        ({"seeds": 0}, "seeds must be at least 1"),
        ({"algorithms": []}, "a suite needs algorithms"),
        ({"algorithms": ["ppo", "ppo"]}, "twice"),
        ({"algorithms": {"": "ppo"}}, "algorithms has an empty name"),
        ({"games": {" ": {"tiles": 5}}}, "games has an empty name"),
        ({"algorithms": ["no_such_module:f"]}, "cannot import"),
        ({"algorithms": [lambda *_: None]}, "top level of a module"),
        ({"algorithms": {"a": {"config": "ppo", "steps": 5}}}, "steps is the suite's to set"),
        ({"algorithms": {"a": {"function": plays, "shar": 1}}}, "unexpected keyword .*'shar'"),
        ({"algorithms": {"a": {"function": plays, "share": len}}}, "plain numbers"),
        ({"algorithms": {"ppo": {"grid": {"n_envs": 8}}}}, "a list of values"),
        ({"algorithms": {"ppo": {"grid": {"n_envs": [8, 8]}}}}, "comes up twice"),
        ({"algorithms": {"ppo": {"grid": {k: range(99) for k in "ab"}}}}, "at most 100"),
        ({"games": ["ShutTheBoxBinary-v0"]}, "ShutTheBoxBinary-v0"),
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


def test_a_folder_keeps_its_defaults_when_ours_change_and_refuses_a_users_change(tmp_path):
    def suite(settings, seeds=1):
        games = {"small": {"tiles": 6, "steps": 5000}}
        return read_suite({"algorithms": {"qlearning": settings}, "games": games, "seeds": seeds})

    (job,) = (first := suite({"gamma": 0.9})).jobs
    older = job.config | {"n_envs": 1024}
    for chosen in None, job.chosen:  # the first two releases did not record it
        first.jobs = [job.model_copy(update={"config": older, "chosen": chosen})]
        store.write_plan(tmp_path, first)
        jobs = store.merged_plan(tmp_path, suite({"gamma": 0.9}, seeds=2)).jobs
        assert [each.config for each in jobs] == [older, older | {"seed": 1}]
        with pytest.raises(StbError, match="n_envs=1024, not 8"):
            store.merged_plan(tmp_path, suite({"gamma": 0.9, "n_envs": 8}))
    with pytest.raises(StbError, match=r"gamma=0\.9, not 1"):
        store.merged_plan(tmp_path, suite({}))
