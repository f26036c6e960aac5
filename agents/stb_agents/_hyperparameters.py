"""Each learner's settings. SB3's names mean what they mean there."""

from __future__ import annotations

from typing import Annotated, Any, Literal

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field


def _not_a_flag(value: Any) -> Any:
    if isinstance(value, bool):
        raise ValueError("should be a number, not true or false")
    return value


Whole = Annotated[int, BeforeValidator(_not_a_flag)]
Count = Annotated[Whole, Field(ge=1)]
Number = Annotated[float, BeforeValidator(_not_a_flag), Field(ge=0, allow_inf_nan=False)]
Positive = Annotated[Number, Field(gt=0)]
Share = Annotated[Number, Field(le=1)]


class Hyperparameters(BaseModel):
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


class QLearningSettings(Hyperparameters):
    step_size_power: Annotated[Share, Field(gt=0)] = 0.8
    """The n-th update of a value has the step size `n ** -step_size_power`."""
    exploration_initial_eps: Share = 1.0
    exploration_final_eps: Share = 0.2


SETTINGS: dict[str, type[Hyperparameters]] = {
    "ppo": PPOSettings,
    "dqn": DQNSettings,
    "qlearning": QLearningSettings,
}
