"""`check`: it names planted bugs, passes correct learners, and never judges too little learning."""

import json
import os
from dataclasses import replace
from functools import partial

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.vector import AutoresetMode

import planted
import stb_env
from stb_env import StbError
from stb_training import check
from stb_training.checking.causes import CAUSES
from stb_training.checking.function import Ladder
from stb_training.checking.judges.hypotheses import experience_of, fixed_points
from stb_training.checking.probes.game_envs import GAME, Recorder, exact_q_values, views_of
from stb_training.checking.probes.values import EDGE, VALUE_PROBES
from stb_training.cli import run
from stb_training.learners.kinds import Function
from tabular_learners import categorical, group_baseline, monte_carlo, quantiles, sarsa


def verdicts(result, *wanted):
    return {probe.name: probe.verdict for probe in result.probes if probe.verdict in wanted}


@pytest.mark.parametrize("learner", [planted.ppo, planted.dqn, sarsa, "qlearning"])
def test_a_correct_learner_passes_every_probe_that_is_for_it(learner):
    result = check(learner, progress=False)
    assert result.passed and len(result.probes) == 22, result
    skipped = (
        {"risky next action"} if learner is planted.ppo else {"masks in the update", "clipping"}
    )
    assert set(verdicts(result, "skipped")) == skipped


@pytest.mark.slow
@pytest.mark.parametrize(
    ("learner", "settings"),
    [
        *((planted.ppo, {"bug": variant}) for variant in planted.PPO_VARIANTS),
        *((planted.dqn, {"bug": variant}) for variant in planted.DQN_VARIANTS),
        (categorical, {}),
        (quantiles, {}),
        ("ppo", {}),
        ("dqn", {}),
    ],
)
def test_legitimate_variants_and_the_shipped_learners_pass(learner, settings):
    result = check(learner, progress=False, **settings)
    assert result.passed, result


# Every hypothesis and every probe of a function has a row, so removing any one fails a test.
PLANTED = [
    (planted.ppo, "reward shifted", "reward", None),
    (planted.ppo, "critic does not learn", "reward", None),
    (planted.ppo, "end mask covers the value", "reward", None),
    (planted.ppo, "value broadcast", "reward", "value loss broadcast"),
    (sarsa, "discounts the reward", "reward", "reward discounted"),
    (partial(planted.dqn, n=1), "no bootstrap", "bootstrapping", None),
    (planted.ppo, "dones shifted", "bootstrapping", None),
    (sarsa, "fixed gamma", "discount", "wrong discount"),
    (planted.dqn, "n-step discount", "discount", None),
    (sarsa, "never ends", "episode end", "end ignored"),
    (planted.ppo, "time limit as end", "time limit", None),
    (planted.ppo, "previous observation after truncation", "time limit", None),
    (planted.ppo, "reset observation after truncation", "autoreset", None),
    (planted.dqn, "autoreset step kept", "autoreset", None),
    (planted.ppo, "trace across episodes", "episode boundary", None),
    (planted.dqn, "shortened n-step discount", "discounted time limit", None),
    (planted.ppo, "undiscounted after truncation", "discounted time limit", None),
    (planted.ppo, "no bootstrap after a rollout", "rollout boundary", None),
    (planted.ppo, "previous observation after a rollout", "rollout boundary", None),
    (planted.ppo, "last step dropped", "rollout boundary", None),
    (planted.dqn, "no mask in the target", "masks in the target", None),
    (planted.dqn, "mask of the wrong step", "masks in the target", None),
    (monte_carlo, "descends", "policy", "wrong sign"),
    (planted.ppo, "no mask in the update", "masks in the update", None),
    (planted.dqn, "action of the wrong step", "next action", None),
    (partial(planted.dqn, n=1), "wrong next action", "next action", None),
    (partial(planted.dqn, n=1), "no bootstrap", "delayed reward", "no credit"),
    (sarsa, "fixed gamma", "discounted choice", "wrong discount"),
    (group_baseline, "centred by step", "unequal lengths", "length bias"),
    (planted.dqn, "gradient through the target", "random next state", None),
    (planted.dqn, "priorities without weights", "skewed rewards", None),
    (planted.dqn, "exploration grows", "course of training", None),
    (quantiles, "maximum for each quantile", "risky next action", None),
]


