"""What the vector wrappers share."""

from __future__ import annotations

from gymnasium.vector import AutoresetMode, VectorWrapper

from stb_env._support.types import Array


class BoxVectorWrapper(VectorWrapper):
    """Gymnasium's wrappers forward neither of these, and libraries read them off the outermost."""

    @property
    def autoreset_mode(self) -> AutoresetMode:
        return AutoresetMode(self.metadata["autoreset_mode"])

    def action_masks(self) -> Array:
        masks: Array = self.unwrapped.action_masks()  # type: ignore[attr-defined]
        return masks
