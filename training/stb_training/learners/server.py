"""Runs a command, and serves environments to it and to its worker processes.

The environments stay in this process, which so sees every action in order. The command's Python
gets `client.py` through a `sitecustomize`, and needs nothing of ours installed.
"""

from __future__ import annotations

import copy
import os
import pickle
import re
import shutil
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from multiprocessing import AuthenticationError
from multiprocessing.connection import Client, Connection, Listener
from pathlib import Path
from typing import Any, Literal

import gymnasium
import numpy as np
from gymnasium.spaces import Box, Discrete

from stb_env.errors import StbError
from stb_env.utils.checks import printable
from stb_training.learners import client
from stb_training.learners.process import Child, describe_exit

ENV_ID = "StbServed-v0"
"""What `{env}` stands for."""

Ending = Literal["finished", "stopped", "timeout", "hung", "crashed"]

_POLL_SECONDS = 0.05
_FIRST_STEPS = 100  # a crash in these has nothing to do with what the script has learnt
_FIRST_UPDATE = 0.3  # the share of the budget by which even a long warm-up has ended
_BUDGET_MARGIN = 0.1  # scripts round their budget to whole rollouts
_OUTPUT_LINES = 20
_LINE_CHARACTERS = 200


@dataclass(frozen=True)
class CommandRun:
    """How one run of a command went.

    Attributes:
        ending: `"finished"` if it exited with 0 or had used its budget, `"stopped"` by
            `should_stop`, `"timeout"` while it was still taking steps or after its budget,
            `"hung"` or `"crashed"`.
        steps: the steps that its environments took.
        status: its exit status, if it ended by itself.
        output: the end of what it printed.
        has_four_values: whether it used the `step` of Gym before 0.26, which has no `truncated`.
    """

    ending: Ending
    steps: int
    status: int | None
    output: str
    has_four_values: bool

    def describe(self) -> str:
        """Completes "the learner"."""
        steps = f"{self.steps:,} step{'s' * (self.steps != 1)}"
        if self.status is not None:
            return f"{describe_exit(self.status)} after {steps}"
        if self.ending == "hung":
            return f"hangs: it took {steps}, and then none until the timeout"
        if self.ending == "timeout":
            return f"reached the timeout after {steps}"
        return f"was stopped after {steps}"

    def describe_with_output(self) -> str:
        """Adds the last line of the output, which usually names the error."""
        lines = self.output.strip().splitlines()
        if not lines:
            return self.describe()
        return f"{self.describe()} ({printable(lines[-1].strip()[:_LINE_CHARACTERS])})"


class CouldNotRunError(StbError):
    """A command ended before it had begun to train, or does not suit its libraries."""

    def __init__(self, run: CommandRun, advice: str) -> None:
        super().__init__(f"the command could not be run: it {run.describe_with_output()}.{advice}")
        lines = run.output.strip().splitlines()
        if len(lines) > 1:
            self.add_note("Its output ended with:")
            for line in lines[-_OUTPUT_LINES:]:
                self.add_note(f"    {printable(line)}")
        self.run = run


