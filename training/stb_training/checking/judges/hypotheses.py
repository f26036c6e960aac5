"""The usual bugs, each as a change to a learner's experience, and the values that it leads to.

Nothing here knows the learner's code. Its n or lambda is unknown too, so each bug has a fixed
point for each of several.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from stb_env.utils.types import Array
from stb_training.checking.probes.game_envs import exact_q_values, views_of
from stb_training.checking.probes.probe import Playthrough, Probe
from stb_training.checking.probes.values import EDGE

_HORIZON = 8  # no probe has a longer episode
_LENGTHS = np.arange(1, _HORIZON + 1)
_SWEEPS = 60
_GREEDY_SHARE = 0.8
_VARIED_STEPS = 128
_SHORTEST_PERIOD = 8


def _lambda_weights(trace: float) -> Array:
    weights = trace ** (_LENGTHS - 1.0)
    weights[:-1] *= 1 - trace
    return np.asarray(weights)


# How much of each n-step return goes into a target: for n of 1 to 5, and for some lambdas.
_ESTIMATORS = np.array([*np.eye(_HORIZON)[:5], *map(_lambda_weights, (0.5, 0.8, 0.95))])


@dataclass(frozen=True)
class Experience:
    """One environment's steps as a learner takes them in. The first step follows the last."""

    state: Array
    action: Array
    reward: Array
    following: Array  # the state that the step bootstraps from
    discount: Array  # of that state's value
    goes_on: Array  # whether a longer return takes in the next step
    terminated: Array
    truncated: Array
    noise: Array
    at_edge: Array  # whether it is the last step of a rollout
    is_random: Array  # whether its outcome is
    gamma: float
    next_mask: str = "next"  # or "previous", "none"
    next_action: str = "best"  # or "previous best", "worst"
    final_discount: Callable[[Array], Array] | None = None  # by n, instead of gamma ** length
    sweeps: int = _SWEEPS

    @property
    def done(self) -> Array:
        return np.asarray(self.terminated | self.truncated)

    def where(self, steps: Array, **changes: Array | float) -> Experience:
        """With these fields changed at these steps."""
        fields = {name: np.where(steps, new, getattr(self, name)) for name, new in changes.items()}
        return replace(self, **fields)  # type: ignore[arg-type]


def experience_of(probe: Probe) -> Experience:
    """Returns whole cycles of the probe's schedule, played mostly well."""
    probe = replace(probe, period=probe.period and _SHORTEST_PERIOD)
    play = Playthrough(probe)
    generator = np.random.default_rng(0)
    masks = views_of(probe.states).masks
    best = exact_q_values(probe, probe.gamma).argmax(axis=1)
    is_random = np.array([state.moves[0].otherwise is not None for state in probe.states])
    varies = masks.sum(axis=1).max() > 1 or is_random.any()
    steps: list[tuple[float, ...]] = []
    play.start(seed=0)
    first = play.episode
    while len(steps) < (_VARIED_STEPS if varies else _SHORTEST_PERIOD) or play.episode != first:
        noise = play.episode.noise
        while not play.ended:
            state = play.state
            legal = np.flatnonzero(masks[state]).tolist()
            action = best[state] if generator.random() < _GREEDY_SHARE else generator.choice(legal)
            reward, terminated, truncated = play.step(legal.index(action))
            steps.append((state, action, reward, play.state, terminated, truncated, noise))
            noise = 0.0
        play.start()
    states, actions, rewards, following, ends, limits, noises = map(
        np.array, zip(*steps, strict=True)
    )
    return Experience(
        state=states,
        action=actions,
        reward=rewards,
        following=following % len(masks),
        discount=probe.gamma * ~ends,
        goes_on=~(ends | limits),
        terminated=ends,
        truncated=limits,
        noise=noises,
        at_edge=(states == EDGE) & bool(probe.period),
        is_random=is_random[states],
        gamma=probe.gamma,
    )


