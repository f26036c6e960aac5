"""What trying an SB3 class finds out."""

import pytest
from sb3_contrib import ARS, MaskablePPO
from stable_baselines3 import DQN, PPO, SAC, TD3
from stable_baselines3.common.env_util import make_vec_env

from stb_env import StbError
from stb_training.learners.kinds import SB3Class
from stb_training.learners.sb3_classes import try_class


class PassesOn(PPO):
    def __init__(self, **keywords):
        super().__init__(**keywords)


class OwnGamma(PPO):
    def __init__(self, **keywords):
        super().__init__(gamma=0.9, **keywords)


class DropsGamma(PPO):
    def __init__(self, policy, env, **keywords):
        super().__init__(policy, env)


class NoGamma(ARS):
    def __init__(self, **keywords):
        super().__init__(**keywords)


@pytest.mark.parametrize(
    ("learner", "actions", "takes_gamma", "takes_masks"),
    [
        (SB3Class(PassesOn, {}), "discrete", True, False),
        (SB3Class(PPO, {}, "continuous"), "continuous", True, False),
        (SB3Class(SAC, {"buffer_size": 10}), "continuous", True, False),
        (SB3Class(MaskablePPO, {}), "discrete", True, True),
        (SB3Class(OwnGamma, {}), "discrete", False, False),
        (SB3Class(DropsGamma, {}), "discrete", False, False),
        (SB3Class(NoGamma, {}), "discrete", False, False),
    ],
)
def test_a_class_is_tried(learner, actions, takes_gamma, takes_masks):
    tried = try_class(learner)
    assert (tried.actions, tried.takes_gamma) == (actions, takes_gamma)
    assert tried.takes_masks == takes_masks


def test_a_number_is_gaussian_action_noise():
    tried = try_class(SB3Class(TD3, {"action_noise": 0.3, "buffer_size": 10}))
    model = tried.build(make_vec_env("Pendulum-v1"), 0.5, 0)
    assert model.gamma == 0.5
    samples = [model.action_noise() for _ in range(2000)]
    assert (sum(sample**2 for sample in samples) / 2000) ** 0.5 == pytest.approx([0.3], abs=0.03)


@pytest.mark.parametrize(
    ("learner", "cause"),
    [
        (SB3Class(PPO, {"n_envs": 0}), "n_envs"),
        (SB3Class(PPO, {"n_step": 3}), "cannot be built: .*n_step"),
        (SB3Class(PPO, {"seed": 3}), "its own seed"),
        (SB3Class(DQN, {}, "continuous"), "for continuous actions, .*only supports"),
    ],
)
def test_a_class_that_cannot_be_built_is_refused(learner, cause):
    with pytest.raises(StbError, match=cause):
        try_class(learner)
