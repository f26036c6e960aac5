"""A damaged file gives one line that names it; never a traceback, and never another agent."""

import errno
import io
import json
import os
import shutil
import zipfile

import numpy as np
import pytest

import stb_agents
from stb_env import StbError
from stb_env.utils import storage
from stb_env.utils.storage import load_arrays, save_arrays
from stb_training import load_run, resume, train

pytestmark = pytest.mark.filterwarnings("ignore:.*(rule of thumb|too few to learn)")

TINY = {"tiles": 4, "sides": 2, "steps": 128, "evaluations": 2, "n_envs": 16, "progress": False}
SETTINGS = {"qlearning": TINY, "dqn": TINY | {"net_arch": [4, 4], "buffer_size": 128}}


def interrupt(point):
    if point["steps"]:
        raise KeyboardInterrupt


@pytest.fixture(scope="module")
def originals(tmp_path_factory):
    folder = tmp_path_factory.mktemp("runs")
    for name, settings in SETTINGS.items():
        train(name, out=folder / name, **settings)
        with pytest.raises(KeyboardInterrupt):
            train(name, out=folder / f"{name}-stopped", callback=interrupt, **settings)
    return folder


@pytest.fixture
def runs(originals, tmp_path):
    return shutil.copytree(originals, tmp_path / "runs")


def flipped(path, count):
    """Flips one bit at a time. Half of them lie near the end, where a zip has its directory."""
    whole, generator = path.read_bytes(), np.random.default_rng(0)
    for turn in range(count):
        changed = bytearray(whole)
        at = generator.integers(max(0, len(whole) - 600) * (turn % 2), len(whole))
        changed[at] ^= 1 << generator.integers(8)
        path.write_bytes(changed)
        yield


def outcome(path, action):
    """What `action` returns, or None if it is refused in a line that names the file."""
    try:
        return action()
    except StbError as error:
        assert path.name in str(error) and "\n" not in str(error)
        return None


@pytest.mark.parametrize("name", SETTINGS)
def test_an_agent_with_a_flipped_bit_is_refused_or_the_same(runs, name):
    path = runs / name / "agent.npz"
    weights = stb_agents.load(path)._weights()
    loaded = [outcome(path, lambda: stb_agents.load(path)) for _ in flipped(path, 150)]
    assert loaded.count(None) > 75
    for agent in filter(None, loaded):
        np.testing.assert_equal(agent._weights(), weights)


@pytest.mark.parametrize("file", ["checkpoint.npz", "run.json"])
@pytest.mark.parametrize("name", SETTINGS)
def test_a_stopped_run_with_a_flipped_bit_is_refused_or_ends_the_same(
    runs, name, file, monkeypatch
):
    def finish(folder, config, learner, *_):
        learner.learn(config.run.steps)
        return learner.snapshot()

    monkeypatch.setattr("stb_training.runs.train._finish", finish)
    folder = runs / f"{name}-stopped"
    whole, path = resume(folder), folder / file
    ends = [outcome(path, lambda: resume(folder)) for _ in flipped(path, 40)]
    assert ends.count(None) > 20
    for end in filter(None, ends):
        np.testing.assert_equal(end, whole)


