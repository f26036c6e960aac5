"""Keeps old import paths working, so that files saved by earlier releases still load.

An SB3 zip pickles classes by module path, and an `EnvSpec` or a Minari dataset stores entry points.
`MOVED` maps each such path that no longer exists to the current one.
"""

import pkgutil
import sys
from collections.abc import Mapping
from types import ModuleType

MOVED = {
    "stb_env._game.games:Game": "stb_env:Game",
    "stb_env._game.games:Contest": "stb_env.game.games:Contest",
    "stb_env._game.levels:Levels": "stb_env.game.levels:Levels",
    "stb_env._game.rules:Rules": "stb_env:Rules",
    "stb_env.wrappers._discrete:DiscreteObservation": "stb_env.wrappers:DiscreteObservation",
    "stb_env.wrappers._mask:MaskInObservation": "stb_env.wrappers:MaskInObservation",
    "stb_env.wrappers._regret:ExactRegret": "stb_env.wrappers:ExactRegret",
    "stb_env._envs.single:ShutTheBoxEnv": "stb_env:ShutTheBoxEnv",
    "stb_env._envs.vector:ShutTheBoxVectorEnv": "stb_env:ShutTheBoxVectorEnv",
}


class _MovedModule(ModuleType):
    """Replaces a removed module, importing each attribute from its current location."""

    def __init__(self, name: str, moved: Mapping[str, str]) -> None:
        super().__init__(name)
        self._moved = moved

    def __getattr__(self, name: str) -> object:
        if new_path := self._moved.get(f"{self.__name__}:{name}"):
            return pkgutil.resolve_name(new_path)
        raise AttributeError(f"module {self.__name__!r} has no attribute {name!r}")


def keep_released_paths(moved: Mapping[str, str] = MOVED) -> None:
    for path in moved:
        module = path.partition(":")[0]
        sys.modules.setdefault(module, _MovedModule(module, moved))
