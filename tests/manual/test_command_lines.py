"""The manual's `stb` command lines run, in the order of their page, with small budgets."""

import io
import os
import shlex
import shutil
import sys
from pathlib import Path

import pytest

from manual_pages import PAGES, ROOT, fences

SMALL_GAME = ["--tiles", "5"]
SMALL_CONTEST = ["--tiles", "4", "--limit", "6"]
FIRST_GAMES = {"core": "classic", "quick": "9 tiles", "full": "9 tiles"}
UNCLEAR = 3
MY_MODULE = """
from stb_env.estimators import rloo as fn
def policy(observations, masks):
    return masks.argmax(axis=1)
"""


def command_lines(page):
    lines = "".join(fences(page, "sh")).replace("\\\n", " ").splitlines()
    return [shlex.split(line, comments=True)[1:] for line in lines if line.startswith("stb ")]


def without(words, *flags):
    """Drops these flags, each with its value."""
    dropped = {at + step for at, word in enumerate(words) if word in flags for step in (0, 1)}
    return [word for at, word in enumerate(words) if at not in dropped]


def shrunk(words):
    """Returns the same command with a small budget, on this machine's CPU."""
    end = words.index("--") if "--" in words else len(words)
    own = without(words[:end], "--ray", "--device")
    if own[0] == "train" and "--resume" not in own:
        own += ["--steps", "2000", "--evaluations", "1"]
        if {"ShutTheBoxMatch-v0", "ShutTheBoxGambling-v0"} & set(own):
            own += SMALL_CONTEST
        elif "ShutTheBoxLevels-v0" in own:
            own += SMALL_GAME
    elif own[0] == "benchmark":
        own = without(own, "--game")
        own += ["--game", FIRST_GAMES[own[1]], "--steps", "1000", "--seeds", "1", "--workers", "1"]
    elif own[0] == "check" and "--estimator" not in own:
        own += ["--steps", "50"]
    elif own[0] == "dataset":
        own += ["--episodes", "5"]
    elif own[0] == "play":
        own += ["--delay", "0"]
    return own + words[end:]


@pytest.mark.slow
@pytest.mark.parametrize("page", filter(command_lines, PAGES), ids=lambda page: page.name)
def test_a_pages_command_lines_run(page, stb, tmp_path, monkeypatch):
    monkeypatch.setenv("MINARI_DATASETS_PATH", str(tmp_path))
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)
    shutil.copytree(ROOT / "examples", "examples")
    for name in ("ppo.py", "dqn.py", "sac.py"):
        shutil.copy(ROOT / "tests" / "support" / "random_script.py", name)
    Path("my_module.py").write_text(MY_MODULE)
    monkeypatch.delitem(sys.modules, "my_module", raising=False)
    Path("my.yaml").write_text("extends: dqn\ntiles: 5\n")
    if page.name == "evaluation.md":
        stb("train qlearning --tiles 5 --steps 2000 --out runs/ppo")
    if page.name == "models.md":  # its first snippet saves the model
        exec(fences(page, "python")[0], {})
    for words in command_lines(page):
        monkeypatch.setattr(sys, "stdin", io.StringIO("quit\n"))
        finished = stb("", *shrunk(words))
        # So few steps teach a learner nothing, which a check must call unclear.
        expected = UNCLEAR if words[0] == "check" and "--estimator" not in words else 0
        assert finished.status == expected, (words, finished.out, finished.err)
