"""What a learner is given. SB3's names mean what they mean there."""

from dataclasses import dataclass
from typing import Annotated, Literal

from pydantic import BaseModel, ConfigDict, Field

from stb_env import Game
from stb_env._support.fields import Count, Number, Positive, Share


class Hyperparameters(BaseModel):
    """The base of each algorithm's settings. Every field is a key of its configs."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    n_envs: Annotated[Count, Field(le=2**20)] = 1024
    gamma: Share = 1.0


class NetworkSettings(Hyperparameters):
    policy: Literal["afterstate", "mlp"] = "afterstate"
    net_arch: Annotated[list[Annotated[Count, Field(le=8192)]], Field(max_length=16)] = [128, 128]
    optimizer: Literal["soap", "adam"] = "soap"
    learning_rate: Positive = 3e-3
    """Falls in a straight line to `final_learning_rate`."""
    final_learning_rate: Number = 0.0
    batch_size: Annotated[Count, Field(ge=2, le=2**20)] = 4096
    max_grad_norm: Positive = 10.0


@dataclass(frozen=True)
class Task:
    """All that a learner is told. None of it comes from the solver.

    Attributes:
        algorithm: a key of `ALGORITHMS`.
        game: the game to learn.
        hyperparameters: that algorithm's settings.
        budget: the steps of the whole run, which its schedules follow.
        seed: for the dice, the first weights and the exploration.
        device: where networks run.
        self_play: whether the learner fills the other seats itself.
    """

    algorithm: str
    game: Game
    hyperparameters: Hyperparameters
    budget: int = 1
    seed: int | None = None
    device: str = "cpu"
    self_play: bool = False
