"""MaskedPPO and MaskedDQN behave as SB3's own models do."""

import sys
from contextlib import closing

import gymnasium as gym
import numpy as np
import pytest
import torch
from gymnasium import spaces
from gymnasium.wrappers import TimeLimit, TransformObservation
from sb3_contrib import MaskablePPO
from sb3_contrib.common import envs as contrib
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.torch_layers import BaseFeaturesExtractor
from stable_baselines3.common.vec_env import DummyVecEnv, SubprocVecEnv, VecNormalize

from stb_agents import BoxVecEnv, MaskedDQN, MaskedPPO, make_vec_env
from stb_env import Game, ShutTheBoxVectorEnv, StbError, evaluate, wrappers
from stb_training.learners.config import read_config
from stb_training.learners.loop import learner_for

NINE = "ShutTheBox-v0"
TINY = {
    MaskedPPO: {"n_steps": 16, "batch_size": 16, "n_epochs": 1},
    MaskedDQN: {"learning_starts": 8, "buffer_size": 512, "batch_size": 16},
}
both = pytest.mark.parametrize("algorithm", TINY, ids=["ppo", "dqn"])
each_policy = pytest.mark.parametrize("policy", ["MlpPolicy", "AfterstatePolicy"])


def tiny(algorithm, policy="MlpPolicy", env=None, **settings):
    settings = {"seed": 0, "policy_kwargs": {"net_arch": [16]}, **TINY[algorithm], **settings}
    return algorithm(policy, env or make_vec_env(n_envs=2, illegal="raise"), **settings)


def some_decisions(count=200):
    env = make_vec_env(n_envs=count, seed=0)
    return env.reset(), env.action_masks()


class Swing(gym.Env):
    """Goes from side 0 to side 1 and back for ever. A side allows only its own action, and side
    1 pays 1. With a discount of a half, the values are 2/3 and 4/3."""

    observation_space, action_space = spaces.Discrete(2), spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.side = int(self.np_random.integers(2))
        return self.side, {}

    def step(self, action):
        assert action == self.side
        self.side = 1 - self.side
        return self.side, float(action), False, False, {}

    def action_masks(self):
        return np.arange(2) == self.side


@pytest.mark.parametrize(
    ("algorithm", "settings"),
    [
        (MaskedPPO, {"n_steps": 4, "batch_size": 32}),
        (MaskedDQN, {"train_freq": 1, "target_update_interval": 32}),
        (MaskedDQN, {"train_freq": 1, "target_update_interval": 32, "n_steps": 3}),
    ],
)
def test_a_cut_episode_bootstraps_from_where_it_stood(algorithm, settings):
    env = DummyVecEnv([lambda: TimeLimit(Swing(), 2)] * 8)
    model = tiny(algorithm, env=env, gamma=0.5, learning_rate=lambda left: 0.03 * left, **settings)
    values = model.learn(2400).values(np.arange(2), np.eye(2, dtype=bool))
    assert values == pytest.approx([2 / 3, 4 / 3], abs=0.03)  # taken as ended: 1/4 and 1
    assert isinstance(env.envs[0], TimeLimit)


class SwingWithMasks(Swing):
    def step(self, action):
        *step, _ = super().step(action)
        return *step, {"action_mask": self.action_masks()}


@pytest.mark.skipif(sys.platform != "linux", reason="spawned workers take seconds to start")
@pytest.mark.filterwarnings("ignore:.*fork")
def test_dqn_bootstraps_from_another_process_with_the_reported_mask_or_refuses():
    with closing(SubprocVecEnv([lambda: TimeLimit(SwingWithMasks(), 1)], "fork")) as env:
        buffer = tiny(MaskedDQN, env=env).learn(16).replay_buffer
    steps = buffer.draw(50, 1, 1.0, np.random.default_rng(0))
    np.testing.assert_array_equal(steps.next_masks, np.eye(2)[1 - steps.actions])
    with closing(SubprocVecEnv([lambda: TimeLimit(Swing(), 1)], "fork")) as env:
        tiny(MaskedPPO, env=env).learn(16)  # V(s) needs no mask
        with pytest.raises(StbError, match=r'info\["action_mask"\]'):
            tiny(MaskedDQN, env=env).learn(16)


def test_a_callback_still_reaches_the_users_environment():
    class SetLevel(BaseCallback):
        def _on_step(self):
            self.training_env.set_attr("level", self.n_calls)
            return True

    env = DummyVecEnv([Swing])
    tiny(MaskedDQN, env=env).learn(4, SetLevel())
    assert env.envs[0].level == 4


