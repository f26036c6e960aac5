"""What wrappers do to a batch of observations, and to rewards."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from types import SimpleNamespace
from typing import Any, TypeAlias

import numpy as np
from gymnasium.vector import VectorObservationWrapper

from stb_env.errors import StbError
from stb_env.policies.preprocessing import layers
from stb_env.policies.preprocessing.layers import Layer
from stb_env.utils.types import Array

Observations: TypeAlias = Any
"""An array, or a dict of them, as a wrapper gives it."""

Moments: TypeAlias = Any
"""The `RunningMeanStd` of SB3 or Gymnasium, or a dict of them."""


def stack(observations: Sequence[Observations]) -> Observations:
    if isinstance(observations[0], dict):
        return {key: stack([one[key] for one in observations]) for key in observations[0]}
    return np.stack(observations)


def unstack(batch: Observations) -> list[Observations]:
    if isinstance(batch, dict):
        columns = map(unstack, batch.values())
        return [dict(zip(batch, row, strict=True)) for row in zip(*columns, strict=True)]
    return list(batch)


def flat(batch: Observations) -> Array:
    """Returns a batch as floats, `[N, features]`."""
    if isinstance(batch, dict):
        return np.hstack([flat(batch[key]) for key in sorted(batch)])
    return np.asarray(batch, np.float64).reshape(len(batch), -1)


def agree(one: Observations, other: Observations) -> bool:
    """Whether two batches are equal, but for float32 rounding."""
    one, other = flat(one), flat(other)
    return one.shape == other.shape and np.allclose(one, other, rtol=1e-5, atol=1e-6)


@dataclass(frozen=True, eq=False)
class Mapped:
    """A wrapper's function of one observation or, with either flag, of a batch."""

    name: str
    function: Callable[..., Observations]
    takes_batches: bool = False
    takes_masks: bool = False

    def __call__(self, observations: Observations, masks: Array) -> Observations:
        if self.takes_masks:
            return self.function(observations, masks)
        if self.takes_batches:
            return self.function(observations)
        return stack([self.function(one) for one in unstack(observations)])


@dataclass(frozen=True, eq=False)
class Normalised:
    """Reads the statistics of a `VecNormalize` or `NormalizeObservation`; it never adds to them."""

    source: Layer  # has `obs_rms` and `epsilon`, and perhaps `clip_obs`

    def __reduce__(self) -> tuple[object, ...]:
        return Normalised, (_statistics_only(self.source),)

    @property
    def name(self) -> str:
        return "VecNormalize" if "clip_obs" in vars(self.source) else "NormalizeObservation"

    @property
    def moments(self) -> Moments:
        return self.source.obs_rms

    def __call__(self, observations: Observations, masks: Array) -> Observations:
        moments = self.source.obs_rms
        if isinstance(moments, dict) != isinstance(observations, dict):
            raise StbError(
                "these statistics are for other wrappers; pass the wrapped environment as the game"
            )
        if isinstance(moments, dict):
            scaled = {key: self._scaled(observations[key], moments[key]) for key in moments}
            return observations | scaled
        return self._scaled(observations, moments)

    def _scaled(self, observations: Array, moments: SimpleNamespace) -> Array:
        for shape in np.shape(moments.mean), np.shape(moments.var):
            if shape != observations.shape[1:]:
                raise StbError(
                    f"the statistics have shape {shape}, but this game's observations have "
                    f"{observations.shape[1:]}"
                )
        variance = np.asarray(moments.var)
        if not (np.isfinite([moments.mean, variance]).all() and (variance >= 0).all()):
            raise StbError("the statistics are damaged: they hold NaN or a negative variance")
        clip = vars(self.source).get("clip_obs", np.inf)
        scaled = (observations - moments.mean) / np.sqrt(variance + self.source.epsilon)
        return np.asarray(np.clip(scaled, -clip, clip), np.float32)


Transform: TypeAlias = Mapped | Normalised


def steps_seen(moments: Moments, n_envs: int) -> float:
    """Returns the steps of a model in `n_envs` environments that running statistics have seen."""
    part = next(iter(moments.values())) if isinstance(moments, dict) else moments
    count = float(getattr(part, "count", np.inf))  # a plain mean and variance do not say
    # Gymnasium's wrappers are usually put around each environment.
    return count * n_envs if type(part).__module__.startswith("gymnasium.") else count


def transform_of(wrapper: Layer) -> Transform | None:
    """Returns what a wrapper of this type does to observations, if that is a function of each."""
    name = type(wrapper).__name__
    if layers.normalises(wrapper):
        return Normalised(wrapper)
    if layers.maps_batches(wrapper):
        return Mapped(name, wrapper.transform_batch, takes_masks=True)
    if not layers.maps_observations(wrapper):
        return None
    try:
        copied = layers.copy_for_testing(wrapper)  # nothing steps it, so a memory stays as it is
    except Exception:
        return None  # the trial fails too, and says why
    if isinstance(copied, VectorObservationWrapper) and "wrapper" not in vars(copied):
        return Mapped(name, copied.observations, takes_batches=True)
    return Mapped(name, vars(copied).get("wrapper", copied).observation)


def apply_all(transforms: Iterable[Transform], batch: Observations, masks: Array) -> Observations:
    for transform in transforms:
        batch = transform(batch, masks)
    return batch


@dataclass(frozen=True, eq=False)
class RewardScale:
    """What a `VecNormalize` or a `NormalizeReward` divided the rewards by in training."""

    source: Layer

    def __reduce__(self) -> tuple[object, ...]:
        return RewardScale, (_statistics_only(self.source),)

    @property
    def is_of_vec_normalize(self) -> bool:
        return "ret_rms" in vars(self.source)

    @property
    def moments(self) -> Moments:
        return self.source.ret_rms if self.is_of_vec_normalize else self.source.return_rms

    @property
    def is_switched_off(self) -> bool:
        """SB3's recipe for evaluation turns off `training` and `norm_reward`."""
        own = vars(self.source)
        return own.get("norm_reward") is False and own.get("training") is False

    @property
    def stopped_normalising(self) -> bool:
        """Whether `norm_obs` was turned off after observations had been normalised."""
        own = vars(self.source)
        if own.get("norm_obs", True) or own.get("obs_rms") is None:
            return False
        return steps_seen(own["obs_rms"], 1) >= 1

    def __float__(self) -> float:
        if not vars(self.source).get("norm_reward", True):
            return 1.0
        return float(np.sqrt(self.moments.var + self.source.epsilon))


def _statistics_only(source: Layer) -> SimpleNamespace:
    """Returns what a copy needs. It must not take the environment along."""
    names = ("obs_rms", "ret_rms", "return_rms", "norm_reward", "training", "clip_obs", "epsilon")
    return SimpleNamespace(**{name: value for name, value in vars(source).items() if name in names})
