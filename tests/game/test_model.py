"""The planner's model, numbered states and the wrappers."""

from functools import cache

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.envs.registration import EnvSpec
from gymnasium.utils.env_checker import check_env
from gymnasium.vector import AutoresetMode

from helpers import GAMBLING, MATCH, SOLITAIRE, assert_agrees, random_legal
from reference import random_rules
from stb_env import Model, StbError, evaluate, solve, wrappers

NINE = "ShutTheBox-v0"


@pytest.mark.parametrize(
    ("game", "rules"),
    [
        *((NINE, random_rules(seed, out_of_box_penalty="end_turn")) for seed in range(8)),
        (SOLITAIRE, {"tiles": 4, "sides": 3, "limit": 8}),
        (GAMBLING, {"tiles": 3, "sides": 3, "limit": 6, "stack": 3}),
    ],
    ids=str,
)
def test_expectimax_on_the_model_equals_the_solver(game, rules):
    model = Model(game, **rules)

    @cache
    def value(node):
        if node.is_terminal:
            return model.returns(node)[0]
        if node.is_chance:
            return sum(chance * value(to) for chance, to in model.chance_outcomes(node))
        return (min if node.seat else max)(
            value(model.successor(node, a)) for a in model.actions(node)
        )

    assert value(model.start()) == pytest.approx(solve(game, **rules).value, rel=1e-12, abs=1e-12)


@pytest.mark.parametrize(
    ("game", "rules"),
    [
        (NINE, {"flip": "thai", "one_die": "may_always"}),
        ("ShutTheBoxLevels-v0", {}),
        (SOLITAIRE, {}),
        (MATCH, {"players": 3}),
        ("ShutTheBoxRounds-v0", {"players": 3}),
        (GAMBLING, {"players": 3}),
    ],
    ids=str,
)
def test_a_node_comes_back_from_its_observation(game, rules):
    env, model = gym.make(game, seat="all", **rules), Model(game, **rules)
    (observation, info), generator = env.reset(seed=0), np.random.default_rng(0)
    for _ in range(150):
        node, true = model.node_from(observation), model.node_of(env)
        assert (model.observation(node) == observation).all()
        assert model.actions(node) == model.actions(true)
        assert node == true or game in (MATCH, "ShutTheBoxRounds-v0", GAMBLING)
        observation, _, ended, _, info = env.step(random_legal(generator, info["action_mask"]))
        if ended:
            observation, info = env.reset()


def test_a_node_holds_nothing_of_the_coming_dice():
    model, position = Model(MATCH), {"open": [1, 2, 3, 9], "roll": [1, 2], "totals": [4, 5]}
    for seed in (0, 1):
        env = gym.make(MATCH, opponents="random")
        observation, info = env.reset(seed=seed, options=position)
        node = model.node_of(env)
        assert node == model.start(**position)
        assert (model.observation(node) == observation).all()
        assert (model.mask(node) == info["action_mask"]).all()
    with pytest.raises(StbError, match="illegal"):
        model.successor(node, 0)


@pytest.mark.parametrize("seed", range(10))
def test_value_iteration_on_the_table_equals_the_solver(seed):
    rules = random_rules(seed)
    dense = seed % 2 == 1 and rules["objective"] == "score"
    env = wrappers.DiscreteObservation(gym.make(NINE, dense_reward=dense, **rules))
    rows = [(s, a, *entry) for s in env.P for a in env.P[s] for entry in env.P[s][a]]
    states, actions, chances, following, rewards, ended = map(np.array, zip(*rows, strict=True))
    shape, values = (env.observation_space.n, env.action_space.n), np.zeros(env.observation_space.n)
    cells = np.ravel_multi_index((states, actions), shape)
    assert np.bincount(cells, chances) == pytest.approx(1)
    for _ in range(600):
        q_values = np.bincount(cells, chances * (rewards + values[following] * ~ended)).reshape(
            shape
        )
        values = q_values.max(axis=1)
    state, info = env.reset(seed=seed)
    assert env.initial_state_distrib[state] > 0
    assert env.initial_state_distrib @ values - dense * info["score"] == pytest.approx(
        solve(**rules).value
    )
    greedy = evaluate(lambda s, masks: np.where(masks, q_values[s], -np.inf).argmax(axis=1), env)
    assert greedy.value == pytest.approx(greedy.optimal_value)


def test_numbered_states_are_for_small_boxes():
    with pytest.raises(StbError, match="at most 12 tiles"):
        wrappers.DiscreteObservation(gym.make("ShutTheBox24-v0"))


def test_the_regret_wrapper_gives_each_decisions_loss():
    env, position = wrappers.ExactRegret(gym.make(NINE)), {"open": [1, 4, 5, 8], "roll": 9}
    (_, best), (worse, value) = solve().rank_moves(**position)
    for action, loss in ((env.unwrapped.moves.index(worse), best - value), (0, best + 45)):
        assert env.reset(seed=0, options=position)[1]["regret"] == 0
        assert env.step(action)[4]["regret"] == pytest.approx(loss)
    with pytest.raises(StbError, match="goes inside"):
        wrappers.ExactRegret(wrappers.MaskInObservation(gym.make(NINE)))


@pytest.mark.parametrize("mode", AutoresetMode)
@pytest.mark.parametrize(
    ("game", "keywords"), [(NINE, {}), (MATCH, {"tiles": 5, "limit": 15, "opponents": "random"})]
)
def test_an_episodes_regrets_add_up_to_the_policys(game, keywords, mode):
    envs = wrappers.VectorExactRegret(gym.make_vec(game, 3000, autoreset_mode=mode, **keywords))
    (_, info), generator = envs.reset(seed=0), np.random.default_rng(0)
    sums, running = 0.0, np.ones(3000, bool)
    while running.any():
        _, _, terminated, _, info = envs.step(random_legal(generator, info["action_mask"]))
        sums, running = sums + info["regret"] * running, running & ~terminated
    assert_agrees(sums, evaluate("random", game, **keywords).regret)


@pytest.mark.filterwarnings("ignore:.*different from the unwrapped version")
@pytest.mark.parametrize(
    ("preset", "keys", "dtype"),
    [
        ("default", ("observation", "action_mask"), np.int8),
        ("rllib", ("observations", "action_mask"), np.float32),
        ("torchrl", ("observation", "action_mask"), bool),
        ("tianshou", ("obs", "mask"), bool),
    ],
)
def test_the_mask_in_the_observation(preset, keys, dtype):
    env = wrappers.MaskInObservation(gym.make(NINE), preset)
    check_env(gym.make(EnvSpec.from_json(env.spec.to_json())), skip_render_check=True)
    seen, info = env.reset(seed=0)
    assert tuple(seen) == keys and seen[keys[1]].dtype == dtype
    assert (seen[keys[1]] == info["action_mask"]).all()

    envs = wrappers.VectorMaskInObservation(
        gym.make_vec(NINE, 2, autoreset_mode="SameStep"), preset
    )
    assert (envs.reset(seed=0)[0][keys[0]][0] == seen[keys[0]]).all()
    batch, _, _, _, info = envs.step([0, 0])
    assert batch in envs.observation_space and info["final_obs"][1] in envs.single_observation_space
    assert info["final_obs"][1][keys[1]][0] and not batch[keys[1]][1, 0]
    graded = evaluate(lambda seen, masks: seen[keys[1]].argmax(axis=1), envs)
    assert graded.value == evaluate(lambda _, masks: masks.argmax(axis=1)).value
