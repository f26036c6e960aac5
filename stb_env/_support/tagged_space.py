"""An action space that records which environment it belongs to.

stable-baselines3 (SB3) saves a model's spaces but not its environment. The *tag* on the action
space is therefore the only record of the game in a saved model.
"""

from __future__ import annotations

from multiprocessing.reduction import ForkingPickler
from typing import TypedDict

import numpy as np
from gymnasium import spaces

from stb_env._support.types import GameKeywords


class Tag(TypedDict):
    """The settings of an environment, as plain JSON."""

    id: str
    keywords: GameKeywords
    illegal: str
    dense_reward: bool


class TaggedDiscrete(spaces.Discrete[np.int64]):
    """A `Discrete` space with a tag, which also notes when a model moves to another environment.

    SB3's `load(path, env)` and `set_env(env)` keep the model's old spaces. The old and the new
    space meet only in the check `model.action_space != env.action_space`, so that comparison adds
    the new tag to the model's space. The first tag is kept, and grading warns if the two differ.
    """

    def __init__(self, actions: int, tag: Tag) -> None:
        super().__init__(actions)
        self.stb_env = tag

    def __ne__(self, other: object) -> bool:
        differs = not self == other
        if not differs and hasattr(other, "stb_env"):
            # A loaded space is a plain Discrete, and Python then swaps the operands.
            old, new = (self, other) if isinstance(other, TaggedDiscrete) else (other, self)
            vars(old)["stb_env_later"] = vars(new)["stb_env"]
        return differs

    def __reduce__(self) -> tuple[object, ...]:
        # As a plain Discrete, so that a saved model can be loaded without this package.
        return spaces.Discrete, (int(self.n),), vars(self)


# The space of a SubprocVecEnv comes from a worker process, and has to keep its class.
ForkingPickler.register(
    TaggedDiscrete, lambda space: (TaggedDiscrete, (int(space.n), space.stb_env), vars(space))
)


def tag_of(thing: object, first: bool = False) -> Tag | None:
    """Returns the tag of an environment, or of the last (or first) environment of a model."""
    space = getattr(thing, "single_action_space", None) or getattr(thing, "action_space", None)
    tag: Tag | None = getattr(space, "stb_env", None)
    return tag if first or not hasattr(thing, "predict") else getattr(space, "stb_env_later", tag)
