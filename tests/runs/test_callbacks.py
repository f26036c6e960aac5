"""Watching and stopping a run."""

import gymnasium as gym
import numpy as np
import pytest
from stable_baselines3 import A2C
from stable_baselines3.common.logger import configure

from stb_agents import MaskedDQN, RegretCallback, make_vec_env
from stb_env import StbError, evaluate
from stb_training import load_run, train

pytestmark = pytest.mark.filterwarnings("ignore:.*(rule of thumb|too few to learn)")

RULES = {"tiles": 5, "sides": 3}
TINY = RULES | {"steps": 512, "evaluations": 4, "n_envs": 16, "progress": False}


def dqn():
    return MaskedDQN("MlpPolicy", make_vec_env(n_envs=4, **RULES), seed=0, buffer_size=1000)


def test_the_regret_goes_to_the_list_and_the_logger_and_changes_nothing(tmp_path):
    model, callback = dqn(), RegretCallback(every=100)
    untrained = evaluate(model, **RULES).regret
    model.set_logger(configure(str(tmp_path), ["csv"]))
    model.learn(320, callback, log_interval=None)
    steps, regrets = zip(*callback.history, strict=True)
    assert steps == (0, 100, 200, 300, 320)
    assert (regrets[0], regrets[-1]) == (untrained, evaluate(model, **RULES).regret)
    logged = (tmp_path / "progress.csv").read_text().splitlines()
    column = logged[0].split(",").index("eval/regret")
    assert tuple(float(line.split(",")[column]) for line in logged[1:]) == regrets
    alone = dqn().learn(320)
    np.testing.assert_equal(*(one.policy.parameters_to_vector() for one in (model, alone)))


def test_it_can_stop_a_stock_model_without_masks():
    model = A2C("MlpPolicy", gym.make("ShutTheBox-v0", illegal="nearest", **RULES), seed=0)
    callback = RegretCallback(every=20, stop=lambda steps, regret: steps >= 40, illegal="nearest")
    assert model.learn(10_000, callback).num_timesteps == 40
    assert callback.history[-1] == (40, evaluate(model, illegal="nearest", **RULES).regret)


def test_a_function_sees_each_point_of_a_run_and_can_end_it(tmp_path):
    seen = []
    whole = train("qlearning", out=tmp_path / "whole", callback=seen.append, **TINY)
    assert seen == whole.curve and "stopped_early" not in whole.result
    train("qlearning", out=tmp_path / "cut", callback=lambda point: point["steps"] < 256, **TINY)
    cut = load_run(tmp_path / "cut").result
    assert cut["stopped_early"] and (cut["steps"], cut["regret"]) == (256, seen[2]["regret"])


def test_a_run_is_one_training_to_an_sb3_callback(tmp_path):
    callback = RegretCallback(every=160, stop=lambda steps, regret: steps > 300)
    run = train("ppo", out=tmp_path / "run", callback=callback, net_arch=[4], **TINY)
    assert [steps for steps, _ in callback.history] == [0, 160, 320]
    assert run.result["stopped_early"] and run.result["regret"] == callback.history[-1][1]
    for config, bad, cause in [("qlearning", callback, "not an SB3 model"), ("ppo", 3, "function")]:
        with pytest.raises(StbError, match=cause):
            train(config, out=tmp_path / "refused", callback=bad, **TINY)
    assert not (tmp_path / "refused").exists()
