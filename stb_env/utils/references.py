"""Imports functions that users refer to by a string of the form `module:function`."""

import importlib
from typing import Any

from stb_env.errors import StbError
from stb_env.utils.checks import unknown_name


def is_reference(name: str) -> bool:
    """Whether `name` has the form module:function. A Windows path such as C:\\run does not."""
    module, colon, function = name.partition(":")
    return bool(colon) and all(part.isidentifier() for part in f"{module}.{function}".split("."))


def import_reference(reference: str) -> Any:
    """Imports the function or model that `reference` names."""
    module_name, _, attributes = reference.partition(":")
    try:
        found: object = importlib.import_module(module_name)
    except (ImportError, SyntaxError) as error:
        raise StbError(f"cannot import {reference!r}: {error}") from error
    except SystemExit as error:
        raise StbError(f"cannot import {reference!r}: its module exits when imported") from error
    for attribute in attributes.split("."):
        if not hasattr(found, attribute):
            public = [name for name in dir(found) if not name.startswith("_")]
            raise unknown_name(f"name in module {module_name}:", attribute, public)
        found = getattr(found, attribute)
    if not (callable(found) or hasattr(found, "predict")):
        raise StbError(f"{reference!r} is a {type(found).__name__}, not a function")
    return found
