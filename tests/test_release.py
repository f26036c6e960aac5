"""Programs written against the release, and the files that it stored, go on working."""

import json
import zipfile
from pathlib import Path

import gymnasium as gym
import minari
import numpy as np
import pytest
from gymnasium.envs.registration import EnvSpec

import stb_agents
from release.surface import public_surface
from stb_env import evaluate
from stb_training import benchmark, load_run, report, resume

FOLDER = Path(__file__).with_name("release")
FACTS = json.loads((FOLDER / "facts.json").read_bytes())
RULES = {"tiles": 5, "sides": 3}
LEARNERS = ["ppo", "dqn", "qlearning"]


@pytest.fixture(autouse=True)
def released_files(tmp_path, monkeypatch):
    with zipfile.ZipFile(FOLDER / "files.zip") as archive:
        archive.extractall(tmp_path)
    monkeypatch.chdir(tmp_path)


def test_every_name_argument_and_flag_is_still_there():
    now = public_surface()
    for name, released in json.loads((FOLDER / "surface.json").read_bytes()).items():
        assert name in now
        if released is not None:
            by_place, _, by_name = (part.split() for part in released.partition("*"))
            assert now[name].split()[: len(by_place)] == by_place, name
            assert set(by_name) <= set(now[name].split()), name


@pytest.mark.parametrize("name", LEARNERS)
def test_a_finished_run_opens_and_grades_the_same(name):
    run = load_run(f"runs/{name}")
    assert run.report.regret == pytest.approx(FACTS["regrets"][f"runs/{name}"], abs=1e-12)
    assert len(run.curve) == 5 and run.config["n_envs"] == run.policy.config["n_envs"] == 16


@pytest.mark.parametrize("name", LEARNERS)
def test_a_killed_run_goes_on_from_its_checkpoint(name):
    resumed, whole = resume(f"killed/{name}", progress=False), load_run(f"runs/{name}")
    regrets = [[point["regret"] for point in run.curve] for run in (resumed, whole)]
    # Networks learn differently on other kinds of CPU; a table does not.
    same = len(whole.curve) if name == "qlearning" else 3
    assert regrets[0][:same] == pytest.approx(regrets[1][:same])
    assert resumed.result["steps"] == whole.result["steps"] and len(resumed.curve) == 5


def test_a_benchmark_folder_reports_and_needs_no_run_again():
    jobs = {path: path.read_bytes() for path in Path("benchmark/jobs").iterdir()}
    for summary in (report("benchmark"), benchmark("suite.yaml", out="benchmark", progress=False)):
        finals = {row["algorithm"]: row["final"]["iqm"] for row in summary["leaderboard"]}
        assert {name: finals[name] for name in FACTS["leaderboard"]} == FACTS["leaderboard"]
    assert jobs == {path: path.read_bytes() for path in jobs}


def test_a_stored_spec_makes_its_environment():
    spec = EnvSpec.from_json(Path("spec.json").read_text())
    seen, info = gym.make(spec).reset(seed=0)
    assert seen["action_mask"].any() and info["regret"] == 0
    spec.additional_wrappers = ()
    assert gym.make_vec(spec, 2).reset(seed=0)[1]["roll"][0].tolist() == info["roll"].tolist()


def test_a_dataset_replays_in_its_recovered_environment(tmp_path, monkeypatch):
    monkeypatch.setenv("MINARI_DATASETS_PATH", str(tmp_path / "minari"))
    loaded = minari.load_dataset("old-v0")
    env, (facts,), episode = (
        loaded.recover_environment(),
        loaded.storage.get_episode_metadata([0]),
        loaded[0],
    )
    seen = [env.reset(seed=int(facts["seed"]))[0], *(env.step(a)[0] for a in episode.actions)]
    np.testing.assert_array_equal(seen, episode.observations)


@pytest.mark.parametrize("policy", ["MlpPolicy", "AfterstatePolicy"])
@pytest.mark.parametrize("algorithm", ["MaskedPPO", "MaskedDQN"])
def test_a_saved_model_grades_the_same_and_learns_on(algorithm, policy):
    path = f"zips/{algorithm}-{policy}.zip"
    model = getattr(stb_agents, algorithm).load(path, stb_agents.make_vec_env(n_envs=2, **RULES))
    assert evaluate(model).regret == pytest.approx(FACTS["regrets"][path], abs=1e-12)
    assert model.learn(128, reset_num_timesteps=False).num_timesteps == 256 + 128
