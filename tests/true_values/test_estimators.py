"""`estimator_error` and `stb check --estimator`, against results that are known in theory."""

import json
from functools import cache, partial

import numpy as np
import pytest

from stb_env import StbError, estimators, ground_truth
from stb_env.errors import PolicyError
from stb_training.checking.estimator import YOURS, EstimatorCheck

EPISODES = 100_000


@cache
def truth(gamma=1.0):
    return ground_truth("random", tiles=6, dense_reward=True, gamma=gamma)


def centred_by_step(batch):
    means = batch.rewards.sum(1, keepdims=True) / np.maximum(batch.mask.sum(1, keepdims=True), 1)
    return ((batch.rewards - means) * batch.mask)[..., ::-1].cumsum(2)[..., ::-1]


@pytest.mark.parametrize("gamma", [1.0, 0.7])
@pytest.mark.parametrize("name", ["reward_to_go", "value_baseline", "gae"])
def test_the_classic_estimators_are_unbiased_at_any_discount(name, gamma):
    error = truth(gamma).estimator_error(getattr(estimators, name), episodes=EPISODES)
    assert error.verdict == "unbiased" and error.scale == pytest.approx(1, abs=0.15)


@pytest.mark.parametrize("size", [2, 8])
def test_rloo_is_unbiased_and_the_group_mean_is_scaled(size):
    rloo, mean = (
        truth().estimator_error(f, size) for f in (estimators.rloo, estimators.group_mean)
    )
    assert (rloo.verdict, mean.verdict) == ("unbiased", "scaled")
    assert mean.scale == pytest.approx((size - 1) / size, abs=0.03)
    assert mean.variance == pytest.approx(rloo.variance)


def test_gae_with_a_poor_critic_is_biased_below_lambda_one():
    poor = np.random.default_rng(0).normal(0, 5, len(truth().values))
    verdicts = [
        truth().estimator_error(partial(estimators.gae, gae_lambda=trace), critic=poor).verdict
        for trace in (0.5, 1.0)
    ]
    assert verdicts == ["biased", "unbiased"]


def test_grpo_has_a_small_bias_and_centring_each_step_loses_the_gradient():
    grpo, by_length, centred = map(
        truth().estimator_error,
        (estimators.grpo, estimators.grpo_length_normalised, centred_by_step),
    )
    assert grpo.verdict == by_length.verdict == "biased"
    assert 0.98 < by_length.cosine < grpo.cosine < 1 and abs(centred.scale) < 0.03


@pytest.mark.parametrize("sign", [1, -1])
def test_noise_is_no_verdict(sign):
    def drowned(batch):
        return (sign * estimators.rloo(batch) + 3000) * batch.mask

    assert truth().estimator_error(drowned, episodes=20_000).verdict == "unclear"


def test_no_gradient_and_a_reversed_one_are_biased():
    for estimator in lambda b: 0.0 * b.mask, lambda b: -estimators.rloo(b):
        assert truth().estimator_error(estimator, episodes=20_000).verdict == "biased"


def test_an_estimator_may_return_torch_and_overwrite_the_batch():
    import torch

    def destructive(batch):
        advantages = torch.tensor(estimators.rloo(batch), requires_grad=True)
        for array in (batch.rewards, batch.mask, batch.values, batch.log_probs):
            array[:] = 0
        return advantages

    measure = partial(truth().estimator_error, episodes=20_000)
    assert measure(destructive) == measure(estimators.rloo)


def test_bad_outputs_and_policies_without_a_gradient_are_refused():
    for estimator, cause in [
        (lambda b: b.rewards[0], "shape"),
        (lambda b: b.rewards * np.nan, "NaN"),
    ]:
        with pytest.raises(StbError, match=cause):
            truth().estimator_error(estimator)
    with pytest.raises(PolicyError, match="no gradient"):
        ground_truth("optimal", tiles=6).estimator_error(estimators.rloo)


@pytest.mark.slow
def test_the_command_fails_an_estimator_only_if_it_is_not_uphill(stb):
    finished = stb("check --estimator test_estimators:centred_by_step --json")
    said = json.loads(finished.out)
    assert finished.status == 1 and "not uphill with" in said["finding"]
    assert said["cases"]["equal episode lengths"]["yours"]["verdict"] == "scaled"
    assert said["cases"]["dense rewards"]["RLOO"]["verdict"] == "unbiased"
    stb("check --estimator rloo").assert_refused("module:function")
    stb(
        "check --estimator test_estimators:test_the_classic_estimators_are_unbiased_at_any_discount"
    ).assert_refused("fn(batch)")


def exits(batch):
    raise SystemExit(0)


def test_an_estimator_that_exits_fails(stb):
    finished = stb("check --estimator test_estimators:exits")
    assert finished.status == 1 and "exited with status 0" in finished.out


def test_noise_makes_the_check_unclear_and_not_a_failure():
    noisy = truth().estimator_error(lambda batch: estimators.rloo(batch) + 3000, episodes=8192)
    result = EstimatorCheck({"a case": {YOURS: noisy}})
    assert not result.passed and not result.failed and "too noisy" in result.finding()


@pytest.mark.slow
def test_bias_alone_is_no_failure(stb):
    finished = stb("check --estimator stb_env.estimators:grpo")
    assert finished.status == 0 and "biased with" in finished.out.splitlines()[-1]
