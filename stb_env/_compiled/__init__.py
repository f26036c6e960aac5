"""Lets kernels call the plain-Python rules. Kernels that do take their decorators from here."""

import inspect

from stb_env._compiled.intrinsics import COMPILED_VERSIONS
from stb_env._game import contest, levels, observation, play, turn
from stb_env._support.jit import compile_as, inlined, kernel

__all__ = ["inlined", "kernel"]

for _function, _version in COMPILED_VERSIONS.items():
    compile_as(_function, _version)
for _module in (contest, levels, observation, play, turn):
    for _, _function in inspect.getmembers(_module, inspect.isfunction):
        if _function.__module__ == _module.__name__:
            inlined(_function)
