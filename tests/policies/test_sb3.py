"""The environments and the grade with stock stable-baselines3."""

import warnings

import gymnasium as gym
import numpy as np
import pytest
from sb3_contrib import MaskablePPO
from stable_baselines3 import DQN
from stable_baselines3.common.env_checker import check_env
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.monitor import Monitor
from stable_baselines3.common.vec_env import DummyVecEnv, SubprocVecEnv

import stb_agents
from helpers import ALL_IDS, MATCH, assert_agrees, random_legal, vector_returns
from stb_env import evaluate, overestimation
from stb_env.errors import PolicyError

NINE = "ShutTheBox-v0"
QUICK = {
    "gamma": 1,
    "n_steps": 256,
    "batch_size": 128,
    "n_epochs": 4,
    "learning_rate": 3e-3,
    "seed": 0,
}


@pytest.mark.parametrize("game", ALL_IDS)
def test_sb3s_checker_passes_without_warnings(game):
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        check_env(gym.make(game))


@pytest.mark.parametrize("spawned", [False, pytest.param(True, marks=pytest.mark.slow)])
def test_stock_maskable_ppo_learns_with_no_wrapper(spawned):
    env = gym.make(NINE, illegal="raise")
    if spawned:
        spawn = {"vec_env_cls": SubprocVecEnv, "vec_env_kwargs": {"start_method": "spawn"}}
        env = make_vec_env(f"stb_env:{NINE}", 2, env_kwargs={"illegal": "raise"}, **spawn)
    model = MaskablePPO("MlpPolicy", env, **QUICK).learn(2048)
    assert evaluate(model).regret < 4.5  # random play has 9.26
    sampled = evaluate(model, deterministic=False)
    env.close()
    assert sampled.regret < 8

    def playing(observations, masks):
        return model.predict(observations, action_masks=masks)[0]

    assert_agrees(vector_returns(playing, NINE, 4000), sampled.value)


@pytest.mark.slow
def test_stock_maskable_ppo_learns_levels_with_no_wrapper():
    rules = {"game": "ShutTheBoxLevels-v0", "levels": 20}
    model = MaskablePPO("MlpPolicy", gym.make("ShutTheBoxLevels-v0", illegal="raise"), **QUICK)
    assert evaluate(model.learn(4096), **rules).regret < 0.7 * evaluate("random", **rules).regret


def test_a_stock_unmasked_dqn_is_graded_as_the_environment_would():
    model = DQN("MlpPolicy", gym.make(NINE), seed=0, buffer_size=100)
    with pytest.raises(PolicyError, match='illegal="forfeit"'):
        evaluate(model)
    report = evaluate(model, illegal="forfeit")
    assert report.illegal_probability > 0.5
    assert_agrees(
        vector_returns(lambda o, m: model.predict(o, deterministic=True)[0], NINE, 4000),
        report.value,
    )
    assert overestimation(model).mean > 5  # untrained values are near 0, and true ones below -5
    with pytest.raises(PolicyError, match="the model has 63 actions"):
        evaluate(model, "ShutTheBox12-v0")


@pytest.mark.parametrize(
    ("game", "keywords"), [(NINE, {}), (MATCH, {"opponents": "random", "limit": 20})]
)
def test_the_compiled_vec_env_equals_dummy_vec_env(game, keywords):
    ours = stb_agents.make_vec_env(game, 4, seed=3, **keywords)
    dummy = DummyVecEnv([lambda: Monitor(gym.make(game, **keywords))] * 4)
    dummy.seed(3)
    np.testing.assert_equal(ours.reset(), dummy.reset())
    generator = np.random.default_rng(0)
    for _ in range(40):
        masks = ours.env_method("action_masks")
        np.testing.assert_equal(masks, dummy.env_method("action_masks"))
        actions = random_legal(generator, np.stack(masks))
        steps = ours.step(actions), dummy.step(actions)
        for info in (*steps[0][3], *steps[1][3]):
            info.get("episode", {}).pop("t", None)  # the time of day
        np.testing.assert_equal(*steps)
        np.testing.assert_equal(ours.reset_infos, dummy.reset_infos)


def test_stock_maskable_ppo_runs_on_the_compiled_vec_env():
    env = stb_agents.make_vec_env(NINE, 64, illegal="raise", render_mode="rgb_array")
    model = MaskablePPO("MlpPolicy", env, **QUICK | {"n_steps": 8}).learn(4096)
    assert evaluate(model).regret < 3 and len(model.ep_info_buffer) == 100
    assert env.get_images()[0].ndim == 3
