"""Warnings that point at the user's own line."""

import inspect
import warnings

_PACKAGES = ("stb_env", "stb_agents", "stb_training")


def warn(message: str) -> None:
    """Warns from the nearest caller outside this project, so Python shows it once for that line."""
    frame = inspect.currentframe()
    level = 1
    while frame and frame.f_globals.get("__name__", "").partition(".")[0] in _PACKAGES:
        frame = frame.f_back
        level += 1
    warnings.warn(message, stacklevel=level)
