"""Lists the public names with their arguments, the ids, and the command's flags."""

import importlib.util
import inspect

import gymnasium as gym
import typer

MODULES = (
    *("stb_env", "stb_env.errors", "stb_env.policies", "stb_env.table", "stb_env.wrappers"),
    *("stb_env.jax", "stb_agents", "stb_training"),
)


def arguments(function):
    """The positional arguments in order, then `*` and the keyword-only ones."""
    named = inspect.signature(function).parameters.values()
    positional = [p.name for p in named if p.kind is p.POSITIONAL_OR_KEYWORD]
    return " ".join([*positional, "*", *(p.name for p in named if p.kind is p.KEYWORD_ONLY)])


def members(name, kind):
    """What this project's classes define, not what they inherit from other libraries."""
    own = [base for base in kind.__mro__ if base.__module__.startswith("stb_")]
    found = {key for base in own for key in (*vars(base), *inspect.get_annotations(base))}
    return {
        f"{name}.{key}": arguments(value) if inspect.isfunction(value) else None
        for key in sorted(found)
        if not key.startswith("_") and [value := getattr(kind, key, None)]
    }


def public_surface():
    from stb_training._cli import app

    surface = {}
    for module in map(importlib.import_module, filter(importlib.util.find_spec, MODULES)):
        for key in module.__all__:
            name, value = f"{module.__name__}.{key}", getattr(module, key)
            is_class = inspect.isclass(value) and not issubclass(value, Exception)
            surface[name] = arguments(value) if is_class or inspect.isfunction(value) else None
            surface |= members(name, value) if is_class else {}
    table = importlib.import_module("stb_env.table").env()
    made = {"make": gym.make("ShutTheBox-v0"), "make_vec": gym.make_vec("ShutTheBox-v0")}
    for name, env in (made | {"table.env": table}).items():
        surface |= members(name, type(env.unwrapped))
    surface |= dict.fromkeys(name for name in gym.registry if name.startswith("ShutTheBox"))
    for name, command in typer.main.get_command(app).commands.items():
        for option in command.params:
            surface |= dict.fromkeys(f"stb {name} {f}" for f in option.opts + option.secondary_opts)
    return surface
