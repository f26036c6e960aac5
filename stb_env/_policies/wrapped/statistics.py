"""Reads the normalising statistics that a user names. A file's code is never run."""

from __future__ import annotations

import io
import os
import pickle
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import numpy as np

from stb_env._policies.wrapped.layers import inside
from stb_env._policies.wrapped.reading import Reading
from stb_env._policies.wrapped.transforms import Normalised, RewardScale
from stb_env._support.checks import short_repr
from stb_env.errors import StbError

MAX_BYTES = 2**24
_GYMNASIUM_EPSILON = 1e-8


class _Inert:
    """Stands for every class and function in a pickle but numpy's own: it only keeps its state."""

    def __init__(self, *_: Any, **__: Any) -> None:
        pass

    def __setstate__(self, state: Any) -> None:
        vars(self).update(state if isinstance(state, dict) else {})


class _PlainUnpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        in_numpy = module.partition(".")[0] == "numpy"
        if in_numpy and name in ("ndarray", "dtype", "_reconstruct", "_frombuffer", "scalar"):
            return super().find_class(module, name)
        return dict if (module, name) == ("collections", "OrderedDict") else _Inert


def read_statistics(given: Any) -> Reading:
    """From a wrapper, its `obs_rms`, or a file of either; or an npz file with `mean` and `var`."""
    source = _read_file(Path(given).expanduser()) if isinstance(given, str | os.PathLike) else given
    while not getattr(source, "__dict__", {}).keys() & {"obs_rms", "norm_obs"} and inside(source):
        source = inside(source)[0]
    own = getattr(source, "__dict__", {})
    if own.keys() >= {"mean", "var"}:
        source = SimpleNamespace(obs_rms=source, epsilon=_GYMNASIUM_EPSILON)
    elif not own.keys() & {"obs_rms", "norm_obs"}:
        raise StbError(
            f"statistics={short_repr(given)} is not a VecNormalize or a NormalizeObservation"
        )
    reading = Reading(reward_scales=(RewardScale(source),))
    return reading.then(Normalised(source)) if own.get("norm_obs", True) else reading


def _read_file(path: Path) -> Any:
    try:
        if path.stat().st_size > MAX_BYTES:
            raise ValueError(f"it is larger than {MAX_BYTES >> 20} MiB")
        if path.suffix == ".npz":
            with np.load(path, allow_pickle=False) as arrays:
                return SimpleNamespace(mean=arrays["mean"], var=arrays["var"])
        return _PlainUnpickler(io.BytesIO(path.read_bytes())).load()
    except Exception as error:  # a damaged pickle may raise anything
        raise StbError(f"cannot read statistics from {path}: {error}") from error
