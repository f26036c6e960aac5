"""Shut the Box for reinforcement learning. Importing this package registers its Gymnasium ids."""

import lazy_loader

from stb_env.envs.registration import register_games
from stb_env.migration import keep_released_paths

__version__ = "0.3.0"

# The names in __init__.pyi are imported on first use, so that `import stb_env` does not load numba.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)

register_games()
keep_released_paths()