def test_a_result_with_a_flipped_bit_is_refused_or_still_prints(runs, capsys):
    from stb_training.cli.train import _print_run

    path = runs / "qlearning" / "result.json"
    opened = [outcome(path, lambda: load_run(path.parent)) for _ in flipped(path, 150)]
    assert opened.count(None) > 50
    for run in filter(None, opened):
        _print_run(run, as_json=False)
        assert "qlearning (this run)" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("file", "change", "cause"),
    [
        ("run.json", lambda v: v | {"config": None}, "config"),
        ("run.json", lambda v: v | {"config": {"algorithm": "dqn"}}, "its config has no"),
        ("run.json", lambda v: "[" * 10**5, "damaged"),
        ("result.json", lambda v: '{"a":' * 10**5, "damaged"),
        ("result.json", lambda v: v | {"curve": None}, "curve"),
        ("result.json", lambda v: v | {"regret": float("nan")}, "damaged"),
        ("result.json", lambda v: {k: v[k] for k in v if k != "baselines"}, "baselines"),
        ("result.json", lambda v: v | {"baselines": {}}, "not a whole result"),
        ("result.json", lambda v: v | {"mistakes": None}, "not a whole result"),
        ("result.json", lambda v: v | {"regret_by": {"roll": {"move": 1}}}, "regret_by.roll"),
    ],
)
def test_the_command_refuses_damaged_json(runs, stb, file, change, cause):
    path = runs / "qlearning" / file
    changed = change(json.loads(path.read_bytes()))
    path.write_text(changed if isinstance(changed, str) else json.dumps(changed))
    stb("train --resume", path.parent).assert_refused(file, cause)


@pytest.mark.parametrize(
    "change",
    [
        {"config": None},
        {"rules": None},
        {"rules": {"tiles": -1}},
        {"algorithm": ["dqn"]},
        {"hyperparameters": {"net_arch": [8192] * 16}},
    ],
    ids=str,
)
def test_an_agent_with_a_bad_header_is_refused(runs, change):
    path = runs / "dqn" / "agent.npz"
    header, weights = load_arrays(path)
    save_arrays(path, header | change, weights)
    with pytest.raises(StbError, match=r"agent\.npz does not hold a whole agent"):
        stb_agents.load(path)


@pytest.mark.parametrize("name", SETTINGS)
def test_weights_that_are_not_finite_are_refused(runs, stb, name):
    path = runs / name / "agent.npz"
    header, weights = load_arrays(path)
    save_arrays(path, header, {key: np.nan * array for key, array in weights.items()})
    stb("evaluate", path).assert_refused("agent.npz", "NaN")


def test_sizes_that_a_file_only_claims_are_refused(tmp_path, monkeypatch):
    path, claim = tmp_path / "agent.npz", io.BytesIO()
    shape = {"descr": "<f4", "fortran_order": False, "shape": (10**12,)}
    np.lib.format.write_array_header_1_0(claim, shape)
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("weights.npy", claim.getvalue())
    with pytest.raises(StbError, match="damaged"):
        stb_agents.load(path)
    np.savez(path, **{"header.json": np.frombuffer(b"[" * 10**5, np.uint8)})
    with pytest.raises(StbError, match="damaged"):
        stb_agents.load(path)
    monkeypatch.setattr(storage, "MAX_INFLATION", 2**20)
    np.savez_compressed(path, weights=np.zeros(2**21, np.uint8))
    with pytest.raises(StbError, match="would inflate to 2 MiB"):
        stb_agents.load(path)


def test_a_healthy_sb3_zip_is_named_as_one(runs):
    stb_agents.load(runs / "dqn").model.save(runs / "model.zip")
    with pytest.raises(StbError, match=r"saved by stable-baselines3.*--allow-pickle") as refusal:
        stb_agents.load(runs / "model.zip")
    assert "damaged" not in str(refusal.value)


@pytest.mark.parametrize(
    ("writes", "file"), [(5, "checkpoint.npz"), (6, "agent.npz"), (12, "result.json")]
)
def test_a_full_disk_names_the_file_and_loses_nothing(runs, monkeypatch, writes, file):
    room = iter(range(writes))

    def fsync(descriptor):
        if next(room, None) is None:
            raise OSError(errno.ENOSPC, "No space left on device")

    with monkeypatch.context() as patch:
        patch.setattr(os, "fsync", fsync)
        with pytest.raises(StbError, match=f"cannot write .*{file}: No space.*--resume"):
            train("qlearning", out=runs / "full", **TINY)
    assert resume(runs / "full").result["value"] == load_run(runs / "qlearning").result["value"]
