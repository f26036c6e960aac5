"""The binary and the continuous form play the plain game, and every move can be expressed."""

import copy
import pickle
import warnings

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.envs.registration import EnvSpec
from gymnasium.error import ResetNeeded
from gymnasium.utils.env_checker import check_env
from gymnasium.vector import AutoresetMode

import stb_env
from helpers import GAMBLING, MATCH, assert_agrees, assert_same, random_legal
from reference import random_rules
from stb_env import StbError, wrappers
from stb_env.errors import IllegalActionError

BINARY, CONTINUOUS = IDS = ["ShutTheBoxBinary-v0", "ShutTheBoxContinuous-v0"]
BETS = {"game": GAMBLING, "tiles": 4, "sides": 3, "limit": 8, "stack": 3, "one_die": "may_always"}
GAMES = [{}, {"tiles": [1, 1, 2, 3, 3, 3], "out_of_box": 0.2}, BETS | {"opponents": "random"}]


def parts_of(plain):
    """`[A, K]`, from the public names alone: the tiles of each move, then the other actions."""
    tiles = plain.rules.tiles
    others = [action for action, move in enumerate(plain.moves) if not move]
    return np.array(
        [
            [move.count(tile) > tiles[:at].count(tile) for at, tile in enumerate(tiles)]
            + [action == other for other in others]
            for action, move in enumerate(plain.moves)
        ]
    )


def perfect_play_in(env):
    """Sees only what the form shows, and answers by the parts of the optimal action."""
    plain = env.unwrapped
    parts = parts_of(plain)
    size = plain.observation_space.shape[0]
    solution = stb_env.solve(plain.game)

    def policy(observations, masks):
        wanted = parts[solution.q_values(observations[:, :size]).argmax(axis=1)]
        if env.form.name == "continuous":
            return 2.0 * wanted - 1
        return (wanted * observations[:, size : size + parts.shape[1]]).sum(axis=1).astype(int)

    return policy


@pytest.mark.parametrize("env_id", IDS)
@pytest.mark.parametrize("keywords", [*map(random_rules, range(12)), BETS], ids=str)
def test_perfect_play_in_a_form_has_no_regret(env_id, keywords):
    env = gym.make(env_id, **keywords)
    policy = env.form.as_plain(perfect_play_in(env))
    assert stb_env.evaluate(policy, env.unwrapped).regret == pytest.approx(0, abs=1e-9)


@pytest.mark.parametrize("keywords", GAMES, ids=str)
def test_the_questions_lead_to_each_legal_action_once(keywords):
    env = gym.make(BINARY, **keywords)
    plain = env.unwrapped
    generator = np.random.default_rng(0)

    def actions_after(candidates):
        outcomes = env.form.question(candidates).outcomes
        return [a for o in outcomes for a in (actions_after(o) if isinstance(o, bytes) else [o])]

    plain.reset(seed=0)
    for _ in range(100):
        mask = plain.action_masks()
        legal = np.flatnonzero(mask).tolist()
        assert sorted(actions_after(mask.tobytes())) == (legal if len(legal) > 1 else legal * 2)
        if plain.step(random_legal(generator, mask))[2]:
            plain.reset()


def test_a_question_shows_its_tile_and_those_settled():
    env = gym.make(BINARY)
    observation, _ = env.reset(seed=0, options={"roll": 9})
    seen = []
    for answer in (0, 0, 0, 1):
        seen.append(np.flatnonzero(observation[21:]).tolist())
        observation, reward, *_ = env.step(answer)
    assert seen == [[8], [7], [6], [5]]
    assert np.flatnonzero(observation[21:]).tolist() == [2, 10 + 5]  # 3? And 6 is settled
    assert observation[:9].all()
    assert reward == 0


def test_always_yes_is_highest_first():
    policy = wrappers.action_form("binary").as_plain(lambda rows, masks: np.ones(len(rows), int))
    assert stb_env.evaluate(policy).regret == stb_env.evaluate("highest-first").regret


@pytest.mark.parametrize("keywords", GAMES, ids=str)
def test_a_stochastic_binary_policy_is_graded_as_it_plays(keywords):
    envs = gym.make_vec(BINARY, 4000, autoreset_mode="Disabled", **keywords)
    generator = np.random.default_rng(0)
    weights = generator.normal(size=envs.single_observation_space.shape)

    def policy(observations, masks=None):
        yes = 1 / (1 + np.exp(observations @ weights))
        return np.stack([1 - yes, yes], axis=1)

    observations, _ = envs.reset(seed=0)
    returns = np.zeros(4000)
    ended = np.zeros(4000, bool)
    while not ended.all():
        answers = generator.random(4000) < policy(observations)[:, 1]
        observations, rewards, ended, _, _ = envs.step(answers.astype(int))
        returns += rewards
    assert_agrees(returns, stb_env.evaluate(envs.form.as_plain(policy), envs.unwrapped).value)


