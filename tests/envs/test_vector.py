import copy

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.error import ResetNeeded
from gymnasium.vector import AutoresetMode

from helpers import (
    ALL_IDS,
    GAMBLING,
    MATCH,
    ROUNDS,
    SOLITAIRE,
    assert_agrees,
    assert_equals_sync,
    assert_same,
    random_legal,
    vector_returns,
)
from reference import random_rules
from stb_env import Game, ShutTheBoxVectorEnv, StbError, evaluate, policies, table
from stb_env.compiled.packed import is_classic, pack
from stb_env.errors import IllegalActionError
from stb_env.game.engine import engine_for
from stb_env.wrappers import VectorMaskInObservation

NINE, LEVELS = "ShutTheBox-v0", "ShutTheBoxLevels-v0"


@pytest.mark.parametrize("mode", AutoresetMode)
@pytest.mark.parametrize(
    ("game", "keywords"),
    [
        *((game, {}) for game in ALL_IDS[:4]),
        (NINE, {"dense_reward": True}),
        (SOLITAIRE, {"tiles": [7, 12], "limit": 30}),
        (NINE, {"max_episode_steps": 2, "disable_env_checker": True}),
        (NINE, {"illegal": "nearest", "one_die": "may_low_sum"}),
        (LEVELS, {"dense_reward": True}),
        (MATCH, {"seat": "random", "opponents": "random"}),
        (MATCH, {"tiles": 6, "limit": 12, "seat": 1, "max_episode_steps": 5}),
        (MATCH, {"tiles": 6, "limit": 12, "one_die": "may_low_sum", "out_of_box": 0.1}),
        (GAMBLING, {"tiles": 6, "limit": 12, "seat": "random"}),
        (ROUNDS, {"tiles": 6, "players": 3, "rounds": 1, "opponents": "optimal"}),
        (GAMBLING, {"players": 3, "seat": 2, "opponents": ["random", "fewest-tiles"]}),
    ],
    ids=str,
)
def test_equals_sync_vector_env_roll_for_roll(game, keywords, mode):
    assert_equals_sync(game, mode, keywords)


@pytest.mark.parametrize("mode", AutoresetMode)
@pytest.mark.parametrize(
    "keywords",
    [
        {},
        {"objective": "shut"},
        {"tiles": 16, "scoring": "count"},
        {"tiles": 10, "scoring": "digits"},
        {"tiles": [2, 3, 4, 5, 6, 13, 14, 15, 16]},
    ],
    ids=str,
)
def test_the_classic_kernel_equals_sync_across_its_blocks(keywords, mode):
    assert is_classic(pack(engine_for(Game(NINE, **keywords))))
    assert_equals_sync(NINE, mode, keywords, games=260, steps=16)


@pytest.mark.parametrize("seed", range(24))
def test_equals_sync_vector_env_under_random_rules(seed):
    assert_equals_sync(NINE, list(AutoresetMode)[seed % 3], random_rules(seed))


def asked(policy):
    """The same policy, which compiled code does not recognise."""
    return lambda observations, masks: policy(observations, masks)


SMALL = {"tiles": 5, "limit": 12}
STRONG = ("lowest-score", "duel")


@pytest.mark.parametrize(
    ("game", "rules", "names"),
    [
        (MATCH, SMALL, policies.NAMES),
        (GAMBLING, SMALL, policies.NAMES),
        (ROUNDS, {"tiles": 5}, policies.NAMES),
        (MATCH, SMALL | {"one_die": "may_always", "out_of_box": 0.1}, policies.NAMES),
        (GAMBLING, SMALL | {"players": 4}, STRONG),
        (ROUNDS, {"tiles": 5, "players": 4}, STRONG),
        (ROUNDS, {"tiles": 5, "players": 3, "rounds": 1}, ["optimal"]),
    ],
    ids=str,
)
def test_compiled_opponents_play_as_their_policies_do(game, rules, names):
    game = Game(game, **rules)
    for name in names:
        opponents = name, asked(policies.make(name, game))
        pair = [ShutTheBoxVectorEnv(300, game, seat="random", opponents=o) for o in opponents]
        generator, results = np.random.default_rng(0), [envs.reset(seed=0) for envs in pair]
        for _ in range(15):
            actions = random_legal(generator, results[0][-1]["action_mask"])
            results = [envs.step(actions) for envs in pair]
            assert_same(*results)


