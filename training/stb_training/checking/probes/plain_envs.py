"""The environments that a checked command is given: one-hot states, and no action masks."""

from __future__ import annotations

from array import array
from collections.abc import Callable, Sequence
from typing import Any, Self

import gymnasium
import numpy as np

from stb_env.errors import IllegalActionError
from stb_env.utils.types import Array, Info
from stb_training.checking.probes.choices import combined
from stb_training.checking.probes.probe import History, Playthrough

# One range is narrower than -1..1 and the other wider, and neither is centred on 0. Both contain 0,
# where a Gaussian policy starts.
LOW = np.array([-0.25, -2.5], np.float32)
HIGH = np.array([0.75, 0.5], np.float32)
CENTRE = (HIGH + LOW) / 2
HALF_WIDTH = (HIGH - LOW) / 2

_LOOKS = 40  # in a budget


class ProbeRun:
    """One training run on some probes. All its environments record their steps here, in order.

    Attributes:
        is_over: whether `has_shown_enough` has said so. It is asked at fixed step counts, so the
            learner's speed changes nothing.
        is_handicapped: whether the learner has an excuse for learning little, such as a timeout.
        has_four_values: whether it uses the `step` of Gym before 0.26, which has no `truncated`.
        notes: what the user should know about how the run ended.
    """

    def __init__(
        self,
        names: Sequence[str],
        budget: int,
        seed: int,
        gamma: float,
        is_continuous: bool,
        has_shown_enough: Callable[[ProbeRun], bool],
    ) -> None:
        self.probe, self.choices = combined(names)
        self.budget = budget
        self.seed = seed
        self.gamma = gamma
        self.is_continuous = is_continuous
        self.taken = 0
        self.is_over = False
        self.is_handicapped = False
        self.has_four_values = False
        self.notes: list[str] = []
        self._has_shown_enough = has_shown_enough
        self._next_look = budget / _LOOKS
        self._steps = array("f")

    def __deepcopy__(self, memo: object) -> Self:
        return self

    def make_env(self) -> gymnasium.Env[Array, Any]:
        return _ContinuousEnv(self) if self.is_continuous else _DiscreteEnv(self)

    def record(self, state: int, move: int, *scaled_action: float) -> None:
        self._steps.extend((state, move, *scaled_action))
        self.taken += 1
        if self.taken >= self._next_look and not self.is_over:
            self._next_look += max(self.budget / _LOOKS, self.taken / 10)
            self.is_over = self._has_shown_enough(self)

    def history(self) -> History:
        rows = np.array(self._steps).reshape(-1, 4 if self.is_continuous else 2)
        return History(rows[:, 0].astype(int), rows[:, 1].astype(int), rows[:, 2:])


class _DiscreteEnv(gymnasium.Env[Array, Any]):
    """The action is the index of the move. In a state with one move, both actions play it."""

    def __init__(self, run: ProbeRun) -> None:
        self._run = run
        self._play = Playthrough(run.probe)
        self._observations = np.eye(len(run.probe.states) + 1, dtype=np.float32)
        self.observation_space = gymnasium.spaces.Box(0, 1, self._observations.shape[1:])
        self.action_space = gymnasium.spaces.Discrete(2)

    def reset(self, *, seed: int | None = None, options: Info | None = None) -> tuple[Array, Info]:
        super().reset(seed=seed)
        if seed is None and not self._play.clock:
            seed = int(self.np_random.integers(2**32))
        self._play.start(seed)
        return self._observations[self._play.state].copy(), {}

    def step(self, action: Any) -> tuple[Array, float, bool, bool, Info]:
        play = self._play
        # As in CartPole, a script may ignore a time limit and play on.
        if play.ended and not play.play_on():
            return self._observations[play.state].copy(), 0.0, True, False, {}
        move, extra_reward = self._read(np.ravel(action).tolist())
        reward, terminated, truncated = play.step(move % len(play.probe.states[play.state].moves))
        observation = self._observations[play.state].copy()
        return observation, reward + extra_reward, terminated, truncated, {}

    def _read(self, action: list[float]) -> tuple[int, float]:
        """Records an action. Returns the move that it plays, and what it adds to the reward."""
        if action not in ([0], [1]):
            raise IllegalActionError(f"action {action} is neither 0 nor 1")
        self._run.record(self._play.state, int(action[0]))
        return int(action[0]), 0.0


class _ContinuousEnv(_DiscreteEnv):
    """Actions are clipped to their bounds, and scaled to -1..1.

    From -0.5 to 0.5 in the first dimension, the second move's probability rises from 0 to 1, so a
    deterministic policy has a gradient to follow. Actions beyond that have a cost in each
    dimension, so the best ones lie inside the bounds.
    """

    def __init__(self, run: ProbeRun) -> None:
        super().__init__(run)
        self.action_space = gymnasium.spaces.Box(LOW, HIGH)

    def _read(self, action: list[float]) -> tuple[int, float]:
        if len(action) != len(LOW) or np.isnan(action).any():
            raise IllegalActionError(f"action {action} is not {len(LOW)} numbers")
        scaled = ((action - CENTRE) / HALF_WIDTH).clip(-1, 1).tolist()
        self._run.record(self._play.state, int(scaled[0] > 0), *scaled)
        reward = -sum(max(abs(each) - 0.5, 0) ** 2 for each in scaled) / 2
        if target := self._run.probe.states[self._play.state].target:
            reward -= abs(scaled[target.dimension] - target.action)
        return int(self.np_random.random() < scaled[0] + 0.5), reward
