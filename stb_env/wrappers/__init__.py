"""Wrappers for the environments. `stb_env.evaluate` applies those that change observations."""

from stb_env.wrappers.discrete_observation import DiscreteObservation
from stb_env.wrappers.exact_regret import ExactRegret, VectorExactRegret
from stb_env.wrappers.mask_in_observation import MaskInObservation, VectorMaskInObservation

__all__ = [
    "DiscreteObservation",
    "ExactRegret",
    "MaskInObservation",
    "VectorExactRegret",
    "VectorMaskInObservation",
]
