import copy
import itertools
import pickle

import gymnasium as gym
import numpy as np
import pytest
import torch
from gymnasium import spaces

import stb_agents
from helpers import GAMBLING, MATCH, random_legal
from reference import random_rules
from stb_agents import MaskedDQN, MaskedPPO
from stb_agents.common.soap import Soap
from stb_agents.common.stepping import Step
from stb_agents.dqn.replay import MaskedReplayBuffer
from stb_env import StbError, evaluate, exploitability, overestimation
from stb_env.evaluation import policy_pass
from stb_env.utils.storage import load_arrays, save_arrays
from stb_training.learners.config import read_config
from stb_training.learners.loop import learner_for

pytestmark = pytest.mark.filterwarnings("ignore:.*too few to learn")

NINE = "ShutTheBox-v0"
SMALL = {"n_envs": 256, "batch_size": 256, "net_arch": [32, 32]}
DQN_SMALL = SMALL | {"learning_rate": 5e-3, "learning_starts": 512, "target_update_interval": 1024}
LEARNERS = [
    ("ppo", SMALL),
    ("ppo-mlp", SMALL),
    ("dqn", DQN_SMALL),
    ("dqn", DQN_SMALL | {"double_q": True, "n_steps": 3}),
    ("dqn-mlp", DQN_SMALL | {"double_q": True, "n_steps": 2}),
    ("qlearning", {"n_envs": 256}),
]


def trained(config, steps, **overrides):
    """A learner's environment raises on an illegal action, so any run also checks the masks."""
    learner = learner_for(read_config(config, {"steps": steps, **overrides}))
    learner.learn(steps)
    return learner


@pytest.mark.parametrize(("config", "settings"), LEARNERS, ids=str)
def test_every_learner_learns(config, settings):
    agent = trained(config, 60_000, tiles=6, **settings).agent
    assert evaluate(agent, tiles=6).regret < evaluate("random", tiles=6).regret / 5


def test_dqn_learns_a_rare_reward_and_its_values_are_near_the_truth():
    rules = {"tiles": 6, "objective": "shut"}
    agent = trained("dqn", 80_000, **rules, **DQN_SMALL).agent
    report = evaluate(agent, **rules)
    assert report.value > 0.95 * report.optimal_value
    assert overestimation(agent, **rules).mean_absolute < 0.04


def rules_with_something_to_learn(seed):
    drawn = map(random_rules, itertools.count(100 * seed))
    return next(rules for rules in drawn if evaluate("random", **rules).regret > 0.3)


@pytest.mark.parametrize("seed", range(6))
def test_learners_take_any_rules(seed):
    rules, (config, settings) = rules_with_something_to_learn(seed), LEARNERS[seed]
    learner = learner_for(read_config(config, {"steps": 30_000, **rules, **settings}))
    untrained, random = (evaluate(policy, **rules).regret for policy in (learner.agent, "random"))
    learner.learn(30_000)
    assert evaluate(learner.agent, **rules).regret < min(untrained, random) / 2


@pytest.mark.slow
@pytest.mark.parametrize(("config", "settings"), [LEARNERS[0], LEARNERS[2]], ids=["ppo", "dqn"])
def test_self_play_learns_to_gamble(config, settings):
    rules = {"tiles": 5, "sides": 3, "limit": 10, "stack": 4}
    agent = trained(config, 60_000, env=GAMBLING, **rules, **settings).agent
    assert (
        exploitability(agent, GAMBLING, **rules) < exploitability("random", GAMBLING, **rules) / 3
    )


