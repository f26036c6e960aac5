"""Numbered draws from one JAX key.

A key is random already, or a plain seed. Hashing it is enough for the few numbers that a step
needs, and on a CPU each call of `jax.random` would cost about as much as the rest of the step.
"""

from __future__ import annotations

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

KEY_DRAW_BITS = 32
_GOLDEN, _FIRST, _SECOND = map(np.uint32, (0x9E3779B9, 0x85EBCA6B, 0xC2B2AE35))


def _mix(bits: Any) -> Any:
    """MurmurHash3's finaliser."""
    bits = (bits ^ bits >> 16) * _FIRST
    bits = (bits ^ bits >> 13) * _SECOND
    return bits ^ bits >> 16


def draw(key: Array, number: Any) -> Array:
    """Random uint32s, one for each `number`."""
    bits = _mix((jnp.asarray(number).astype(jnp.uint32) + 1) * _GOLDEN)
    for word in jax.random.key_data(key):
        bits = _mix(bits + word)
    return jnp.asarray(bits)


def draw_below(key: Array, number: int, bound: int) -> Array:
    """An int32 under a large `bound`, from the draws `number` and `number + 1`."""
    high, low, scale = draw(key, number), draw(key, number + 1), np.uint32(bound)
    # The whole part of a 64-bit fraction times the bound; 32 bits would favour some results.
    carries = jax.lax.mulhi(low, scale) > ~(high * scale)
    return (jax.lax.mulhi(high, scale) + carries).astype(jnp.int32)
