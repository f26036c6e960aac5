"""`check` on commands and SB3 classes, and on learners that crash or hang."""

import os
import signal
import sys
import time
from pathlib import Path

import psutil
import pytest

import planted
from as_command import check_as_command
from stb_env import StbError
from stb_training import check
from stb_training.checking.probes.box_views import exact_q_values, views_of
from stb_training.checking.probes.choices import CHOICE_PROBES, DISCRETE_NAMES, GAMMA
from tabular_learners import monte_carlo, sarsa

SCRIPT = """
import sys
import gymnasium as gym
import numpy as np

if __name__ == "__main__":
    envs = gym.make_vec(sys.argv[1], 4, sys.argv[2], vector_kwargs={"autoreset_mode": "SameStep"})
    judge = gym.make(sys.argv[1])
    q, generator = np.zeros((envs.single_observation_space.shape[0], 2)), np.random.default_rng(0)
    states = envs.reset(seed=0)[0].argmax(1)
    for step in range(int(sys.argv[3])):
        explores = generator.random(4) < 0.3
        actions = np.where(explores, generator.integers(2, size=4), q[states].argmax(1))
        seen, rewards, terminated, truncated, info = envs.step(actions)
        for i, (state, action) in enumerate(zip(states, actions)):
            final = info["final_obs"][i] if terminated[i] or truncated[i] else seen[i]
            target = rewards[i] + 0.95 * q[final.argmax()].max() * (not terminated[i])
            q[state, action] += 0.05 * (target - q[state, action])
        states = seen.argmax(1)
        if step % 50 == 0:  # an evaluation, in an environment of its own
            judge.step(q[judge.reset()[0].argmax()].argmax())
"""


def outcomes(result, verdict):
    return {probe.name: probe.cause for probe in result.probes if probe.verdict == verdict}


@pytest.mark.parametrize("name", DISCRETE_NAMES)
def test_each_probes_better_move_is_better(name):
    probe = CHOICE_PROBES[name]
    for gamma in [probe.gamma] if probe.needs_gamma else [GAMMA, 0.9, 0.99]:
        q_values, masks = exact_q_values(probe, gamma), views_of(probe.states).masks
        for state, better in probe.choices:
            own = q_values[state, masks[state]]
            assert own[better] - own[1 - better] > 0.35


def test_a_correct_script_passes_every_probe():
    result = check_as_command(planted.ppo)
    assert result.passed and len(outcomes(result, "pass")) == 18, result
    assert "the critic's values" in result.unchecked[0]


@pytest.mark.parametrize(
    ("mode", "iterations"), [("sync", 10**9), pytest.param("async", 10_000, marks=pytest.mark.slow)]
)
def test_a_script_may_ignore_steps_and_gamma_and_evaluate_on_the_side(mode, iterations, tmp_path):
    (script := tmp_path / "a script; echo.py").write_text(SCRIPT)
    result = check([sys.executable, script, "{env}", mode, iterations], progress=False)
    assert result.passed, result
    assert set(outcomes(result, "skipped")) == {"discounted choice", "long delay", "high discount"}


# Every behavioural probe has a row, so removing any one fails a test.
@pytest.mark.slow
@pytest.mark.parametrize(
    ("learner", "bug", "probe", "cause"),
    [
        (sarsa, "minimises", "policy", "wrong sign"),
        (planted.ppo, "shuffled apart", "policy", "policy does not learn"),
        (monte_carlo, "forward returns", "delayed reward", "no credit"),
        (sarsa, "fixed gamma", "discounted choice", "wrong discount"),
        (sarsa, "gamma squared", "long delay", "discounted twice"),
        (sarsa, "absolute error", "skewed rewards", "not the mean"),
        (planted.dqn, "gradient through the target", "random next state", None),
        (sarsa, "worst next action", "next action", "wrong next action"),
        (sarsa, "never ends", "episode end", "end ignored"),
        (
            sarsa,
            "keeps traces",
            "trace after termination",
            "trace across episodes",
        ),
        (planted.ppo, "time limit as end", "time limit", None),
        (planted.ppo, "reset observation after truncation", "final observation", None),
        (planted.dqn, "autoreset step kept", "autoreset", None),
        (planted.ppo, "trace across episodes", "episode boundary", None),
        (sarsa, "low gamma", "high discount", "wrong discount"),
        (
            sarsa,
            "epsilon by episodes",
            "long episodes",
            "fails in long episodes",
        ),
        (planted.dqn, "exploration grows", "course of training", None),
    ],
)
def test_a_planted_bug_in_a_script_is_named(learner, bug, probe, cause):
    result = check_as_command(learner, steps=25_000, bug=bug)
    assert outcomes(result, "fail").get(probe) == (cause or bug), result


