"""Tabular Q-learning. This module holds its settings, and does not import torch."""

from typing import Annotated

from pydantic import Field

from stb_agents.common.learner import Algorithm
from stb_agents.common.settings import Hyperparameters
from stb_env.utils.fields import Fraction


class QLearningSettings(Hyperparameters):
    step_size_power: Annotated[Fraction, Field(gt=0)] = 0.8
    """The n-th update of a value has the step size `n ** -step_size_power`."""
    exploration_initial_eps: Fraction = 1.0
    exploration_final_eps: Fraction = 0.2


ALGORITHM = Algorithm(QLearningSettings, "stb_agents.qlearning.learner:QLearner")