def fixed_points(e: Experience, masks: Array, untrained: Array) -> Array:
    """Returns the learnt Q-values, `[estimators, S + 1, A]`. The others stay `untrained`."""
    steps = np.arange(len(e.state))
    last, received, reach = [steps], [e.reward], [e.discount]
    for _ in range(_HORIZON - 1):
        longer, ahead = e.goes_on[last[-1]], (last[-1] + 1) % len(steps)
        received.append(received[-1] + longer * reach[-1] * e.reward[ahead])
        reach.append(np.where(longer, reach[-1] * e.discount[ahead], reach[-1]))
        last.append(np.where(longer, ahead, last[-1]))
    reaches = np.array(reach)
    if e.final_discount:
        reaches = e.final_discount(_LENGTHS)[:, None] * (reaches > 0)

    # The mean target of each entry is linear in the values that the steps bootstrap from.
    shares = np.zeros((len(steps), masks.size))
    shares[steps, e.state * masks.shape[1] + e.action] = 1
    trained = shares.any(axis=0).reshape(masks.shape)
    shares /= np.maximum(shares.sum(axis=0), 1)
    by_length = np.zeros((_HORIZON, len(steps), masks.size))
    np.add.at(by_length, (_LENGTHS[:, None] - 1, np.array(last)), reaches[:, :, None] * shares)
    slopes, constant = np.tensordot(_ESTIMATORS, by_length, 1), _ESTIMATORS @ received @ shares

    allowed = masks[e.state if e.next_mask == "previous" else e.following] | (e.next_mask == "none")
    chooser = e.state if e.next_action == "previous best" else e.following
    sign, estimators = -1 if e.next_action == "worst" else 1, np.arange(len(_ESTIMATORS))[:, None]
    q_values = np.tile(np.where(trained, 0.0, untrained), (len(_ESTIMATORS), 1, 1))
    for _ in range(e.sweeps):
        chosen = np.where(allowed, sign * q_values[:, chooser], -np.inf).argmax(axis=2)
        next_values = q_values[estimators, e.following, chosen]
        targets = (constant + (next_values[:, None] @ slopes)[:, 0]).reshape(q_values.shape)
        before, q_values = q_values, np.where(trained, targets, untrained)
        if np.abs(q_values - before).max() < 1e-3:
            break
    return q_values


class Hypothesis(NamedTuple):
    """A bug, as a change to the experience.

    Attributes:
        name: a key of `CAUSES`.
        probe: the probe that is made to show it. Once that has passed, it is ruled out.
        variants: the experience with this bug, in each of its forms.
    """

    name: str
    probe: str
    variants: Callable[[Experience], Iterable[Experience]]
    q_values_only: bool = False


def _next(steps: Array) -> Array:
    return np.roll(steps, -1)


def _runs_on(e: Experience, steps: Array) -> Iterator[Experience]:
    """These steps lead into the next episode, as if it were the same one."""
    for goes_on in (False, True):
        yield e.where(steps, following=_next(e.state), discount=e.gamma, goes_on=goes_on)


def _end_ignored(e: Experience) -> Iterator[Experience]:
    yield e.where(e.terminated, discount=e.gamma)
    yield from _runs_on(e, e.terminated)


def _feeds_on_itself(e: Experience, steps: Array) -> Iterator[Experience]:
    """Such values can grow without end, so this gives several points on their way."""
    for times in np.geomspace(2, 2000, 16):
        yield e.where(steps, reward=times * e.reward, discount=0.0, goes_on=False)


def _never_updated(e: Experience) -> Iterator[Experience]:
    """Such a value stays at zero in a table, and in a network lies among those of other states."""
    for value in np.linspace(0, 1.5, 4):
        yield e.where(e.at_edge, reward=value, discount=0.0, goes_on=False)


def _dones_shifted(e: Experience) -> Iterator[Experience]:
    for shift in (1, -1):
        done = np.roll(e.done, shift)
        yield replace(e, following=_next(e.state), discount=e.gamma * ~done, goes_on=~done)
        yield replace(e, discount=e.gamma * ~done, goes_on=~done & e.goes_on)


def _other_discount(e: Experience) -> Iterator[Experience]:
    for gamma in (1, 0.95, 0.9, 0.8, 0.7, 0.5, 0.25):
        yield replace(e, discount=gamma * ~e.terminated)


