"""The manual's snippets and the examples run, and its links lead somewhere."""

import importlib
import re
import runpy
import subprocess
import sys

import pytest

from manual_pages import PAGES, ROOT, fences
from stb_training import check
from stb_training.benchmarking.suite import read_suite
from stb_training.learners.config import read_config

QUICK = ("1-environment.md", "evaluation.md")


@pytest.mark.filterwarnings("ignore:FigureCanvasAgg is non-interactive")
@pytest.mark.parametrize(
    "page",
    [pytest.param(p, marks=[pytest.mark.slow] * (p.name not in QUICK), id=p.name) for p in PAGES],
)
def test_a_pages_snippets_run_and_its_links_exist(page, stb, tmp_path, monkeypatch):
    monkeypatch.setenv("MINARI_DATASETS_PATH", str(tmp_path))
    names = {}
    for snippet in fences(page, "python"):
        exec(compile(snippet, page.name, "exec"), names)
    for snippet in fences(page, "yaml"):
        (tmp_path / "snippet.yaml").write_text(snippet, "utf-8")
        assert (
            read_suite("snippet.yaml").jobs
            if "games:" in snippet
            else read_config("snippet.yaml", {})
        )
    for target in re.findall(r"\]\((?!http)([^)#]+)", page.read_text("utf-8")):
        assert (page.parent / target).exists(), target


def test_the_value_iteration_example_finds_the_optimum():
    said = subprocess.check_output(
        [sys.executable, ROOT / "examples" / "value_iteration.py"], text=True
    )
    iterated, solved, regret = (float(line.split()[-1]) for line in said.splitlines())
    assert (iterated, regret) == (solved, 0)


@pytest.mark.slow
def test_the_planner_example_beats_random_play(capsys):
    runpy.run_path(str(ROOT / "examples" / "rollout_planner.py"), run_name="__main__")
    highest, random = (float(line.split()[-1]) for line in capsys.readouterr().out.splitlines())
    assert highest < 0.8 * random


@pytest.fixture
def exercises(monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "examples" / "exercises")
    return importlib.import_module("solutions"), importlib.import_module("test_exercises")


@pytest.mark.slow
@pytest.mark.parametrize("lesson", range(1, 8))
def test_an_exercises_solution_passes_and_trivial_policies_fail(lesson, exercises, monkeypatch):
    solutions, marks = exercises
    monkeypatch.setitem(sys.modules, "answers", solutions)
    marks.test_exercise(lesson)
    for policy in solutions.TRIVIAL if lesson in marks.MARKS else ():
        assert marks.grade(lesson, lambda *_, policy=policy: policy) > marks.MARKS[lesson]


@pytest.mark.slow
@pytest.mark.parametrize(("lesson", "name"), [(3, "q_learning"), (4, "dqn"), (5, "ppo")])
def test_the_tutorials_learners_pass_the_check(lesson, name, exercises):
    result = check(exercises[0].lesson(lesson)[name], progress=False)
    assert result.passed, result


@pytest.mark.slow
def test_the_site_has_every_public_name_and_a_notebook_for_each_lesson():
    subprocess.run([sys.executable, ROOT / "scripts" / "build_site.py"], check=True)
    site = ROOT / "build" / "site"
    for package in ("stb_env", "stb_agents", "stb_training"):
        page = (site / "api" / f"{package}.html").read_text("utf-8")
        names = importlib.import_module(package).__all__
        listed = re.findall(rf'id="{package}\.(\w+)"', page)
        listed += re.findall(r"<code>(\w+)</code>", page.partition("so they stay importable")[2])
        assert set(names) - set(listed) == set()
    assert len(list(site.glob("tutorial/*.ipynb"))) == 7