@pytest.mark.parametrize(("config", "settings"), LEARNERS, ids=str)
def test_a_saved_agent_is_the_same_and_never_illegal(config, settings, tmp_path):
    agent = trained(config, 3000, **settings).agent
    agent.save(tmp_path / "agent.npz")
    before = torch.get_rng_state()
    loaded = stb_agents.load(tmp_path)
    assert torch.equal(before, torch.get_rng_state())
    for twin in (loaded, copy.deepcopy(loaded), pickle.loads(pickle.dumps(agent))):
        assert evaluate(twin) == evaluate(agent)
    assert loaded.config == agent.config

    generator = np.random.default_rng(0)
    masks = generator.random((500, 63)) < 0.05
    masks[np.arange(500), generator.integers(63, size=500)] = True
    observations = (generator.random((500, 21)) < 0.5).astype(np.float32)
    assert masks[np.arange(500), loaded(observations, masks)].all()
    assert not loaded.probabilities(observations, masks)[~masks].any()
    assert loaded(observations[0], masks[0]).shape == ()


def test_loading_never_unpickles(tmp_path):
    np.savez(tmp_path / "agent.npz", **{"header.json": np.array([print], object)})
    with pytest.raises(StbError, match="not an stb-env file"):
        stb_agents.load(tmp_path)