@pytest.mark.parametrize(
    ("learner", "bug", "probe", "cause"),
    [pytest.param(*row, marks=[pytest.mark.slow] * bool(at % 8)) for at, row in enumerate(PLANTED)],
)
def test_a_planted_bug_fails_its_probe_and_is_named(learner, bug, probe, cause):
    result = Ladder(Function(learner, {"bug": bug}), 0, None).result(probe)
    assert (result.verdict, result.cause) == ("fail", cause or bug), result
    assert result.fix == CAUSES[cause or bug].fix


@pytest.mark.slow
def test_a_policy_that_does_not_learn_beside_a_critic_that_does_fails():
    result = check(planted.ppo, progress=False, bug="shuffled apart")
    (failure,) = (probe for probe in result.probes if probe.verdict == "fail")
    assert failure.message.startswith("the critic learns, but the policy does not")
    assert "Usual fix: Check that no [N] array" in str(result)


@pytest.mark.parametrize(("bug", "verdict"), [(None, "pass"), ("min for max", "fail")])
def test_an_update_far_past_the_declared_clip_range_fails(bug, verdict):
    assert (
        Ladder(Function(planted.ppo, {"bug": bug, "epochs": 30}), 0, 2048)
        .result("clipping")
        .verdict
        == verdict
    )


def test_outputs_that_depend_on_the_batch_fail():
    def learner(*arguments, gamma):
        policy = sarsa(*arguments, gamma)
        q_values = policy.q_values
        policy.q_values = lambda o, m: q_values(o, m) - q_values(o, m).mean()
        return policy

    assert (
        Ladder(Function(learner, {}), 0, 2048).result("batch independence").cause
        == "depends on the batch"
    )


@pytest.mark.slow
@pytest.mark.parametrize(
    ("wrap", "reads_the_critic"),
    [
        (stb_env.wrappers.DiscreteObservation, True),
        (lambda env: gym.wrappers.TransformObservation(env, lambda o: o - 0.5, None), False),
    ],
)
def test_a_table_over_wrapped_observations_passes(wrap, reads_the_critic):
    def learner(make_env, steps, seed, checkpoint, gamma):
        env = gym.wrappers.TransformObservation(wrap(make_env()), np.atleast_1d, None)
        policy = sarsa(lambda: env, steps, seed, checkpoint, gamma)
        if not reads_the_critic:
            return policy

        def of_states(states, masks):
            return policy(np.arange(10**5)[states, None], masks)

        of_states.q_values = lambda states, masks: policy.q_values(states[:, None], masks)
        return of_states

    result = check(learner, steps=3000, progress=False)
    assert result.passed, result
    assert ("does not choose as in training" in " ".join(str(result).split())) != reads_the_critic


def test_a_bug_that_no_hypothesis_knows_still_fails():
    result = check(monte_carlo, steps=2000, progress=False, bug="whole return")
    assert "bootstrapping" in verdicts(result, "fail")
    assert (
        result.probes[1].cause is None and "0.50 is estimated as 1.50" in result.probes[1].message
    )
    assert '"bootstrapping"' in result.probes[4].message


def gives_up(make_env, steps, seed, checkpoint, gamma):
    return sarsa(make_env, 30, seed, checkpoint, gamma)


@pytest.mark.parametrize(
    ("learner", "settings"),
    [
        (sarsa, {"step_size": 1e-6}),
        (sarsa, {"step_size": 0.0}),
        (sarsa, {"steps": 20}),
        (planted.ppo, {"rate": 1e-6}),
        (planted.dqn, {"rate": 1e-6}),
        (gives_up, {}),
    ],
)
def test_too_little_learning_is_unclear(learner, settings):
    result = check(learner, progress=False, **{"steps": 2048} | settings)
    assert not result.passed and not result.failed, result
    assert result.probes[0].verdict == "unclear" and "steps" in result.probes[0].message


