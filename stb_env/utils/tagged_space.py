"""An action space that records which environment it belongs to.

stable-baselines3 (SB3) saves a model's spaces but not its environment, so the *tag* on the action
space is the only record of the game in a saved model. A model keeps its first action space for
life, even when `load(path, env)` or `set_env(env)` moves it. The space has up to three attributes:

- `stb_env`: the tag of the environment that made the space.
- `stb_env_later`: the tag of the last environment that the model was moved to.
- `stb_env_loaded`: when the space was first unpickled after either of those was written. If the
  model was trained after that time, it was trained in an environment that left no tag.
"""

import copy
import time
from multiprocessing.reduction import ForkingPickler
from typing import Self, TypedDict

import numpy as np
from gymnasium import spaces

from stb_env.utils.types import GameKeywords
from stb_env.utils.warn import warn


class Tag(TypedDict):
    """The settings of an environment, as plain JSON."""

    id: str
    keywords: GameKeywords
    illegal: str
    dense_reward: bool


class _NotLoaded:
    """A placeholder that is unpickled as the current time."""

    def __reduce__(self) -> tuple[object, ...]:
        return time.time_ns, ()

    def __deepcopy__(self, memo: object) -> Self:
        return self


class TaggedDiscrete(spaces.Discrete[np.int64]):
    """A `Discrete` space with a tag."""

    def __init__(self, actions: int, tag: Tag) -> None:
        super().__init__(actions)
        self.stb_env = tag
        self.stb_env_loaded = _NotLoaded()

    def __ne__(self, other: object) -> bool:
        # SB3's check `model.action_space != env.action_space` is the only place where a model's
        # space meets that of its new environment.
        differs = not self == other
        if not differs and hasattr(other, "stb_env"):
            # A loaded space is a plain Discrete, and Python then swaps the operands.
            old, new = (self, other) if isinstance(other, TaggedDiscrete) else (other, self)
            vars(old).update(stb_env_later=vars(new)["stb_env"], stb_env_loaded=_NotLoaded())
        return differs

    def __reduce__(self) -> tuple[object, ...]:
        # As a plain Discrete, so that a saved model can be loaded without this package.
        return spaces.Discrete, (int(self.n),), vars(self)

    def __deepcopy__(self, memo: object) -> "TaggedDiscrete":
        copied = TaggedDiscrete(int(self.n), self.stb_env)
        vars(copied).update(copy.deepcopy(vars(self)))
        return copied


# The space of a SubprocVecEnv comes from a worker process, and has to keep its class.
ForkingPickler.register(
    TaggedDiscrete,
    lambda space: (TaggedDiscrete, (int(space.n), space.stb_env), {"_np_random": space._np_random}),
)


def tag_of(thing: object) -> Tag | None:
    """Returns the tag of an environment, or that of a model's last known environment."""
    space = getattr(thing, "single_action_space", None) or getattr(thing, "action_space", None)
    tag: Tag | None = getattr(space, "stb_env", None)
    return getattr(space, "stb_env_later", tag) if hasattr(thing, "predict") else tag


def is_in_doubt(model: object, *settings: str) -> bool:
    """Whether a model may have been trained with other values of these keys of its tag."""
    space = getattr(model, "action_space", None)
    if not hasattr(model, "predict") or not hasattr(space, "stb_env"):
        return False
    first = vars(space)["stb_env"]
    later = vars(space).get("stb_env_later", first)
    loaded = vars(space).get("stb_env_loaded")
    trained_since = isinstance(loaded, int) and (getattr(model, "start_time", 0) or 0) > loaded
    return trained_since or any(first.get(key) != later.get(key) for key in settings)


def warn_if_moved(model: object, assumed: object) -> None:
    """Warns if the game `assumed` from a model's tag may not be the one that it learned."""
    if is_in_doubt(model, "id", "keywords"):
        warn(
            f"the model has been in more than one environment; assuming {assumed}, the last that "
            "it recorded. To settle this, name the game"
        )
