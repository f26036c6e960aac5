"""Private paths that stored files name, and where their classes are now.

An SB3 zip pickles classes by module path; an `EnvSpec` or a Minari dataset stores entry points.
Such files also name `_game.games`, `_game.rules` and the modules of `wrappers`, which stay put.
"""

from __future__ import annotations

import pkgutil
import sys
from types import ModuleType

MOVED = {
    "stb_env._envs.single:ShutTheBoxEnv": "stb_env:ShutTheBoxEnv",
    "stb_env._envs.vector:ShutTheBoxVectorEnv": "stb_env:ShutTheBoxVectorEnv",
}


class _MovedModule(ModuleType):
    def __getattr__(self, name: str) -> object:
        if new_path := MOVED.get(f"{self.__name__}:{name}"):
            return pkgutil.resolve_name(new_path)
        raise AttributeError(f"module {self.__name__!r} has no attribute {name!r}")


def keep_released_paths() -> None:
    for path in MOVED:
        module = path.partition(":")[0]
        sys.modules.setdefault(module, _MovedModule(module))
