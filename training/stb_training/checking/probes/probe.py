"""The definition of a probe, the rules by which it is played, and the record of a run."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np

from stb_env.utils.types import Array

OVER = -1  # the state after an episode's last step
_PLACES_IN_A_SCHEDULE = 2**20


class Episode(NamedTuple):
    start: int
    limit: int | None = None  # it is truncated after this many steps
    noise: float = 0.0  # added to each of its rewards; no observation shows it


class Move(NamedTuple):
    """What an action does.

    Attributes:
        reward: its reward.
        to: the next state.
        terminates: whether the episode ends here, although `to` is an ordinary state.
        then: the episode that must follow this one.
        otherwise: a probability, and the move that replaces this one with that probability.
        later: a step of the episode, at which it then terminates, and a reward that is added there.
            No observation shows either.
    """

    reward: float
    to: int = OVER
    terminates: bool = False
    then: Episode | None = None
    otherwise: tuple[float, Move] | None = None
    later: tuple[int, float] | None = None

    def outcomes(self) -> list[tuple[float, Move]]:
        """Returns the moves that can happen, with their probabilities."""
        if self.otherwise is None:
            return [(1.0, self)]
        return [(1 - self.otherwise[0], self), self.otherwise]


class Target(NamedTuple):
    """The best continuous action in one dimension, scaled to -1..1. Missing it has a cost."""

    dimension: int
    action: float


class State(NamedTuple):
    """One forced move, or a choice of two. `roll` selects the legal action of a forced move."""

    moves: tuple[Move, ...]
    roll: int = 1
    target: Target | None = None


class Choice(NamedTuple):
    """A state in which one of two moves is better."""

    state: int
    better: int


Schedule = Callable[[int, int, int], Episode]
"""`schedule(episodes so far, steps so far, period)` returns an environment's next episode."""


@dataclass(frozen=True, eq=False)
class Probe:
    """A tiny MDP that tests one thing.

    Attributes:
        name: what results call it.
        states: the MDP.
        schedule: the order of its episodes.
        needs: the probes that must pass before this one means anything.
        reads: what is judged. That is the critic's `"values"`, the `"mean"` that the critic gives
            a noisy return, the policy's `"choices"`, its `"logits"` without masks, or the
            `"update"` in the runs of another probe.
        gamma: the discount that the learner is given.
        needs_gamma: whether it is useless for a learner that cannot be given a discount.
        judged: the states whose values count; by default all.
        control: a state that is as hard to learn as the others, and that no bug here affects.
        period: the period of a schedule that depends on the step count.
        choices: the states whose choices count.
        causes: the bugs that make a learner prefer the worse move in all of them. The probe is
            made for the first.
    """

    name: str
    states: tuple[State, ...]
    schedule: Schedule
    needs: tuple[str, ...] = ()
    reads: Literal["values", "mean", "choices", "logits", "update"] = "values"
    gamma: float = 1.0
    needs_gamma: bool = False
    judged: tuple[int, ...] | None = None
    control: int | None = None
    period: int | None = None
    choices: tuple[Choice, ...] = ()
    causes: tuple[str, ...] = ()


def in_turn(*episodes: Episode | int) -> Schedule:
    """Returns the schedule that repeats these episodes, or first states, in order."""
    cycle = [each if isinstance(each, Episode) else Episode(each) for each in episodes]
    return lambda count, clock, period: cycle[count % len(cycle)]


class Playthrough:
    """The position of one environment in a probe."""

    def __init__(self, probe: Probe) -> None:
        self.probe = probe
        self.state = OVER
        self.ended = True
        self.episode = Episode(OVER)
        self.clock = 0
        self._episodes = 0
        self._length = 0
        self._was_truncated = False
        self._later: tuple[int, float] | None = None
        self._seed: int | None = None
        self._scripted: Episode | None = None
        self._generator = np.random.default_rng()

    def start(self, seed: int | None = None) -> None:
        """Starts the next episode or, if the seed is that of the previous call, the same one."""
        if seed is not None:
            self._generator = np.random.default_rng(seed)
            self._episodes = int(self._generator.integers(_PLACES_IN_A_SCHEDULE))
        if seed is None or seed != self._seed:
            period = self.probe.period or 0
            self.episode = self._scripted or self.probe.schedule(self._episodes, self.clock, period)
        if self.episode is not self._scripted:
            self._episodes += 1
        self._seed = seed
        self._scripted = None
        self._later = None
        self.state = self.episode.start
        self.ended = False
        self._length = 0

    def play_on(self) -> bool:
        """Takes back a truncation after one step. Returns whether there was one."""
        self.ended = not (self._was_truncated and self._length == 1)
        return not self.ended

    def step(self, index: int) -> tuple[float, bool, bool]:
        """Plays the move with this index, and returns `(reward, terminated, truncated)`."""
        self.clock += 1
        if self.ended:
            return 0.0, True, False
        move = self.probe.states[self.state].moves[index]
        if move.otherwise and self._generator.random() < move.otherwise[0]:
            move = move.otherwise[1]
        reward = move.reward + self.episode.noise
        self.state = move.to
        self._scripted = move.then
        self._length += 1
        self._later = move.later or self._later
        if self._later and self._later[0] == self._length:
            reward += self._later[1]
            self.state = OVER
        terminated = move.terminates or self.state == OVER
        truncated = not terminated and self._length == self.episode.limit
        self._was_truncated = truncated
        self.ended = terminated or truncated
        return float(reward), terminated, truncated


@dataclass(frozen=True)
class History:
    """The steps of a training run, in order.

    Attributes:
        states: each step's state.
        moves: the index of the move that its action favoured.
        actions: `[steps, dimensions]`, for continuous actions, which are scaled to -1..1. Discrete
            ones have no dimensions here.
    """

    states: Array
    moves: Array
    actions: Array

    def __len__(self) -> int:
        return len(self.states)

    def part(self, start: float, stop: float) -> History:
        """Returns the steps between two fractions of the run."""
        span = slice(int(start * len(self)), int(stop * len(self)))
        return History(self.states[span], self.moves[span], self.actions[span])

    def late(self) -> History:
        """Returns the steps that show what was learnt: more of a continuous run, which is short."""
        return self.part(2 / 3 if self.actions.size else 4 / 5, 1)

    def were_better(self, choice: Choice) -> Array:
        """Returns, for each visit to a choice, whether the better move was played."""
        return np.asarray(self.moves[self.states == choice.state] == choice.better)
