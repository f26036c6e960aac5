"""PPO with action masks. This module holds its settings, and does not import torch."""

from collections.abc import Collection
from typing import Annotated, ClassVar, Self

from pydantic import Field

from stb_agents.common.learner import Algorithm
from stb_agents.common.settings import NetworkSettings, largest_rollout
from stb_env.utils.fields import Count, Fraction, Number, Positive


class PPOSettings(NetworkSettings):
    n_steps: Annotated[Count, Field(le=2**16)] = 8
    n_epochs: Count = 1
    gae_lambda: Fraction = 0.3
    clip_range: Positive = 0.2
    ent_coef: Number = 0.05
    """It decays linearly to `final_ent_coef`."""
    final_ent_coef: Number = 0.0
    vf_coef: Number = 1.0
    normalize_advantage: bool = False

    PACE: ClassVar = ("n_envs", "n_steps", "batch_size", "n_epochs")

    def _scaled_down(self, steps: int, binding: Collection[str]) -> Self:
        fitted = super()._scaled_down(steps, binding)
        fitted = fitted._capped(binding, batch_size=largest_rollout(steps))
        rollout = max(largest_rollout(steps), fitted.batch_size)
        fitted = fitted._capped(binding, n_envs=rollout // self.n_steps)
        # The probability ratio is 1 in a rollout's first update, so clipping needs a second one.
        if "n_epochs" not in binding and fitted.n_envs * self.n_steps <= fitted.batch_size:
            return fitted.model_copy(update={"n_epochs": max(self.n_epochs, 2)})
        return fitted

    def updates(self, steps: int) -> int:
        rollout = self.n_envs * self.n_steps
        minibatches = -(-rollout // self.batch_size)
        return self._trained_rollouts(steps, rollout) * self.n_epochs * minibatches

    def _buffer(self, actions: int) -> tuple[str, int, int]:
        return "n_steps x n_envs", self.n_steps * self.n_envs, actions


ALGORITHM = Algorithm(PPOSettings, "stb_agents.ppo.model:PPOLearner", extra="train")
