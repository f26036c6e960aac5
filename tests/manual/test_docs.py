"""The manual's snippets and the examples run, and its links lead somewhere."""

import importlib
import re
import runpy
import shlex
import subprocess
import sys
from pathlib import Path

import pytest

from stb_training import check
from stb_training.benchmarking.suite import read_suite
from stb_training.learners.config import read_config

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]


def fences(page, language):
    return re.findall(
        rf"^```{language}\n(.*?)^```", page.read_text("utf-8"), re.DOTALL | re.MULTILINE
    )


QUICK = ("README.md", "1-environment.md", "evaluation.md")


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
    for line in "".join(fences(page, "sh")).splitlines():
        words = shlex.split(line, comments=True)
        quick = words[:1] == ["stb"] and words[1] in ("solve", "advise", "evaluate")
        if quick and not any("runs/" in word or ":" in word for word in words):
            assert stb("", *words[1:]).status == 0, line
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
def test_the_site_has_every_public_name_and_a_notebook_for_each_lesson(tmp_path):
    build = [sys.executable, "-m", "mkdocs", "build", "--site-dir", tmp_path]
    subprocess.run(build, cwd=ROOT, check=True, capture_output=True)
    for package in ("stb_env", "stb_agents", "stb_training"):
        page = (tmp_path / "api" / f"{package}.html").read_text("utf-8")
        names = importlib.import_module(package).__all__
        assert [name for name in names if f'id="{package}.{name}"' not in page] == []
    assert len(list(tmp_path.glob("tutorial/*.ipynb"))) == 7
