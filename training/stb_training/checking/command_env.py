"""The environment that a checked command is given. It logs every action to a file.

`gym.make` imports this module because `ENV_ID` names it. The log's path and the probes to play come
from an environment variable, which worker processes inherit.
"""

from __future__ import annotations

import json
import os
from functools import cache
from io import FileIO
from pathlib import Path
from typing import SupportsInt

import gymnasium
import numpy as np

from stb_env.errors import IllegalActionError
from stb_env.utils.types import Array
from stb_training.checking.probes.choices import LONG_EPISODE, combined
from stb_training.checking.probes.probe import Playthrough

VARIABLE = "STB_CHECK_PROBES"
N_ACTIONS = 2
_NAME = "StbProbes-v0"
ENV_ID = f"{__name__}:{_NAME}"
_NEVER_REACHED = 2 * LONG_EPISODE  # some scripts need the spec to have a time limit


@cache
def _open_log(path: str) -> FileIO:
    """All environments append to one unbuffered file, so the order of their steps is kept."""
    return Path(path).open("ab", buffering=0)


class CommandEnv(gymnasium.Env[Array, SupportsInt]):
    """Observations are one-hot states. A step logs one byte, `state * N_ACTIONS + action`."""

    metadata = {"render_modes": ["rgb_array"], "render_fps": 4}  # noqa: RUF012

    def __init__(self, render_mode: str | None = None) -> None:
        default = json.dumps([os.devnull, ["policy"]])
        self._log, names = json.loads(os.environ.get(VARIABLE, default))
        self._play = Playthrough(combined(names)[0])
        self._observations = np.eye(len(self._play.probe.states) + 1, dtype=np.float32)
        self._is_seeded = False
        self.render_mode = render_mode
        self.observation_space = gymnasium.spaces.Box(0, 1, self._observations.shape[1:])
        self.action_space = gymnasium.spaces.Discrete(N_ACTIONS)

    def reset(
        self, *, seed: int | None = None, options: dict[str, object] | None = None
    ) -> tuple[Array, dict[str, object]]:
        super().reset(seed=seed)
        if seed is None and not self._is_seeded:
            seed = int(self.np_random.integers(2**32))
        self._is_seeded = True
        self._play.start(seed)
        return self._observations[self._play.state].copy(), {}

    def step(self, action: SupportsInt) -> tuple[Array, float, bool, bool, dict[str, object]]:
        play = self._play
        index = int(np.asarray(action).item())
        if not 0 <= index < N_ACTIONS:
            raise IllegalActionError(f"action {index} is outside 0..{N_ACTIONS - 1}")
        if not play.ended:
            _open_log(self._log).write(bytes([play.state * N_ACTIONS + index]))
        outcome = play.step(index % len(play.probe.states[play.state].moves))
        return self._observations[play.state].copy(), *outcome, {}

    def action_masks(self) -> Array:
        return np.ones(N_ACTIONS, np.bool_)

    def render(self) -> Array:
        """Returns a blank frame, for scripts that record videos."""
        return np.zeros((16, 16, 3), np.uint8)


gymnasium.register(_NAME, f"{__name__}:CommandEnv", max_episode_steps=_NEVER_REACHED)
