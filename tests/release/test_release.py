"""The files that each release stored keep opening."""

import json
import zipfile
from pathlib import Path

import gymnasium as gym
import minari
import numpy as np
import pytest
from gymnasium.envs.registration import EnvSpec
from sb3_contrib import MaskablePPO

import stb_agents
from stb_env import StbError, evaluate
from stb_training import benchmark, load_run, report, resume

FOLDER = Path(__file__).parent
RELEASES = ["09e12ba", "39269fa", "b623c52"]
RULES = {"tiles": 5, "sides": 3}
LEARNERS = ["ppo", "dqn", "qlearning"]


since_39269fa = pytest.mark.parametrize("release", RELEASES[1:], indirect=True)
since_b623c52 = pytest.mark.parametrize("release", RELEASES[2:], indirect=True)


@pytest.fixture(autouse=True, params=RELEASES)
def release(request, tmp_path, monkeypatch):
    """Unpacks a release's files into the current folder, and returns the folder they came from."""
    with zipfile.ZipFile(FOLDER / request.param / "files.zip") as archive:
        archive.extractall(tmp_path)
    monkeypatch.chdir(tmp_path)
    return FOLDER / request.param


@pytest.fixture
def facts(release):
    """The results that the release itself computed."""
    return json.loads((release / "facts.json").read_bytes())


def final_scores(summary):
    return {row["algorithm"]: row["final"]["iqm"] for row in summary["leaderboard"]}


def test_a_run_whose_critic_diverged_still_opens():
    path = Path("runs/dqn/result.json")
    result = json.loads(path.read_bytes())
    result["curve"][-1]["critic_rmse"] = 1e35
    path.write_text(json.dumps(result))
    assert load_run("runs/dqn").curve[-1]["critic_rmse"] == 1e35


@pytest.mark.parametrize("name", LEARNERS)
def test_a_finished_run_opens_and_grades_the_same(name, facts):
    run = load_run(f"runs/{name}")
    assert run.report.regret == pytest.approx(facts["regrets"][f"runs/{name}"], abs=1e-12)
    assert len(run.curve) == 5 and run.config["n_envs"] == run.policy.config["n_envs"] == 16


@pytest.mark.parametrize("name", LEARNERS)
def test_a_killed_run_goes_on_from_its_checkpoint(name):
    resumed, finished = resume(f"killed/{name}", progress=False), load_run(f"runs/{name}")
    regrets = [[point["regret"] for point in run.curve] for run in (resumed, finished)]
    # Networks learn differently on other kinds of CPU; a Q-table does not.
    same = len(finished.curve) if name == "qlearning" else 3
    assert regrets[0][:same] == pytest.approx(regrets[1][:same])
    assert resumed.result["steps"] == finished.result["steps"] and len(resumed.curve) == 5


@pytest.mark.slow
def test_a_benchmark_folder_reports_and_needs_no_run_again(facts):
    jobs = {path: path.read_bytes() for path in Path("benchmark/jobs").iterdir()}
    for summary in (report("benchmark"), benchmark("suite.yaml", out="benchmark", progress=False)):
        assert final_scores(summary).items() >= facts["leaderboard"].items()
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
    env, (metadata,), episode = (
        loaded.recover_environment(),
        loaded.storage.get_episode_metadata([0]),
        loaded[0],
    )
    seen = [env.reset(seed=int(metadata["seed"]))[0], *(env.step(a)[0] for a in episode.actions)]
    np.testing.assert_array_equal(seen, episode.observations)


@pytest.mark.parametrize("policy", ["MlpPolicy", "AfterstatePolicy"])
@pytest.mark.parametrize("algorithm", ["MaskedPPO", "MaskedDQN"])
def test_a_saved_model_grades_the_same_and_learns_on(algorithm, policy, facts):
    path = f"zips/{algorithm}-{policy}.zip"
    model = getattr(stb_agents, algorithm).load(path, stb_agents.make_vec_env(n_envs=2, **RULES))
    assert evaluate(model).regret == pytest.approx(facts["regrets"][path], abs=1e-12)
    assert model.learn(128, reset_num_timesteps=False).num_timesteps == 256 + 128


@since_39269fa
@pytest.mark.parametrize("name", ["levels", "match"])
def test_a_run_of_another_game_opens_and_grades_the_same(name, facts):
    run = load_run(f"runs/{name}")
    stored = facts["regrets"][f"runs/{name}"]
    assert (run.result["regret"], run.report.regret) == pytest.approx((stored, stored), abs=1e-9)


@since_39269fa
def test_a_saved_model_of_another_library_loads_and_needs_its_game_named(facts):
    model = MaskablePPO.load("zips/MaskablePPO.zip")
    with pytest.raises(StbError, match="does not record its game"):
        evaluate(model)
    graded = evaluate(model, "ShutTheBox-v0", points=[5, 4, 3, 2, 1], **RULES)
    assert graded.regret == pytest.approx(facts["regrets"]["zips/MaskablePPO.zip"], abs=1e-12)


@pytest.mark.slow
@since_39269fa
def test_a_benchmark_is_still_ranked_among_the_stored_rows(facts):
    scores = final_scores(report("core"))
    changed = {name for name, score in facts["core"].items() if scores[name] != score}
    assert changed <= {"ppo"}  # its reference results follow today's learner
    own = {"algorithms": ["qlearning"], "games": ["classic"], "seeds": 1}
    again = benchmark("core", out="core", progress=False, **own)
    assert final_scores(again)["qlearning"] == facts["core"]["qlearning"]


@since_b623c52
@pytest.mark.parametrize("name", ["init", "expected-dqn", "expected-ppo", "against-a-run"])
def test_runs_with_init_expected_backups_or_a_trained_opponent_open_and_go_on(name, facts):
    finished = load_run(f"runs/{name}")
    assert finished.report.regret == pytest.approx(facts["regrets"][f"runs/{name}"], abs=1e-9)
    resumed = resume(f"killed/{name}", progress=False)
    assert resumed.result["steps"] == finished.result["steps"]
    regrets = [[point["regret"] for point in run.curve[:3]] for run in (resumed, finished)]
    assert regrets[0] == pytest.approx(regrets[1])


@since_b623c52
def test_a_saved_model_of_ours_is_graded_in_its_own_game(facts):
    model = stb_agents.MaskedPPO.load("zips/reversed.zip")
    assert model.dense_reward is False and not hasattr(model.action_space, "stb_env")
    graded = evaluate(model)
    assert graded.regret == pytest.approx(facts["regrets"]["zips/reversed.zip"], abs=1e-12)


@since_b623c52
def test_a_saved_model_is_graded_with_its_saved_statistics(facts):
    model = MaskablePPO.load("zips/normalised.zip")
    graded = evaluate(model, "ShutTheBox-v0", statistics="zips/normalised.pkl", **RULES)
    assert graded.regret == pytest.approx(facts["regrets"]["zips/normalised.zip"], abs=1e-12)
