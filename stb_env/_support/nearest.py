"""The rule of `illegal="nearest"`, for numbers and for arrays of any library."""

from __future__ import annotations

from typing import Any


def nearer(action: Any, lower: Any, higher: Any) -> Any:
    """The one of two actions that is closer in number to `action`; if neither is, the lower."""
    return lower + (higher - lower) * (action - lower > higher - action)