def run_command(
    words: Sequence[str],
    make_env: Callable[[], gymnasium.Env[Any, Any]],
    *,
    steps: int,
    seed: int,
    timeout: float | None,
    should_stop: Callable[[int], bool],
    replace: Sequence[str] = (),
    on_read: Callable[[str, bool], None] | None = None,
    max_episode_steps: int = 10_000,
) -> CommandRun:
    """Runs a command, in which `ENV_ID` and the ids in `replace` stand for `make_env()`.

    The environments and the callbacks are called from other threads, but one at a time. An
    exception of theirs ends the command, and is raised here.

    Args:
        words: the command, with its placeholders filled in.
        make_env: returns an environment with `Box` observations, and `Discrete` or `Box` actions.
            Of its infos, only `"action_mask"` is passed on. It is deep-copied when the script
            copies it. It gets no step after it has terminated, and `Box` actions are not clipped.
        steps: the command's budget. Once that is used, its exit status does not count against it.
        seed: is mixed into the seed of every reset, so that runs do not share their episodes.
        timeout: the most seconds.
        should_stop: is asked after each step, with the number of steps so far.
        replace: more ids, such as one that is written in the script.
        on_read: is given each file that the command opens, and whether it is for writing.
        max_episode_steps: the time limit in the environment's spec.

    Raises:
        CouldNotRunError: if the command takes no step, crashes in its first steps, or ends with
            an exception that other versions of its libraries typically cause.
    """
    example = make_env()
    with (
        tempfile.TemporaryDirectory(prefix="stb-", ignore_cleanup_errors=True) as folder,
        _Server(Path(folder), make_env, seed, should_stop, on_read) as server,
    ):
        settings = {
            "address": server.address,
            "key": server.key,
            "ids": [ENV_ID, *replace],
            "observations": _describe(example.observation_space),
            "actions": _describe(example.action_space),
            "max_episode_steps": max_episode_steps,
            "reports_files": on_read is not None,
        }
        with Child(words, variables=_install_client(Path(folder), settings)) as child:
            status, is_idle = _wait(child, server, timeout)
    if server.error is not None:
        raise server.error
    if server.is_stopped:
        status = None
    ending = _ending(server, status, is_idle, steps)
    output = re.sub(r"\x1b\[[0-9;]*m", "", child.output)  # without colours
    run = CommandRun(ending, server.steps, status, output, server.has_four_values)
    is_early = run.steps <= _FIRST_STEPS + len(server.slots)
    # Another version of a library lacks a module, an attribute or an argument, which shows at once.
    version_errors = {"ImportError"}
    if run.steps <= _FIRST_UPDATE * steps:
        version_errors |= {"AttributeError", "TypeError"}
    is_incompatible = bool(server.exceptions & version_errors)
    if run.steps and not (ending == "crashed" and (is_early or is_incompatible)):
        return run
    advice = ""
    if not status:
        advice = f" Does it make {' or '.join(replace) or 'the id in {env}'} with gym.make?"
    elif replace and server.slots and not is_incompatible:
        advice = (
            " If it fixes the number of inputs or actions, have it read them from the spaces: "
            f"observations have shape {example.observation_space.shape}, and actions are "
            f"{example.action_space}."
        )
    raise CouldNotRunError(run, advice)


def _ending(server: _Server, status: int | None, is_idle: bool, budget: int) -> Ending:
    if server.is_stopped:
        return "stopped"
    has_used_budget = server.steps >= (1 - _BUDGET_MARGIN) * budget
    if status is None:
        return "hung" if is_idle and not has_used_budget else "timeout"
    # Under next-step autoreset, a script counts resets as steps. Then only an assertion or an exit
    # of its own tells the end of training from a crash that happens to come at that count.
    is_deliberate = status == 1 and (not server.exceptions or "AssertionError" in server.exceptions)
    if is_deliberate and abs(server.steps + server.episodes - budget) <= _BUDGET_MARGIN * budget:
        return "finished"
    return "finished" if status == 0 or has_used_budget else "crashed"


def _describe(space: gymnasium.Space[Any]) -> object:
    if isinstance(space, Discrete):
        return int(space.n)
    assert isinstance(space, Box)
    return space.low.tolist(), space.high.tolist(), space.dtype.name


def _install_client(folder: Path, settings: dict[str, object]) -> dict[str, str]:
    """Returns the environment variables under which Python starts the client."""
    shutil.copyfile(client.__file__, folder / "stb_client.py")
    pickled = pickle.dumps(settings, client.PICKLE_PROTOCOL)
    (folder / "sitecustomize.py").write_text(
        f"import pickle, stb_client\nstb_client.start(pickle.loads({pickled!r}))\n", "utf-8"
    )
    paths = filter(None, [str(folder), os.environ.get("PYTHONPATH")])
    return {"PYTHONPATH": os.pathsep.join(paths)}


def _wait(child: Child, server: _Server, timeout: float | None) -> tuple[int | None, bool]:
    """Returns the exit status, and whether the second half of the timeout passed with no step."""
    started = time.monotonic()
    steps_at_half_time = 0
    while (status := child.wait(_POLL_SECONDS)) is None and not server.is_stopped:
        seconds = time.monotonic() - started
        if timeout is None or seconds < timeout / 2:
            steps_at_half_time = server.steps
        elif seconds > timeout:
            break
    return status, server.steps == steps_at_half_time


@dataclass
class _Slot:
    """One of the script's environments."""

    env: gymnasium.Env[Any, Any]
    is_seeded: bool = False
    was_given_seed: bool = False  # at its last reset