def test_a_learner_without_values_is_judged_by_its_choices_and_told_what_was_not_checked():
    def learner(make_env, steps, seed, checkpoint):
        return group_baseline(make_env, steps, seed, checkpoint)

    result = check(learner, steps=4096, progress=False)
    assert result.passed and {"episode end", "unequal lengths"} <= set(verdicts(result, "pass"))
    *_, not_checked, last_line = str(result).split("\n\n")
    assert last_line.startswith("The check passed") and len(last_line) < 50
    for reason in ("given no gamma", "whole-episode returns", "no values or q_values"):
        assert reason in " ".join(not_checked.split()) and any(
            reason in each for each in result.unchecked
        )


@pytest.mark.slow
def test_the_time_limit_bug_is_found_in_a_critic_that_cannot_be_read():
    def learner(*arguments, gamma):
        policy = planted.ppo(*arguments, gamma, "time limit as end")
        return lambda observations, masks: policy(observations, masks)

    assert verdicts(check(learner, progress=False), "fail") == {"time limit": "fail"}


def test_an_error_in_the_learner_fails_the_probe_that_brings_it_out():
    class NeverCut(gym.Wrapper):
        def step(self, action):
            outcome = self.env.step(action)
            if outcome[3]:
                raise KeyError("final_observation")
            return outcome

    def learner(make_env, *arguments, gamma):
        return sarsa(lambda: NeverCut(make_env()), *arguments, gamma)

    (failure,) = (
        p for p in check(learner, steps=1500, progress=False).probes if p.verdict == "fail"
    )
    assert failure.name == "time limit"
    assert "KeyError: 'final_observation' (test_check.py, line" in failure.message


@pytest.mark.slow
def test_an_sb3_model_is_checked_as_it_is_and_both_its_bugs_are_named():
    from sb3_contrib import MaskablePPO
    from stable_baselines3.common.vec_env import VecEnvWrapper

    class HidesTimeLimits(VecEnvWrapper):
        def reset(self):
            return self.venv.reset()

        def step_wait(self):
            *outcome, infos = self.venv.step_wait()
            return *outcome, [info | {"TimeLimit.truncated": False} for info in infos]

    def learner(make_env, steps, seed, checkpoint, gamma):
        envs = HidesTimeLimits(make_env(num_envs=16, api="sb3"))
        # Ignoring gamma, as by forgetting to pass it on, leaves SB3's 0.99.
        model = MaskablePPO("MlpPolicy", envs, 5e-3, 8, 128, n_epochs=3, seed=seed)
        return model.learn(steps)

    result = check(learner, steps=2048, progress=False)
    causes = {probe.name: probe.cause for probe in result.probes if probe.verdict == "fail"}
    assert (
        causes.items() >= {"discount": "wrong discount", "time limit": "time limit as end"}.items()
    )


@pytest.mark.slow
def test_the_command_prints_verdicts_and_exits_with_1_only_on_a_failure(stb):
    failed = stb("check tabular_learners:monte_carlo --steps 2000 --json --set", "bug=no tail")
    said = json.loads(failed.out)
    assert failed.status == 1 and said["passed"] is False
    (failure,) = (probe for probe in said["probes"] if probe["verdict"] == "fail")
    assert "a time limit is treated as the end" in failure["message"]
    unclear = stb("check tabular_learners:sarsa --steps 10")
    assert unclear.status == 3 and "The check is unclear" in unclear.out
    assert stb("check tabular_learners:sarsa --steps 10 --no-strict").status == 0
    stb("check ppo.py").assert_refused('-- python ppo.py --env-id "{env}"')
    stb("check tabular_learners:legal").assert_refused("is called as")
    stb("check tabular_learners:sarsas").assert_refused("sarsa")
    stb("check pppo").assert_refused("ppo")
    stb("check qlearning --set gamma=0.9").assert_refused("its own gamma")
    stb("check qlearning --set seed").assert_refused("KEY=VALUE")


