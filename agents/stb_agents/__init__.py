"""PPO, DQN and tabular Q-learning with action masks, and pretrained Shut the Box agents."""

import lazy_loader

from stb_agents.migration import MOVED
from stb_env.migration import keep_released_paths
from stb_env.utils.extras import require_extra

_load, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
keep_released_paths(MOVED)


def __getattr__(name: str) -> object:
    try:
        return _load(name)
    except ModuleNotFoundError:  # most names need torch, which may not be installed
        require_extra("train", f"stb_agents.{name}")
        raise
