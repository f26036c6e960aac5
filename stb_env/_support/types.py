"""Type names shared by the whole package."""

from collections.abc import Callable
from typing import Any, TypeAlias

from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]

Policy: TypeAlias = Callable[[Any, Array], Any]
"""`(observations[N, D], masks[N, A] bool) -> actions[N] or probabilities[N, A]`, memoryless."""