class CutAtRandom(gym.vector.VectorWrapper):
    """Cuts half of all steps, which changes no value."""

    def __init__(self, env):
        super().__init__(env)
        self.coin = np.random.default_rng(0)

    def step(self, actions):
        *step, truncated, info = self.env.step(actions)
        return *step, truncated | (self.coin.random(self.num_envs) < 0.5), info


@pytest.mark.parametrize("config", ["ppo", "dqn", "qlearning"])
def test_each_learner_values_a_game_rightly_though_its_episodes_are_cut(config):
    game = Game(tiles=4, sides=2, max_flip=1)  # every move is forced
    small = (
        {}
        if config == "qlearning"
        else {"net_arch": [16], "n_envs": 64, "batch_size": 128, "optimizer": "adam"}
    )
    settings = {"steps": 14_000, **game.keywords(), **small}
    if small:
        settings["learning_rate"] = 0.02

    def make_env(**keywords):
        return CutAtRandom(gym.make_vec(NINE, **game.keywords(), **keywords))

    learner = learner_for(read_config(config, settings), make_env)
    learner.learn(14_000)
    starts = make_vec_env(game, 4000, seed=0)
    estimate = learner.agent.values(starts.reset(), starts.action_masks()).mean()
    assert estimate == pytest.approx(evaluate("random", game).value, abs=0.25)


@both
def test_it_learns_an_environment_of_sb3_contrib(algorithm):
    env = contrib.InvalidActionEnvDiscrete(dim=4, ep_length=10, n_invalid_actions=1)
    model = tiny(algorithm, env=env, gamma=0.4, learning_rate=0.02).learn(640)
    actions, _ = model.predict(np.arange(4), deterministic=True, action_masks=np.ones((4, 4)))
    assert actions.tolist() == [0, 1, 2, 3]


@pytest.mark.parametrize(
    "env",
    [
        contrib.InvalidActionEnvMultiDiscrete([2, 3], 10, 3),
        contrib.InvalidActionEnvMultiBinary(3, 10, 3),
    ],
)
def test_ppo_takes_actions_with_several_parts(env):
    model = tiny(MaskedPPO, env=env).learn(32)
    observation, _ = env.reset()
    action, _ = model.predict(observation, action_masks=env.action_masks())
    np.testing.assert_array_equal(action, observation)  # all else is masked


def seen_as(shape, dtype):
    def wrap(env):
        space = spaces.Box(0, 1, shape, dtype)
        return TransformObservation(env, lambda seen: seen.reshape(shape).astype(dtype), space)

    return wrap


@both
@pytest.mark.parametrize(
    ("policy", "wrap"),
    [
        ("MlpPolicy", seen_as((3, 7), np.float32)),
        ("MlpPolicy", seen_as((21,), np.int8)),
        ("MlpPolicy", seen_as((21,), np.float64)),
        ("AfterstatePolicy", seen_as((21,), np.int8)),
        ("AfterstatePolicy", wrappers.ExactRegret),
        ("MlpPolicy", wrappers.DiscreteObservation),
        ("MultiInputPolicy", wrappers.MaskInObservation),
        ("MultiInputPolicy", lambda e: wrappers.MaskInObservation(wrappers.DiscreteObservation(e))),
    ],
)
def test_it_takes_any_kind_of_observation(algorithm, policy, wrap):
    env = TimeLimit(wrap(gym.make(NINE, illegal="raise")), 3)
    model = tiny(algorithm, policy, env)
    before = model.policy.parameters_to_vector()
    after = model.learn(32).learn(32).policy.parameters_to_vector()
    assert np.isfinite(after).all() and (before != after).any()
    observation, info = env.reset(seed=0)
    for player in (model, model.policy):
        action, _ = player.predict(observation, action_masks=info["action_mask"])
        assert action.shape == () and info["action_mask"][action]


class Narrow(BaseFeaturesExtractor):
    def __init__(self, space):
        super().__init__(space, 5)
        self.layers = torch.nn.Sequential(torch.nn.Linear(21, 5), torch.nn.BatchNorm1d(5))

    def forward(self, observations):
        return self.layers(observations)


@pytest.mark.parametrize("shared", [True, False])
def test_ppos_actor_uses_a_custom_extractor(shared):
    network = {"features_extractor_class": Narrow, "share_features_extractor": shared}
    model, (observations, masks) = (
        tiny(MaskedPPO, policy_kwargs=network).learn(64),
        some_decisions(),
    )
    sb3s = model.policy.get_distribution(torch.tensor(observations), masks).distribution.probs
    np.testing.assert_allclose(model.probabilities(observations, masks), sb3s.detach(), atol=1e-6)
    assert model.policy.pi_features_extractor.layers[1].num_batches_tracked > 0


