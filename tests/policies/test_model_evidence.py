"""A model's grade is right, or it is refused. Here every warning is an error."""

import pickle

import gymnasium as gym
import numpy as np
import pytest
import torch
from gymnasium import wrappers
from sb3_contrib import MaskablePPO
from stable_baselines3 import DQN, PPO
from stable_baselines3.common.callbacks import CheckpointCallback
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.vec_env import VecNormalize

import stb_env
from histories import outcome, reloaded
from stb_agents import MaskedPPO
from stb_env import Evaluator, Game, StbError, evaluate, ground_truth
from stb_env.utils.intervals import interval_of_losses
from stb_training import dataset

ID = "ShutTheBox-v0"
SIX = Game(tiles=6)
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


@pytest.mark.filterwarnings("ignore::UserWarning")  # of forfeits in training
@pytest.mark.parametrize("seeds", [range(10), pytest.param(range(10, 60), marks=pytest.mark.slow)])
def test_no_history_gives_a_wrong_grade_and_no_common_one_is_refused(seeds):
    found = {seed: outcome(seed) for seed in seeds}
    assert {verdict for verdict, _, _ in found.values()} == {"right", "refused"}, found
    assert [history for _, is_fault, history in found.values() if is_fault] == []


@pytest.mark.parametrize("kind", [PPO, DQN])
def test_a_report_says_what_was_applied(kind):
    plain = trained(vector(illegal="nearest"), kind)
    live, saved = evaluate(plain), evaluate(reloaded(plain), SIX, illegal="nearest")
    assert live == saved == evaluate(reloaded(plain, vector(illegal="nearest")))
    assert (live.game_source, saved.game_source) == ("the model's environment", "an argument")
    assert live.preprocessing == () and evaluate("random").game_source == "the default"
    env = VecNormalize(vector(rescaled, illegal="nearest"))
    model = trained(env, kind)
    report = evaluate(reloaded(model), env)
    assert report == evaluate(model)
    assert report == evaluate(model, vector(rescaled, illegal="nearest"), statistics=env)
    assert report.to_dict()["preprocessing"] == ("RescaleObservation", "VecNormalize")
    with pytest.raises(StbError, match="cannot occur"):
        evaluate(reloaded(model), SIX, statistics=env)


def test_another_librarys_saved_model_needs_its_game_in_every_entry():
    model = reloaded(trained(vector(tiles=9, objective="shut")))
    entries = [evaluate, ground_truth, Evaluator().evaluate, stb_env.as_policy]
    entries += [stb_env.exploitability, stb_env.overestimation]
    for entry in entries:
        for form in model, model.policy:
            with pytest.raises(StbError, match="does not record its game"):
                entry(form)
    assert evaluate(model, ID, objective="shut").value > 0
    with pytest.raises(StbError, match="bare policy"):
        evaluate(model.policy, ID)
    assert evaluate(model.policy, ID, statistics=False) == evaluate(model, ID)


def test_what_contradicts_a_models_record_is_refused():
    def flipped(env):
        flip = lambda o: np.concatenate([1 - o[:6], o[6:]])  # noqa: E731
        return wrappers.TransformObservation(env, flip, env.observation_space)

    env, other = VecNormalize(vector()), VecNormalize(vector())
    model = MaskablePPO("MlpPolicy", env, n_steps=512, batch_size=1024, n_epochs=1, seed=0)
    saved = reloaded(model.learn(1024))
    other.reset()
    for _ in range(512):  # another run of the same length, which prefers other moves
        other.step(np.stack(other.env_method("action_masks")).argmax(axis=1))
    for call, cause in [
        (lambda: evaluate(model, vector()), "preprocesses in another way"),
        (lambda: evaluate(trained(vector()), vector(flipped)), "preprocesses in another way"),
        (lambda: evaluate(saved, SIX, statistics=other), "cannot occur"),
        (lambda: evaluate(saved, SIX, statistics=False), "cannot occur"),
        (lambda: evaluate(reloaded(trained(vector(flipped))), SIX), "cannot occur"),
        (lambda: evaluate(reloaded(model, VecNormalize(vector(), norm_obs=False))), "missing"),
        (lambda: evaluate(trained(vector(wrappers.NormalizeObservation))), "of its own"),
    ]:
        with pytest.raises(StbError, match=cause):
            call()
    assert evaluate(saved, SIX, statistics=env) == evaluate(model)
    env.norm_obs = False
    with pytest.raises(StbError, match="norm_obs=False"):
        evaluate(model)


