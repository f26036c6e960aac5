"""Tells the kinds of learner apart: a config, a function, an SB3 class and a command.

`check`, `benchmark` and `train` all find their learner here, so they accept the same names.
"""

from __future__ import annotations

import inspect
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from stb_env.errors import StbError
from stb_env.utils.checks import check_choice, short_repr
from stb_env.utils.references import import_reference, is_reference
from stb_training.learners.budget import AlgorithmFunction
from stb_training.learners.loop import config_function

FORMS = {"discrete": "binary", "continuous": "continuous"}
"""By its kind of action, the form of the game for a learner that has no masks."""
ACTIONS = tuple(FORMS)


@dataclass(frozen=True)
class Function:
    """A user's function or a config, and the keyword arguments to call it with."""

    function: AlgorithmFunction
    settings: Mapping[str, object]

    def takes(self, *keys: str) -> bool:
        """Whether it can be called with these keywords beside its settings."""
        return _signature_error(self.function, {**self.settings, **dict.fromkeys(keys)}) is None


@dataclass(frozen=True)
class SB3Class:
    """An algorithm class of stable-baselines3. `settings` are its arguments, and `n_envs`."""

    algorithm: type
    settings: Mapping[str, object]
    actions: str | None = None
    """None leaves the kind of action to be found by trying the class."""


@dataclass(frozen=True)
class Command:
    """A script that makes its environment from the id `{env}`, or from an id in `replace`."""

    words: tuple[str, ...]
    replace: tuple[str, ...] = ()
    actions: str = "discrete"

    def takes(self, placeholder: str) -> bool:
        return any(f"{{{placeholder}}}" in word for word in self.words)

    def filled(self, **values: object) -> list[str]:
        """Returns the words, with each `{name}` replaced by its value."""
        words = list(self.words)
        for name, value in values.items():
            words = [word.replace(f"{{{name}}}", str(value)) for word in words]
        return words


def find_learner(
    source: object,
    settings: Mapping[str, object] | None = None,
    replace: str | Sequence[str] | None = None,
    actions: str | None = None,
) -> Function | SB3Class | Command:
    """Returns the learner that `source` stands for.

    Args:
        source: a config's name, path or mapping; a function or an SB3 class, or its
            `"module:name"`; or a command as a list of words.
        settings: the keyword arguments of a config, function or class.
        replace: for a command, the id or ids that are written in its script.
        actions: for a command or a class, `"discrete"` or `"continuous"`.

    Raises:
        StbError: if the learner cannot be found, or does not take these arguments.
    """
    settings = dict(settings or {})
    if actions is not None:
        actions = check_choice("actions", actions, ACTIONS)
    if isinstance(source, list | tuple):
        if settings:
            raise StbError(f"a command takes no settings; put {min(settings)} in the command")
        return _command(source, replace, actions or "discrete")
    if replace:
        raise StbError("replace is for a command, whose script has an environment's id in it")
    found = _callable(source)
    if _is_sb3_class(found):
        return SB3Class(found, settings, actions)
    if actions is not None:
        raise StbError("actions is for a command or an SB3 class, not a function or a config")
    function = Function(found, settings)
    error = _signature_error(found, settings)
    if error and not function.takes("gamma"):  # the caller may yet supply that
        raise StbError(
            "an algorithm is called as fn(make_env, steps, seed, checkpoint, **settings), "
            f"but this one cannot be: {error}"
        )
    return function


def is_config(source: object) -> bool:
    """Whether `source` has the form of a config: a name, a path or a mapping."""
    if not isinstance(source, str | os.PathLike):
        return isinstance(source, Mapping)
    text = os.fspath(source)
    return not (is_reference(text) or text.endswith(".py") or "{env}" in text)


def require_config(source: object) -> None:
    """Refuses the kinds of learner that `train` cannot save and resume."""
    if not is_config(source):
        raise StbError(
            f"train takes a config's name or file, not {short_repr(source)}; to train and grade a "
            "function, an SB3 class or a script, use `stb benchmark`"
        )


def _command(words: Sequence[object], replace: str | Sequence[str] | None, actions: str) -> Command:
    ids = [replace] if isinstance(replace, str) else replace or []
    if not isinstance(ids, list | tuple) or not all(isinstance(one, str) and one for one in ids):
        raise StbError(f"replace takes an id such as CartPole-v1, not {short_repr(replace)}")
    for word in words:
        if isinstance(word, Mapping | bool | None):  # as YAML reads {steps}, no and null
            raise StbError(f"the command has the word {short_repr(word)}; put it in quotes")
    command = Command(tuple(map(str, words)), tuple(ids), actions)
    if not command.words or not (command.takes("env") or command.replace):
        raise StbError(
            'the command needs "{env}" where it takes the environment\'s id, as in: '
            'python ppo.py --env-id "{env}". If the id is written in the script, name it with '
            "--replace"
        )
    return command


def _callable(source: object) -> Any:
    if is_config(source):
        return config_function(source)
    if isinstance(source, str) and is_reference(source):
        source = import_reference(source)
    elif isinstance(source, str | os.PathLike):
        script = source if os.fspath(source).endswith(".py") else "ppo.py"
        raise StbError(
            "give a script's whole command as separate words after --, with {env} for the "
            f'environment\'s id: -- python {script} --env-id "{{env}}" '
            '--total-timesteps "{steps}" --gamma "{gamma}" --seed "{seed}"'
        )
    if not callable(source):
        raise StbError(
            "an algorithm is a command, an SB3 class, a function, module:name or a config, "
            f"not {short_repr(source)}"
        )
    return source


def _is_sb3_class(found: object) -> bool:
    """Goes by the name of the base class, since importing SB3 takes seconds."""
    bases = found.__mro__ if isinstance(found, type) else ()
    return any(base.__module__ == "stable_baselines3.common.base_class" for base in bases)


def _signature_error(function: AlgorithmFunction, settings: Mapping[str, object]) -> str | None:
    try:
        inspect.signature(function).bind(None, 0, 0, None, **settings)
    except TypeError as error:
        return str(error)
    return None
