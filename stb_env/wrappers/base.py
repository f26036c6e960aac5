"""The base class of the vector wrappers, and the types of Gymnasium's API."""

from typing import Any

import numpy as np
from gymnasium.vector import AutoresetMode, VectorWrapper

from stb_env.utils.types import Array
from stb_env.utils.types import Info as Info

"""Gymnasium's `info` and `options` dicts, whose values have no fixed type."""


class BoxVectorWrapper(VectorWrapper):
    """Forwards two members that libraries look for on the outermost wrapper."""

    @property
    def autoreset_mode(self) -> AutoresetMode:
        return AutoresetMode(self.metadata["autoreset_mode"])

    def action_masks(self) -> Array:
        base: Any = self.unwrapped
        if hasattr(base, "action_masks"):
            return np.asarray(base.action_masks())
        return np.stack(base.call("action_masks"))  # SyncVectorEnv and AsyncVectorEnv