def _autoreset_step_kept(e: Experience) -> Iterator[Experience]:
    """After each end comes a step from the final observation to the next first one."""
    source = np.repeat(np.arange(len(e.state)), 1 + e.done)
    extra = np.r_[False, source[1:] == source[:-1]]
    arrays = {name: field[source] for name, field in vars(e).items() if np.ndim(field)}
    doubled = replace(e, **arrays)
    for goes_on in (False, True):
        yield doubled.where(
            extra,
            state=doubled.following,
            action=np.where(doubled.terminated, 0, doubled.action),
            reward=0.0,
            following=_next(e.state)[source],
            discount=e.gamma,
            goes_on=goes_on,
        )


def _noise_leaks(e: Experience) -> Iterator[Experience]:
    """With right values, the next episode's advantage is just its reward noise."""
    for steps in (e.truncated, e.terminated, e.done):
        for share in (0.3, 0.6, 0.9):
            yield e.where(steps, reward=e.reward + share * _next(e.noise))


def _outcomes_pulled_together(e: Experience) -> Iterator[Experience]:
    """Minimising the squared TD error also moves each random outcome's value towards the others."""
    for share in (0.0, 0.25, 0.5):
        yield e.where(np.roll(e.is_random, 1), reward=share * e.reward)


def _entropy_bonus(e: Experience) -> Iterator[Experience]:
    for bonus in np.geomspace(0.05, 4, 24):
        yield e.where(~e.terminated, reward=e.reward + bonus)


HYPOTHESES = (
    Hypothesis(
        "reward shifted",
        "reward",
        lambda e: [replace(e, reward=np.roll(e.reward, shift)) for shift in (1, -1)],
    ),
    Hypothesis("no bootstrap", "bootstrapping", lambda e: [replace(e, discount=0 * e.discount)]),
    Hypothesis("dones shifted", "bootstrapping", _dones_shifted),
    Hypothesis("wrong discount", "discount", _other_discount),
    Hypothesis(
        "n-step discount",
        "discount",
        lambda e: [replace(e, final_discount=lambda n: e.gamma + 0 * n)],
    ),
    Hypothesis("end ignored", "episode end", _end_ignored),
    Hypothesis("time limit as end", "time limit", lambda e: [e.where(e.truncated, discount=0.0)]),
    Hypothesis(
        "previous observation after truncation",
        "time limit",
        lambda e: _feeds_on_itself(e, e.truncated),
    ),
    Hypothesis(
        "reset observation after truncation", "autoreset", lambda e: _runs_on(e, e.truncated)
    ),
    Hypothesis("autoreset step kept", "autoreset", _autoreset_step_kept),
    Hypothesis("trace across episodes", "episode boundary", _noise_leaks),
    Hypothesis(
        "shortened n-step discount",
        "discounted time limit",
        lambda e: [replace(e, final_discount=lambda n: e.gamma**n)],
    ),
    Hypothesis(
        "undiscounted after truncation",
        "discounted time limit",
        lambda e: [e.where(e.truncated, discount=1.0)],
    ),
    Hypothesis(
        "no bootstrap after a rollout",
        "rollout boundary",
        lambda e: [e.where(e.at_edge, discount=0.0, goes_on=False)],
    ),
    Hypothesis(
        "previous observation after a rollout",
        "rollout boundary",
        lambda e: _feeds_on_itself(e, e.at_edge),
    ),
    Hypothesis("last step dropped", "rollout boundary", _never_updated),
    Hypothesis(
        "no mask in the target",
        "masks in the target",
        lambda e: [replace(e, next_mask="none")],
        q_values_only=True,
    ),
    Hypothesis(
        "mask of the wrong step",
        "masks in the target",
        lambda e: [replace(e, next_mask="previous")],
        q_values_only=True,
    ),
    Hypothesis(
        "action of the wrong step",
        "next action",
        lambda e: [replace(e, next_action="previous best")],
        q_values_only=True,
    ),
    Hypothesis(
        "wrong next action",
        "next action",
        lambda e: [replace(e, next_action="worst")],
        q_values_only=True,
    ),
    Hypothesis("gradient through the target", "random next state", _outcomes_pulled_together),
)

UNFINISHED = Hypothesis(
    "unfinished",
    "bootstrapping",
    lambda e: [replace(e, sweeps=sweeps) for sweeps in range(2, _HORIZON)],
)
"""Not a bug: the rewards have travelled back only a few steps so far."""

SOFT_VALUES = Hypothesis("soft values", "next action", _entropy_bonus)
"""Not a bug: the values include the entropy of later choices."""