@pytest.mark.parametrize("env_id", IDS)
@pytest.mark.parametrize("mode", AutoresetMode)
@pytest.mark.parametrize("keywords", [*GAMES, {"max_episode_steps": 3}], ids=str)
def test_the_vector_form_equals_single_ones(env_id, mode, keywords):
    ours = gym.make_vec(env_id, 5, autoreset_mode=mode, **keywords)
    sync = gym.make_vec(env_id, 5, "sync", vector_kwargs={"autoreset_mode": mode}, **keywords)
    assert_same(ours.reset(seed=3), sync.reset(seed=3))
    ours.action_space.seed(0)
    episodes = 0
    for _ in range(60):
        actions = ours.action_space.sample()
        result = ours.step(actions)
        assert_same(result, sync.step(actions))
        assert not result[4]["illegal_action"].any()
        ended = result[2] | result[3]
        episodes += ended.sum()
        if mode is AutoresetMode.DISABLED and ended.any():
            resets = [envs.reset(options={"reset_mask": ended}) for envs in (ours, sync)]
            assert_same(*resets)
    assert episodes > 5


def test_regret_inside_a_form_counts_each_move_once():
    single = wrappers.BinaryActions(wrappers.ExactRegret(gym.make("ShutTheBox-v0")))
    vector = wrappers.VectorBinaryActions(wrappers.VectorExactRegret(gym.make_vec("ShutTheBox-v0")))
    plain = wrappers.ExactRegret(gym.make("ShutTheBox-v0"))
    for env in single, vector, plain:
        env.reset(seed=1, options={"roll": 9})
    loss = plain.step(plain.unwrapped.action_names.index("shut 4 5"))[4]["regret"]
    answers = [0, 0, 0, 0, 1, 1, 0]
    regrets = [single.step(answer)[4]["regret"] for answer in answers]
    assert regrets[:6] == [0, 0, 0, 0, 0, loss]
    assert regrets[6] != loss > 0
    assert regrets == [vector.step(np.array([answer]))[4]["regret"][0] for answer in answers]


@pytest.mark.parametrize("env_id", IDS)
@pytest.mark.parametrize("keywords", GAMES, ids=str)
def test_gymnasiums_checker_and_specs(env_id, keywords):
    env = gym.make(env_id, **keywords)
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        warnings.filterwarnings("ignore", ".*different from the unwrapped")
        check_env(env, skip_render_check=True)
    stored = env.spec.to_json()
    assert "stb_env.wrappers." not in stored
    env.reset(seed=5)
    action = env.action_space.sample()
    again = gym.make(EnvSpec.from_json(stored))
    again.reset(seed=5)
    copies = [again, copy.deepcopy(env), pickle.loads(pickle.dumps(env))]
    expected = env.step(action)[0]
    for other in copies:
        np.testing.assert_array_equal(other.step(action)[0], expected)


@pytest.mark.parametrize(
    ("env_id", "action"),
    [(BINARY, 2), (BINARY, -1), (BINARY, 0.5), (CONTINUOUS, [0] * 9), (CONTINUOUS, [np.nan] * 10)],
)
def test_bad_actions_are_refused(env_id, action):
    for env, given in (gym.make(env_id), action), (gym.make_vec(env_id), np.array([action])):
        with pytest.raises(ResetNeeded):
            env.step(given)
        env.reset(seed=0)
        with pytest.raises(IllegalActionError):
            env.step(given)


@pytest.mark.parametrize("env_id", IDS)
@pytest.mark.parametrize(
    "wrapper", ["ExactRegret", "DiscreteObservation", "BinaryActions", "ContinuousActions"]
)
def test_a_wrapper_of_plain_actions_refuses_a_form(env_id, wrapper):
    with pytest.raises(StbError, match="goes inside"):
        getattr(wrappers, wrapper)(gym.make(env_id))


@pytest.mark.parametrize("game", ["ShutTheBox-v0", MATCH])
@pytest.mark.parametrize("vector", [False, True])
def test_repeated_forfeits_warn_once(game, vector):
    def play(**keywords):
        keywords |= {"opponents": "random"} if game == MATCH else {}
        env = gym.make_vec(game, 2, **keywords) if vector else gym.make(game, **keywords)
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            for _ in range(120):
                env.reset()
                env.step(np.zeros(2, int) if vector else 0)
        return caught

    (warning,) = play()
    assert warning.filename == __file__
    assert all(name in str(warning.message) for name in ["action_mask", *IDS])
    assert not play(illegal="nearest")
