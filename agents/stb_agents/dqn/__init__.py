"""DQN with action masks. This module holds its settings, and does not import torch."""

from collections.abc import Collection
from typing import Annotated, ClassVar, Literal, Self

from pydantic import AfterValidator, Field

from stb_agents.common.learner import Algorithm
from stb_agents.common.settings import NetworkSettings, largest_rollout
from stb_env import StbError
from stb_env.utils.fields import Count, Fraction, Integer

# A short run makes few updates, so it needs a higher learning rate.
_SHORT_RUN = 4_000_000
_SHORT_RUN_RATE = 1.5e-3


def _count_or_all(count: int) -> int:
    if count < 1 and count != -1:
        raise ValueError("should be at least 1, or -1 for one update a step")
    return count


class DQNSettings(NetworkSettings):
    buffer_size: Count = 131_072
    learning_starts: Annotated[Integer, Field(ge=0)] = 8192
    train_freq: Count = 1
    gradient_steps: Annotated[Integer, AfterValidator(_count_or_all)] = 1
    target_update_interval: Count = 16_384
    tau: Annotated[Fraction, Field(gt=0)] = 1.0
    n_steps: Annotated[Count, Field(le=100)] = 1
    double_q: bool = False
    exploration_initial_eps: Fraction = 1.0
    exploration_final_eps: Fraction = 0.1
    exploration_fraction: Annotated[Fraction, Field(gt=0)] = 0.5
    opponent_exploration: Fraction = 1.0
    """In self-play, the other seats' epsilon as a share of the learner's. Q-learning corrects for
    its own random actions, but treats those of its opponents as part of the game."""
    value_head: Literal["linear", "logistic"] = "linear"

    PACE: ClassVar = ("n_envs", "train_freq", "gradient_steps", "learning_starts")

    def _scaled_down(self, steps: int, binding: Collection[str]) -> Self:
        if self.backup == "expected" and self.policy == "afterstate" and self.n_steps > 1:
            raise StbError(f"n_steps={self.n_steps} needs backup=sampled, not expected")
        rollout = largest_rollout(steps)
        fitted = super()._scaled_down(steps, binding)
        fitted = fitted._capped(binding, n_envs=rollout // self.train_freq)
        if steps < _SHORT_RUN and "learning_rate" not in binding:
            rate = max(self.learning_rate, _SHORT_RUN_RATE)
            fitted = fitted.model_copy(update={"learning_rate": rate})
        return fitted._capped(
            binding,
            batch_size=min(8 * rollout, max(steps, 2)),
            learning_starts=min(8 * rollout, steps // 4),
            target_update_interval=2 * max(rollout, fitted.n_envs),
        )

    def updates(self, steps: int) -> int:
        rollout = self.n_envs * self.train_freq
        rollouts = self._trained_rollouts(steps, rollout) - self.learning_starts // rollout
        return max(rollouts, 0) * (rollout if self.gradient_steps == -1 else self.gradient_steps)

    def _buffer(self, actions: int) -> tuple[str, int, int]:
        return "buffer_size", self.buffer_size, actions // 8


ALGORITHM = Algorithm(DQNSettings, "stb_agents.dqn.model:DQNLearner", extra="train")