def test_a_list_of_seeds_and_a_position():
    envs, options = gym.make_vec(NINE, 3), {"open": [2, 3, 4, 5, 6, 7]}
    _, info = envs.reset(seed=[5, 2**63, 5], options=options)
    singles = [gym.make(NINE).reset(seed=seed, options=options)[1] for seed in (5, 2**63, 5)]
    assert info["roll"].tolist() == [single["roll"].tolist() for single in singles]
    assert info["open"].tolist() == [0b1111110] * 3
    with pytest.raises(StbError, match="2 seeds were given for 3"):
        envs.reset(seed=[1, 2])


@pytest.mark.parametrize(
    ("illegal", "bad", "cause"),
    [
        ("forfeit", 10**9, "environment 2: action 1000000000 is outside"),
        ("forfeit", -1, "outside"),
        ("raise", 0, "environment 2.*illegal"),
    ],
)
def test_a_bad_action_is_refused_before_any_game_moves(illegal, bad, cause):
    envs = gym.make_vec(NINE, 3, illegal=illegal)
    actions = envs.reset(seed=0)[1]["action_mask"].argmax(axis=1)
    twin = copy.deepcopy(envs)
    with pytest.raises(IllegalActionError, match=cause):
        envs.step([*actions[:2], bad])
    for malformed in (actions[:2], actions.astype(float), actions[:, None]):
        with pytest.raises(IllegalActionError, match="must be 3 integers"):
            envs.step(malformed)
    assert_same(envs.step(actions.astype(np.uint8)), twin.step(actions[::-1].copy()[::-1]))


def test_next_step_ignores_the_action_after_an_end():
    envs = gym.make_vec(NINE, 2, illegal="raise")
    envs.reset(seed=0, options={"open": [4], "roll": 4})
    assert envs.step(envs.action_masks().argmax(axis=1))[2].all()
    _, rewards, terminated, _, info = envs.step([7, -1])
    assert not (rewards.any() or terminated.any() or info["illegal_action"].any())


def test_outputs_are_fresh():
    envs, generator = gym.make_vec(NINE, 4), np.random.default_rng(0)
    first = envs.step(random_legal(generator, envs.reset(seed=0)[1]["action_mask"]))
    kept = copy.deepcopy(first)
    for _ in range(5):
        envs.step(random_legal(generator, envs.action_masks()))
    assert_same(first, kept)


@pytest.mark.parametrize("mode", AutoresetMode)
@pytest.mark.parametrize("game", [NINE, LEVELS])
def test_without_copies_the_same_arrays_check_the_same_results(game, mode):
    fresh, reusing = (gym.make_vec(game, 40, autoreset_mode=mode, copy=c) for c in (True, False))
    generator, first = np.random.default_rng(0), reusing.reset(seed=0)
    assert_same(first, fresh.reset(seed=0))
    for _ in range(12):
        actions, twin = random_legal(generator, fresh.action_masks()), copy.deepcopy(reusing)
        result = reusing.step(actions)
        assert_same(result, fresh.step(actions))
        assert_same(result, twin.step(actions))
        assert result[0] is first[0]
        assert np.shares_memory(result[4]["action_mask"], first[1]["action_mask"])
        result[4].clear()  # as a wrapper may


@pytest.mark.parametrize(
    ("game", "keywords"),
    [
        (NINE, {}),
        (NINE, {"max_episode_steps": 3}),
        ("ShutTheBoxLevels-v0", {}),
        (MATCH, {"opponents": "random", "limit": 15}),
    ],
    ids=str,
)
def test_step_and_restart_equals_a_step_and_a_reset(game, keywords):
    quick, plain = (gym.make_vec(game, 150, autoreset_mode="Disabled", **keywords) for _ in "12")
    quick.reset(seed=3), plain.reset(seed=3)
    generator, cuts = np.random.default_rng(0), 0
    for _ in range(12):
        actions = random_legal(generator, plain.action_masks())
        outcome = quick.step_and_restart(actions)
        last, rewards, terminated, truncated, info = plain.step(actions)
        ended, cuts = terminated | truncated, cuts + truncated.any()
        restarted, _ = plain.reset(options={"reset_mask": ended})
        shown = {key: info[key] for key in info if key[0] != "_"}
        shown["action_mask"] = plain.action_masks().view(np.int8)
        final = last[ended], info["action_mask"][ended]
        assert_same(outcome, (restarted, rewards, terminated, truncated, shown, *final))
    assert bool(cuts) == ("max_episode_steps" in keywords)


