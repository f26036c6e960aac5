import copy
import pickle
import runpy
from contextlib import suppress
from pathlib import Path

import numpy as np
import pytest

from stb_env import Game, StbError, afterstates, evaluate, ground_truth
from stb_training import check
from stb_training.benchmarking.jobs import perform
from stb_training.benchmarking.suite import read_suite
from stb_training.learners.budget import Harness, builder_for

EXAMPLES = Path(__file__).parents[2] / "examples"
SMALL = {"tiles": 6, "steps": 2048, "evaluations": 4}


def harness(steps, points=1):
    recorded = []

    def record(policy, steps):
        recorded.append((steps, policy() if callable(policy) else policy))

    return Harness(builder_for(Game("ShutTheBox-v0")), steps, 0, record, points), recorded


def run(algorithm, **game):
    """One job, in this process."""
    suite = {"algorithms": {"it": algorithm}, "games": {"g": SMALL | game}, "seeds": 1}
    return perform(read_suite(suite).jobs[0].config).to_dict()


def test_steps_are_counted_in_every_kind_of_environment_and_in_copies():
    def algorithm(make_env, steps, seed, checkpoint):
        single, same_step = make_env(), make_env(num_envs=8, autoreset_mode="SameStep")
        next_step, sb3 = make_env(num_envs=100), make_env(num_envs=3, api="sb3")
        copy.deepcopy(single).step(0), single.step(0), sb3.reset()
        checkpoint("early")
        for _ in range(4):
            same_step.step([0] * 8)  # a forfeit ends every game, so next_step restarts in turn
            next_step.step([0] * 100)
            sb3.step(np.zeros(3, int))
            same_step.step_and_restart([0] * 8)
        with pytest.raises(StbError, match="another process"):
            pickle.dumps(single)
        return "late"

    counted, recorded = harness(1000)
    counted.run(algorithm)
    assert recorded == [(2, "early"), (2 + 8 * 8 + 2 * 100 + 4 * 3, "late")]


def test_a_watched_policy_is_graded_on_the_grid_before_it_learns_from_later_steps():
    def algorithm(make_env, steps, seed, checkpoint, batch):
        envs, seen = make_env(num_envs=batch, autoreset_mode="SameStep"), 0
        checkpoint.watch(lambda: seen)
        while seen < steps:
            envs.step([0] * batch)
            seen += batch
        return seen

    for batch, seen in ((5, [0, 25, 50, 75]), (60, [0, 0, 0, 60])):
        counted, recorded = harness(100, points=4)
        last = counted.run(algorithm, batch=batch)
        assert recorded == [*zip([0, 25, 50, 75], seen, strict=True), (last, last)]


def overspends_quietly(make_env, steps, seed, checkpoint):
    envs = make_env(num_envs=4096, autoreset_mode="SameStep")
    with suppress(StbError):
        while True:
            envs.step([0] * 4096)
    return "random"


@pytest.mark.filterwarnings("ignore:with n_envs")
def test_one_budget_holds_for_functions_and_configs():
    assert "took 12,288 steps on a budget of 2,048" in run(overspends_quietly)["error"]
    assert "2,048" in run({"config": "qlearning", "n_envs": 65_536})["error"]


def always_illegal(make_env, steps, seed, checkpoint, illegal):
    envs = make_env(num_envs=2, illegal=illegal)
    observations, info = envs.reset()
    found = make_env.afterstates(observations, info["action_mask"])
    expected = afterstates(observations, info["action_mask"], envs.unwrapped.game)
    np.testing.assert_array_equal(found.features, expected.features)
    return lambda observations, masks: np.zeros(len(masks), int)


@pytest.mark.parametrize("illegal", ["nearest", "forfeit"])
def test_a_function_is_graded_under_the_illegal_that_it_asked_for(illegal):
    result = run({"function": always_illegal, "illegal": illegal})
    by_hand = (lambda o, m: m.argmax(1)) if illegal == "nearest" else (lambda o, m: 0 * m.argmax(1))
    truth = evaluate(by_hand, tiles=6, illegal="forfeit").regret
    assert result["final"]["regret"] == pytest.approx(truth)
    assert result["afterstates"] and result["nearest"] == (illegal == "nearest")


def constant_critic(make_env, steps, seed, checkpoint, guess):
    def policy(observations, masks):
        return masks.argmax(1)

    policy.values = lambda observations, masks: np.full(len(masks), float(guess))
    return policy


