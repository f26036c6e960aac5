"""Adapts `MaskedPPO` to the `Agent` interface for acting and `Learner` for training."""

from typing import ClassVar

from numpy.typing import ArrayLike

from stb_agents.common.sb3_learner import Sb3Agent, Sb3Learner
from stb_agents.ppo.model import MaskedPPO
from stb_env.utils.types import Array


class PPOAgent(Sb3Agent):
    model: MaskedPPO
    model_class = MaskedPPO
    small_buffer: ClassVar = {"n_steps": 2}

    def probabilities(self, observations: ArrayLike, masks: ArrayLike) -> Array:
        return self.model.probabilities(*self._checked_batch(observations, masks))


class PPOLearner(Sb3Learner):
    agent_class = PPOAgent
