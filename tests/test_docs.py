"""The manual's snippets and the examples run, and its links lead somewhere."""

import re
import runpy
import shlex
import subprocess
import sys
from pathlib import Path

import pytest

from stb_training._benchmark.suite import read_suite
from stb_training._runs.config import read_config

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]


def fences(page, language):
    return re.findall(
        rf"^```{language}\n(.*?)^```", page.read_text("utf-8"), re.DOTALL | re.MULTILINE
    )


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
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


def test_the_planner_example_beats_random_play(capsys):
    runpy.run_path(str(ROOT / "examples" / "rollout_planner.py"), run_name="__main__")
    highest, random = (float(line.split()[-1]) for line in capsys.readouterr().out.splitlines())
    assert highest < random / 2