def test_the_critics_error_is_recorded_and_a_broken_critic_costs_no_score():
    truth = ground_truth(lambda o, m: m.argmax(1), tiles=6)
    errors = -3 - truth.values
    found = run({"function": constant_critic, "guess": -3})["curve"][-1]
    assert found["critic_bias"] == pytest.approx(np.average(errors, weights=truth.visits))
    assert found["critic_rmse"] ** 2 == pytest.approx(np.average(errors**2, weights=truth.visits))
    with pytest.warns(UserWarning, match="NaN"):
        broken = run({"function": constant_critic, "guess": "nan"})
    assert "critic_rmse" not in broken["curve"][-1] and broken["final"]["regret"] > 0


MODELS = []


def sb3_model(make_env, steps, seed, checkpoint, kind):
    from sb3_contrib import MaskablePPO, RecurrentPPO
    from stable_baselines3 import PPO
    from stable_baselines3.common.vec_env import VecNormalize

    env = make_env(num_envs=64, api="sb3", illegal="nearest" if kind == "unmasked" else "forfeit")
    small = {"n_steps": 8, "batch_size": 512, "n_epochs": 2, "gamma": 1, "learning_rate": 0.01}
    if kind == "recurrent":
        return RecurrentPPO("MlpLstmPolicy", env, policy_kwargs={"lstm_hidden_size": 4}, **small)
    algorithm, env = (PPO, env) if kind == "unmasked" else (MaskablePPO, VecNormalize(env))
    MODELS.append(model := algorithm("MlpPolicy", env, **small))
    checkpoint.watch(model)
    return model.learn(steps)


@pytest.mark.parametrize("kind", ["normalised", "unmasked"])
def test_an_sb3_model_is_graded_as_it_plays(kind):
    result = run({"function": sb3_model, "kind": kind})
    assert "error" not in result, result["traceback"]
    model = MODELS.pop()

    def by_hand(observations, masks):
        if kind == "normalised":
            scaled = model.env.normalize_obs(observations)
            return model.predict(scaled, action_masks=masks, deterministic=True)[0]
        distance = (
            np.arange(masks.shape[1]) - model.predict(observations, None, None, True)[0][:, None]
        )
        return np.where(masks, np.abs(distance), np.inf).argmin(1)

    assert result["final"]["regret"] == pytest.approx(evaluate(by_hand, tiles=6).regret)
    assert [point["steps"] for point in result["curve"]] == [0, 512, 1024, 1536, 2048]
    errors = [point["critic_rmse"] for point in result["curve"]]
    assert errors[0] > errors[-1] > abs(result["curve"][-1]["critic_bias"]) > 0
    if kind == "unmasked":
        truth = ground_truth(model, tiles=6, illegal="nearest")
        assert errors[-1] == pytest.approx(truth.critic_error(model).rmse)


def test_a_model_with_a_memory_fails_by_name():
    assert "memory" in run({"function": sb3_model, "kind": "recurrent"})["error"]


@pytest.mark.parametrize("name", ["sb3-maskable-ppo", "sb3-ppo", "sb3-dqn"])
def test_the_stock_algorithms_are_seeded_and_learn(name):
    first, again = (run(name, steps=16_384, evaluations=1) for _ in range(2))
    assert first["final"] == again["final"] and first["nearest"] == (name != "sb3-maskable-ppo")
    assert first["final"]["regret"] < 0.6 * evaluate("random", tiles=6).regret


def test_the_plain_torch_example_learns_within_its_budget():
    reinforce = runpy.run_path(str(EXAMPLES / "my_algorithm.py"))["reinforce"]
    regrets = []

    def record(policy, steps):
        regrets.append(evaluate(policy).regret)

    Harness(builder_for(Game("ShutTheBox-v0")), 100_000, 0, record, 20).run(reinforce)
    assert len(regrets) == 21 and regrets[-1] < 1 < regrets[0]


@pytest.mark.slow
def test_the_plain_torch_example_passes_every_probe():
    reinforce = runpy.run_path(str(EXAMPLES / "my_algorithm.py"))["reinforce"]
    result = check(reinforce, progress=False, games=16)
    skipped = ["risky next action", "clipping"]
    assert [p.name for p in result.probes if p.verdict != "pass"] == skipped, result


def test_the_optuna_example_prunes_and_leaves_nothing_behind(tmp_path, monkeypatch):
    sweep = runpy.run_path(str(EXAMPLES / "optuna_sweep.py"))["sweep"]
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    study = sweep(trials=5, steps=5120)
    assert {trial.state.name for trial in study.trials} == {"COMPLETE", "PRUNED"}
    assert [path for path in tmp_path.iterdir() if "torch" not in path.name] == []
