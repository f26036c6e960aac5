"""`check` on real processes: scripts and SB3 classes, and how their runs end."""

import sys
from pathlib import Path

import pytest

from stb_env import StbError
from stb_training import check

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


def names(result, verdict):
    return {probe.name for probe in result.probes if probe.verdict == verdict}


def check_random_play(steps, last_line, make="gym.make(sys.argv[1])", **keywords):
    code = (
        f"import sys, time, gymnasium as gym\nenv = {make}\nenv.reset(seed=0)\n"
        f"for step in range({steps}):\n"
        "    outcome = env.step(env.action_space.sample())\n"
        "    if outcome[2] is True or outcome[3] is True: env.reset()\n"
        f"{last_line}"
    )
    command = [sys.executable, "-c", code, "{env}", "{steps}"]
    return check(command, steps=300, progress=False, **keywords)


@pytest.mark.parametrize("make", ["gym.make(sys.argv[1])", "gym.make_vec(sys.argv[1], 1)"])
def test_a_run_that_used_its_budget_is_judged_whatever_its_status(make):
    result = check_random_play("int(sys.argv[2])", "assert False", make)
    assert not result.failed and "exited with status 1" in result.notes[0], result


def test_a_crash_later_in_training_is_a_failure():
    last_line = "if outcome[0].any(): 1 / 0\nwhile True: env.reset(); env.step(0)"
    result = check_random_play(200, last_line, replace="CartPole-v1")
    assert result.failed and "status 1 after 200 steps" in result.probes[0].message
    assert "ZeroDivisionError" in repr(result)


@pytest.mark.slow
def test_a_hang_is_a_failure():
    result = check_random_play(200, "time.sleep(99)", timeout=8)
    assert result.failed and "hangs" in result.probes[0].message


@pytest.mark.parametrize("steps", [1, 200])
def test_a_script_that_fixes_the_number_of_inputs_is_told_so(steps):
    last_line = "outcome[0] @ [1, 2, 3, 4]\nwhile True: env.reset(); env.step(0)"
    with pytest.raises(StbError, match=r"fixes the number of inputs.*\(4,\)"):
        check_random_play(steps, last_line, "gym.make('CartPole-v1')", replace="CartPole-v1")


@pytest.mark.slow
@pytest.mark.parametrize(("mode", "iterations"), [("sync", 10**9), ("async", 10_000)])
def test_a_script_may_ignore_steps_and_gamma_and_evaluate_on_the_side(mode, iterations, tmp_path):
    (script := tmp_path / "a script; echo.py").write_text(SCRIPT)
    result = check([sys.executable, script, "{env}", mode, iterations], progress=False)
    assert result.passed, result
    assert names(result, "skipped") == {"discounted choice", "long delay", "high discount"}


def test_a_script_that_cannot_start_shows_its_output(stb):
    finished = stb(
        "check --", sys.executable, "-c", "print('\\x1b[2J'); 1 / 0", "{env}", "--tiles", 1, 2
    )
    assert finished.status == 2 and "could not be run" in finished.err
    assert "\n    ZeroDivisionError" in finished.err and "\x1b" not in finished.err
    assert stb("check --", sys.executable, "-c", "", "{env}").status == 2
    stb("check --", sys.executable, "ppo.py").assert_refused("{env}")
    stb("check -- no-such-program {env}").assert_refused("cannot run")
    stb("check --set a=1 -- python {env}").assert_refused("takes no settings")


@pytest.mark.slow
def test_an_sb3_class_is_checked_by_name():
    settings = {"n_envs": 8, "n_steps": 64, "batch_size": 256, "n_epochs": 4, "learning_rate": 2e-3}
    result = check("stable_baselines3:PPO", progress=False, **settings)
    assert result.passed and not names(result, "skipped"), result
    for name, wrong, cause in [
        ("SAC", {"actions": "discrete"}, "action spaces"),
        ("PPO", {"n_step": 3}, "n_step"),
    ]:
        with pytest.raises(StbError, match=cause):
            check(f"stable_baselines3:{name}", **wrong)


@pytest.mark.slow
def test_the_example_script_passes_and_a_missing_separator_is_explained(stb):
    script = Path(__file__).parents[2] / "examples" / "q_learning_script.py"
    assert (
        stb("check --", sys.executable, script, "{env}", "{steps}", "{gamma}", "{seed}").status == 0
    )
    stb("check python ppo.py --env-id {env}").assert_refused("put -- before")
