"""`check`: it names planted bugs, passes correct learners, and never judges too little learning."""

import json
import os

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.vector import AutoresetMode
from stb_training._check.envs import Stage
from stb_training._check.probes import EDGE, GAME, LADDER, views_of

import planted
import stb_env
from stb_env import StbError
from stb_training import check
from stb_training._check.hypotheses import experience_of, fixed_points
from stb_training._cli import run
from tabular_learners import monte_carlo, sarsa

PROBES = {probe.name: probe for probe in LADDER}


def verdicts(result, *wanted):
    return {probe.name: probe.verdict for probe in result.probes if probe.verdict in wanted}


@pytest.mark.parametrize("learner", [planted.ppo, planted.dqn, sarsa, "qlearning"])
def test_a_correct_learner_passes_every_probe_that_is_for_it(learner):
    result = check(learner, progress=False)
    assert result.passed, result
    assert set(verdicts(result, "skipped")) == (
        set() if learner is planted.ppo else {"masks in the update"}
    )


@pytest.mark.parametrize(
    ("learner", "bug", "probe"),
    [
        (planted.ppo, "time limit as end", "time limit"),
        (planted.ppo, "dones shifted", "bootstrapping"),
        (planted.ppo, "critic does not learn", "reward"),
        (planted.ppo, "no mask in the update", "masks in the update"),
        (planted.dqn, "no mask in the target", "masks in the target"),
    ],
)
def test_a_planted_bug_fails_its_probe_and_is_named(learner, bug, probe):
    result = check(learner, progress=False, bug=bug)
    failures = [(each.name, each.cause) for each in result.probes if each.verdict == "fail"]
    assert failures == [(probe, bug)] and result.failed and not result.passed


def test_a_bug_that_no_hypothesis_knows_still_fails():
    result = check(monte_carlo, steps=2000, progress=False, bug="whole return")
    assert verdicts(result, "fail") == {"bootstrapping": "fail"}
    assert result.probes[1].cause is None and "0.50 is held as 1.50" in result.probes[1].message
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


def test_a_learner_without_values_or_gamma_gets_the_probes_that_need_neither():
    def learner(make_env, steps, seed, checkpoint):
        return monte_carlo(make_env, steps, seed, checkpoint, show_values=False)

    result = check(learner, progress=False)
    assert result.passed and set(verdicts(result, "pass")) == {"policy", "delayed reward"}
    ignores_gamma = check(lambda *arguments, gamma: learner(*arguments), progress=False)
    assert verdicts(ignores_gamma, "fail") == {"discounted choice": "fail"}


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
    assert causes == {"discount": "other discount", "time limit": "time limit as end"}, result


def test_the_command_prints_verdicts_and_exits_with_1_only_on_a_failure(stb):
    failed = stb("check tabular_learners:monte_carlo --steps 2000 --json --set", "bug=no tail")
    said = json.loads(failed.out)
    assert failed.status == 1 and said["passed"] is False
    (failure,) = (probe for probe in said["probes"] if probe["verdict"] == "fail")
    assert "a time limit is treated as the end" in failure["message"]
    unclear = stb("check tabular_learners:sarsa --steps 10")
    assert unclear.status == 0 and "The check is unclear" in unclear.out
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
    stage, generator = Stage(PROBES[name]), np.random.default_rng(0)
    ours = stage.build(3, autoreset_mode=mode)
    theirs = gym.vector.SyncVectorEnv([lambda: stage.build(None)] * 3, autoreset_mode=mode)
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
    probe = PROBES["rollout boundary"].timed(16)
    envs, edge = (
        Stage(probe).build(1, autoreset_mode=mode),
        views_of(probe.states).observations[EDGE],
    )
    shown = [envs.reset()[0], *(envs.step([1])[0] for _ in range(63))]
    assert np.flatnonzero((np.vstack(shown) == edge).all(axis=1)).tolist() == [15, 31, 47, 63]


@pytest.mark.parametrize("probe", LADDER, ids=lambda probe: probe.name)
def test_without_a_bug_the_fixed_point_is_exact_and_a_function_of_the_afterstate(probe):
    observations, masks = views_of(probe.states)[:2]
    exact = probe.values(probe.gamma)[:-1]
    one_step = fixed_points(experience_of(probe), masks, np.zeros(masks.shape))[0, :-1]
    np.testing.assert_allclose(one_step[masks[:-1]], exact[masks[:-1]], atol=1e-9)
    after = stb_env.afterstates(observations[:-1], masks[:-1], GAME)
    assert len(after.features) == masks[:-1].sum()
