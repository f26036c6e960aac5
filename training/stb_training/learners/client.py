"""The part of `stb` that runs inside a user's script, in the script's own Python.

It registers ids in Gymnasium and in Gym, as environments that forward `reset` and `step` to
`server.py`. The server copies this file, so it must run on Python 3.8 and import nothing of ours.
"""

from __future__ import annotations

import copy
import os
import pickle
import site
import sys
import sysconfig
import threading
import weakref
from collections.abc import Callable
from functools import lru_cache
from importlib import import_module
from importlib.machinery import ModuleSpec, PathFinder
from importlib.util import module_from_spec
from multiprocessing.connection import Client
from pathlib import Path
from typing import Any

PICKLE_PROTOCOL = 4  # messages hold only built-in types, so the two Pythons may differ
_LIBRARIES = ("gymnasium", "gym")
_REWARD_THRESHOLD = 1e9  # never reached, so no script stops early at it
_settings: dict[str, Any] = {}
_environments: weakref.WeakSet[_Forwarding] = weakref.WeakSet()


def start(settings: dict[str, Any]) -> None:
    """The server's `sitecustomize` calls this, at the start of the script and of its workers."""
    _settings.update(settings)
    sys.meta_path.insert(0, _RegisterOnImport())
    for name in _LIBRARIES:
        if name in sys.modules:  # a .pth file has imported it
            _register(sys.modules[name])
    if hasattr(os, "register_at_fork"):
        os.register_at_fork(before=_before_fork, after_in_child=_connection.forget)
    sys.addaudithook(_report_exception)
    if settings["reports_files"]:
        watch_files(lambda path, is_written: _connection.tell("read", path, is_written))
    _run_hidden_sitecustomize()


def watch_files(report: Callable[[str, bool], None]) -> None:
    """From now on, reports each file that this process opens or imports, and whether to write it.

    Each is reported once, before it happens. Python's own files and installed packages are not.
    """
    installed = [sysconfig.get_path("stdlib"), site.getusersitepackages(), *site.getsitepackages()]
    ignored = tuple(os.path.realpath(folder) + os.sep for folder in installed)
    seen = set()

    def hook(event: str, arguments: tuple[Any, ...]) -> None:
        if event == "import" and arguments[1]:  # an extension module, which C opens
            arguments = arguments[1], "rb", os.O_RDONLY
        elif event == "os.rename":
            arguments = arguments[1], "wb", os.O_WRONLY
        elif event != "open" or isinstance(arguments[0], int):
            return
        path = Path(os.fsdecode(arguments[0]))
        is_written = bool(arguments[2] & (os.O_WRONLY | os.O_RDWR))
        if path.suffix == ".pyc" and path.parent.name == "__pycache__" and not is_written:
            path = path.parent.with_name(path.name.split(".")[0] + ".py")
        name = os.path.realpath(path)
        if (name, is_written) in seen or name.startswith(ignored):
            return
        if is_written or os.path.isfile(name):  # noqa: PTH113
            seen.add((name, is_written))
            report(name, is_written)

    sys.addaudithook(hook)


def _report_exception(event: str, arguments: tuple[Any, ...]) -> None:
    if event == "sys.excepthook":
        _connection.tell("raised", [kind.__name__ for kind in arguments[1].__mro__])


def _run_hidden_sitecustomize() -> None:
    others = [folder for folder in sys.path if Path(folder) != Path(__file__).parent]
    spec = PathFinder.find_spec("sitecustomize", others)
    if spec is not None and spec.loader is not None:
        sys.modules["sitecustomize"] = module_from_spec(spec)
        spec.loader.exec_module(sys.modules["sitecustomize"])


class _Connection:
    """This process's connection to the server. The process ends when the server closes it."""

    def __init__(self) -> None:
        self.forget()

    def forget(self) -> None:
        self._lock = threading.RLock()
        self._channel: Any = None

    def tell(self, *message: object) -> None:
        with self._lock:
            try:
                if self._channel is None:
                    self._channel = Client(_settings["address"], authkey=_settings["key"])
                self._channel.send_bytes(pickle.dumps(message, PICKLE_PROTOCOL))
            except (EOFError, OSError):
                os._exit(1)

    def ask(self, *message: object) -> Any:
        with self._lock:
            self.tell(*message)
            try:
                return pickle.loads(self._channel.recv_bytes())
            except (EOFError, ConnectionError):
                os._exit(1)


_connection = _Connection()


class _RegisterOnImport:
    """An import hook, so that a script pays only for the library that it imports itself."""

    def find_spec(self, name: str, path: Any, target: Any = None) -> ModuleSpec | None:
        if name not in _LIBRARIES:
            return None
        finders = [each for each in sys.meta_path if hasattr(each, "find_spec")]
        found = (finder.find_spec(name, path) for finder in finders if finder is not self)
        spec: Any = next(filter(None, found), None)
        if spec is None or spec.loader is None:
            return None
        execute = spec.loader.exec_module

        def execute_and_register(module: Any) -> None:
            execute(module)
            if module.__name__ == name and hasattr(module, "register"):
                _register(module)

        spec.loader.exec_module = execute_and_register
        result: ModuleSpec = spec
        return result


def _register(library: Any) -> None:
    registration = library.envs.registration
    register = registration.register
    registry = registration.registry
    specs = registry if isinstance(registry, dict) else registry.env_specs  # before Gym 0.24
    for env_id in _settings["ids"]:
        if env_id in specs:
            del specs[env_id]
        register(
            env_id,
            entry_point=f"{__name__}:{library.__name__}",
            reward_threshold=_REWARD_THRESHOLD,
            max_episode_steps=_settings["max_episode_steps"],
        )

    # A replaced id may be the script's own, or that of a package which it imports later.
    def register_unless_served(id: str, *arguments: Any, **keywords: Any) -> None:
        if id not in _settings["ids"]:
            register(id, *arguments, **keywords)

    for module in library, library.envs, registration:
        module.register = register_unless_served


