"""Wrappers for the environments. `stb_env.evaluate` applies those that change observations."""

from stb_env.wrappers._discrete import DiscreteObservation
from stb_env.wrappers._mask import MaskInObservation, VectorMaskInObservation
from stb_env.wrappers._regret import ExactRegret, VectorExactRegret

__all__ = [
    "DiscreteObservation",
    "ExactRegret",
    "MaskInObservation",
    "VectorExactRegret",
    "VectorMaskInObservation",
]
