"""`lookahead` agrees with the planning model, and learners that use it learn from few steps."""

from itertools import combinations

import gymnasium as gym
import numpy as np
import pytest
import torch
from stable_baselines3.common.vec_env import VecNormalize

import stb_agents
from helpers import GAMBLING, MATCH, ROUNDS, random_legal
from reference import random_rules
from stb_agents.common import afterstate_networks, expected_backup
from stb_env import Game, Model, StbError, evaluate, lookahead, solve
from stb_training.learners.config import read_config
from stb_training.learners.loop import learner_for

pytestmark = pytest.mark.filterwarnings("ignore:.*too few to learn")

QUICK = {"backup": "expected", "net_arch": [32, 32], "n_envs": 128, "batch_size": 128}


def decisions(game, count=25):
    env, generator = gym.make(game.id, **game.keywords()), np.random.default_rng(0)
    observation, info = env.reset(seed=0)
    while count:
        action = random_legal(generator, info["action_mask"])
        if action:
            yield observation, action
        count -= 1
        observation, _, terminated, _, info = env.step(action)
        if terminated:
            observation, info = env.reset()


@pytest.mark.parametrize("seed", range(8))
def test_lookahead_lists_the_models_outcomes_that_continue_the_turn(seed):
    game = Game(**random_rules(seed) | {"out_of_box": 0.25, "out_of_box_penalty": "end_turn"})
    model = Model(game)
    for observation, action in decisions(game):
        after = model.successor(model.node_from(observation), action)
        outcomes = model.chance_outcomes(after) if after.is_chance else [(1.0, after)]
        expected = {
            (model.observation(node).tobytes(), *model.actions(node)): probability
            for probability, node in outcomes
            if not node.is_terminal
        }
        ahead = lookahead(observation[None], [action], game)
        found = {
            (following.tobytes(), *ahead.actions[ahead.rows == row]): ahead.probabilities[row]
            for row, following in enumerate(ahead.observations)
        }
        assert found == pytest.approx(expected)


@pytest.mark.parametrize(
    ("game", "before", "after"),
    [(MATCH, [10, 20], [15, 20]), (ROUNDS, [10, 20], [15, 20]), (GAMBLING, [3, 4], [8, 4])],
)
def test_an_ending_is_the_standing_with_the_score_added(game, before, after):
    model = Model(game)
    observation = model.observation(model.start(open=[5, 9], roll=9, totals=before))
    ahead = lookahead(observation[None], [model.action_names.index("shut 9")], game)
    standing = model.observation(model.start(roll=9, totals=after))[len(model.rules.tiles) + 12 :]
    np.testing.assert_allclose(ahead.endings[0, -len(standing) :], standing, rtol=1e-6)
    with pytest.raises(StbError, match="actions must have shape"):
        lookahead(observation[None], [1000], game)


@pytest.mark.slow
@pytest.mark.parametrize("config", ["ppo", "dqn"])
@pytest.mark.parametrize(
    "rules", [{}, {"out_of_box": 0.3, "one_die": "may_low_sum"}], ids=["plain", "house rules"]
)
def test_the_values_approach_the_exact_ones(config, rules):
    own = {} if config == "dqn" else {"ent_coef": 0, "final_ent_coef": 0}
    settings = {"steps": 25_000, "tiles": 6, "learning_rate": 5e-3} | rules | own | QUICK
    learner = learner_for(read_config(config, settings))
    learner.learn(25_000)
    game = learner.agent.game
    observations = np.array([observation for observation, _ in decisions(game, 60)])
    exact = solve(game).q_values(observations)
    estimates = learner.agent.values(observations, np.isfinite(exact))
    assert np.abs(estimates - exact.max(axis=1)).mean() < 0.3  # returns go from -21 to 0
    assert evaluate(learner.agent).regret < evaluate("random", game).regret / 50


@pytest.mark.parametrize(
    "settings",
    [
        {"buffer_size": 10**6},
        {"objective": "shut", "learning_rate": 0.02},
        {"env": "ShutTheBoxSolitaire-v0", "limit": 12, "learning_rate": 0.02},
    ],
    ids=["a buffer that never forgets", "shut", "solitaire"],
)
def test_dqn_gets_close_to_perfect_in_few_steps(settings):
    config = read_config("dqn", {"steps": 16_000, "tiles": 6} | QUICK | settings)
    learner = learner_for(config)
    learner.learn(16_000)
    assert evaluate(learner.agent).regret < evaluate("random", config.game).regret / 8


@pytest.mark.slow
def test_a_rare_win_is_learnt_with_the_default_settings():
    config = read_config("dqn", {"steps": 200_000, "objective": "shut", "backup": "expected"})
    learner = learner_for(config)
    learner.learn(200_000)
    assert evaluate(learner.agent).regret < evaluate("fewest-tiles", config.game).regret


