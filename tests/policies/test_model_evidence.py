"""A model's grade rests on evidence: it is right, refused, or comes with a warning."""

import pickle
import warnings

import gymnasium as gym
import numpy as np
import pytest
import torch
from gymnasium import wrappers
from sb3_contrib import MaskablePPO
from stable_baselines3 import DQN, PPO
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.vec_env import VecNormalize

import stb_env
from histories import outcome, reloaded
from stb_env import Game, StbError, evaluate, ground_truth
from stb_env.utils.intervals import interval_of_losses
from stb_training import dataset

ID = "ShutTheBox-v0"
pytestmark = pytest.mark.filterwarnings("error::UserWarning")


def vector(wrapper=None, **keywords):
    return make_vec_env(ID, 2, seed=0, env_kwargs={"tiles": 6} | keywords, wrapper_class=wrapper)


def trained(env, kind=MaskablePPO):
    if kind is DQN:
        return DQN("MlpPolicy", env, buffer_size=200, seed=0).learn(64)
    return kind("MlpPolicy", env, n_steps=32, n_epochs=1, seed=0).learn(64)


def rescaled(env):
    return wrappers.RescaleObservation(env, np.float32(-1), np.float32(1))


def critic_rmse(model, **keywords):
    return ground_truth(model, **keywords).critic_error(model).rmse


@pytest.mark.parametrize("first", [0, pytest.param(20, marks=pytest.mark.slow)])
def test_no_history_gives_a_wrong_grade_in_silence(first):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        found = {seed: outcome(seed) for seed in range(first, 3 * first + 20)}
    assert {seed: each for seed, each in found.items() if each[0] == "wrong"} == {}
    assert {"right", "refused", "warned"} == {verdict for verdict, _ in found.values()}


@pytest.mark.parametrize("kind", [PPO, MaskablePPO, DQN])
def test_common_workflows_give_no_warning_and_say_what_was_applied(kind):
    plain = trained(vector(illegal="nearest"), kind)
    live, saved = evaluate(plain), evaluate(reloaded(plain))
    assert live == saved == evaluate(reloaded(plain, vector(illegal="nearest")))
    assert (live.game_source, saved.game_source) == ("the model's environment", "the saved file")
    assert live.preprocessing == () and evaluate("random").game_source == "the default"
    env = VecNormalize(vector(rescaled, illegal="nearest"))
    model = trained(env, kind)
    report = evaluate(reloaded(model), env)
    assert report == evaluate(model) == evaluate(model, vector(rescaled, illegal="nearest"))
    assert report.to_dict()["preprocessing"] == ("RescaleObservation", "VecNormalize")
    assert report.game_source == "an argument" and "VecNormalize" in repr(report)
    with pytest.raises(StbError, match="another wrapper"):
        evaluate(reloaded(model), statistics=env)


def test_a_fine_tuned_model_is_graded_in_its_last_environment():
    first = trained(vector(points=[6, 5, 4, 3, 2, 1], illegal="nearest"), PPO)
    moved = reloaded(first, vector()).learn(64)
    with pytest.warns(UserWarning, match="more than one environment|different settings"):
        assert evaluate(reloaded(moved), illegal="forfeit") == evaluate(moved, illegal="forfeit")
    assert evaluate(first, illegal="forfeit").illegal_probability > 0


def test_sources_that_disagree_or_are_missing_give_a_warning():
    model = trained(vector(rescaled))
    with pytest.warns(UserWarning, match="using the given one"):
        assert evaluate(
            model, wrappers.FlattenObservation(gym.make(ID, tiles=6))
        ).preprocessing == ("FlattenObservation",)
    normalised = trained(VecNormalize(vector()))
    with pytest.warns(UserWarning, match="bare policy"):
        evaluate(normalised.policy)
    with pytest.warns(UserWarning, match="norm_obs=False"):
        evaluate(reloaded(normalised, VecNormalize(vector(), norm_obs=False)))


def test_masks_that_are_narrowed_on_the_instance_are_refused():
    env = gym.make(ID, tiles=6)
    own = env.action_masks
    env.action_masks = lambda: own() & (own().cumsum() == 1)
    with pytest.raises(StbError, match="changes the legal actions"):
        evaluate(trained(env))


