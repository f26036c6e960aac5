"""The ladder of probes: tiny scripted games, each of which adds one thing to those it needs.

A probe's states are positions of one real box, so that any learner for these games can read
them. Tiles 1 to 3 make the moves. One higher tile, which no roll can shut, tells the states
apart, so a value is also a function of the box that a move leaves.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache
from typing import Any, Literal, NamedTuple

import gymnasium
import numpy as np

import stb_env
from stb_env._support.policy_output import nearest_legal
from stb_env._support.types import Array

GAME = stb_env.Game("ShutTheBox-v0", tiles=12, dice=1, sides=3)
OVER = -1  # the state after a last step, in which only passing is legal
_FIRST_LABEL = 4


class Move(NamedTuple):
    reward: float
    to: int = OVER
    ends: bool = False  # although `to` is a state in which play goes on in other episodes


class State(NamedTuple):
    """One move is forced, by a roll of 1, 2 or 3. Two are a choice of how to shut 3."""

    moves: tuple[Move, ...]
    roll: int


class Episode(NamedTuple):
    start: int
    limit: int | None = None  # it is truncated after so many steps
    luck: float = 0.0  # added to its first reward; no observation shows it


Schedule = Callable[[int, int, int], Episode]
"""`schedule(episodes so far, steps so far, period)` is an environment's next episode."""


@dataclass(frozen=True, eq=False)
class Probe:
    """
    Attributes:
        reads: the critic's `"values"`, the policy's `"choices"`, or its `"logits"` without masks.
        needs: the probes that must pass before this one means anything.
        judged: the states that count; by default all.
        control: a state that is as hard to learn as the others, and that no bug here touches.
        period: of a schedule that follows the clock.
    """

    name: str
    shows: str
    states: tuple[State, ...]
    schedule: Schedule
    needs: tuple[str, ...] = ()
    reads: Literal["values", "choices", "logits"] = "values"
    gamma: float = 1.0
    judged: tuple[int, ...] | None = None
    control: int | None = None
    period: int = 8

    @property
    def follows_the_clock(self) -> bool:
        return self.schedule is _by_the_clock

    def timed(self, period: int) -> Probe:
        return replace(self, period=period)

    def values(self, gamma: float, policy: Array | None = None) -> Array:
        """Exact `[S + 1, A]` Q-values of a policy or, for None, of the best; NaN where illegal."""
        masks = views_of(self.states).masks
        q_values = np.where(masks, 0.0, np.nan)
        for _ in self.states:  # no state can come twice in an episode
            worth = np.nanmax(q_values, 1) if policy is None else np.nansum(policy * q_values, 1)
            for index, state in enumerate(self.states):
                q_values[index, masks[index]] = [
                    move.reward + gamma * worth[move.to] * (not move.ends) for move in state.moves
                ]
        return q_values


class Views(NamedTuple):
    """What the real environment shows in each state, and in a last row for `OVER`."""

    observations: Array
    masks: Array
    infos: dict[str, Array]
    played: Array
    """`[S + 1, A]`: the legal action that each action counts as."""


@cache
def views_of(states: tuple[State, ...]) -> Views:
    env = gymnasium.make(GAME.id, disable_env_checker=True, **GAME.keywords())
    positions: list[dict[str, Any]] = [
        {"open": [1, 2, *[3] * (len(state.moves) > 1), label], "roll": state.roll}
        for label, state in enumerate(states, _FIRST_LABEL)
    ]
    shown = [env.reset(seed=0, options=at) for at in [*positions, {"open": [3], "roll": 1}]]
    infos = {key: np.array([info[key] for _, info in shown]) for key in shown[0][1]}
    masks = infos["action_mask"].astype(np.bool_)
    played = [nearest_legal(np.full(len(masks), action), masks) for action in range(masks.shape[1])]
    return Views(np.array([row for row, _ in shown]), masks, infos, np.transpose(played))


def _forced(reward: float, to: int = OVER, ends: bool = False, roll: int = 1) -> State:
    return State((Move(reward, to, ends),), roll)


def _choice(first: Move, second: Move) -> State:
    return State((first, second), 3)


def _chain(*rewards: float, first: int = 0, rolls: tuple[int, ...] = (1,)) -> tuple[State, ...]:
    """Forced moves from state `first` on, each to the next state, and the last to the end."""
    following = [*range(first + 1, first + len(rewards)), OVER]
    return tuple(
        _forced(reward, following[step], roll=rolls[step % len(rolls)])
        for step, reward in enumerate(rewards)
    )


def _in_turn(*episodes: Episode | int) -> Schedule:
    cycle = [each if isinstance(each, Episode) else Episode(each) for each in episodes]
    return lambda count, clock, period: cycle[count % len(cycle)]


EDGE, TWIN, _FILLER = 0, 2, 4


