"""Trains the learner once on a probe, and reads what it has learnt."""

from __future__ import annotations

from collections.abc import Mapping
from contextlib import suppress
from functools import cache, cached_property

import gymnasium
import numpy as np

import stb_env
from stb_env.errors import PolicyError
from stb_env.utils.policy_output import check_policy_output, to_array
from stb_env.utils.types import Array
from stb_env.wrappers import DiscreteObservation
from stb_training.checking.judges.choices import Preference, preference
from stb_training.checking.probes.game_envs import GAME, Recorder
from stb_training.checking.probes.probe import History, Probe
from stb_training.learners.budget import AlgorithmFunction, Harness

CRITICS = ("q_values", "values")
_ASKED_TIMES = 32  # enough to see the shares of a policy that samples
_LEAST_VISITS = 8
_LATE = 0.25


@cache
def _numbered_states() -> DiscreteObservation:
    return DiscreteObservation(gymnasium.make(GAME.id, **GAME.keywords()))


class Trial:
    """One training run. Tables have a row for each state of the probe, and one for its end.

    Attributes:
        unreadable: why the returned policy cannot be used, if so. Only the actions count then.
        critics: the names of the policy's value estimates.
    """

    def __init__(self, probe: Probe, steps: int, seed: int) -> None:
        self.probe = probe
        self.steps = steps
        self.recorder = Recorder(probe)
        self.harness = Harness(self.recorder.build, steps, seed)
        self.observations, self.masks = self.recorder.views[:2]
        self.unreadable: str | None = None
        self.critics: list[str] = []

    def run(self, function: AlgorithmFunction, settings: Mapping[str, object]) -> None:
        model = self.harness.run(function, **settings)
        self.recorder.is_open = False
        if not hasattr(model, "predict"):
            stb_env.as_policy(model, GAME)  # refuses what is no policy at all
        for game in GAME, _numbered_states():
            try:
                self._policy = stb_env.as_policy(model, game, deterministic=False)
                self.probabilities()
            except Exception as error:  # it may expect the observations of its own wrappers
                self.unreadable = self.unreadable or f"it raised {type(error).__name__}"
            else:
                self.unreadable = None
                self.critics = [name for name in CRITICS if hasattr(self._policy, name)]
                return

    @cached_property
    def history(self) -> History:
        states, actions = np.divmod(np.array(self.recorder.history, int), self.recorder.n_actions)
        moves = np.array(self.recorder.move_index)[states, actions]
        return History(states, moves, np.empty((len(states), 0)))

    def training_preference(self) -> Preference:
        """Returns how the learner chose in the probe's choices, late in training."""
        return preference(self.history, self.probe.choices)

    def returned_preference(self) -> Preference:
        """Returns how the returned policy chooses in the probe's choices."""
        choices = self.probe.choices
        return Preference(np.array([self.choices[s, self.masks[s]][best] for s, best in choices]))

    @property
    def spent_its_steps(self) -> bool:
        return self.harness.used >= self.steps / 2

    @cached_property
    def judged(self) -> Array:
        """The moves that count: those of the probe's choosing that were played often enough."""
        rows = np.isin(np.arange(len(self.masks)), self.probe.judged or range(len(self.masks)))
        return np.asarray((self.recorder.counts() >= _LEAST_VISITS) & rows[:, None])

    def behaviour(self, late: bool) -> Array:
        """The share of each move in the states' training steps, all or only the last ones."""
        counts = self.recorder.counts(_LATE if late else 1.0) + 1e-9 * self.masks
        return np.asarray(counts / counts.sum(axis=1, keepdims=True))

    def probabilities(self, masks: Array | None = None) -> Array:
        """Returns the policy's `[S + 1, A]` probabilities, given the states' masks or others."""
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
        """`probabilities`, with each masked-out action counted as the move that it plays."""
        choices, rows = np.zeros(self.masks.shape), np.arange(len(self.masks))[:, None]
        np.add.at(choices, (rows, self.recorder.views.played), self.probabilities())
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

    def outputs(self, rows: Array) -> Array:
        """Returns everything that the policy says about a batch of these states, row by row."""
        batch = self.observations[rows], self.masks[rows]
        getattr(self._policy, "reset", lambda: None)()
        answer = to_array(self._policy(*batch)).reshape(len(rows), -1)
        tables = [answer, *(self._ask(critic, *batch) for critic in self.critics)]
        return np.asarray(np.nan_to_num(np.hstack(tables), neginf=0))

    def _ask(self, critic: str, observations: Array, masks: Array) -> Array:
        answer = to_array(getattr(self._policy, critic)(observations.copy(), masks.copy()))
        shapes = [masks.shape] if critic == "q_values" else [(len(masks),), (len(masks), 1)]
        if answer.shape not in shapes or answer.dtype.kind not in "iuf":
            raise PolicyError(
                f"{critic} gave {answer.dtype} of shape {answer.shape}; expected numbers of "
                f"shape {shapes[0]}"
            )
        return answer.astype(np.float64).reshape(len(masks), -1)
