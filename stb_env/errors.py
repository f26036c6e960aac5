"""The errors that bad input raises."""

__all__ = ["IllegalActionError", "MissingExtraError", "PolicyError", "StbError", "TooLargeError"]


class StbError(ValueError):
    """Bad input. The message names the cause."""


class IllegalActionError(StbError):
    """An action is outside the action space, or masked out where that is not forgiven."""


class PolicyError(StbError):
    """A policy's answer cannot be played or graded."""


class TooLargeError(StbError):
    """A game is past one of the stated limits."""


class MissingExtraError(StbError, ImportError):
    """An optional dependency is not installed."""
