"""Wrappers for the environments. `stb_env.evaluate` grades a policy under any of them."""

from stb_env.policies.action_forms import ActionForm, action_form
from stb_env.wrappers.action_forms import (
    BinaryActions,
    ContinuousActions,
    VectorBinaryActions,
    VectorContinuousActions,
    make_env,
    make_vector_env,
)
from stb_env.wrappers.discrete_observation import DiscreteObservation
from stb_env.wrappers.exact_regret import ExactRegret, VectorExactRegret
from stb_env.wrappers.mask_in_observation import MaskInObservation, VectorMaskInObservation

__all__ = [
    "ActionForm",
    "BinaryActions",
    "ContinuousActions",
    "DiscreteObservation",
    "ExactRegret",
    "MaskInObservation",
    "VectorBinaryActions",
    "VectorContinuousActions",
    "VectorExactRegret",
    "VectorMaskInObservation",
    "action_form",
    "make_env",
    "make_vector_env",
]

# A stored `EnvSpec` names each wrapper by its `__module__`, which must therefore be public.
for _wrapper in (
    BinaryActions,
    ContinuousActions,
    DiscreteObservation,
    ExactRegret,
    MaskInObservation,
):
    _wrapper.__module__ = __name__