@lru_cache
def __getattr__(name: str) -> type:
    """Each library's environment class has that library's name here, for `make` and `pickle`."""
    if name not in _LIBRARIES:
        raise AttributeError(name)
    library = import_module(name)
    version = tuple(int(number) for number in library.__version__.split(".")[:2])
    base = _FourValues if name == "gym" and version < (0, 26) else _Forwarding
    return type(name, (base, library.Env), {"__module__": __name__})


def _before_fork() -> None:
    for env in list(_environments):
        env.snapshot()


class _Forwarding:
    """An environment whose state is in the server, under `_key`."""

    metadata = {"render_modes": ["human", "rgb_array"], "render_fps": 4}  # noqa: RUF012

    def __init__(self, render_mode: str | None = None, **keywords_of_replaced_id: object) -> None:
        self.render_mode = render_mode
        self.observation_space = self._space(_settings["observations"])
        self.action_space = self._space(_settings["actions"])
        self._key: object = None
        self._mask: bytes | None = None
        self._final: Any = None  # the last observation and mask, once it has terminated
        self._upcoming: Any = None  # those of the next reset, if the server has sent them ahead

    def reset(self, *, seed: int | None = None, options: object = None) -> Any:
        super().reset(seed=seed)  # type: ignore[misc]
        return self._reset(seed)

    def step(self, action: Any) -> Any:
        if self._final:
            _connection.ask("step", self._own_key(), None)  # it only counts against the budget
            shown, outcome = self._final, (0.0, True, False)
        else:
            reply = _connection.ask("step", self._own_key(), self._plain(action))
            shown, outcome, self._upcoming = reply
        self._final = shown if outcome[1] else None
        observation, info = self._show(*shown)
        return observation, *outcome, info

    def action_masks(self) -> Any:
        import numpy as np

        if self._mask is None:
            return np.ones(self.action_space.n, bool)
        return np.frombuffer(self._mask, np.int8).astype(bool)

    def render(self, mode: str | None = None, **keywords: object) -> Any:
        """Returns a blank frame, for scripts that record videos."""
        import numpy as np

        return (
            np.zeros((16, 16, 3), np.uint8) if (mode or self.render_mode) == "rgb_array" else None
        )

    def snapshot(self) -> None:
        """Has the server keep the present state, from which this and any copy will go on."""
        if isinstance(self._key, tuple):
            source, self._key = self._key, os.urandom(16)
            _connection.ask("copy", self._key, source)

    def __getstate__(self) -> dict[str, Any]:
        self.snapshot()
        return self.__dict__.copy()

    def __deepcopy__(self, memo: dict[int, Any]) -> _Forwarding:
        # Without a snapshot, which the server would have to keep to the end.
        twin = memo[id(self)] = type(self)()
        twin.__dict__.update(copy.deepcopy(self.__dict__, memo))
        twin._own_key()
        return twin

    def _own_key(self) -> object:
        # Python reuses the ids of dead objects, so the server's entries are reused too.
        key = os.getpid(), id(self)
        if key != self._key:
            _connection.ask("copy", key, self._key)
            self._key = key
            _environments.add(self)
        return key

    def _reset(self, seed: int | None) -> tuple[Any, dict[str, Any]]:
        shown = self._upcoming
        if seed is not None or shown is None:
            shown = _connection.ask("reset", self._own_key(), None if seed is None else int(seed))
        self._final = self._upcoming = None
        return self._show(*shown)

    def _space(self, description: Any) -> Any:
        import numpy as np

        spaces = import_module(type(self).__name__).spaces
        if isinstance(description, int):
            return spaces.Discrete(description)
        low, high, dtype = description
        return spaces.Box(np.array(low, dtype), np.array(high, dtype), dtype=dtype)

    def _plain(self, action: Any) -> object:
        import numpy as np

        if isinstance(_settings["actions"], int):
            index = action if isinstance(action, int) else np.asarray(action).item()
            if index in range(_settings["actions"]):
                return int(index)
        else:
            numbers = np.asarray(action, float).reshape(self.action_space.shape)
            if np.isfinite(numbers).all():
                return numbers.tolist()
        raise ValueError(f"the action {action!r} is not in {self.action_space}")

    def _show(self, observation: bytes, mask: bytes | None) -> tuple[Any, dict[str, Any]]:
        import numpy as np

        self._mask = mask
        info = {} if mask is None else {"action_mask": np.frombuffer(mask, np.int8).copy()}
        space = self.observation_space
        return np.frombuffer(observation, space.dtype).reshape(space.shape).copy(), info


class _FourValues(_Forwarding):
    """The interface of Gym before 0.26."""

    metadata = {**_Forwarding.metadata, "render.modes": ["human", "rgb_array"]}  # noqa: RUF012
    _next_seed: int | None = None

    def seed(self, seed: int | None = None) -> list[int | None]:
        self._next_seed = seed
        return [seed]

    def reset(
        self, *, seed: int | None = None, options: object = None, return_info: bool = False
    ) -> Any:
        if self._key is None:
            _connection.tell("four values")
        observation, info = self._reset(self._next_seed if seed is None else seed)
        self._next_seed = None
        return (observation, info) if return_info else observation

    def step(self, action: Any) -> Any:
        observation, reward, terminated, truncated, info = super().step(action)
        if truncated:
            info["TimeLimit.truncated"] = not terminated
        return observation, reward, terminated or truncated, info
