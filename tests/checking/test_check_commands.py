"""`check` on commands and SB3 classes, and on learners that crash or hang."""

import os
import signal
import sys
import time
from pathlib import Path

import numpy as np
import pytest

import planted
from as_command import check_as_command
from stb_training.checking.judges.choices import Preference, judge_time_limit
from stb_training.checking.probes.choices import BUG_PROBES, CHOICE_PROBES, GAMMA
from stb_training.checking.probes.game_envs import exact_q_values, views_of
from stb_training.checking.result import Finding
from tabular_learners import (
    actor_critic,
    grpo,
    leaking_lambda_return,
    monte_carlo,
    quantiles,
    sarsa,
)


def outcomes(result, verdict):
    return {probe.name: probe.cause for probe in result.probes if probe.verdict == verdict}


@pytest.mark.parametrize("name", BUG_PROBES)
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
        (leaking_lambda_return, None, "trace after termination", "trace across episodes"),
        (quantiles, "maximum for each quantile", "risky next action", None),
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
    steps = None if learner is quantiles else 25_000  # it needs the default budget
    result = check_as_command(learner, steps=steps, bug=bug)
    assert outcomes(result, "fail").get(probe) == (cause or bug), result


@pytest.mark.slow
def test_whole_episode_returns_are_a_property():
    result = check_as_command(monte_carlo, bug="no tail")
    assert result.passed and "whole-episode returns" in result.unchecked[0], result


@pytest.mark.slow
def test_a_critic_with_lambda_near_1_is_not_excused_and_both_causes_are_named():
    result = check_as_command(actor_critic, bug="time limit as end", trace=0.99)
    (failure,) = (probe for probe in result.probes if probe.verdict == "fail")
    assert failure.cause == "time limit as end"
    assert failure.other_causes == ("previous observation after truncation",)
    assert str(result).endswith("Likely cause: a time limit is treated as the end.")


@pytest.mark.parametrize(
    ("share", "knows_gamma", "verdict"),
    [(0.9, False, "skipped"), (0.5, True, "unclear"), (0.1, True, "fail"), (0.1, False, "unclear")],
)
def test_a_lost_time_limit_is_excused_only_on_evidence(share, knows_gamma, verdict):
    def preference_in(probe):
        return Preference(np.array([share if probe.name == "whole returns" else 0.5]))

    assert judge_time_limit(Finding("fail", ""), preference_in, knows_gamma).verdict == verdict


@pytest.mark.slow
@pytest.mark.slow
def test_grpo_is_told_why_it_loses_skewed_rewards():
    result = check_as_command(grpo, steps=20_000)
    assert list(outcomes(result, "fail")) == ["skewed rewards"], result
    assert "even in a correct GRPO" in " ".join(str(result).split())


def test_a_random_baseline_after_training_is_left_out():
    def learner(make_env, steps, *arguments):
        actor_critic(make_env, steps, *arguments)
        env, generator = make_env(), np.random.default_rng(0)
        for action in generator.integers(2, size=steps // 4):
            if any(env.step(action)[2:4]):
                env.reset()

    result = check_as_command(learner)
    assert result.passed and "at random after training" in result.notes[0], result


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
