"""Writes episodes in Minari's HDF5 layout, far smaller than Minari's own writer does.

That writer makes every array resizable, which costs an index of 2 kB for arrays of a few bytes.
"""

from __future__ import annotations

import importlib
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from stb_env.utils.types import Array

_MOST_COMPACT_BYTES = 600  # these go into the array's header; larger ones are compressed
_MOST_SHARED_BYTES = 64
_MOST_SHARED_ARRAYS = 10_000


def write_episodes(path: Path, episodes: Iterable[tuple[int, Mapping[str, Array]]]) -> int:
    """Takes each episode's seed and arrays, with names such as `infos/roll`. Returns the steps."""
    h5py: Any = importlib.import_module("h5py")
    compact = h5py.h5p.create(h5py.h5p.DATASET_CREATE)
    compact.set_layout(h5py.h5d.COMPACT)
    # Most short arrays, such as the flags, recur; a link to the first costs next to nothing.
    shared: dict[tuple[str, tuple[int, ...], bytes], Any] = {}
    steps = 0
    with h5py.File(path, "w", libver=("v110", "v110"), track_order=True) as file:
        for number, (seed, arrays) in enumerate(episodes):
            group, length = file.create_group(f"episode_{number}"), len(arrays["actions"])
            group.attrs.update(id=number, seed=seed, total_steps=length)
            steps += length
            for name, array in arrays.items():
                key = array.dtype.str, array.shape, array.tobytes()
                if key in shared:
                    group[name] = shared[key]
                    continue
                layout = {"chunks": array.shape, "compression": "gzip"}  # one chunk needs no index
                if array.nbytes <= _MOST_COMPACT_BYTES:
                    layout = {"dcpl": compact.copy()}
                written = group.create_dataset(name, data=np.ascontiguousarray(array), **layout)
                if array.nbytes <= _MOST_SHARED_BYTES and len(shared) < _MOST_SHARED_ARRAYS:
                    shared[key] = written
    return steps