def chatters_and_crashes(*arguments):
    os.write(1, b"chatter")
    raise ValueError("\x1b[2J")


def test_a_learners_output_and_escape_codes_stay_out_of_the_result(capfd):
    assert run(["check", f"{__name__}:chatters_and_crashes", "--json"]) == 1
    out, err = capfd.readouterr()
    assert "ValueError: \\x1b[2J" in json.loads(out)["probes"][0]["message"] and "chatter" in err


@pytest.mark.parametrize(
    ("learner", "settings", "cause"),
    [
        (lambda env: None, {}, "is called as"),
        (sarsa, {"step_sise": 1}, "step_sise"),
        (lambda *_: None, {}, "returned None"),
        (sarsa, {"steps": 0}, "steps"),
        (7, {}, "an algorithm is"),
    ],
)
def test_a_broken_contract_is_refused(learner, settings, cause):
    with pytest.raises(StbError, match=cause):
        check(learner, progress=False, **settings)


def plain(value):
    """Gymnasium gathers numpy's bools as objects, with None where a row has none."""
    if isinstance(value, dict):
        return {key: plain(each) for key, each in value.items()}
    return [plain(each) for each in value] if np.iterable(value) else value or 0


@pytest.mark.parametrize("mode", list(AutoresetMode))
@pytest.mark.parametrize("name", ["episode boundary", "next action"])
def test_the_vector_probe_equals_gymnasiums_vector_of_single_ones(name, mode):
    recorder, generator = Recorder(VALUE_PROBES[name]), np.random.default_rng(0)
    ours = recorder.build(3, autoreset_mode=mode)
    theirs = gym.vector.SyncVectorEnv([lambda: recorder.build(None)] * 3, autoreset_mode=mode)
    assert plain(ours.reset(seed=4)) == plain(theirs.reset(seed=4))
    for actions in generator.integers(5, size=(40, 3)):
        outcome = ours.step(actions)
        assert plain(outcome) == plain(theirs.step(actions))
        np.testing.assert_array_equal(ours.action_masks(), outcome[4]["action_mask"])
        if mode is AutoresetMode.DISABLED and (ended := outcome[2] | outcome[3]).any():
            one, other = (envs.reset(options={"reset_mask": ended}) for envs in (ours, theirs))
            assert plain(one) == plain(other)


@pytest.mark.parametrize("mode", ["NextStep", "SameStep"])
def test_the_edge_state_is_the_last_step_of_every_period_and_no_other(mode):
    probe = replace(VALUE_PROBES["rollout boundary"], period=16)
    envs, edge = (
        Recorder(probe).build(1, autoreset_mode=mode),
        views_of(probe.states).observations[EDGE],
    )
    shown = [envs.reset()[0], *(envs.step([1])[0] for _ in range(63))]
    assert np.flatnonzero((np.vstack(shown) == edge).all(axis=1)).tolist() == [15, 31, 47, 63]


@pytest.mark.parametrize(
    "probe",
    [p for p in VALUE_PROBES.values() if not p.states[0].moves[0].otherwise],
    ids=lambda probe: probe.name,
)
def test_without_a_bug_the_fixed_point_is_exact_and_a_function_of_the_afterstate(probe):
    observations, masks = views_of(probe.states)[:2]
    exact = exact_q_values(probe, probe.gamma)[:-1]
    one_step = fixed_points(experience_of(probe), masks, np.zeros(masks.shape))[0, :-1]
    np.testing.assert_allclose(one_step[masks[:-1]], exact[masks[:-1]], atol=1e-9)
    after = stb_env.afterstates(observations[:-1], masks[:-1], GAME)
    assert len(after.features) == masks[:-1].sum()
