"""What the wrappers share."""

from typing import Any

import numpy as np
from gymnasium.spaces import Discrete
from gymnasium.vector import AutoresetMode, VectorEnv, VectorWrapper

from stb_env.errors import StbError
from stb_env.utils.types import Array


class BoxVectorWrapper(VectorWrapper):
    """Forwards two members that libraries look for on the outermost wrapper."""

    @property
    def autoreset_mode(self) -> AutoresetMode:
        return AutoresetMode(self.metadata["autoreset_mode"])

    def action_masks(self) -> Array:
        inner: Any = self.env
        while isinstance(inner, VectorWrapper) and not isinstance(inner, BoxVectorWrapper):
            inner = inner.env
        if hasattr(inner, "action_masks"):
            return np.asarray(inner.action_masks())
        return np.stack(inner.call("action_masks"))  # SyncVectorEnv and AsyncVectorEnv


def check_plain_actions(env: Any, who: str) -> None:
    """Refuses an environment whose actions are no longer those of the game."""
    space = env.single_action_space if isinstance(env, VectorEnv) else env.action_space
    if not isinstance(space, Discrete) or _has_form(env):
        raise StbError(f"{who} goes inside the wrappers that change actions")


def _has_form(env: Any) -> bool:
    return hasattr(env, "form") or (hasattr(env, "env") and _has_form(env.env))
