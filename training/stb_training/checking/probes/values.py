"""The probes that read a critic, or that need action masks.

Each adds one thing to the probes that it needs. A reward lies within [-1, 1], so that clipping
changes nothing, except in the last two probes, which allow for that.
"""

from __future__ import annotations

from stb_training.checking.probes.probe import OVER, Episode, Move, Probe, State, in_turn

EDGE, MIDDLE, _FILLER = 0, 2, 4


def _forced(reward: float, to: int = OVER, terminates: bool = False, roll: int = 1) -> State:
    return State((Move(reward, to, terminates),), roll)


def _chain(*rewards: float, first: int = 0, rolls: tuple[int, ...] = (1,)) -> tuple[State, ...]:
    """Returns forced moves from state `first` on, each to the next state, and then the end."""
    following = [*range(first + 1, first + len(rewards)), OVER]
    return tuple(
        _forced(reward, following[step], roll=rolls[step % len(rolls)])
        for step, reward in enumerate(rewards)
    )


def _by_the_clock(count: int, clock: int, period: int) -> Episode:
    """`EDGE` is always a period's last step. `MIDDLE` comes as often, at an odd step.

    The state numbered after each leads up to it, for an episode that must start one step early.
    """
    for state, step in (EDGE, period), (MIDDLE, period // 2 - 1):
        if (wait := (step - 1 - clock) % period) < 2:
            return Episode(state + wait)
    return Episode(_FILLER)


_TRUNCATED = Episode(0, limit=2)  # its final observation is state 2
_FOUR_STEPS = _chain(0.25, -0.5, 1, 0.5)

_PROBES = (
    # One step, and its reward.
    Probe(
        "reward",
        tuple(_forced(reward) for reward in (1, -0.5, 0.5, -0.75, 0.75, 1)),
        in_turn(*range(6)),
        gamma=0.5,  # so that values which bootstrap past the end still converge
    ),
    # Four forced steps, with rewards on the way.
    Probe(
        "bootstrapping",
        _chain(1, -0.75, 0.5, 0.75),
        in_turn(0),
        needs=("reward",),
    ),
    # Seven steps at gamma 0.5.
    Probe(
        "discount",
        _chain(0.5, 1, 0, 1, 1, 1, 1),
        in_turn(0),
        needs=("bootstrapping",),
        gamma=0.5,
        needs_gamma=True,
    ),
    # A last observation that has a value in other episodes.
    Probe(
        "episode end",
        (_forced(0.5, 1), _forced(0.5, 2, terminates=True), *_chain(1, 0.5, first=2)),
        in_turn(0, 2),
        needs=("bootstrapping",),
    ),
    # A truncated episode, and a next one that starts just there.
    Probe(
        "time limit",
        _FOUR_STEPS,
        in_turn(_TRUNCATED, 2),
        needs=("episode end",),
    ),
    # A truncated episode, and a next one that starts elsewhere.
    Probe(
        "autoreset",
        (*_FOUR_STEPS, _forced(-1)),
        in_turn(_TRUNCATED, 4, 2),
        needs=("time limit",),
    ),
    # Reward noise in the next episode, which must not count in this one.
    Probe(
        "episode boundary",
        (*_FOUR_STEPS, _forced(0)),
        in_turn(_TRUNCATED, Episode(4, noise=1), 2, Episode(4, noise=-1)),
        needs=("autoreset",),
        judged=(0, 1, 2, 3),
    ),
    # A truncated episode at gamma 0.5.
    Probe(
        "discounted time limit",
        _chain(0.5, 0.5, 1, 1),
        in_turn(_TRUNCATED, 2),
        needs=("discount", "autoreset"),
        gamma=0.5,
        needs_gamma=True,
    ),
    # A state that comes only as the last step of a rollout.
    Probe(
        "rollout boundary",
        (
            _forced(-1, _FILLER),
            _forced(0, EDGE),
            _forced(1, _FILLER),
            _forced(0, MIDDLE),
            _forced(0.45),
        ),
        _by_the_clock,
        needs=("bootstrapping",),
        judged=(EDGE, MIDDLE),
        control=MIDDLE,
        period=8,
    ),
    # A legal move that changes at each step, with values of both signs.
    Probe(
        "masks in the target",
        (
            *_chain(-0.25, -0.25, -0.25, -1, rolls=(1, 3, 1, 2)),
            *_chain(0.25, 0.25, 0.25, 1, first=4, rolls=(2, 1, 2, 3)),
        ),
        in_turn(0, 4),
        needs=("bootstrapping",),
    ),
    # Forced moves only, from which a masked policy can learn nothing.
    Probe(
        "masks in the update",
        tuple(_forced(0, roll=1 + index % 3) for index in range(9)),
        in_turn(*[Episode(index % 9, noise=(-1) ** index) for index in range(18)]),
        needs=("policy",),
        reads="logits",
    ),
    # Four choices, of which the last wants the other action.
    Probe(
        "next action",
        (
            *(State((Move(0.25, index), Move(-0.25, index))) for index in (1, 2, 3)),
            State((Move(-1), Move(1))),
        ),
        in_turn(0),
        needs=("masks in the target", "policy"),
    ),
    # A step with two outcomes.
    Probe(
        "random next state",
        (State((Move(0.5, 1, otherwise=(0.5, Move(-0.5, 2))),)), _forced(1), _forced(-1)),
        in_turn(0),
        needs=("bootstrapping",),
        judged=(1, 2),
    ),
    # Six steps with rare, large losses and a mean reward of 0.
    Probe(
        "skewed rewards",
        tuple(
            State((Move(4 / 9, to, otherwise=(0.1, Move(-4, to))),)) for to in (1, 2, 3, 4, 5, OVER)
        ),
        in_turn(0),
        needs=("bootstrapping",),
        reads="mean",
    ),
    # A step, and then a safe move or a worse one that is sometimes better.
    Probe(
        "risky next action",
        (_forced(0, 1), State((Move(0), Move(-4, otherwise=(0.25, Move(4)))))),
        in_turn(0),
        needs=("bootstrapping",),
        reads="mean",
    ),
)
VALUE_PROBES = {probe.name: probe for probe in _PROBES}