def test_a_checkpoint_is_graded_with_the_statistics_that_were_saved_beside_it(tmp_path):
    saver = CheckpointCallback(100, tmp_path, "at", save_vecnormalize=True)
    env = VecNormalize(vector())
    MaskablePPO("MlpPolicy", env, n_steps=32, n_epochs=1, seed=0).learn(600, saver)
    for steps in 200, 400, 600:
        model = MaskablePPO.load(tmp_path / f"at_{steps}_steps")
        report = evaluate(model, SIX, statistics=tmp_path / f"at_vecnormalize_{steps}_steps.pkl")
        assert report.preprocessing == ("VecNormalize",)


def test_masks_that_are_narrowed_on_the_instance_are_refused():
    env = gym.make(ID, tiles=6)
    own = env.action_masks
    env.action_masks = lambda: own() & (own().cumsum() == 1)
    with pytest.raises(StbError, match="changes the legal actions"):
        evaluate(trained(env))


def test_a_critic_is_in_the_games_units_or_is_refused():
    env = VecNormalize(vector())
    model = trained(env)
    assert critic_rmse(reloaded(model), game=env) == critic_rmse(model)
    env.training = env.norm_reward = False
    with pytest.raises(StbError, match="norm_reward off"):
        critic_rmse(reloaded(model, env))
    for kind in MaskablePPO, DQN:
        model = reloaded(trained(VecNormalize(vector(illegal="nearest"), norm_obs=False), kind))
        with pytest.raises(StbError, match="reward statistics are missing"):
            critic_rmse(model, game=SIX, illegal="nearest")
    scaled = vector(lambda env: wrappers.TransformReward(env, lambda r: r / 21))
    model = trained(scaled)
    by_hand = ground_truth(model).critic_error(
        lambda o: 21 * model.policy.predict_values(torch.tensor(o))
    )
    assert critic_rmse(model) == critic_rmse(model, game=vector()) == pytest.approx(by_hand.rmse)
    with pytest.raises(StbError, match="not by one factor"):
        critic_rmse(trained(vector(lambda env: wrappers.ClipReward(env, -1, 0))))
    ours = trained(scaled, MaskedPPO)
    assert evaluate(reloaded(ours)) == evaluate(ours)
    assert critic_rmse(reloaded(ours), game=scaled) == critic_rmse(ours)
    with pytest.raises(StbError, match="TransformReward, which is missing"):
        critic_rmse(reloaded(ours))


def test_our_saved_model_records_its_game_and_its_dense_rewards():
    model = trained(vector(points=[6, 5, 4, 3, 2, 1], dense_reward=True), MaskedPPO)
    report = evaluate(reloaded(model))
    assert report == evaluate(model) and report.game_source == "the saved file"
    assert critic_rmse(reloaded(model)) == critic_rmse(model)
    with pytest.raises(StbError, match="other kind of reward"):
        critic_rmse(model, dense_reward=False)


def test_bare_moments_keep_the_clipping_and_are_validated():
    env = VecNormalize(vector(), clip_obs=0.5)
    model = trained(env)
    assert evaluate(model, statistics=env.obs_rms) == evaluate(model)
    with pytest.raises(StbError, match="does not say how VecNormalize clipped"):
        evaluate(reloaded(model), SIX, statistics=env.obs_rms)
    good = env.obs_rms.var
    for variance, cause in [(-good, "negative"), (good * np.nan, "NaN"), (good[:3], "shape")]:
        env.obs_rms.var = variance
        with pytest.raises(StbError, match=cause):
            evaluate(model)


