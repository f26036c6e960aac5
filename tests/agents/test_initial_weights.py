"""A run that starts from an agent keeps what was learnt, and still learns a changed game."""

import copy

import numpy as np
import pytest

import stb_agents
from stb_env import evaluate
from stb_training.learners.config import read_config
from stb_training.learners.loop import learner_for

LEARNERS = ["ppo", "dqn", "qlearning"]
SMALL = {"tiles": 6, "sides": 4}


def started(algorithm, init, **settings):
    learner = learner_for(read_config(algorithm, {"init": init, **settings}))
    learner.start_from(stb_agents.load(init))
    return learner


@pytest.mark.parametrize("name", LEARNERS)
def test_the_same_game_is_not_forgotten_however_often_it_is_continued(name, tmp_path):
    origin, init = stb_agents.load(name), name
    for _ in range(2):
        learner = started(name, init, steps=4096, n_envs=64)
        learner.learn(4096)
        init = tmp_path / "agent.npz"
        learner.agent.save(init)
    assert stb_agents.load(init).steps == origin.config["steps"] + 8192
    assert evaluate(learner.agent).regret < 2 * evaluate(origin).regret


@pytest.mark.slow
@pytest.mark.parametrize("name", LEARNERS)
def test_a_changed_game_is_learnt(name, tmp_path):
    first = learner_for(read_config(name, {"steps": 10_000, **SMALL}))
    first.learn(10_000)
    first.agent.save(tmp_path / "agent.npz")
    learner = started(name, tmp_path, steps=30_000, points=[30, 20, 10, 3, 2, 1])
    before = evaluate(learner.agent).regret
    learner.learn(30_000)
    assert evaluate(learner.agent).regret < before / 3


def test_schedules_start_where_a_long_run_would_be_unless_the_task_changed():
    def rate(**settings):
        config = read_config("ppo", {"init": "ppo", "steps": 8_000_000, **settings})
        return config.hyperparameters.learning_rate

    assert rate() == rate(env="ShutTheBox12-v0", tiles=9) == 5e-3 / 4
    assert rate(gamma=0.9) == rate(scoring="count") == rate(learning_rate=5e-3) == 5e-3


@pytest.mark.parametrize(
    ("algorithm", "init", "change", "value_head"),
    [
        ("ppo", "ppo-match", {"out_of_box": 0.1}, None),
        ("dqn", "dqn-shut", {"objective": "score"}, "linear"),
        ("dqn", "dqn", {"objective": "shut"}, "logistic"),
    ],
)
def test_the_rules_that_the_manual_lists_can_be_changed(algorithm, init, change, value_head):
    learner = started(algorithm, init, steps=320, **change)
    assert np.isfinite(learner.learn(320)["loss"])
    assert learner.agent.config.get("value_head") == value_head
    assert learner.agent.steps == learner.steps


@pytest.mark.parametrize("name", LEARNERS)
def test_a_continued_run_resumes_exactly(name):
    learner = started(name, name, steps=640)
    resumed = learner_for(read_config(name, {"init": name, "steps": 640}))
    learner.learn(320)
    resumed.restore(copy.deepcopy(learner.snapshot()))
    for each in (learner, resumed):
        each.learn(640)
    np.testing.assert_equal(resumed.agent._weights(), learner.agent._weights())
    assert resumed.agent.steps == learner.agent.steps
