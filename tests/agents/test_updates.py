"""Each learner's update, compared with its equation on a few numbers."""

import numpy as np
import pytest
import torch

import stb_agents
from stb_agents import MaskedDQN, MaskedPPO
from stb_agents.dqn.replay import Transitions
from stb_training.learners.config import read_config
from stb_training.learners.loop import learner_for

pytestmark = pytest.mark.filterwarnings("ignore:.*too few to learn")


def one_game():
    return stb_agents.make_vec_env("ShutTheBox-v0", 1, seed=0)


@pytest.mark.parametrize(
    ("policy", "advantages"),
    [("MlpPolicy", [1.5, 2, 3.5, 3]), ("AfterstatePolicy", [1, 1, 2, 1.5])],
)
def test_ppos_advantages_are_gae_and_the_trace_stops_at_any_end(policy, advantages):
    model = MaskedPPO(policy, one_game(), n_steps=4, batch_size=4, gamma=0.5, gae_lambda=0.5)
    model.policy.return_scale.disable()
    buffer = model.rollout_buffer
    buffer.rewards[:, 0], buffer.values[:, 0] = [1, 2, 3, 4], [1, 2, 3, 1]
    dones = np.array([[False], [True], [False], [True]])  # a truncation, then a termination
    terminated = np.array([[False], [False], [False], [True]])
    next_values = np.array([[2.0], [4.0], [5.5], [0.0]])
    # Where the critic values the afterstate, V(s) differs from the value of the action taken.
    own = np.array([[0.25], [0], [0.25], [0]]) * (policy == "AfterstatePolicy")
    model._estimate_advantages(buffer, buffer.values - own, next_values, dones, terminated)
    np.testing.assert_allclose(buffer.returns[:, 0], [2.5, 4, 6.5, 4])
    np.testing.assert_allclose(buffer.advantages[:, 0], advantages)


def test_ppos_entropy_bonus_falls_linearly():
    model = MaskedPPO(
        "MlpPolicy", one_game(), n_steps=4, batch_size=4, ent_coef=0.5, final_ent_coef=0.1
    )
    model._current_progress_remaining = 0.25
    assert model._ent_coef_now() == pytest.approx(0.2)


def dqn_with_constant_values(online, target, **settings):
    model = MaskedDQN("MlpPolicy", one_game(), buffer_size=100, seed=0, **settings)
    model.policy.return_scale.disable()
    with torch.no_grad():
        for network, values in ((model.q_net, online), (model.q_net_target, target)):
            last = network.q_net[-1]
            last.weight.zero_()
            last.bias.zero_()
            last.bias[: len(values)] = torch.tensor(values)
    return model


@pytest.mark.parametrize(("double_q", "next_value"), [(False, 8), (True, 4)])
def test_dqns_target_takes_its_value_from_the_target_network(double_q, next_value):
    model = dqn_with_constant_values([9.0, 1, 2], [20.0, 8, 4], double_q=double_q)
    observations = np.zeros((2, *model.observation_space.shape), np.float32)
    masks = np.isin(np.arange(model.action_space.n), [1, 2])[None]
    rewards, dones, discounts = np.array([1.0, 3.0]), np.array([False, True]), np.array([0.25])
    batch = Transitions(
        observations, np.array([1, 1]), rewards, dones, observations[:1], masks, discounts
    )
    np.testing.assert_allclose(model._targets(batch), [1 + 0.25 * next_value, 3])


def test_dqn_descends_the_squared_error_of_each_batch_alone(monkeypatch):
    optimizer = {"optimizer_class": torch.optim.SGD}
    model = dqn_with_constant_values(
        [0.0], [0.0], learning_rate=0.25, max_grad_norm=1e9, policy_kwargs=optimizer
    )
    model.learn(8)  # it only fills the buffer
    model._current_progress_remaining = 1.0
    for parameter in model.q_net.parameters():
        parameter.requires_grad_(parameter is model.q_net.q_net[-1].bias)
    batch = model.replay_buffer.draw(4, 1, 1.0, np.random.default_rng(0))
    monkeypatch.setattr(
        model.replay_buffer, "draw", lambda *_: batch._replace(actions=np.ones(4, np.int64))
    )
    monkeypatch.setattr(model, "_targets", lambda _: np.array([0.0, 0, 0, 32]))
    model.train(gradient_steps=2, batch_size=4)
    assert model.q_net.q_net[-1].bias[1].item() == pytest.approx(6)  # halfway to the mean, twice


def test_q_learning_with_a_power_of_one_keeps_the_mean_of_its_targets():
    learner = learner_for(read_config("qlearning", {"tiles": 3, "step_size_power": 1}))
    observations = learner._observations[:1]
    (row,) = learner.agent.rows_for(observations)
    for targets in ([1.0, 3.0], [14.0], [2.0, 4.0, 6.0]):
        count = len(targets)
        learner._update(np.full(count, row), np.ones(count, np.int64), np.array(targets))
    assert learner.agent.table[row, 1] == pytest.approx(5)
