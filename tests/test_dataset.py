import minari
import numpy as np
import pytest

from helpers import MATCH, assert_agrees
from stb_env import evaluate, solve
from stb_training import dataset


@pytest.fixture(autouse=True)
def minari_root(tmp_path, monkeypatch):
    monkeypatch.setenv("MINARI_DATASETS_PATH", str(tmp_path / "minari"))


def test_minari_reads_back_masks_and_exact_reference_scores(stb):
    made = stb("dataset optimal --episodes 300 --error-rate 0.3 --id stb/noisy-v0 --json").json
    loaded = minari.load_dataset("stb/noisy-v0")
    assert (loaded.total_episodes, loaded.total_steps) == (300, made["steps"])
    references = np.array([evaluate("random").value, solve().value])
    assert minari.get_normalized_score(loaded, references) == pytest.approx([0, 1])

    returns, slips = [], []
    for episode in loaded:
        masks = episode.infos["action_mask"][:-1].astype(bool)
        assert masks[np.arange(len(masks)), episode.actions].all() and episode.terminations[-1]
        slipped = episode.actions != solve().policy(episode.observations[:-1], masks)
        slips += slipped[masks.sum(axis=1) > 1].tolist()
        returns.append(episode.rewards.sum())
    assert_agrees(slips, 0.3)
    assert_agrees(returns, made["value"])
    stb("dataset --id stb/noisy-v0").assert_refused("exists")
    stb("dataset --id ../outside-v0").assert_refused("id looks like")


def test_each_episodes_seed_replays_it_in_the_recovered_environment():
    made = dataset("fewest-tiles", MATCH, episodes=5, limit=20, opponents="random", seat="random")
    loaded = minari.load_dataset(made["dataset_id"])
    env = loaded.recover_environment()
    for episode, facts in zip(loaded, loaded.storage.get_episode_metadata(range(5)), strict=True):
        seen = [env.reset(seed=int(facts["seed"]))[0], *(env.step(a)[0] for a in episode.actions)]
        np.testing.assert_array_equal(seen, episode.observations)
    assert dataset("random", MATCH, episodes=1, limit=20)["dataset_id"] == "stb/ShutTheBoxMatch-v1"