def test_a_snapshot_keeps_the_time_limit():
    envs, twin = (gym.make_vec(NINE, 20, max_episode_steps=3) for _ in "12")
    assert envs.unwrapped.max_episode_steps == 3
    assert gym.make_vec(NINE, 1, max_episode_steps=-1).unwrapped.max_episode_steps is None
    envs.reset(seed=0)
    for _ in range(8):
        twin.restore(envs.snapshot())
        actions = envs.action_masks().argmax(axis=1)
        assert_same(twin.step(actions), envs.step(actions))
    with pytest.raises(StbError, match=r"int64 of shape \(20, 10\), not int64 of shape \(20, 11"):
        gym.make_vec(NINE, 20).restore(envs.snapshot())
    with pytest.raises(StbError, match="max_episode_steps"):
        gym.make_vec(NINE, 2, max_episode_steps=0)


def test_setting_np_random_keys_the_dice():
    def rolls(seed, reset_before):
        envs = gym.make_vec(NINE, 30)
        if reset_before:
            envs.reset(seed=seed + 5)
        envs.np_random = generator = np.random.default_rng(seed)
        assert envs.np_random is generator
        return [envs.reset()[1]["roll"].tolist() for _ in range(2)]

    assert rolls(1, False) == rolls(1, True) != rolls(2, False)
    assert rolls(1, False)[0] != rolls(1, False)[1]
    with pytest.raises(StbError, match="must be a numpy Generator"):
        gym.make_vec(NINE, 2).np_random = 3


def test_nothing_is_shown_before_a_reset():
    envs = gym.make_vec(NINE, 2, render_mode="ansi")
    for call in (envs.render, envs.action_masks, envs.snapshot):
        with pytest.raises(ResetNeeded):
            call()
    envs.reset(seed=0)
    assert len(envs.render()) == 2


def test_our_wrappers_give_the_masks_of_a_sync_vector_env():
    envs = VectorMaskInObservation(gym.make_vec(NINE, 3, "sync"))
    observations, _ = envs.reset(seed=0)
    assert_same(envs.action_masks(), observations["action_mask"] == 1)


def test_a_table_has_a_state_that_names_who_acts():
    env, seen = table.env(GAMBLING, players=3), set()
    env.reset(seed=0)
    for agent in env.agent_iter():
        observation, _, terminated, *_ = env.last()
        state = env.state()
        assert env.state_space.contains(state)
        assert_same(state[:-3], env.observe("player_0")["observation"])
        assert state[-3:].tolist() == [a == agent and not terminated for a in env.possible_agents]
        seen.add(agent)
        env.step(None if terminated else observation["action_mask"].argmax())
    assert len(seen) == 3


@pytest.mark.parametrize(
    ("game", "keywords"),
    [(NINE, {}), (NINE, {"flip": "thai", "out_of_box": 0.1}), (MATCH, {"opponents": "random"})],
    ids=str,
)
def test_any_thread_count_gives_the_same_results(game, keywords):
    pair = [gym.make_vec(game, 3 * 8192 + 5, threads=threads, **keywords) for threads in (1, 3)]
    results = [envs.reset(seed=0) for envs in pair]
    for _ in range(8):
        results = [envs.step(results[0][-1]["action_mask"].argmax(axis=1)) for envs in pair]
        assert_same(*results)


@pytest.mark.parametrize(
    ("game", "name"),
    [
        (NINE, "random"),
        (NINE, "optimal"),
        ("ShutTheBox12-v0", "highest-first"),
        (SOLITAIRE, "optimal"),
    ],
)
def test_simulated_play_agrees_with_the_exact_value(game, name):
    assert_agrees(
        vector_returns(policies.make(name, game), game, 20_000), evaluate(name, game).value
    )


def test_an_absurd_batch_is_refused():
    with pytest.raises(StbError, match="num_envs=1,000,000,000 needs"):
        gym.make_vec(NINE, 10**9)
