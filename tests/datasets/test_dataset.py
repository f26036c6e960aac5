import runpy
from pathlib import Path

import gymnasium as gym
import minari
import numpy as np
import pytest
from stable_baselines3 import PPO

from helpers import MATCH, assert_agrees, random_legal
from stb_env import evaluate, ground_truth, solve
from stb_env.errors import PolicyError, StbError
from stb_env.wrappers import MaskInObservation
from stb_training import dataset, train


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
    made = dataset(
        "fewest-tiles", MATCH, episodes=5, tiles=5, limit=12, opponents="random", seat="random"
    )
    loaded = minari.load_dataset(made["dataset_id"])
    env = loaded.recover_environment()
    for episode, facts in zip(loaded, loaded.storage.get_episode_metadata(range(5)), strict=True):
        seen = [env.reset(seed=int(facts["seed"]))[0], *(env.step(a)[0] for a in episode.actions)]
        np.testing.assert_array_equal(seen, episode.observations)
    assert (
        dataset("random", MATCH, episodes=1, tiles=5, limit=12)["dataset_id"]
        == "stb/ShutTheBoxMatch-v1"
    )


@pytest.mark.filterwarnings("ignore:this run ends")
def test_an_agent_is_recorded_in_its_own_game_seat_and_opponents(stb):
    seating = {"seat": 1, "opponents": "random"}
    rules = {"tiles": 4, "sides": 3, "limit": 6}
    run = train("qlearning", env=MATCH, steps=512, out="run", progress=False, **rules, **seating)
    live = PPO("MlpPolicy", gym.make("ShutTheBoxBinary-v0", game=MATCH, **rules, **seating))
    for agent, made in [
        (run.policy, dataset(run.policy, episodes=2)),
        (run.policy, stb("dataset run --episodes 2 --json").json),
        (live, dataset(live, episodes=2)),
    ]:
        assert made["value"] == pytest.approx(evaluate(agent, MATCH, **rules, **seating).value)
        keywords = minari.load_dataset(made["dataset_id"]).env_spec.kwargs
        assert keywords.items() >= (rules | seating).items()
    assert dataset(run.policy, episodes=1, opponents="fewest-tiles")["seat"] == 1


@pytest.mark.parametrize(
    ("game", "keywords", "cause"),
    [
        (gym.make(MATCH, opponents="random", max_episode_steps=5), {}, "time limit"),
        (MaskInObservation(gym.make("ShutTheBox-v0")), {"tiles": 5}, "wrapped"),
        (MATCH, {"opponents": "ppo-match"}, "by name"),
        (None, {"illegal": "forfeit"}, "illegal"),
    ],
)
def test_what_a_dataset_would_not_honour_is_refused(game, keywords, cause):
    with pytest.raises(StbError, match=cause):
        dataset("random", game, **keywords)


def test_a_dataset_is_not_visible_until_it_is_whole():
    seen = []

    def look(observations, masks):
        seen.append(list(root.glob("stb/*")))
        return masks.argmax(axis=1)

    root = minari.storage.get_dataset_path()
    made = dataset(look, episodes=2, tiles=4)
    assert not any(seen)
    assert list(minari.list_local_datasets()) == [made["dataset_id"]]
    assert [path.name for path in root.iterdir()] == minari.namespace.list_local_namespaces()


def test_stored_probabilities_give_an_unbiased_estimate_of_another_policy():
    made = dataset("fewest-tiles", episodes=400, error_rate=0.3, points=[9, 8, 7, 6, 5, 4, 3, 2, 1])
    loaded = minari.load_dataset(made["dataset_id"])
    target, estimates = ground_truth("optimal", loaded.recover_environment()), []
    for episode in loaded:
        taken = np.arange(len(episode)), episode.actions
        chances = episode.infos["action_probability"][:-1]
        np.testing.assert_allclose(episode.infos["probabilities"][taken], chances, rtol=1e-6)
        np.testing.assert_allclose(episode.infos["probabilities"][:-1].sum(axis=1), 1, rtol=1e-6)
        weights = target.probabilities[target.index(episode.observations[:-1])][taken] / chances
        estimates.append((weights.prod(), weights.prod() * episode.rewards.sum()))
    assert_agrees(np.array(estimates)[:, 0], 1)
    assert_agrees(np.array(estimates)[:, 1], target.value)