@pytest.mark.slow
def test_whole_episode_returns_are_a_property():
    result = check_as_command(monte_carlo, bug="no tail")
    assert result.passed and "whole-episode returns" in result.unchecked[0], result


def test_a_crash_shows_the_commands_output(stb):
    finished = stb(
        "check --", sys.executable, "-c", "print('\\x1b[2J'); 1 / 0", "{env}", "--tiles", 1, 2
    )
    assert finished.status == 2 and "could not be run" in finished.err
    assert "ZeroDivisionError" in finished.err and "\x1b" not in finished.err
    assert stb("check --", sys.executable, "-c", "", "{env}").status == 2
    stb("check --", sys.executable, "ppo.py").assert_refused("{env}")
    stb("check -- no-such-program {env}").assert_refused("cannot run")
    stb("check --set a=1 -- python {env}").assert_refused("takes no settings")


def test_a_hang_fails_at_the_timeout_and_nothing_is_left_running():
    child = "subprocess.Popen(['sleep', '99'], start_new_session=True)"
    code = f"import subprocess, sys, time; print({child}.pid); time.sleep(99)"
    result = check([sys.executable, "-c", code, "{env}"], timeout=2, progress=False)
    assert result.failed and "hangs" in result.probes[0].message
    survivors = [p for p in psutil.process_iter(["status"]) if p.pid == int(result.output)]
    assert not any(
        p.info["status"] != psutil.STATUS_ZOMBIE for p in psutil.wait_procs(survivors, 2)[1]
    )


def dies(make_env, steps, seed, checkpoint, gamma, how):
    if how == "exits":
        sys.exit(0)
    if how == "segfaults":
        os.kill(os.getpid(), signal.SIGSEGV)
    time.sleep(99)


@pytest.mark.parametrize(
    ("how", "said"),
    [
        ("exits", "SystemExit"),
        ("segfaults", "signal 11"),
        pytest.param("hangs", "timeout of 15 s", marks=pytest.mark.slow),
    ],
)
def test_a_function_that_dies_fails_its_probe(how, said, stb):
    finished = stb(
        f"check {Path(__file__).stem}:dies --set how={how} --timeout {15 if how == 'hangs' else 90}"
    )
    assert finished.status == 1 and said in " ".join(finished.out.split())


@pytest.mark.slow
def test_an_sb3_class_is_checked_by_name():
    settings = {"n_envs": 8, "n_steps": 64, "batch_size": 256, "n_epochs": 4, "learning_rate": 2e-3}
    result = check("stable_baselines3:PPO", progress=False, **settings)
    assert result.passed and not outcomes(result, "skipped"), result
    for name, wrong, cause in [
        ("SAC", {"actions": "discrete"}, "action spaces"),
        ("PPO", {"n_step": 3}, "n_step"),
    ]:
        with pytest.raises(StbError, match=cause):
            check(f"stable_baselines3:{name}", **wrong)


def test_the_example_script_passes_and_a_missing_separator_is_explained(stb):
    script = Path(__file__).parents[2] / "examples" / "q_learning_script.py"
    assert (
        stb("check --", sys.executable, script, "{env}", "{steps}", "{gamma}", "{seed}").status == 0
    )
    stb("check python ppo.py --env-id {env}").assert_refused("put -- before")