def test_a_critic_is_in_the_games_units_or_says_that_it_may_not_be():
    env = VecNormalize(vector())
    model = trained(env)
    live = critic_rmse(model)
    env.training = env.norm_reward = False
    with pytest.warns(UserWarning, match="norm_reward off"):
        assert critic_rmse(reloaded(model, env)) == pytest.approx(live)
    for kind in MaskablePPO, DQN:
        model = reloaded(trained(VecNormalize(vector(illegal="nearest"), norm_obs=False), kind))
        with pytest.warns(UserWarning, match="reward statistics are missing"):
            critic_rmse(model)
    model = trained(vector(lambda env: wrappers.TransformReward(env, lambda r: r / 21)))
    by_hand = ground_truth(model).critic_error(
        lambda o: 21 * model.policy.predict_values(torch.tensor(o))
    )
    assert critic_rmse(model) == pytest.approx(by_hand.rmse)
    with pytest.warns(UserWarning, match="not by one factor"):
        critic_rmse(trained(vector(lambda env: wrappers.ClipReward(env, -1, 0))))


def test_bare_moments_keep_the_clipping_and_are_validated():
    env = VecNormalize(vector(), clip_obs=0.5)
    model = trained(env)
    assert evaluate(model, statistics=env.obs_rms) == evaluate(model)
    with pytest.warns(UserWarning, match="assuming clip_obs=10|does not give those"):
        evaluate(reloaded(model), statistics=env.obs_rms)
    good = env.obs_rms.var
    for variance, cause in [(-good, "negative"), (good * np.nan, "NaN"), (good[:3], "shape")]:
        env.obs_rms.var = variance
        with pytest.raises(StbError, match=cause):
            evaluate(model)


def test_a_time_limit_is_refused_if_it_can_be_reached():
    with pytest.raises(StbError, match="time limit of 1,000 steps"):
        evaluate("fewest-tiles", gym.make(ID, out_of_box=0.99, max_episode_steps=1000))
    limited = gym.make(ID, out_of_box=0.1, max_episode_steps=200)
    assert evaluate("fewest-tiles", limited) == evaluate("fewest-tiles", out_of_box=0.1)


def test_an_environments_settings_reach_every_entry(tmp_path):
    def first_action(observations, masks):
        return np.zeros(len(masks), int)

    on_jax, on_gym = (
        make(ID, tiles=6, dense_reward=True, illegal="nearest")
        for make in (stb_env.jax.make, gym.make)
    )
    assert evaluate(first_action, on_jax) == evaluate(first_action, on_gym)
    assert ground_truth("random", on_jax).value == ground_truth("random", on_gym).value > 0
    with pytest.raises(StbError, match="dense_reward"):
        dataset("random", on_gym, out=tmp_path)
    gym.make(ID, tiles=[1, 2, 3], points=[1, 2, 30])  # an equal game, in another order
    env = gym.make(ID, tiles=[3, 1, 2], points=[30, 1, 2])
    for points in [30, 1, 2], [1, 2, 30]:
        assert evaluate("random", env, points=points).game == Game(env, points=points) == Game(env)
    assert Game(env, points=[9, 1, 2]).rules.points == (1, 2, 9)


def test_ground_truth_can_be_pickled_and_takes_state_numbers():
    env = stb_env.wrappers.DiscreteObservation(gym.make(ID, tiles=6))
    truth = ground_truth("random", tiles=6)
    states = env.transform_batch(truth.observations, truth.masks)
    assert truth.index(states).tolist() == list(range(len(states)))
    solution = stb_env.solve(tiles=6)
    np.testing.assert_array_equal(solution.q_values(states), solution.q_values(truth.observations))
    np.testing.assert_array_equal(solution.q_values(states[5]), solution.q_values(states)[5])
    doubled = wrappers.TransformObservation(gym.make(ID, tiles=6), lambda o: 2 * o, None)
    original = ground_truth(lambda o, m: m.argmax(1), doubled)
    copy = pickle.loads(pickle.dumps(original))
    assert copy.critic_error(lambda o: o.sum(1)) == original.critic_error(lambda o: o.sum(1))


@pytest.mark.parametrize("rate", [0.005, 0.05, 1.0])
def test_the_interval_of_rare_skewed_losses_holds_its_level(rate):
    generator = np.random.default_rng(0)
    losses = generator.lognormal(0, 1.2, (1000, 1000)) * (generator.random((1000, 1000)) < rate)
    low, high = np.transpose(list(map(interval_of_losses, losses)))
    mean = rate * np.exp(1.2**2 / 2)
    assert np.mean((low <= mean) & (mean <= high)) > 0.935
    assert rate < 1 or np.median(high - low) < 0.4 * mean


def test_against_in_a_game_for_one_names_the_option_that_was_typed(stb):
    stb("evaluate random --against optimal").assert_refused("--against", "one player")
