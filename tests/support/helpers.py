"""Ways to play that many tests share."""

import gymnasium as gym
import numpy as np
from gymnasium.vector import AutoresetMode

from stb_env.game.games import GAMES

ALL_IDS = list(GAMES)
MATCH, ROUNDS, GAMBLING = TABLE_IDS = [name for name in GAMES if "players" in GAMES[name]]
SOLITAIRE = "ShutTheBoxSolitaire-v0"

Z = 4.5
"""Simulations must lie within this many standard errors: a true value fails once in 150,000."""


def random_legal(generator, masks):
    return (masks * (1 + generator.random(masks.shape))).argmax(axis=-1)


def choose(policy, observations, masks, generator):
    answer = np.asarray(policy(observations, masks.astype(bool)))
    if answer.ndim == 1:
        return answer
    return (answer.cumsum(axis=1) > generator.random((len(answer), 1)) * (1 - 1e-6)).argmax(axis=1)


def vector_returns(policy, game, episodes, seed=0, **keywords):
    """One whole episode of each game, so that short episodes are not favoured."""
    envs = gym.make_vec(game, episodes, autoreset_mode="Disabled", **keywords)
    observations, info = envs.reset(seed=seed * 10**6)
    generator, returns, ended = np.random.default_rng(seed), 0.0, np.zeros(episodes, bool)
    while not ended.all():
        actions = choose(policy, observations, info["action_mask"], generator)
        observations, rewards, terminated, truncated, info = envs.step(actions)
        returns, ended = returns + rewards, terminated | truncated
    return returns


def assert_agrees(samples, exact):
    error = np.std(samples, ddof=1) / np.sqrt(len(samples))
    # The last term covers a rare outcome that the sample happens to lack.
    assert abs(np.mean(samples) - exact) <= Z * error + 12 * max(1, abs(exact)) / len(samples)


def action_for(env, name):
    return env.unwrapped.action_names.index(name)


def linear_policy(env, seed=0, stochastic=False, masked=True):
    """An arbitrary policy that reads the whole observation."""
    generator = np.random.default_rng(seed)
    weights = generator.normal(size=(env.observation_space.shape[0], env.action_space.n))

    def policy(observations, masks):
        scores = np.exp(observations.astype(float) @ weights) * np.where(
            masks, 1, 0 if masked else 0.01
        )
        return scores / scores.sum(axis=1, keepdims=True) if stochastic else scores.argmax(axis=1)

    return policy


def assert_same(ours, theirs):
    if isinstance(ours, dict):
        assert ours.keys() == theirs.keys()
        for key in ours:
            if key == "final_obs":
                assert_same([*map(np.asarray, ours[key])], [*map(np.asarray, theirs[key])])
            elif f"_{key}" in ours and key != "final_info":
                assert_same(ours[key][ours[f"_{key}"]], theirs[key][theirs[f"_{key}"]])
            else:
                assert_same(ours[key], theirs[key])
    elif isinstance(ours, tuple | list):
        for one, other in zip(ours, theirs, strict=True):
            assert_same(one, other)
    else:
        assert theirs.dtype in (ours.dtype, object)  # Gymnasium keeps numpy bools as objects
        np.testing.assert_array_equal(ours, theirs)


def assert_equals_sync(game, mode, keywords, games=6, steps=80):
    ours = gym.make_vec(game, games, autoreset_mode=mode, **keywords)
    sync = gym.make_vec(game, games, "sync", vector_kwargs={"autoreset_mode": mode}, **keywords)
    result, generator = ours.reset(seed=11), np.random.default_rng(0)
    assert_same(result, sync.reset(seed=11))
    episodes = 0
    for _ in range(steps):
        masks = ours.action_masks()
        actions = random_legal(generator, masks ^ (generator.random((games, 1)) < 0.03))
        result = ours.step(actions)
        assert_same(result, sync.step(actions))
        assert (result[4]["action_mask"] == ours.action_masks()).all()
        ended = result[2] | result[3]
        episodes += ended.sum()
        if mode is AutoresetMode.DISABLED and ended.any():
            assert_same(
                ours.reset(options={"reset_mask": ended}), sync.reset(options={"reset_mask": ended})
            )
    assert episodes > games
