"""SB3's stock models train in the two forms, and are graded as they play there."""

import gymnasium as gym
import numpy as np
import pytest
from stable_baselines3 import DQN, PPO, SAC
from stable_baselines3.common.env_checker import check_env
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.vec_env import VecNormalize

import stb_agents
import stb_env
from helpers import MATCH, assert_agrees
from stb_env import StbError

BINARY, CONTINUOUS = IDS = ["ShutTheBoxBinary-v0", "ShutTheBoxContinuous-v0"]
RULES = {"tiles": 6, "points": [6, 5, 4, 3, 2, 1]}
SMALL_MATCH = {"tiles": 5, "sides": 3, "limit": 6}
QUICK = {
    PPO: {"n_steps": 16, "batch_size": 16, "n_epochs": 1},
    DQN: {"learning_starts": 48, "buffer_size": 256},
    SAC: {"learning_starts": 56, "buffer_size": 256, "batch_size": 16},
}
LEARNERS = [(PPO, BINARY), (DQN, BINARY), (PPO, CONTINUOUS), (SAC, CONTINUOUS)]


def trained(algorithm, env):
    network = {"net_arch": [16]}
    return algorithm("MlpPolicy", env, seed=0, policy_kwargs=network, **QUICK[algorithm]).learn(64)


def played_returns(model, env_id, normalise=np.asarray, deterministic=True, **keywords):
    """One episode in each of many games, with nothing but `predict`."""
    envs = gym.make_vec(env_id, 3000, autoreset_mode="Disabled", **keywords)
    observations, _ = envs.reset(seed=0)
    returns = 0.0
    ended = np.zeros(1, bool)
    while not ended.all():
        actions, _ = model.predict(normalise(observations), deterministic=deterministic)
        observations, rewards, ended, _, _ = envs.step(actions)
        returns += rewards
    return returns


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("env_id", IDS)
def test_sb3s_checker_has_nothing_to_say(env_id):
    check_env(gym.make(env_id))
    check_env(gym.make(env_id, game=MATCH, opponents="random"))


@pytest.mark.parametrize(("algorithm", "env_id"), LEARNERS)
@pytest.mark.parametrize("normalised", [False, True])
def test_a_models_grade_is_what_it_scores(algorithm, env_id, normalised, tmp_path):
    if normalised:
        env = VecNormalize(stb_agents.make_vec_env(env_id, 2, seed=0, **RULES))
    else:
        env = make_vec_env(env_id, 2, seed=0, env_kwargs=RULES)
    model = trained(algorithm, env)
    value = stb_env.evaluate(model).value
    normalise = env.normalize_obs if normalised else np.asarray
    assert_agrees(played_returns(model, env_id, normalise, **RULES), value)

    model.save(tmp_path / "model")
    loaded = algorithm.load(tmp_path / "model")
    statistics = env if normalised else None
    assert stb_env.evaluate(loaded, env).value == value
    assert stb_env.evaluate(loaded, env_id, statistics=statistics, **RULES).value == value
    if normalised:
        with pytest.raises(StbError, match="statistics="):
            stb_env.evaluate(loaded, env_id, **RULES)


def test_a_stochastic_model_is_exact_if_binary_and_refused_if_continuous():
    model = trained(PPO, gym.make(BINARY, **RULES))
    value = stb_env.evaluate(model, deterministic=False).value
    assert_agrees(played_returns(model, BINARY, deterministic=False, **RULES), value)
    with pytest.raises(StbError, match="episodes="):
        stb_env.evaluate(trained(PPO, gym.make(CONTINUOUS, **RULES)), deterministic=False)


@pytest.mark.parametrize(("algorithm", "env_id"), [(DQN, BINARY), (SAC, CONTINUOUS)])
def test_a_model_plays_the_same_as_an_opponent(algorithm, env_id):
    keywords = {"game": MATCH, "opponents": "fewest-tiles", "seat": 1, **SMALL_MATCH}
    model = trained(algorithm, gym.make(env_id, **keywords))
    value = stb_env.evaluate(model, model.env).value
    assert_agrees(played_returns(model, env_id, **keywords), value)
    rival = stb_env.evaluate("fewest-tiles", gym.make(MATCH, opponents=model, **SMALL_MATCH))
    assert rival.value == pytest.approx(-value)
