"""The check of learners with continuous actions."""

import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env
from stable_baselines3 import PPO, TD3

from as_command import check_as_command
from continuous_learners import ppo, sac, td3
from stb_env.errors import IllegalActionError
from stb_training.checking.command import _try_for_check
from stb_training.checking.probes.plain_envs import CENTRE, HALF_WIDTH, ProbeRun
from stb_training.learners.kinds import SB3Class

slow = pytest.mark.slow


def check(learner, **settings):
    return check_as_command(learner, actions="continuous", **settings)


@pytest.mark.parametrize("learner", [ppo, *(pytest.param(each, marks=slow) for each in (td3, sac))])
def test_a_correct_learner_passes_in_a_part_of_its_budget(learner):
    result = check(learner)
    assert result.passed, result
    assert "action range" in str(result) and "long episodes" in " ".join(result.unchecked)


@slow
@pytest.mark.parametrize(
    ("learner", "bug", "probe", "cause"),
    [
        (ppo, "time limit as end", "time limit", None),
        (ppo, "clipped action stored", "policy", None),
        (td3, "action not rescaled", "action range", None),
        (td3, "action rescaled twice", "action range", None),
        (td3, "bounds ignored", "action range", None),
        (td3, "shared noise", "action noise", None),
        (td3, "noise not scaled", "action noise", None),
        (sac, "tanh applied twice", "action noise", "tanh correction"),
    ],
)
def test_a_planted_bug_is_named(learner, bug, probe, cause):
    steps = None if bug == "clipped action stored" else 20_000  # it needs the default budget
    result = check(learner, bug=bug, steps=steps)
    assert {each.name: each.cause for each in result.probes}[probe] == (cause or bug), result


@pytest.mark.parametrize(
    ("settings", "reason"),
    [({"warm_up": 10**6, "steps": 1000}, "random warm-up"), ({"noise": 0}, "does not explore")],
)
def test_a_warm_up_or_no_exploration_is_unclear_with_that_reason(settings, reason):
    result = check(td3, **settings)
    assert not result.passed and not result.failed and reason in str(result).splitlines()[-1]


def test_the_first_dimension_picks_the_move_and_the_best_action_is_inside_the_bounds():
    run = ProbeRun(["policy"], 1, 0, 0.75, True, lambda run: False)
    env = run.make_env()

    def mean_reward(*scaled):
        """In state 0, the first move gives 0.5 and the second -0.5."""
        rewards = []
        while len(rewards) < 200:
            if env.reset()[0][0]:
                rewards.append(env.step(CENTRE + HALF_WIDTH * scaled)[1])
        return np.mean(rewards)

    env.reset(seed=0)
    assert mean_reward(-0.5, 0) == 0.5 and mean_reward(0.5, 0.5) == -0.5
    assert mean_reward(-0.25, 0) == pytest.approx(0.25, abs=0.1)
    assert mean_reward(-1, 1) == mean_reward(-9, 9) == 0.25
    env.reset()
    with pytest.raises(IllegalActionError, match="nan"):
        env.step([np.nan, 0])


@pytest.mark.filterwarnings("ignore")  # the bounds are not -1..1 on purpose
@pytest.mark.parametrize("is_continuous", [False, True])
def test_a_probe_is_a_valid_environment(is_continuous):
    run = ProbeRun(["policy"], 1, 0, 0.75, is_continuous, lambda run: False)
    check_env(run.make_env(), skip_render_check=True)
    assert run.taken == len(run.history()) > 0


@pytest.mark.parametrize(
    ("algorithm", "settings", "n_envs"),
    [
        (TD3, {}, 4),
        (TD3, {"n_envs": 1}, 1),
        (TD3, {"train_freq": (1, "episode")}, 1),  # SB3 allows that with one environment only
        (PPO, {}, 1),
    ],
)
def test_an_off_policy_class_gets_several_environments(algorithm, settings, n_envs):
    assert _try_for_check(SB3Class(algorithm, settings, "continuous")).n_envs == n_envs