def test_no_argument_is_dropped():
    match = Game("ShutTheBoxMatch-v0", tiles=4, limit=6)
    for call, cause in [
        (lambda: evaluate("random", dense_reward="banana"), "true or false"),
        (lambda: evaluate("random", deterministic="banana"), "true or false"),
        (lambda: evaluate("random", seed="banana"), "an integer"),
        (lambda: evaluate("random", render_mode="ansi"), "unknown keyword"),
        (lambda: stb_env.exploitability("random", match, opponents="random"), "takes no opponents"),
        (lambda: stb_env.head_to_head("random", "random", match, seat=1), "takes no seat"),
        (lambda: stb_env.overestimation(lambda o, m: 0.0 * m, illegal="nearest"), "no illegal"),
    ]:
        with pytest.raises(StbError, match=cause):
            call()
    plain, dense = evaluate("random", SIX), evaluate("random", SIX, dense_reward=True)
    assert dense == evaluate("random", vector(dense_reward=True))
    assert (dense.value, dense.regret) == (plain.value + 21, plain.regret)
    assert dense.value == pytest.approx(ground_truth("random", SIX, dense_reward=True).value)
    mixed = gym.vector.SyncVectorEnv(
        [lambda seat=seat: stb_env.ShutTheBoxEnv(match, seat=seat) for seat in (0, 1)]
    )
    with pytest.raises(StbError, match="pass seat= and opponents="):
        evaluate("random", mixed)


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
    assert truth.index(states[:6].reshape(2, 3)).tolist() == [[0, 1, 2], [3, 4, 5]]
    solution = stb_env.solve(tiles=6)
    np.testing.assert_array_equal(solution.q_values(states), solution.q_values(truth.observations))
    np.testing.assert_array_equal(solution.q_values(states[5]), solution.q_values(states)[5])
    doubled = wrappers.TransformObservation(gym.make(ID, tiles=6), lambda o: 2 * o, None)
    original = ground_truth(lambda o, m: m.argmax(1), doubled)
    copy = pickle.loads(pickle.dumps(original))
    assert copy.critic_error(lambda o: o.sum(1)) == original.critic_error(lambda o: o.sum(1))


@pytest.mark.parametrize("rate", [0.0005, 0.05, 1.0])
def test_the_interval_of_rare_skewed_losses_holds_its_level(rate):
    generator = np.random.default_rng(0)
    sizes = generator.lognormal(0, 1.2, (1000, 1000)).clip(max=45)
    losses = sizes * (generator.random((1000, 1000)) < rate)
    low, high = np.transpose([interval_of_losses(each, 45) for each in losses])
    mean = rate * sizes.mean()
    assert np.mean((low <= mean) & (mean <= high)) > 0.95
    assert rate < 1 or np.median(high - low) < 0.4 * mean


def test_the_interval_holds_a_mistake_that_was_never_seen():
    best = stb_env.as_policy("optimal", SIX)

    def one_bug(observations, masks):  # forfeits on a first roll of 2
        is_rare = observations[:, :6].all(axis=1) & (observations[:, 7] == 1)
        return np.where(is_rare, 0, best(observations, masks))

    evaluator = Evaluator(SIX, illegal="forfeit")
    regret = evaluator.evaluate(one_bug).regret
    estimates = [evaluator.evaluate(one_bug, episodes=20, seed=seed) for seed in range(20)]
    assert regret > 0 and sum(estimate.regret == 0 for estimate in estimates) > 5
    assert all(estimate.interval[1] > regret for estimate in estimates)


def test_against_in_a_game_for_one_names_the_option_that_was_typed(stb):
    stb("evaluate random --against optimal").assert_refused("--against", "one player")
