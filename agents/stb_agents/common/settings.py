"""The hyperparameters that the algorithms share, and the task that a learner is given.

A hyperparameter that has the name of an SB3 argument has the same meaning as in SB3. A run's budget
is its total number of environment steps. A rollout is the steps collected between two updates.
"""

from collections.abc import Collection
from dataclasses import dataclass
from typing import Annotated, ClassVar, Literal, Self

from pydantic import BaseModel, ConfigDict, Field

from stb_env import Game
from stb_env.errors import StbError, TooLargeError
from stb_env.utils.fields import Count, Fraction, Integer, Number, Positive

MIN_ROLLOUTS = 300
MAX_BUFFER_BYTES = 8 * 2**30
_MIN_ROLLOUT_STEPS = 32
_SCHEDULES = {
    "learning_rate": "final_learning_rate",
    "ent_coef": "final_ent_coef",
    "exploration_initial_eps": "exploration_final_eps",
}


class DeviceError(StbError):
    """The torch device cannot be used. `load` must not report this as a damaged file."""


def largest_rollout(steps: int) -> int:
    """Returns the largest power of two that fits `MIN_ROLLOUTS` times into a budget.

    A tiny budget gets fewer rollouts than that, because smaller ones would only be slow.
    """
    most = max(steps // MIN_ROLLOUTS, min(_MIN_ROLLOUT_STEPS, steps // 8), 2)
    return 1 << (most.bit_length() - 1)


class Hyperparameters(BaseModel):
    """The base class of each algorithm's settings. Every field is a key of its configs.

    Examples:
        >>> from stb_agents import ALGORITHMS
        >>> settings = ALGORITHMS["qlearning"].settings(n_envs=4096)
        >>> settings.fitted(steps=50_000).n_envs
        128
        >>> settings.fitted(steps=50_000, binding=["n_envs"]).n_envs
        4096
    """

    model_config = ConfigDict(extra="forbid", frozen=True)

    n_envs: Annotated[Count, Field(le=2**20)] = 1024
    gamma: Fraction = 1.0

    PACE: ClassVar[tuple[str, ...]] = ("n_envs",)
    """The settings that determine how many updates are made within a budget."""
    ARCHITECTURE: ClassVar[tuple[str, ...]] = ()
    """The settings that determine the shape and the meaning of the weights."""

    def fitted(self, steps: int, binding: Collection[str] = (), earlier_steps: int = 0) -> Self:
        """Scales down settings that were tuned for a long run, so that a short run still learns.

        Args:
            steps: the budget.
            binding: the names of the settings that the user chose. They are never changed.
            earlier_steps: for how long the initial weights have been trained on the same task. The
                longer, the nearer to their final values do the learning rate and exploration start.

        Returns:
            The settings for that budget.
        """
        fitted = self._scaled_down(steps, binding)
        if not earlier_steps:
            return fitted
        # The run stands for the end of one long run, which has this share of its schedules left.
        share = steps / (earlier_steps + steps)
        starts = {}
        for first_key, last_key in _SCHEDULES.items():
            if first_key in type(self).model_fields and first_key not in binding:
                first, last = getattr(fitted, first_key), getattr(fitted, last_key)
                # Its batches are smaller than the long run's, so the share is applied twice.
                starts[first_key] = last + (first - last) * share**2
        return fitted.model_copy(update=starts)

    def updates(self, steps: int) -> int:
        """Estimates how many updates the learner makes.

        Args:
            steps: the budget.

        Returns:
            The number of updates.
        """
        return -(-steps // self.n_envs)

    def _scaled_down(self, steps: int, binding: Collection[str]) -> Self:
        return self._capped(binding, n_envs=largest_rollout(steps))

    def _capped(self, binding: Collection[str], **caps: int) -> Self:
        """Returns a copy in which the settings that are not binding are at most their caps."""
        capped = {}
        for key, cap in caps.items():
            if key not in binding:
                capped[key] = min(getattr(self, key), max(cap, 1))
        return self.model_copy(update=capped)


class NetworkSettings(Hyperparameters):
    """The settings that PPO and DQN share."""

    policy: Literal["afterstate", "mlp"] = "afterstate"
    net_arch: Annotated[list[Annotated[Count, Field(le=8192)]], Field(max_length=16)] = [128, 128]
    optimizer: Literal["soap", "adam"] = "soap"
    learning_rate: Positive = 3e-3
    """It decays linearly to `final_learning_rate`."""
    final_learning_rate: Number = 0.0
    batch_size: Annotated[Count, Field(ge=2, le=2**20)] = 4096
    max_grad_norm: Positive = 10.0
    backup: Literal["sampled", "expected"] = "sampled"
    """`"expected"` averages each target over all rolls, so it uses the dice probabilities."""
    rank: Annotated[Integer, Field(ge=0, le=1024)] = 0
    subset_sums: bool = False
    """For these two, see `AfterstateNetwork`."""

    ARCHITECTURE: ClassVar[tuple[str, ...]] = (
        "policy",
        "net_arch",
        "rank",
        "subset_sums",
        "backup",
    )

    def _scaled_down(self, steps: int, binding: Collection[str]) -> Self:
        if self.policy == "afterstate":
            return self
        needs_afterstates = {"backup": "sampled", "rank": 0, "subset_sums": False}
        for key, plain in needs_afterstates.items():
            if key in binding and getattr(self, key) != plain:
                raise StbError(f"{key}={getattr(self, key)} needs policy=afterstate, not mlp")
        return self.model_copy(update=needs_afterstates)

    def _trained_rollouts(self, steps: int, rollout: int) -> int:
        """Counts the rollouts of a run, without the last if the learning rate is 0 by then."""
        return -(-steps // rollout) - (self.final_learning_rate == 0)

    def _buffer(self, actions: int) -> tuple[str, int, int]:
        """Returns the settings that size the buffer, its length, and the bytes of one mask."""
        raise NotImplementedError

    def _check_buffer(self, observation_size: int, actions: int) -> None:
        name, length, mask_bytes = self._buffer(actions)
        size = length * (4 * observation_size + mask_bytes + 32)
        if size > MAX_BUFFER_BYTES:
            raise TooLargeError(
                f"{name} = {length:,} needs {size / 2**30:,.0f} GiB; "
                f"the limit is {MAX_BUFFER_BYTES >> 30} GiB"
            )


@dataclass(frozen=True)
class Task:
    """Everything that a learner is told. None of it comes from the solver.

    Attributes:
        algorithm: a key of `ALGORITHMS`.
        game: the game to learn.
        hyperparameters: that algorithm's settings.
        budget: the total steps of the run. The learner's schedules span this many steps.
        seed: seeds the dice, the initial weights and the exploration.
        device: the torch device for the networks.
        self_play: whether the learner's own policy plays the opponents.
    """

    algorithm: str
    game: Game
    hyperparameters: Hyperparameters
    budget: int = 1
    seed: int | None = None
    device: str = "cpu"
    self_play: bool = False