def test_dqn_trains_a_custom_extractor_and_plays_it_in_evaluation_mode():
    model = tiny(MaskedDQN, policy_kwargs={"features_extractor_class": Narrow}).learn(64)
    assert model.q_net.features_extractor.layers[1].num_batches_tracked == model._n_updates
    observations, masks = some_decisions()
    alone = model.q_values(observations[:1], masks[:1])
    np.testing.assert_allclose(alone, model.q_values(observations, masks)[:1], atol=1e-4)


@both
def test_what_afterstates_cannot_take_is_refused_by_name(algorithm):
    for env, cause in [
        (VecNormalize(make_vec_env()), "VecNormalize"),
        (Swing(), "this environment is not one"),
        (wrappers.MaskInObservation(gym.make(NINE)), "plain observations"),
        (gym.wrappers.NormalizeObservation(gym.make(NINE)), "rescaled or normalised"),
        (gym.make(NINE, dense_reward=True), "dense reward"),
    ]:
        with pytest.raises(StbError, match=cause):
            tiny(algorithm, "AfterstatePolicy", env).learn(32)
    with pytest.raises(StbError, match="features_extractor_class"):
        tiny(algorithm, "AfterstatePolicy", policy_kwargs={"features_extractor_class": Narrow})
    model = tiny(algorithm, "AfterstatePolicy", VecNormalize(make_vec_env(), norm_obs=False))
    model.learn(32).set_env(VecNormalize(make_vec_env()))
    with pytest.raises(StbError, match="VecNormalize"):
        model.learn(32)
    with pytest.raises(StbError, match="has no action_masks"):
        tiny(algorithm, env=gym.make("CartPole-v1")).learn(32)


@both
@pytest.mark.filterwarnings("ignore:.*torch.jit")
def test_an_afterstate_policy_is_not_exported(algorithm):
    policy, example = tiny(algorithm, "AfterstatePolicy").policy, (torch.ones(1, 21),)
    for export in (torch.jit.trace, torch.export.export):
        with pytest.raises(StbError, match="ONNX"):
            export(policy, example)


def test_dqn_keeps_raw_steps_under_vec_normalize():
    env = VecNormalize(DummyVecEnv([lambda: gym.make(NINE, max_episode_steps=3)]), clip_obs=1e6)
    buffer = tiny(MaskedDQN, env=env).learn(64).replay_buffer
    raw, scaled = (buffer.draw(99, 1, 1, np.random.default_rng(0), by) for by in (None, env))
    assert raw.next_observations == pytest.approx(raw.next_observations.round(), abs=1e-4)
    np.testing.assert_array_equal(scaled.observations, env.normalize_obs(raw.observations))


def test_a_loaded_dqn_keeps_its_epsilon(tmp_path):
    tiny(MaskedDQN, exploration_final_eps=0.0).learn(64).save(tmp_path / "model")
    model, (observations, masks) = MaskedDQN.load(tmp_path / "model"), some_decisions()
    sampled, greedy = (model.predict(observations, None, None, how, masks)[0] for how in (0, 1))
    assert model.exploration_rate == 0 and (sampled == greedy).all()


def test_a_changed_entropy_bonus_holds(tmp_path):
    model = tiny(MaskedPPO, ent_coef=0.1, final_ent_coef=0.02).learn(64)
    assert model.ent_coef == pytest.approx(0.02)
    model.save(tmp_path / "model")
    model.ent_coef = 0.5
    for changed in (model, MaskedPPO.load(tmp_path / "model", model.env, ent_coef=0.5)):
        assert changed.learn(64).ent_coef == 0.5


def test_learning_again_leaves_only_true_steps_in_the_buffer():
    model = tiny(MaskedDQN, learning_starts=10**6, train_freq=1, n_steps=1)
    for _ in range(30):
        model.learn(4)
    steps = model.replay_buffer.sample(2000)
    goes_on = steps.dones[:, 0] == 0
    shut = (steps.observations - steps.next_observations)[goes_on, :9]
    moves = [model.env.moves[action] for action in steps.actions[goes_on, 0]]
    assert [tuple(row.nonzero()[:, 0].add(1).tolist()) for row in shut] == moves
    assert (steps.rewards[~goes_on] < 0).all()  # no false ends


@both
def test_set_random_seed_repeats_the_samples(algorithm):
    model, (observations, masks) = tiny(algorithm), some_decisions()

    def sampled(seed):
        model.set_random_seed(seed)
        return model.predict(observations, action_masks=masks)[0].tolist()

    assert sampled(1) == sampled(1) != sampled(2)