def test_a_thousand_episodes_take_under_five_megabytes():
    made = dataset()
    assert made["bytes"] == Path(made["path"], "data/main_data.hdf5").stat().st_size < 5e6


def test_minari_can_add_episodes_to_the_file():
    loaded = minari.load_dataset(dataset(episodes=3, tiles=5)["dataset_id"])
    collector = minari.DataCollector(loaded.recover_environment())
    collector.reset(seed=0)
    collector.step(0)
    collector.add_to_dataset(loaded)
    assert [episode.id for episode in minari.load_dataset(loaded.id)] == [0, 1, 2, 3]


@pytest.mark.parametrize("levels", [3, 0])
def test_levels_are_stored_and_only_those_played_give_exact_values(levels):
    made = dataset("optimal", "ShutTheBoxLevels-v0", episodes=30, tiles=5, levels=levels)
    seen = {int(episode.infos["level"][0]) for episode in minari.load_dataset(made["dataset_id"])}
    if levels:
        assert seen == {0, 1, 2}
        assert made["value"] == pytest.approx(solve("ShutTheBoxLevels-v0", tiles=5, levels=3).value)
    else:
        assert len(seen) == 30 and made["value"] is made["ref_max_score"] is None


class Alternating:
    """Takes the highest legal action at an episode's odd steps, and the lowest at the others."""

    def reset(self):
        self.step = 0

    def __call__(self, observations, masks):
        self.step += 1
        return [np.flatnonzero(mask)[-(self.step % 2)] for mask in masks]


def test_an_agent_with_a_memory_plays_each_episode_by_itself():
    made = dataset(Alternating(), episodes=20)
    assert made["value"] is None and made["ref_max_score"] == pytest.approx(solve().value)
    for episode in minari.load_dataset(made["dataset_id"]):
        assert "probabilities" not in episode.infos
        for step, action in enumerate(episode.actions, 1):
            assert action == np.flatnonzero(episode.infos["action_mask"][step - 1])[-(step % 2)]


@pytest.mark.parametrize("keywords", [{}, {"game": MATCH, "players": 3, "limit": 10}])
def test_an_agent_that_samples_is_given_no_probabilities(keywords):
    generator = np.random.default_rng(0)
    made = dataset(lambda _, masks: random_legal(generator, masks), episodes=10, **keywords)
    assert made["value"] is None
    assert "action_probability" not in minari.load_dataset(made["dataset_id"])[0].infos


def test_an_agent_without_masks_is_refused_or_stored_as_played():
    def constant(observations, masks):
        return np.full(len(masks), 9)

    with pytest.raises(PolicyError, match="nearest"):
        dataset(constant, MATCH, episodes=5, players=3)
    assert not minari.list_local_datasets()
    made = dataset(constant, episodes=5, illegal="nearest")
    assert made["value"] == pytest.approx(evaluate(constant, illegal="nearest").value)
    assert not any(e.infos["illegal_action"].any() for e in minari.load_dataset(made["dataset_id"]))


@pytest.mark.slow
def test_the_examples_doubly_robust_estimate_mends_its_wrong_model(monkeypatch):
    monkeypatch.setattr("sys.argv", ["off_policy_evaluation.py"])
    names = runpy.run_path(str(Path(__file__).parents[2] / "examples/off_policy_evaluation.py"))
    exact = names["target"].value
    assert abs(names["direct"].mean() - exact) > 5
    assert_agrees(names["direct"] + names["correction"], exact)
    assert_agrees(names["weighted_return"], exact)