class _Server:
    """Answers each of the script's processes in a thread, until it is stopped or closed.

    The address is a Unix socket in a private folder, or on Windows a named pipe. A client must
    also know the key, which is written only to that folder.
    """

    def __init__(
        self,
        folder: Path,
        make_env: Callable[[], gymnasium.Env[Any, Any]],
        seed: int,
        should_stop: Callable[[int], bool],
        on_read: Callable[[str, bool], None] | None,
    ) -> None:
        self.steps = 0
        self.episodes = 0  # that have ended
        self.slots: dict[object, _Slot] = {}
        self.is_stopped = False
        self.exceptions: set[str] = set()  # the names of uncaught ones, and of their base classes
        self.has_four_values = False
        self.error: BaseException | None = None
        self.key = os.urandom(32)
        self._make_env = make_env
        self._seed = seed
        self._unseeded_resets = 0
        self._should_stop = should_stop
        self._lock = threading.Lock()
        self._is_closed = False
        self._threads: list[threading.Thread] = []
        self._handlers: dict[str, Callable[..., object]] = {
            "step": self._step,
            "reset": self._reset,
            "copy": self._copy,
            "read": on_read or print,
            "raised": self.exceptions.update,
            "four values": lambda: setattr(self, "has_four_values", True),
        }
        socket = None if sys.platform == "win32" else str(folder / "socket")
        self._listener = Listener(socket, backlog=128, authkey=self.key)
        self.address = self._listener.address
        self._acceptor = threading.Thread(target=self._accept, daemon=True)

    def __enter__(self) -> _Server:
        self._acceptor.start()
        return self

    def __exit__(self, *exception: object) -> None:
        for thread in self._threads:
            thread.join(1)  # the script is dead, but its last messages may be unread
        with self._lock:
            self._is_closed = True
        with suppress(OSError):
            Client(self.address).close()  # wakes the thread that accepts
        self._acceptor.join(5)  # it removes the socket, which must come before the folder

    def _accept(self) -> None:
        with suppress(OSError), self._listener:
            while not self._is_closed:
                with suppress(AuthenticationError, EOFError, ConnectionError):
                    connection = self._listener.accept()
                    thread = threading.Thread(target=self._serve, args=[connection], daemon=True)
                    thread.start()
                    self._threads.append(thread)

    def _serve(self, connection: Connection) -> None:
        with suppress(EOFError, OSError), connection:
            while True:
                kind, *arguments = pickle.loads(connection.recv_bytes())
                with self._lock:
                    if self.is_stopped or self._is_closed:
                        return
                    try:
                        reply = self._handlers[kind](*arguments)
                    except BaseException as error:
                        self.error = error
                        self.is_stopped = True
                        return
                if kind in ("step", "reset", "copy"):
                    connection.send_bytes(pickle.dumps(reply, client.PICKLE_PROTOCOL))

    def _copy(self, key: object, source: object) -> None:
        if source in self.slots:
            self.slots[key] = copy.deepcopy(self.slots[source])
        else:
            self.slots[key] = _Slot(self._make_env())

    def _reset(self, key: object, seed: int | None) -> object:
        slot = self.slots[key]
        slot.was_given_seed = seed is not None
        if seed is None and not slot.is_seeded:
            self._unseeded_resets += 1
            seed = -1 - self._unseeded_resets
        if seed is not None:
            seed = hash((self._seed, seed)) % 2**63
        slot.is_seeded = True
        return _to_bytes(slot.env, *slot.env.reset(seed=seed))

    def _step(self, key: object, action: int | list[float] | None) -> object:
        reply = None if action is None else self._play(key, action)
        self.steps += 1
        self.is_stopped = self._should_stop(self.steps)
        return reply

    def _play(self, key: object, action: int | list[float]) -> object:
        slot = self.slots[key]
        if not slot.is_seeded:
            self._reset(key, None)  # the script has unpickled it from another run
        played = (
            action if isinstance(action, int) else np.array(action, slot.env.action_space.dtype)
        )
        observation, reward, terminated, truncated, info = slot.env.step(played)
        shown = _to_bytes(slot.env, observation, info)
        self.episodes += bool(terminated or truncated)
        # Episodes are short, so sending the next start ahead saves up to half of the messages.
        upcoming = self._reset(key, None) if terminated and not slot.was_given_seed else None
        return shown, (float(reward), bool(terminated), bool(truncated)), upcoming


def _to_bytes(
    env: gymnasium.Env[Any, Any], observation: Any, info: dict[str, Any]
) -> tuple[bytes, bytes | None]:
    mask = info.get("action_mask")
    return (
        np.asarray(observation, env.observation_space.dtype).tobytes(),
        None if mask is None else np.asarray(mask, np.int8).tobytes(),
    )
