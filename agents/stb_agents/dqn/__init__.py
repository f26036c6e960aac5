"""DQN with action masks. Its settings are read without loading the learner."""

from typing import Annotated, Literal

from pydantic import Field

from stb_agents._common.learner import Algorithm
from stb_agents._common.settings import NetworkSettings
from stb_env._support.fields import Count, Share, Whole


class DQNSettings(NetworkSettings):
    buffer_size: Count = 131_072
    learning_starts: Annotated[Whole, Field(ge=0)] = 8192
    train_freq: Count = 1
    gradient_steps: Count = 1
    target_update_interval: Count = 16_384
    tau: Annotated[Share, Field(gt=0)] = 1.0
    n_steps: Annotated[Count, Field(le=100)] = 1
    double_q: bool = False
    exploration_initial_eps: Share = 1.0
    exploration_final_eps: Share = 0.1
    exploration_fraction: Annotated[Share, Field(gt=0)] = 0.5
    value_head: Literal["linear", "logistic"] = "linear"


ALGORITHM = Algorithm(DQNSettings, "stb_agents.dqn.learner:DQNLearner", extra="train")