def _by_the_clock(count: int, clock: int, period: int) -> Episode:
    """`EDGE` is always a period's last step, and `TWIN` comes as often, at an odd step.

    The state after each leads up to it, for an episode that must start one step early.
    """
    for state, step in (EDGE, period), (TWIN, period // 2 - 1):
        if (wait := (step - 1 - clock) % period) < 2:
            return Episode(state + wait)
    return Episode(_FILLER)


_CUT = Episode(0, limit=2)  # truncated in state 2
_CUT_CHAIN = _chain(0.25, -0.5, 1, 0.5)
_NOW_OR_LATER = (
    _choice(Move(0.75, 2), Move(-0.75, 4)),
    _choice(Move(-0.75, 4), Move(0.75, 2)),
    *_chain(0, -1.5, first=2),
    *_chain(0, 1.5, first=4),
)

LADDER = (
    Probe(
        "reward",
        "one step, and its reward",
        tuple(_forced(reward) for reward in (1, -0.5, 0.25, -1, 0.75, -0.25)),
        _in_turn(*range(6)),
        gamma=0.5,  # so that bootstrapping past the end settles somewhere
    ),
    Probe(
        "bootstrapping",
        "four forced steps, with rewards on the way",
        _chain(1, -0.75, 0.5, 0.75),
        _in_turn(0),
        needs=("reward",),
    ),
    Probe(
        "discount",
        "seven steps at gamma 0.5",
        _chain(0.5, 1, 0, 1, 1, 1, 1),
        _in_turn(0),
        needs=("bootstrapping",),
        gamma=0.5,
    ),
    Probe(
        "episode end",
        "an episode whose last observation has a value in other episodes",
        (_forced(0.5, 1), _forced(0.5, 2, ends=True), *_chain(1, 0.5, first=2)),
        _in_turn(0, 2),
        needs=("bootstrapping",),
    ),
    Probe(
        "time limit",
        "an episode that is truncated, and a next one that starts just there",
        _CUT_CHAIN,
        _in_turn(_CUT, 2),
        needs=("episode end",),
    ),
    Probe(
        "autoreset",
        "a truncated episode, and a next one that starts elsewhere",
        (*_CUT_CHAIN, _forced(-1)),
        _in_turn(_CUT, 4, 2),
        needs=("time limit",),
    ),
    Probe(
        "episode boundary",
        "luck in the next episode, which must not count in this one",
        (*_CUT_CHAIN, _forced(0)),
        _in_turn(_CUT, Episode(4, luck=1), 2, Episode(4, luck=-1)),
        needs=("autoreset",),
        judged=(0, 1, 2, 3),
    ),
    Probe(
        "discounted time limit",
        "a truncated episode at gamma 0.5",
        _chain(0.5, 0.5, 1.5, 1),
        _in_turn(_CUT, 2),
        needs=("discount", "autoreset"),
        gamma=0.5,
    ),
    Probe(
        "rollout boundary",
        "a state that comes only as the last step of a rollout",
        (
            _forced(-1.5, _FILLER),
            _forced(0, EDGE),
            _forced(1.5, _FILLER),
            _forced(0, TWIN),
            _forced(0.5),
        ),
        _by_the_clock,
        needs=("bootstrapping",),
        judged=(EDGE, TWIN),
        control=TWIN,
    ),
    Probe(
        "masks in the target",
        "a legal move that changes at each step, with values of both signs",
        (
            *_chain(-0.25, -0.25, -0.25, -1, rolls=(1, 3, 1, 2)),
            *_chain(0.25, 0.25, 0.25, 1, first=4, rolls=(2, 1, 2, 3)),
        ),
        _in_turn(0, 4),
        needs=("bootstrapping",),
    ),
    Probe(
        "policy",
        "one choice between a better and a worse reward",
        tuple(
            _choice(Move(first), Move(second))
            for first, second in [(1, 0), (-1, 0), (0, 1), (0, -1), (-0.5, 0.5), (0.5, -0.5)]
        ),
        _in_turn(*range(6)),
        reads="choices",
    ),
    Probe(
        "masks in the update",
        "forced moves only, from which a masked policy can learn nothing",
        tuple(_forced(0, roll=1 + index % 3) for index in range(9)),
        _in_turn(*[Episode(index % 9, luck=(-1) ** index) for index in range(18)]),
        needs=("policy",),
        reads="logits",
    ),
    Probe(
        "next action",
        "four choices, of which the last wants the other action",
        (
            *(_choice(Move(0.25, index), Move(-0.25, index)) for index in (1, 2, 3)),
            _choice(Move(-1), Move(1)),
        ),
        _in_turn(0),
        needs=("masks in the target", "policy"),
    ),
    Probe(
        "delayed reward",
        "a loss now for a larger gain two steps later",
        _NOW_OR_LATER,
        _in_turn(0, 1),
        needs=("bootstrapping", "policy"),
        reads="choices",
    ),
    Probe(
        "discounted choice",
        "the same at gamma 0.5, where the gain comes too late",
        _NOW_OR_LATER,
        _in_turn(0, 1),
        needs=("discount", "delayed reward"),
        reads="choices",
        gamma=0.5,
    ),
)
