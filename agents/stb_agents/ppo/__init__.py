"""PPO with action masks. Its settings are read without loading the learner."""

from typing import Annotated

from pydantic import Field

from stb_agents._common.learner import Algorithm
from stb_agents._common.settings import NetworkSettings
from stb_env._support.fields import Count, Number, Positive, Share


class PPOSettings(NetworkSettings):
    n_steps: Annotated[Count, Field(le=2**16)] = 8
    n_epochs: Count = 1
    gae_lambda: Share = 0.3
    clip_range: Positive = 0.2
    ent_coef: Number = 0.05
    """Falls in a straight line to `final_ent_coef`."""
    final_ent_coef: Number = 0.0
    vf_coef: Number = 1.0
    normalize_advantage: bool = False


ALGORITHM = Algorithm(PPOSettings, "stb_agents.ppo.learner:PPOLearner", extra="train")
