"""Trains the learner once on a probe, and reads what it has learnt."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import suppress
from functools import cached_property
from typing import Any

import numpy as np

import stb_env
from stb_env._support.policy_output import check_policy_output, to_array
from stb_env._support.types import Array
from stb_env.errors import PolicyError
from stb_training._check.envs import Stage
from stb_training._check.probes import GAME, Probe
from stb_training._harness import Harness

CRITICS = ("q_values", "values")
_ASKED_TIMES = 32  # enough to see the shares of a policy that samples
_LEAST_VISITS = 8
_LATE = 0.25


class Trial:
    """One run. Tables have a row for each state of the probe, and one for the game's end."""

    def __init__(self, probe: Probe, steps: int, seed: int) -> None:
        self.probe, self.stage, self.steps = probe, Stage(probe), steps
        self.harness = Harness(self.stage.build, steps, seed)
        self.observations, self.masks = self.stage.views[:2]

    def run(self, function: Callable[..., Any], settings: dict[str, Any]) -> None:
        model = self.harness.run(function, **settings)
        self.stage.is_open = False
        self._policy = stb_env.as_policy(model, GAME, deterministic=False)
        self.critics = [name for name in CRITICS if hasattr(self._policy, name)]

    @property
    def spent_its_steps(self) -> bool:
        return self.harness.used >= self.steps / 2

    @cached_property
    def judged(self) -> Array:
        """The moves that count: those of the probe's choosing that were played often enough."""
        rows = np.isin(np.arange(len(self.masks)), self.probe.judged or range(len(self.masks)))
        return np.asarray((self.stage.counts() >= _LEAST_VISITS) & rows[:, None])

    def behaviour(self, late: bool) -> Array:
        """The share of each move in the states' training steps, all or only the last ones."""
        counts = self.stage.counts(_LATE if late else 1.0) + 1e-9 * self.masks
        return np.asarray(counts / counts.sum(axis=1, keepdims=True))

    def chances(self, masks: Array | None = None) -> Array:
        """The returned policy's, given the states' own masks or others."""
        masks = np.repeat((self.masks if masks is None else masks)[:-1], _ASKED_TIMES, axis=0)
        observations = np.repeat(self.observations[:-1], _ASKED_TIMES, axis=0)
        getattr(self._policy, "reset", lambda: None)()
        answer = check_policy_output(self._policy(observations, masks.copy()), masks)
        if answer.ndim == 1:
            answer = np.eye(masks.shape[1])[answer]
        means = answer.reshape(-1, _ASKED_TIMES, masks.shape[1]).mean(axis=1)
        return np.vstack([means, self.masks[-1]])

    @cached_property
    def choices(self) -> Array:
        """`chances`, with each masked-out action counted as the move that it plays."""
        choices, rows = np.zeros(self.masks.shape), np.arange(len(self.masks))[:, None]
        np.add.at(choices, (rows, self.stage.views.played), self.chances())
        return choices

    def estimates(self, critic: str) -> Array:
        """`[S + 1, A]` Q-values or `[S + 1, 1]` values, with 0 for the game's end."""
        return np.pad(self._ask(critic, self.observations[:-1], self.masks[:-1]), ((0, 1), (0, 0)))

    def untrained(self, critic: str) -> Array:
        """`[S + 1, A]`: its numbers for masked-out actions and the end too, or else 0."""
        table, everything = np.zeros(self.masks.shape), np.ones_like(self.masks)
        with suppress(Exception):  # no learner has to answer for what it never meets
            table[:] = self._ask(critic, self.observations, everything)
        return np.where(np.isfinite(table), table, 0.0)

    def _ask(self, critic: str, observations: Array, masks: Array) -> Array:
        answer = to_array(getattr(self._policy, critic)(observations.copy(), masks.copy()))
        shapes = [masks.shape] if critic == "q_values" else [(len(masks),), (len(masks), 1)]
        if answer.shape not in shapes or answer.dtype.kind not in "iuf":
            raise PolicyError(
                f"{critic} gave {answer.dtype} of shape {answer.shape}; expected numbers of "
                f"shape {shapes[0]}"
            )
        return answer.astype(np.float64).reshape(len(masks), -1)
