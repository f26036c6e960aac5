"""Lets kernels call the plain-Python rules. Kernels that do take their decorators from here."""

import inspect

from stb_env.compiled import intrinsics
from stb_env.game import contest, levels, observation, play, turn
from stb_env.utils import nearest
from stb_env.utils.jit import inlined, kernel, kernel_unless_small

__all__ = ["inlined", "intrinsics", "kernel", "kernel_unless_small"]

for _module in (contest, levels, nearest, observation, play, turn):
    for _, _function in inspect.getmembers(_module, inspect.isfunction):
        if _function.__module__ == _module.__name__:
            inlined(_function)
