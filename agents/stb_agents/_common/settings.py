"""What a learner is given. SB3's names mean what they mean there."""

from collections.abc import Collection
from dataclasses import dataclass
from typing import Annotated, Any, ClassVar, Literal, Self

from pydantic import BaseModel, ConfigDict, Field

from stb_env import Game, StbError
from stb_env._support.fields import Count, Fraction, Number, Positive

LEAST_ROLLOUTS = 300
_SMALLEST_ROLLOUT = 32


class DeviceError(StbError):
    """The device cannot be used, through no fault of a file."""


def largest_rollout(steps: int) -> int:
    """The steps between updates, a power of two, that leave `LEAST_ROLLOUTS` in a budget.

    A tiny budget gets fewer: smaller rollouts would only be slow.
    """
    most = max(steps // LEAST_ROLLOUTS, min(_SMALLEST_ROLLOUT, steps // 8), 2)
    return 1 << most.bit_length() - 1


class Hyperparameters(BaseModel):
    """The base of each algorithm's settings. Every field is a key of its configs."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    n_envs: Annotated[Count, Field(le=2**20)] = 1024
    gamma: Fraction = 1.0

    PACE: ClassVar[tuple[str, ...]] = ("n_envs",)
    """The settings that decide how many updates a budget holds."""

    def fitted(self, steps: int, binding: Collection[str] = ()) -> Self:
        """Scales settings that were tuned for a long run down to a short one.

        Args:
            steps: the budget.
            binding: the settings that the user chose, which stay.

        Returns:
            The settings for that budget.
        """
        return self._at_most(binding, n_envs=largest_rollout(steps))

    def updates(self, steps: int) -> int:
        """Counts what a budget holds.

        Args:
            steps: the budget.

        Returns:
            About how many updates the learner makes.
        """
        return -(-steps // self.n_envs)

    def _at_most(self, binding: Collection[str], **limits: Any) -> Self:
        free = {key: max(limit, 1) for key, limit in limits.items() if key not in binding}
        return self.model_copy(update={key: min(getattr(self, key), free[key]) for key in free})


class NetworkSettings(Hyperparameters):
    policy: Literal["afterstate", "mlp"] = "afterstate"
    net_arch: Annotated[list[Annotated[Count, Field(le=8192)]], Field(max_length=16)] = [128, 128]
    optimizer: Literal["soap", "adam"] = "soap"
    learning_rate: Positive = 3e-3
    """Falls in a straight line to `final_learning_rate`."""
    final_learning_rate: Number = 0.0
    batch_size: Annotated[Count, Field(ge=2, le=2**20)] = 4096
    max_grad_norm: Positive = 10.0

    def _rollouts_learnt_from(self, steps: int, rollout: int) -> int:
        """By the end of the last one, the learning rate may have fallen to 0."""
        return -(-steps // rollout) - (self.final_learning_rate == 0)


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
