"""Models as people really have them, each with a hand-written policy that plays as it does.

A kind gives `(model, truth)`, or `(model, the cause for which it must be refused)`.
"""

import tempfile
from functools import cache

import gymnasium as gym
import numpy as np
import torch
from gymnasium import wrappers
from sb3_contrib import QRDQN, MaskablePPO, RecurrentPPO
from sb3_contrib.common.wrappers import ActionMasker
from stable_baselines3 import DQN
from stable_baselines3.common.vec_env import DummyVecEnv, VecFrameStack, VecNormalize

import stb_env

GAME = stb_env.Game("ShutTheBoxMatch-v0", tiles=5, sides=3, limit=10)
FLAGS = "--env ShutTheBoxMatch-v0 --tiles 5 --sides 3 --limit 10"
FOLDER = tempfile.TemporaryDirectory()
WEIGHTS = np.random.default_rng(1).normal(size=(13, 20))


def plain(**keywords):
    return gym.make(GAME.id, **GAME.keywords(), opponents="random", **keywords)


def trained(env):
    return MaskablePPO("MlpPolicy", env, n_steps=64, n_epochs=1, seed=0).learn(64)


def reloaded(model):
    model.save(f"{FOLDER.name}/model.zip")
    return type(model).load(f"{FOLDER.name}/model.zip")


def by_hand(model, prepare=lambda observations: observations):
    @torch.no_grad()
    def policy(observations, masks):
        inputs = torch.tensor(prepare(observations), dtype=torch.float32)
        logits = model.policy.action_net(model.policy.mlp_extractor.policy_net(inputs))
        return np.where(masks, logits, -np.inf).argmax(axis=1)

    return policy


def standardised(moments):
    mean, deviation = moments.mean.copy(), np.sqrt(moments.var + 1e-8)
    return lambda observations: (observations - mean) / deviation


@cache
def vec_normalize():
    env = VecNormalize(DummyVecEnv([plain] * 2), clip_obs=1.5)
    model, scale = trained(env), standardised(env.obs_rms)
    return model, by_hand(model, lambda observations: scale(observations).clip(-1.5, 1.5))


def reloaded_without_statistics():
    return reloaded(vec_normalize()[0]), "statistics="


def reloaded_with_statistics():
    model, truth = vec_normalize()
    model.get_env().save(f"{FOLDER.name}/statistics.pkl")
    return stb_env.as_policy(
        reloaded(model), GAME, statistics=f"{FOLDER.name}/statistics.pkl"
    ), truth


def reloaded_with_only_rewards_normalised():
    model = trained(VecNormalize(DummyVecEnv([plain]), norm_obs=False))
    return reloaded(model), by_hand(model)


@cache
def normalize_observation():
    inner = wrappers.NormalizeObservation(plain())
    model = trained(wrappers.TransformObservation(inner, lambda o: o.clip(-1, 1), None))
    scale = standardised(inner.obs_rms)
    return model, by_hand(model, lambda observations: scale(observations).clip(-1, 1))


def reloaded_from_normalize_observation():
    return reloaded(normalize_observation()[0]), "statistics="


def pure_wrappers():
    env = wrappers.RescaleObservation(
        wrappers.FlattenObservation(plain()), np.float32(-3), np.float32(1)
    )
    model = trained(wrappers.DtypeObservation(env, np.float64))
    return model, by_hand(model, lambda observations: 4 * observations - 3)


def nearest_by_hand(choose):
    @torch.no_grad()
    def policy(observations, masks):
        wanted = choose(torch.tensor(observations)).argmax(dim=1).tolist()
        pairs = zip(wanted, map(np.flatnonzero, masks), strict=True)
        return np.array([min(legal, key=lambda action: abs(action - to)) for to, legal in pairs])

    return policy


def unmasked():
    model = DQN("MlpPolicy", plain(illegal="nearest"), buffer_size=100, seed=0).learn(20)
    policy = stb_env.as_policy(reloaded(model), plain(illegal="nearest"))
    return policy, nearest_by_hand(model.q_net)


def quantiles():
    model = QRDQN("MlpPolicy", plain(illegal="nearest"), buffer_size=100, seed=0)
    return model, nearest_by_hand(lambda inputs: model.quantile_net(inputs).mean(dim=1))


def narrowed_masks():
    def first_two(env):
        masks = env.unwrapped.action_masks()
        return masks & (masks.cumsum() <= 2)

    return trained(ActionMasker(plain(), first_two)), "ActionMasker changes the legal actions"


def same_masks():
    model = trained(ActionMasker(plain(), lambda env: env.unwrapped.action_masks()))
    return model, by_hand(model)


class Monitor(gym.Wrapper):
    """It only has the name of a harmless wrapper."""

    def step(self, action):
        observation, *rest = self.env.step(action)
        return observation[::-1].copy(), *rest


def misleading_name():
    return trained(Monitor(plain())), "Monitor changes observations"


class Blinkered(stb_env.ShutTheBoxEnv):
    def step(self, action):
        observation, *rest = super().step(action)
        return 0 * observation, *rest


def subclass():
    return trained(Blinkered(GAME, opponents="random")), "Blinkered changes observations"


def stacked_frames():
    return trained(VecFrameStack(DummyVecEnv([plain]), 2)), "VecFrameStack changes observations"


def recurrent():
    keywords = {"n_steps": 8, "batch_size": 8, "policy_kwargs": {"lstm_hidden_size": 8}}
    return RecurrentPPO("MlpLstmPolicy", plain(illegal="nearest"), seed=0, **keywords), "recurrent"


def linear(inputs, masks):
    return np.where(masks, inputs @ WEIGHTS[:, : masks.shape[1]], -np.inf).argmax(axis=1)


def standardises_its_batch():
    return lambda o, m: linear((o - o.mean(0)) / (o.std(0) + 1e-6), m), "another batch"


def batch_norm():
    norm = torch.nn.BatchNorm1d(13)
    return lambda o, m: linear(
        norm(torch.tensor(o.repeat(2, 0))).detach().numpy()[::2], m
    ), "BatchNorm"


def reseeded():
    return lambda o, m: (np.random.default_rng(0).random(m.shape) * m).argmax(1), "another batch"


def one_coin_a_call(seed=0):
    generator = np.random.default_rng(seed)

    def policy(observations, masks):
        if generator.random() < 0.05:
            return (generator.random(masks.shape) * masks).argmax(axis=1)
        return linear(observations, masks)

    return policy, "episodes=N"


EXACT = [
    *(vec_normalize, reloaded_with_statistics, reloaded_with_only_rewards_normalised),
    *(normalize_observation, pure_wrappers, unmasked, quantiles, same_masks),
]
UNREADABLE = [
    *(reloaded_without_statistics, reloaded_from_normalize_observation, narrowed_masks),
    *(misleading_name, subclass, stacked_frames),
]
UNSTEADY = [recurrent, standardises_its_batch, batch_norm, reseeded, one_coin_a_call]
KINDS = {kind.__name__: cache(kind) for kind in (*EXACT, *UNREADABLE, *UNSTEADY)}


def __getattr__(name):
    """`model_KIND` and `truth_KIND` are for `module:name`, and `trains_KIND` for a benchmark."""
    role, _, kind = name.partition("_")
    if kind not in KINDS:
        raise AttributeError(name)

    def algorithm(make_env, steps, seed, checkpoint):
        envs = make_env(num_envs=steps)
        envs.step(envs.reset()[1]["action_mask"].argmax(axis=1))
        return KINDS[kind]()[0]

    return algorithm if role == "trains" else KINDS[kind]()[role == "truth"]