@pytest.mark.parametrize(("players", "lowest"), [(2, -1), (4, -1 / 3)])
@pytest.mark.parametrize("backup", ["sampled", "expected"])
def test_log_odds_span_the_returns_of_a_match(players, lowest, backup):
    settings = QUICK | {"players": players, "limit": 5, "backup": backup, "steps": 1024}
    learner = learner_for(read_config("dqn-match", settings))
    learner.learn(1024)
    scale = learner.agent.model.policy.return_scale
    values = scale.denormalize(scale.values(torch.tensor([-30.0, 30.0])))
    assert values == pytest.approx([lowest, 1])


@pytest.mark.parametrize(
    ("config", "change", "cause"),
    [
        ("dqn-match", {"gamma": 0.9}, "needs gamma=1"),
        ("dqn-match", {"env": GAMBLING}, "won or lost"),
        ("dqn-shut", {"objective": "score"}, "won or lost"),
    ],
)
def test_log_odds_are_refused_at_the_start_or_give_way(config, change, cause):
    assert read_config(config, {}).hyperparameters.value_head == "logistic"
    assert read_config(config, change).hyperparameters.value_head == "linear"
    with pytest.raises(StbError, match=cause):
        read_config(config, change | {"value_head": "logistic"})


def test_opponents_explore_less_than_the_learner_only_if_told():
    def random_share(opponent_exploration):
        settings = {"exploration_initial_eps": 1, "opponent_exploration": opponent_exploration}
        learner = learner_for(read_config("dqn-match", settings | QUICK))
        env = stb_agents.make_vec_env(MATCH, 500, seed=0, opponents="random")
        batch = env.reset(), env.action_masks()
        return np.mean(learner._self_play_policy(*batch) != learner.agent(*batch))

    assert random_share(0) == 0 < random_share(0.2) < random_share(1) / 2


@pytest.mark.parametrize("rules", [{"tiles": [7, 2, 2, 40, 5, 1]}, {"tiles": 8, "dice": 6}])
def test_subset_sums_are_the_totals_that_the_open_tiles_make(rules):
    rules = Game(**rules).rules
    boxes = np.random.default_rng(0).integers(2, size=(40, len(rules.tiles)))
    layer = afterstate_networks._SubsetSums(rules)
    found = layer(torch.tensor(boxes, dtype=torch.float32))[:, : layer.size].numpy()
    for box, flags in zip(boxes, found, strict=True):
        tiles = np.compress(box, rules.tiles)
        sums = {sum(part) for size in range(1, 9) for part in combinations(tiles, size)}
        assert set(np.flatnonzero(flags) + 1) == {total for total in sums if total <= layer.size}


def test_small_digit_scores_are_told_apart():
    model = Model(Game(scoring="digits"))
    starts = [model.observation(model.start(open=[tile, 9], roll=9)) for tile in (1, 8)]
    ahead = lookahead(np.array(starts), [model.action_names.index("shut 9")] * 2, model.game)
    assert np.ptp(ahead.endings[:, -1]) > 0.05  # they differ by 7 in 123,456,789


def test_a_batch_is_looked_ahead_in_parts_of_bounded_size(monkeypatch):
    game = Game(tiles=12, dice=6, sides=10, flip="thai")
    env = stb_agents.make_vec_env(game, 4096, seed=0)
    parts = expected_backup._look_ahead(game, env.reset(), env.action_masks().argmax(axis=1))
    assert next(parts)[1].observations.nbytes < 2**25  # the whole batch would take gigabytes

    model = stb_agents.load("ppo-match").model
    observations, actions = map(np.array, zip(*decisions(Game(MATCH)), strict=True))
    arguments = model.policy, model._state_values, 1.0, observations, actions
    whole = expected_backup.expected_targets(*arguments)
    monkeypatch.setattr(expected_backup, "_NUMBERS_IN_A_PART", 6000)
    np.testing.assert_allclose(expected_backup.expected_targets(*arguments), whole, atol=1e-5)


@pytest.mark.parametrize("config", ["ppo-match", "dqn-match"])
def test_self_play_learns_a_short_match_and_resumes_exactly(config, tmp_path):
    settings = read_config(config, {"steps": 16_000, "tiles": 6, "limit": 12} | QUICK)
    learner, resumed = learner_for(settings), learner_for(settings)
    learner.learn(15_000)
    resumed.restore(learner.snapshot())
    for each in (learner, resumed):
        each.learn(16_000)
    resumed.agent.save(tmp_path / "agent.npz")
    agents = learner.agent, stb_agents.load(tmp_path / "agent.npz"), "random"
    own, loaded, random = (evaluate(each, settings.game, seat="random").regret for each in agents)
    assert own == loaded < random / 5


def test_expected_backups_need_afterstates_and_unscaled_rewards():
    assert read_config("dqn-match", {"policy": "mlp"}).hyperparameters.backup == "sampled"
    with pytest.raises(StbError, match="backup=expected needs policy=afterstate"):
        read_config("dqn-mlp", {"backup": "expected"})
    with pytest.raises(StbError, match="n_steps=3 needs backup=sampled"):
        read_config("dqn-match", {"n_steps": 3})
    env = VecNormalize(stb_agents.make_vec_env(), norm_obs=False)
    with pytest.raises(StbError, match="remove VecNormalize"):
        stb_agents.MaskedDQN("AfterstatePolicy", env, policy_kwargs={"expected_backups": True})