@both
@each_policy
def test_a_model_and_its_policy_load_as_they_were_saved(algorithm, policy, tmp_path):
    network = {"net_arch": {"pi": [8], "vf": [4, 4]} if algorithm is MaskedPPO else [8]}
    game, path = Game(out_of_box=0.1), tmp_path / "saved"
    model = tiny(algorithm, policy, make_vec_env(game, 2), policy_kwargs=network).learn(64)
    widths = {p.shape[0] for p in model.policy.parameters() if p.ndim == 2} - {1, 63}
    assert widths == ({8, 4} if algorithm is MaskedPPO else {8})
    model.save(path)
    loaded = algorithm.load(path, policy_kwargs=network)
    model.policy.save(path)
    observations, masks = some_decisions()
    actions = [
        player.predict(observations, deterministic=True, action_masks=masks)[0].tolist()
        for player in (model, loaded, model.policy, type(model.policy).load(path))
    ]
    assert all(some == actions[0] for some in actions) and loaded.game == game


@pytest.mark.parametrize(("batch_size", "sizes"), [(12, [12, 12, 8]), (31, [32]), (99, [32])])
def test_ppos_batches_have_the_size_asked_for(batch_size, sizes):
    model = tiny(MaskedPPO, batch_size=batch_size).learn(32)
    assert [len(batch.actions) for batch in model.rollout_buffer.get(batch_size)] == sizes


class Episodes(BaseCallback):
    def _on_training_start(self):
        self.returns = []

    def _on_step(self):
        for info in self.locals["infos"]:
            if "episode" in info:
                assert info["episode"]["r"] == -info["score"]
                self.returns.append(info["episode"]["r"])
        return True


@pytest.mark.parametrize("algorithm", [MaskedPPO, MaskedDQN, MaskablePPO])
def test_the_compiled_environment_gives_the_mean_return(algorithm):
    settings = TINY.get(algorithm, TINY[MaskedPPO])
    model, episodes = algorithm("MlpPolicy", make_vec_env(n_envs=4), **settings), Episodes()
    model.learn(128, episodes, log_interval=None)
    model.logger.dump = lambda step: None
    model.dump_logs()
    logged = model.logger.name_to_value["rollout/ep_rew_mean"]
    assert logged == pytest.approx(np.mean(episodes.returns)) and logged < -5


def test_the_compiled_time_limit_is_a_cut():
    buffer = (
        tiny(MaskedDQN, env=make_vec_env(n_envs=8, max_episode_steps=1)).learn(64).replay_buffer
    )
    steps = buffer.draw(99, 2, 0.5, np.random.default_rng(0))
    assert len(steps.discounts) > 90 and (steps.discounts == 0.5).all()
    assert (steps.next_observations[:, :9].sum(axis=1) < 9).all()  # not the next game's full box


class CountingGames(ShutTheBoxVectorEnv):
    calls = 0

    def step(self, actions):
        self.calls += 1
        return super().step(actions)


class KeepInfos(BaseCallback):
    def _on_training_start(self):
        self.infos = []

    def _on_step(self):
        self.infos += [info | {"episode": None} for info in self.locals["infos"]]  # it has a clock
        return True


@pytest.mark.parametrize("algorithm", TINY)
def test_the_quick_step_teaches_and_tells_the_same_and_passes_by_no_users_step(algorithm):
    keywords = {"autoreset_mode": "Disabled", "max_episode_steps": 3}
    plain, subclass = ShutTheBoxVectorEnv(4, **keywords), CountingGames(4, **keywords)
    wrapped = gym.vector.VectorWrapper(CountingGames(4, **keywords))
    runs = []
    for envs in (plain, subclass, wrapped):
        model = tiny(algorithm, env=BoxVecEnv(envs)).learn(128, callback := KeepInfos())
        runs.append((model.values(*some_decisions()), callback.infos))
    assert subclass.calls == wrapped.env.calls == 32
    np.testing.assert_equal(runs[1:], [runs[0]] * 2)


def test_box_vec_env_needs_autoreset_off_and_fresh_arrays():
    with pytest.raises(StbError, match="copy=False"):
        make_vec_env(copy=False)
    with pytest.raises(StbError, match="Disabled"):
        BoxVecEnv(gym.make_vec(NINE, 2))


@both
def test_a_saved_model_has_no_double_precision_yet_keeps_its_scale_exactly(algorithm, tmp_path):
    """SB3 loads every tensor onto the device, and `mps` has no float64."""
    model = tiny(algorithm, "AfterstatePolicy").learn(64)
    model.policy.return_scale.offset = -100 / 3
    assert {tensor.dtype for tensor in model.policy.state_dict().values()} == {torch.float32}
    model.save(tmp_path / "model")
    assert algorithm.load(tmp_path / "model").policy.return_scale.offset == -100 / 3
