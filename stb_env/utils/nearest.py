"""The rule of `illegal="nearest"`, written to work on integers and on numpy and JAX arrays."""

from typing import Any


def nearer(action: Any, lower: Any, higher: Any) -> Any:
    """Returns whichever of `lower` and `higher` is closer to `action`, or `lower` on a tie."""
    return lower + (higher - lower) * (action - lower > higher - action)
