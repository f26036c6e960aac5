"""What the vector wrappers share."""

from __future__ import annotations

from typing import Any

import numpy as np
from gymnasium.vector import AutoresetMode, VectorWrapper

from stb_env._support.types import Array


class BoxVectorWrapper(VectorWrapper):
    """Gymnasium's wrappers forward neither of these, and libraries read them off the outermost."""

    @property
    def autoreset_mode(self) -> AutoresetMode:
        return AutoresetMode(self.metadata["autoreset_mode"])

    def action_masks(self) -> Array:
        base: Any = self.unwrapped
        if hasattr(base, "action_masks"):
            return np.asarray(base.action_masks())
        return np.stack(base.call("action_masks"))  # SyncVectorEnv and AsyncVectorEnv
