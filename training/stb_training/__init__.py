"""Training runs, benchmarks and reports. Each name loads on first use, to keep `stb` quick."""

from __future__ import annotations

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from stb_training._benchmark.run import benchmark
    from stb_training._dataset import dataset
    from stb_training._report.write import report
    from stb_training._run_folder import Run, load_run
    from stb_training._train import resume, train

__all__ = ["Run", "benchmark", "dataset", "load_run", "report", "resume", "train"]

_HOMES = {
    "Run": "_run_folder",
    "benchmark": "_benchmark.run",
    "dataset": "_dataset",
    "load_run": "_run_folder",
    "report": "_report.write",
    "resume": "_train",
    "train": "_train",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f"{__name__}.{_HOMES[name]}"), name)
