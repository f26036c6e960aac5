"""The `online` score: the mean regret of the episodes that a learner plays to their end.

An episode's regret is the sum of V*(s) - Q*(s, a) over its decisions. The wrappers only take notes,
which the solver grades in large batches, so they change nothing that the learner sees.
"""

from __future__ import annotations

import copy
from collections.abc import Callable
from typing import Any, Self, SupportsFloat

import gymnasium
import numpy as np
from gymnasium.vector import VectorEnv, VectorWrapper

import stb_env
from stb_env.utils.types import Array, Info
from stb_training.learners.budget import Harness

CURVE_PARTS = 20
_BATCH = 8_192  # decisions
_GOES_ON, _ENDED, _ABANDONED = 0, 1, 2


class OnlineRegret:
    """Adds up the episodes of a run's environments, by the part of the budget they end in."""

    def __init__(self, solution: stb_env.Solution, harness: Harness) -> None:
        self.solution = solution
        self.harness = harness
        self.ungraded: set[_Log] = set()
        self._totals = np.zeros(CURVE_PARTS)
        self._episodes = np.zeros(CURVE_PARTS)

    def __deepcopy__(self, memo: object) -> Self:
        return self

    def watching(self, env: Any, illegal: str) -> Any:
        """Wraps a single or vector environment of the plain game."""
        if isinstance(env, VectorEnv):
            return VectorNoteMoves(env, _Log(self, env.num_envs, illegal))
        return NoteMoves(env, _Log(self, 1, illegal))

    def add(self, regrets: Array, steps: Array) -> None:
        parts = np.clip((steps - 1) * CURVE_PARTS // self.harness.steps, 0, CURVE_PARTS - 1)
        self._totals += np.bincount(parts, regrets, CURVE_PARTS)
        self._episodes += np.bincount(parts, None, CURVE_PARTS)

    def result(self) -> tuple[float | None, list[tuple[int, float]]]:
        """Returns the mean, which is None if no episode has ended, and the curve."""
        for log in sorted(self.ungraded, key=lambda log: log.steps[0]):
            log.grade()
        curve = []
        for part in np.flatnonzero(self._episodes).tolist():
            end = (part + 1) * self.harness.steps // CURVE_PARTS
            curve.append((end, float(self._totals[part] / self._episodes[part])))
        if not curve:
            return None, []
        return float(self._totals.sum() / self._episodes.sum()), curve


class _Log:
    """The decisions in `width` games side by side that are not yet graded, a row for each step."""

    def __init__(self, online: OnlineRegret, width: int, illegal: str) -> None:
        self._online = online
        self._illegal = illegal
        self._regrets = np.zeros(width)  # of the episodes under way, as far as they are graded
        self._is_whole = np.ones(width, np.bool_)
        self._rows: list[tuple[Array, Array, Array]] = []
        self.steps: list[int] = []

    def __deepcopy__(self, memo: object) -> _Log:
        """The episodes under way belong to the original, so a copy counts only later ones."""
        other = copy.copy(self)
        other._regrets = np.zeros_like(self._regrets)
        other._is_whole = np.zeros_like(self._is_whole)
        other._rows = []
        other.steps = []
        return other

    def note(self, observations: Array, actions: Array, ended: Array) -> None:
        """An action of -1 stands for no decision. The arrays must not be changed later."""
        if not self._online.harness.is_counting:
            return
        if len(self._rows) * len(actions) >= _BATCH:
            self.grade()
        self._rows.append((observations, actions, ended * _ENDED))
        self.steps.append(self._online.harness.used)
        self._online.ungraded.add(self)

    def restart(self, games: Array) -> None:
        """An episode that is reset before its end does not count."""
        if self._rows:
            endings = self._rows[-1][2]
            endings[games & (endings == _GOES_ON)] = _ABANDONED
        else:
            self._is_whole |= games

    def grade(self) -> None:
        observations, actions, endings = map(np.array, zip(*self._rows, strict=True))
        decided = actions >= 0
        losses = np.zeros(actions.shape)
        if decided.any():
            losses[decided] = self._online.solution.losses(
                observations[decided], actions[decided], illegal=self._illegal
            )
        # Losses are never negative, so the running maximum is the sum at the latest ending.
        sums = self._regrets + losses.cumsum(axis=0)
        has_ending = endings != _GOES_ON
        at_ending = np.maximum.accumulate(sums * has_ending, axis=0)
        regrets = np.diff(at_ending, axis=0, prepend=0)
        counts = (endings == _ENDED) & (self._is_whole | (has_ending.cumsum(axis=0) > 1))
        self._online.add(regrets[counts], np.array(self.steps)[counts.nonzero()[0]])
        self._regrets = sums[-1] - at_ending[-1]
        self._is_whole |= has_ending.any(axis=0)
        self._rows.clear()
        self.steps.clear()
        self._online.ungraded.remove(self)


class NoteMoves(gymnasium.Wrapper[Array, int, Array, int]):
    only_watches = True  # so a grade neither copies nor steps it

    def __init__(self, env: gymnasium.Env[Array, int], log: _Log) -> None:
        super().__init__(env)
        self._log = log
        self._observation: Array | None = None

    def reset(self, *, seed: int | None = None, options: Info | None = None) -> tuple[Array, Info]:
        observation, info = self.env.reset(seed=seed, options=options)
        self._log.restart(np.ones(1, np.bool_))
        self._observation = observation.copy()
        return observation, info

    def step(self, action: int) -> tuple[Array, SupportsFloat, bool, bool, Info]:
        result = self.env.step(action)
        if self._observation is not None:
            ended = result[2] or result[3]
            actions = np.array(action, np.int64).reshape(1)
            self._log.note(self._observation[None], actions, np.array([ended]))
            self._observation = None if ended else result[0].copy()
        return result


class VectorNoteMoves(VectorWrapper):
    only_watches = True

    def __init__(self, env: VectorEnv[Array, Array, Array], log: _Log) -> None:
        super().__init__(env)
        self._log = log
        self._mode = gymnasium.vector.AutoresetMode(env.metadata["autoreset_mode"])
        self._observations = np.empty(0)
        self._is_over = np.zeros(env.num_envs, np.bool_)

    def action_masks(self) -> Array:
        masks: Array = self.env.action_masks()  # type: ignore[attr-defined]
        return masks

    @property
    def step_and_restart(self) -> Callable[[Array], object]:
        """The environment's own, noted; missing where the environment has none."""
        quick = self.env.step_and_restart  # type: ignore[attr-defined]
        return lambda actions: self._noted(actions, quick(actions), restarts=True)

    def reset(self, *, seed: int | None = None, options: Info | None = None) -> tuple[Array, Info]:
        games = np.array((options or {}).get("reset_mask", np.ones(self.num_envs)), np.bool_)
        observations, info = self.env.reset(seed=seed, options=options)
        self._log.restart(games)
        self._is_over &= ~games
        self._observations = observations.copy()
        return observations, info

    def step(self, actions: Array) -> Any:
        restarts = self._mode is gymnasium.vector.AutoresetMode.SAME_STEP
        return self._noted(actions, self.env.step(actions), restarts)

    def _noted(self, actions: Array, result: Any, restarts: bool) -> Any:
        ended = (result[2] | result[3]) & ~self._is_over
        played = np.where(self._is_over, -1, np.asarray(actions, np.int64))
        self._log.note(self._observations, played, ended)
        self._observations = result[0].copy()
        self._is_over = ended & (not restarts)
        return result
