"""Derives numbered random integers from one JAX key, by hashing it.

A step needs only a few random numbers. On a CPU, each call of `jax.random` would cost about as
much as the rest of the step, so the key is hashed together with a counter instead.
"""

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike

KEY_DRAW_BITS = 32
_GOLDEN_RATIO = np.uint32(0x9E3779B9)


def _mix(bits: Array) -> Array:
    """The finaliser of MurmurHash3."""
    bits = (bits ^ bits >> 16) * np.uint32(0x85EBCA6B)
    bits = (bits ^ bits >> 13) * np.uint32(0xC2B2AE35)
    return bits ^ bits >> 16


def draw(key: Array, counter: ArrayLike) -> Array:
    """Returns a random uint32 for each element of `counter`."""
    bits = _mix((jnp.asarray(counter).astype(jnp.uint32) + 1) * _GOLDEN_RATIO)
    for word in jax.random.key_data(key):
        bits = _mix(bits + word)
    return bits


def draw_below(key: Array, counter: int, bound: int) -> Array:
    """Returns a uniform int32 in `range(bound)`, using the draws `counter` and `counter + 1`.

    The two draws form a 64-bit fraction, and the result is floor(fraction * bound). With only 32
    bits, some results would be noticeably more likely than others when `bound` is large.
    """
    high, low = draw(key, counter), draw(key, counter + 1)
    scale = np.uint32(bound)
    carry = jax.lax.mulhi(low, scale) > ~(high * scale)
    return (jax.lax.mulhi(high, scale) + carry).astype(jnp.int32)
