"""The page on training runs pools only like runs, and replaces only its own file."""

import shutil
from pathlib import Path

import pytest

from stb_env import StbError
from stb_training import load_run, report_runs, train
from stb_training.runs.report import _conditions, _group_seeds

pytestmark = pytest.mark.filterwarnings("ignore:this run ends at a regret")
MATCH = {"env": "ShutTheBoxMatch-v0", "limit": 6, "opponents": "fewest-tiles"}


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def run(out, **settings):
    settings = {"tiles": 4, "sides": 3, "steps": 400, "n_envs": 8, "evaluations": 2} | settings
    return train("qlearning", out=out, progress=False, **settings)


def names(runs):
    return [[each.path.name for each in group] for group in _group_seeds(runs)]


def test_only_runs_that_differ_in_nothing_but_the_seed_are_pooled():
    first, second = run("a"), run("b", seed=1)
    stopped = run("stopped", seed=2, callback=lambda point: False)
    shutil.copytree("a", "copy")
    again = [load_run(Path("a").resolve()), load_run("copy")]
    assert names([first, second, stopped, *again]) == [["a", "b"], ["stopped"]]
    before = run("before", init="a")
    run("a", seed=5, steps=4000, overwrite=True)
    assert names([before, run("after", init="a", seed=1)]) == [["before"], ["after"]]


def test_each_seat_has_its_own_table():
    first, second = (run(f"seat{seat}", seat=seat, **MATCH) for seat in (0, 1))
    assert _conditions(first) != _conditions(second) and "seat 1" in _conditions(second)[0]


@pytest.mark.slow
def test_only_an_earlier_page_is_replaced():
    run("a", callback=lambda point: False)
    for _ in range(2):
        assert "stopped early" in report_runs(["a"], "page").read_text("utf-8")
    Path("page/report.html").write_text("my own page")
    with pytest.raises(StbError, match="not an earlier report"):
        report_runs(["a"], "page")
    assert Path("page/report.html").read_text() == "my own page"
