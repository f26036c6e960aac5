"""What wrappers do to a batch of observations."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from types import SimpleNamespace
from typing import Any

import numpy as np

from stb_env._support.types import Array
from stb_env.errors import StbError

Transform = Callable[[Any, Array], Any]
"""Takes observations and their masks."""


def stack(observations: Sequence[Any]) -> Any:
    if isinstance(observations[0], dict):
        return {key: stack([one[key] for one in observations]) for key in observations[0]}
    return np.stack(observations)


def unstack(batch: Any) -> list[Any]:
    if isinstance(batch, dict):
        return [
            dict(zip(batch, row, strict=True))
            for row in zip(*map(unstack, batch.values()), strict=True)
        ]
    return list(batch)


@dataclass(frozen=True)
class Mapped:
    """A wrapper's function of observations."""

    function: Callable[[Any], Any]
    takes_batches: bool

    def __call__(self, observations: Any, masks: Array) -> Any:
        if self.takes_batches:
            return self.function(observations)
        return stack([self.function(one) for one in unstack(observations)])


@dataclass(frozen=True)
class Normalised:
    """Reads the statistics of a `VecNormalize` or `NormalizeObservation`; it never adds to them."""

    source: Any  # has `obs_rms` and `epsilon`, and perhaps `clip_obs`

    def __reduce__(self) -> tuple[Any, ...]:
        return Normalised, (_statistics_only(self.source),)

    @property
    def is_unfitted(self) -> bool:
        moments = self.source.obs_rms
        parts = moments.values() if isinstance(moments, dict) else [moments]
        return all(not np.any(part.mean) and np.all(part.var == 1) for part in parts)

    def __call__(self, observations: Any, masks: Array) -> Any:
        moments = self.source.obs_rms
        if isinstance(moments, dict) != isinstance(observations, dict):
            raise StbError(
                "these statistics are for other wrappers; pass the wrapped environment as the game"
            )
        if isinstance(moments, dict):
            return observations | {
                key: self._scaled(observations[key], moments[key]) for key in moments
            }
        return self._scaled(observations, moments)

    def _scaled(self, observations: Array, moments: Any) -> Array:
        if np.shape(moments.mean) != observations.shape[1:]:
            raise StbError(
                f"the statistics have shape {np.shape(moments.mean)}, but this game's observations "
                f"have {observations.shape[1:]}"
            )
        clip = vars(self.source).get("clip_obs", np.inf)
        scaled = (observations - moments.mean) / np.sqrt(moments.var + self.source.epsilon)
        return np.asarray(np.clip(scaled, -clip, clip), np.float32)


@dataclass(frozen=True)
class RewardScale:
    """What a `VecNormalize` or a `NormalizeReward` divides rewards by."""

    source: Any

    def __reduce__(self) -> tuple[Any, ...]:
        return RewardScale, (_statistics_only(self.source),)

    def __float__(self) -> float:
        own = vars(self.source)
        moments = own.get("ret_rms") if own.get("norm_reward") else own.get("return_rms")
        return 1.0 if moments is None else float(np.sqrt(moments.var + self.source.epsilon))


def _statistics_only(source: Any) -> SimpleNamespace:
    """For a copy, which must not take the environment along."""
    names = ("obs_rms", "ret_rms", "return_rms", "norm_reward", "clip_obs", "epsilon")
    return SimpleNamespace(**{name: value for name, value in vars(source).items() if name in names})
