"""The errors that bad input raises."""

__all__ = ["IllegalActionError", "MissingExtraError", "PolicyError", "StbError", "TooLargeError"]


class StbError(ValueError):
    """Bad input. The message names the cause."""


class IllegalActionError(StbError):
    """An action is outside the action space, or is masked out while `illegal="raise"`."""


class PolicyError(StbError):
    """A policy's output cannot be played or graded."""


class TooLargeError(StbError):
    """A game or an input exceeds one of the documented size limits."""


class MissingExtraError(StbError, ImportError):
    """An optional dependency is not installed."""