def test_bad_agent_files_name_their_cause(tmp_path):
    path = tmp_path / "agent.npz"
    trained("ppo", 600, **SMALL).agent.save(path)
    with pytest.raises(StbError, match="ShutTheBox-v0 and does not fit ShutTheBox12-v0"):
        evaluate(stb_agents.load(path), "ShutTheBox12-v0")
    (header, arrays), whole = load_arrays(path), path.read_bytes()
    for change, cause in [
        (lambda: save_arrays(path, header | {"format": 99}, arrays), "format version 99"),
        (lambda: save_arrays(path, header, {}), "does not hold a whole agent"),
        (lambda: path.write_bytes(whole[: len(whole) // 2]), "cut off"),
        (path.unlink, "has no agent.npz"),
    ]:
        change()
        with pytest.raises(StbError, match=cause):
            stb_agents.load(tmp_path)


@pytest.mark.parametrize("config", ["ppo", "dqn"])
def test_scoring_each_box_once_gives_the_same_grade(config, monkeypatch):
    rules = {"tiles": [1, 1, 2, 3, 3, 4, 5, 7], "one_die": "may_low_sum", "out_of_box": 0.1}
    agent = trained(config, 2000, **rules, **SMALL).agent
    monkeypatch.setattr(policy_pass, "LEAST_GUIDED_ENTRIES", 0)
    guided, called = evaluate(agent, **rules), evaluate(agent.__call__, **rules)
    assert guided.value == pytest.approx(called.value, abs=1e-12)
    assert guided.mistakes[:20] == called.mistakes[:20]


@pytest.mark.parametrize("name", ["ppo-gambling", "ppo-match"])
def test_scoring_all_standings_at_once_gives_the_same_grade(name):
    agent = stb_agents.load(name)
    guided, called = (evaluate(each, agent.game, limit=4) for each in (agent, agent.__call__))
    assert agent.scores_all_standings and guided.regret == pytest.approx(called.regret, abs=1e-9)


@pytest.mark.parametrize("policy", ["MlpPolicy", "AfterstatePolicy"])
@pytest.mark.parametrize("algorithm", [MaskedDQN, MaskedPPO])
def test_the_subclasses_work_as_sb3_models_on_a_plain_environment(algorithm, policy, tmp_path):
    env = gym.make(NINE, illegal="raise")
    model = algorithm(policy, env, seed=0, n_steps=2 if algorithm is MaskedDQN else 64).learn(200)
    observation, info = env.reset(seed=0)
    for deterministic in (True, False):
        action, _ = model.predict(
            observation, deterministic=deterministic, action_masks=info["action_mask"]
        )
        assert info["action_mask"][action]
    with pytest.raises(StbError, match="predict needs action_masks"):
        model.predict(observation)
    model.save(tmp_path / "model")
    assert evaluate(algorithm.load(tmp_path / "model")) == evaluate(model)
    assert evaluate(model, deterministic=False).value != evaluate(model).value
    if algorithm is MaskedPPO:
        batch = observation[None], info["action_mask"][None].astype(bool)
        (action,), _, (log_prob,) = model.policy(torch.tensor(batch[0]), action_masks=batch[1])
        assert log_prob.exp().item() == pytest.approx(model.probabilities(*batch)[0, action], 1e-5)


def test_dqn_flips_a_coin_for_each_game():
    env = stb_agents.make_vec_env(NINE, 2000, seed=0)
    model = MaskedDQN(
        "MlpPolicy", env, learning_starts=0, buffer_size=10**4, target_update_interval=2000, seed=0
    )
    observations, masks = env.reset(), env.action_masks()
    model.exploration_rate = 0.5
    changed = model.act(observations, masks, explore=True) != model.act(
        observations, masks, explore=False
    )
    assert changed.mean() == pytest.approx(0.5 * np.mean(1 - 1 / masks.sum(axis=1)), abs=0.05)


@pytest.mark.parametrize("double_q", [False, True])
def test_dqns_target_ignores_illegal_actions(double_q):
    learner = trained("dqn-mlp", 3000, double_q=double_q, n_steps=2, **DQN_SMALL)
    model = learner.agent.model
    batch = model.replay_buffer.draw(64, 2, 1.0, np.random.default_rng(0))
    before = model._targets(batch)
    with torch.no_grad():
        for network in (model.q_net, model.q_net_target):
            network.q_net[-1].bias[0] += 1000  # the pass, which is never legal in a running game
    np.testing.assert_array_equal(model._targets(batch), before)


def test_n_step_returns_stop_at_an_end_and_never_cross_the_rings_seam():
    buffer = MaskedReplayBuffer(5, spaces.Box(0, 99, (1,)), spaces.Discrete(9), "cpu")
    for t in range(7):
        step = Step(
            np.array([[t + 1]]),
            np.arange(9)[None] == t + 1,
            np.array([10.0**t]),
            np.array([t == 4]),
        )
        buffer.store(np.array([[t]]), np.array([t]), step)
    batch = buffer.draw(100, 2, 0.5, np.random.default_rng(0))
    found = set(
        zip(batch.actions.tolist(), batch.rewards.tolist(), batch.dones.tolist(), strict=True)
    )
    assert found == {(3, 6e3, True), (4, 1e4, True), (5, 6e5, False)}
    assert (batch.discounts == 0.25).all() and (batch.next_observations == 7).all()
    assert (batch.next_masks.argmax(axis=1) == 7).all()


def test_soap_beats_adam_on_an_ill_conditioned_problem():
    generator = torch.Generator().manual_seed(0)
    mixing = torch.randn(8, 8, generator=generator)
    inputs = torch.randn(200, 8, generator=generator) * torch.logspace(0, -2, 8) @ mixing
    targets = inputs @ torch.randn(8, 3, generator=generator)

    def loss_after(optimizer_class):
        weight = torch.zeros(8, 3, requires_grad=True)
        optimizer = optimizer_class([weight], lr=0.03)
        for step in range(300):
            optimizer.param_groups[0]["lr"] = 0.03 * (1 - step / 300)
            optimizer.zero_grad()
            (loss := (inputs @ weight - targets).square().mean()).backward()
            optimizer.step()
        return loss.item()

    assert loss_after(Soap) < loss_after(torch.optim.Adam) / 10


def test_a_table_too_large_is_refused():
    config = read_config("qlearning", {"env": "ShutTheBox24-v0"})
    with pytest.raises(StbError, match="use ppo or dqn"):
        learner_for(config)


def test_a_loaded_agent_can_be_an_opponent():
    agent = trained("ppo", 600, env=MATCH, **SMALL).agent
    env = gym.make(MATCH, seat=1, opponents=agent)
    infos = [env.reset(seed=seed)[1] for seed in range(5)]
    totals = [copy.deepcopy(env).reset(seed=seed)[1]["totals"][0] for seed in range(5)]
    assert [info["totals"][0] for info in infos] == totals and any(totals)
    info = infos[-1]
    assert not env.step(random_legal(np.random.default_rng(0), info["action_mask"]))[4][
        "illegal_action"
    ]
