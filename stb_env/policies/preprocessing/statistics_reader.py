"""Reads the normalising statistics that a user names. A file's code is never run."""

from __future__ import annotations

import io
import os
import pickle
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace
from typing import Any, TypeAlias

import numpy as np

from stb_env.errors import StbError
from stb_env.policies.preprocessing.layers import Layer, inside
from stb_env.policies.preprocessing.setup import Setup
from stb_env.policies.preprocessing.transforms import Normalised, RewardScale
from stb_env.utils.checks import short_repr

MAX_BYTES = 2**24
_EPSILON = 1e-8  # the default of both libraries

Statistics: TypeAlias = str | os.PathLike[str] | bool | object | None
"""A file, a normalising wrapper or its `obs_rms`; False for none, and None for "not given"."""


class _Inert:
    """Stands for every class and function in a pickle but numpy's own: it only keeps its state."""

    def __init__(self, *_: object, **__: object) -> None:
        pass

    def __setstate__(self, state: object) -> None:
        vars(self).update(state if isinstance(state, dict) else {})


class _PlainUnpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        in_numpy = module.partition(".")[0] == "numpy"
        if in_numpy and name in ("ndarray", "dtype", "_reconstruct", "_frombuffer", "scalar"):
            return super().find_class(module, name)
        if (module, name) == ("collections", "OrderedDict"):
            return dict
        return type(name, (_Inert,), {"__module__": module})


def with_statistics(setup: Setup, statistics: Statistics) -> Setup:
    """Puts the given statistics in place of the environment's own, or else last."""
    if statistics is None:
        return setup
    transforms = setup.transforms
    at = transforms.index(setup.normaliser) if setup.normaliser else len(transforms)
    given = Setup() if statistics is False else _read_statistics(statistics, setup.normaliser)
    scales = setup.reward_scales
    if given.reward_scales or statistics is False:
        scales = (*(each for each in scales if isinstance(each, float)), *given.reward_scales)
    transforms = (*transforms[:at], *given.transforms, *transforms[at + 1 :])
    return replace(setup, transforms=transforms, reward_scales=scales, statistics_differ=False)


def _read_statistics(given: Statistics, replaced: Normalised | None) -> Setup:
    """Reads a wrapper, its `obs_rms`, a file of either, or an npz file with `mean` and `var`.

    Bare moments keep the clipping and the epsilon of the normaliser that they replace.
    """
    source: Layer = given
    if isinstance(given, str | os.PathLike):
        source = _read_file(Path(given).expanduser())
    while not getattr(source, "__dict__", {}).keys() & {"obs_rms", "norm_obs"} and inside(source):
        source = inside(source)[0]
    own = getattr(source, "__dict__", {})
    if own.keys() >= {"mean", "var"}:
        settings = {"epsilon": _EPSILON}
        if replaced:
            live = vars(replaced.source)
            settings = {name: live[name] for name in live.keys() & {"epsilon", "clip_obs"}}
        elif type(source).__module__.startswith("stable_baselines3."):
            raise StbError(
                "obs_rms does not say how VecNormalize clipped; pass the VecNormalize itself, or "
                "its file"
            )
        return Setup(transforms=(Normalised(SimpleNamespace(obs_rms=source, **settings)),))
    if not own.keys() & {"obs_rms", "norm_obs"}:
        raise StbError(
            f"statistics={short_repr(given)} is not a VecNormalize or a NormalizeObservation"
        )
    transforms = (Normalised(source),) if own.get("norm_obs", True) else ()
    scales = (RewardScale(source),) if "ret_rms" in own else ()
    return Setup(transforms=transforms, reward_scales=scales)


def _read_file(path: Path) -> object:
    try:
        if path.stat().st_size > MAX_BYTES:
            raise ValueError(f"it is larger than {MAX_BYTES >> 20} MiB")
        if path.suffix == ".npz":
            with np.load(path, allow_pickle=False) as arrays:
                return SimpleNamespace(mean=arrays["mean"], var=arrays["var"])
        return _PlainUnpickler(io.BytesIO(path.read_bytes())).load()
    except Exception as error:  # a damaged pickle may raise anything
        raise StbError(f"cannot read statistics from {path}: {error}") from error
