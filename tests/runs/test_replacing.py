"""Replacing a run never loses both, and a run is never continued or graded with other inputs."""

import errno
import itertools
import json
import os
import shutil
import sys

import pytest

from helpers import MATCH
from stb_env import StbError
from stb_training import load_run, resume, train

pytestmark = pytest.mark.filterwarnings("ignore:.*(rule of thumb|too few to learn|not finished)")

TINY = {"tiles": 4, "sides": 2, "steps": 128, "evaluations": 1, "n_envs": 16, "progress": False}
DUEL = TINY | {"env": MATCH, "limit": 6, "evaluations": 2}


class Killed(BaseException):
    pass


@pytest.fixture(autouse=True)
def quick_and_in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("stb_training.runs.plot.plot_run", lambda path, *_: path.write_text("png"))


def stop_midway(out, **settings):
    def interrupt(point):
        if point["steps"]:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        train("qlearning", out=out, callback=interrupt, **settings)


@pytest.mark.parametrize(
    ("call", "error"), [("replace", Killed()), ("fsync", OSError(errno.ENOSPC, "No space left"))]
)
def test_an_overwrite_that_fails_at_any_write_leaves_the_old_run_or_the_new(
    call, error, tmp_path, monkeypatch
):
    old = train("qlearning", out="old", **TINY)
    (old.path / "notes.txt").write_text("mine")
    again = TINY | {"init": "r", "out": "r", "overwrite": True, "seed": 1}
    ends, real = [], getattr(os, call)
    for failing in itertools.count():
        shutil.copytree("old", "r")
        calls = itertools.count()

        def fail(*arguments, calls=calls, failing=failing):
            if next(calls) == failing:
                raise error
            return real(*arguments)

        with monkeypatch.context() as patch:
            patch.setattr(os, call, fail)
            try:
                new = train("qlearning", **again)
                break
            except (Killed, StbError):
                pass
        if (tmp_path / "r/result.json").exists():
            assert load_run("r").result == old.result
            assert (tmp_path / "r/agent.npz").read_bytes() == (old.path / "agent.npz").read_bytes()
        run = resume("r", progress=False)
        assert run.policy.config == run.config
        ends.append((run.config["seed"], run.result["value"]))
        shutil.rmtree("r")
    assert set(ends) == {(0, old.result["value"]), (1, new.result["value"])}
    assert {path.name for path in new.path.iterdir()} == {path.name for path in old.path.iterdir()}


def test_a_run_may_not_replace_its_own_opponent(tmp_path):
    before = train("qlearning", out="m", **DUEL).result
    for name in ("m", tmp_path / "m" / "agent.npz"):
        with pytest.raises(StbError, match="its own opponent"):
            train("qlearning", init="m", opponents=name, out="m", overwrite=True, **DUEL)
    assert load_run("m").result == before


@pytest.mark.parametrize("recorded", [True, False], ids=["with digests", "as stored by 0.2"])
def test_a_replaced_opponent_is_refused(recorded, stb, tmp_path):
    train("qlearning", out="rival", **DUEL)
    finished = train("qlearning", out="a", opponents="rival", **DUEL)
    stop_midway("b", opponents="rival", **DUEL)
    for path in [] if recorded else tmp_path.glob("[ab]/run.json"):
        path.write_text(json.dumps(json.loads(path.read_text()) | {"digests": {}}))
    assert stb("evaluate a --json").json["value"] == finished.result["value"]
    assert stb("evaluate b --json").json["notes"] == ["unfinished run"]

    train("qlearning", out="rival", overwrite=True, **DUEL | {"steps": 5000})
    for line in ("evaluate a", "evaluate a/agent.npz", "evaluate b", "train --resume b"):
        stb(line).assert_refused("earlier version of rival")
    with pytest.raises(StbError, match="earlier version of rival"):
        _ = load_run("a").report
    assert stb("evaluate a --against rival").status == 0
    stb("evaluate", shutil.copy("a/agent.npz", "copy.npz")).assert_refused("--against")


@pytest.mark.slow
def test_an_edited_opponent_is_refused_until_it_is_restored(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    (tmp_path / "rival_code.py").write_text(
        "def play(o, m):\n    import rival_rule\n    return rival_rule.choose(m)\n"
    )
    code = "def choose(masks):\n    return masks.argmax(1)\n"
    (file := tmp_path / "rival_rule.py").write_text(code)
    stop_midway("r", opponents="rival_code:play", **DUEL)
    file.write_text(code.replace("masks.", "masks.cumsum(1)."))
    with pytest.raises(StbError, match="earlier version of rival_code:play"):
        resume("r")
    file.write_text(code)
    assert resume("r", progress=False).digests.keys() == {"opponents"}
    del sys.modules["rival_code"], sys.modules["rival_rule"]


def test_the_digest_of_init_follows_the_weights_and_not_their_name():
    train("qlearning", out="base", **TINY)
    shutil.copytree("base", "copy")
    same = [train("qlearning", init=name, **TINY).digests for name in ("base", "copy")]
    train("qlearning", out="base", overwrite=True, seed=1, **TINY)
    assert same[0] == same[1] != train("qlearning", init="base", **TINY).digests
