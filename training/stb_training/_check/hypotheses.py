"""The usual bugs, each as a change to a learner's experience, and the values that it leads to.

Nothing here knows the learner's code. Its n or lambda is unknown too, so each bug has a fixed
point for each of several.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from stb_env._support.types import Array
from stb_training._check.envs import Player, Stage
from stb_training._check.probes import EDGE, Probe, views_of

_HORIZON = 8  # no probe has a longer episode
_LENGTHS = np.arange(1, _HORIZON + 1)
_SWEEPS = 60
_GREEDY_SHARE = 0.8
_STEPS_WITH_CHOICES = 128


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
    luck: Array
    at_edge: Array  # whether it is the last step of a rollout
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
    """Whole cycles of the probe's schedule, played mostly well."""
    probe = probe.timed(Probe.period)
    player, generator = Player(Stage(probe)), np.random.default_rng(0)
    masks, best = views_of(probe.states).masks, np.nanargmax(probe.values(probe.gamma), axis=1)
    least = _STEPS_WITH_CHOICES if masks.sum(axis=1).max() > 1 else probe.period
    steps: list[tuple[float, ...]] = []
    player.start()
    first = player.episode
    while len(steps) < least or player.episode != first:
        luck = player.episode.luck
        while not player.ended:
            state, greedy = player.state, generator.random() < _GREEDY_SHARE
            action = best[state] if greedy else generator.choice(np.flatnonzero(masks[state]))
            reward, terminated, truncated, _ = player.step(action)
            steps.append((state, action, reward, player.state, terminated, truncated, luck))
            luck = 0.0
        player.start()
    states, actions, rewards, following, ends, cuts, lucks = map(np.array, zip(*steps, strict=True))
    return Experience(
        state=states,
        action=actions,
        reward=rewards,
        following=following % len(masks),
        discount=probe.gamma * ~ends,
        goes_on=~(ends | cuts),
        terminated=ends,
        truncated=cuts,
        luck=lucks,
        at_edge=(states == EDGE) & probe.follows_the_clock,
        gamma=probe.gamma,
    )


def fixed_points(e: Experience, masks: Array, untrained: Array) -> Array:
    """`[estimators, S + 1, A]`: where Q-values settle. Those never updated stay `untrained`."""
    steps = np.arange(len(e.state))
    last, paid, reach = [steps], [e.reward], [e.discount]
    for _ in range(_HORIZON - 1):
        longer, ahead = e.goes_on[last[-1]], (last[-1] + 1) % len(steps)
        paid.append(paid[-1] + longer * reach[-1] * e.reward[ahead])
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
    slopes, constant = np.tensordot(_ESTIMATORS, by_length, 1), _ESTIMATORS @ paid @ shares

    allowed = masks[e.state if e.next_mask == "previous" else e.following] | (e.next_mask == "none")
    chooser = e.state if e.next_action == "previous best" else e.following
    sign, estimators = -1 if e.next_action == "worst" else 1, np.arange(len(_ESTIMATORS))[:, None]
    q_values = np.tile(np.where(trained, 0.0, untrained), (len(_ESTIMATORS), 1, 1))
    for _ in range(e.sweeps):
        chosen = np.where(allowed, sign * q_values[:, chooser], -np.inf).argmax(axis=2)
        worth = q_values[estimators, e.following, chosen]
        targets = (constant + (worth[:, None] @ slopes)[:, 0]).reshape(q_values.shape)
        before, q_values = q_values, np.where(trained, targets, untrained)
        if np.abs(q_values - before).max() < 1e-3:
            break
    return q_values


class Hypothesis(NamedTuple):
    """
    Attributes:
        when: completes "the values that you get when".
        rung: the probe that is made to show it. Once that has passed, it is ruled out.
        variants: the experience with this bug, in each of its forms.
    """

    name: str
    when: str
    rung: str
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
    """Such values can grow without end, so this gives stations on their way."""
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


def _luck_leaks(e: Experience) -> Iterator[Experience]:
    """With right values, the next episode's advantage is just its luck."""
    for steps in (e.truncated, e.terminated, e.done):
        for share in (0.3, 0.6, 0.9):
            yield e.where(steps, reward=e.reward + share * _next(e.luck))


HYPOTHESES = (
    Hypothesis(
        "reward shifted",
        "a step is stored with the reward of the step before or after it",
        "reward",
        lambda e: [replace(e, reward=np.roll(e.reward, shift)) for shift in (1, -1)],
    ),
    Hypothesis(
        "no bootstrap",
        "the next value never reaches the target: is the end mask inverted, or is the target "
        "network never updated?",
        "bootstrapping",
        lambda e: [replace(e, discount=0 * e.discount)],
    ),
    Hypothesis(
        "dones shifted", "the done flags are shifted by one step", "bootstrapping", _dones_shifted
    ),
    Hypothesis(
        "other discount",
        "the discount is not the gamma that was passed",
        "discount",
        _other_discount,
    ),
    Hypothesis(
        "n-step discount",
        "an n-step target discounts its bootstrap by gamma, not by gamma to the n",
        "discount",
        lambda e: [replace(e, final_discount=lambda n: e.gamma + 0 * n)],
    ),
    Hypothesis(
        "end ignored",
        "the target bootstraps past the end of an episode",
        "episode end",
        _end_ignored,
    ),
    Hypothesis(
        "time limit as end",
        "a time limit is treated as the end",
        "time limit",
        lambda e: [e.where(e.truncated, discount=0.0)],
    ),
    Hypothesis(
        "previous observation after a cut",
        "the value after a time limit is taken from the observation before the final one",
        "time limit",
        lambda e: _feeds_on_itself(e, e.truncated),
    ),
    Hypothesis(
        "reset observation after a cut",
        "the value after a time limit is taken from the reset observation, not the final one",
        "autoreset",
        lambda e: _runs_on(e, e.truncated),
    ),
    Hypothesis(
        "autoreset step kept",
        "the step that only resets an environment is learnt from like any other",
        "autoreset",
        _autoreset_step_kept,
    ),
    Hypothesis(
        "trace across episodes",
        "GAE, or another trace, runs on into the next episode",
        "episode boundary",
        _luck_leaks,
    ),
    Hypothesis(
        "shortened n-step discount",
        "an n-step return that a time limit shortens still uses gamma to the n",
        "discounted time limit",
        lambda e: [replace(e, final_discount=lambda n: e.gamma**n)],
    ),
    Hypothesis(
        "undiscounted after a cut",
        "the value after a time limit is not discounted",
        "discounted time limit",
        lambda e: [e.where(e.truncated, discount=1.0)],
    ),
    Hypothesis(
        "rollout end as end",
        "the end of a rollout is treated as the end of the episode",
        "rollout boundary",
        lambda e: [e.where(e.at_edge, discount=0.0, goes_on=False)],
    ),
    Hypothesis(
        "previous observation after a rollout",
        "a rollout's last value is that of the previous observation",
        "rollout boundary",
        lambda e: _feeds_on_itself(e, e.at_edge),
    ),
    Hypothesis(
        "last step dropped",
        "the last step of each rollout is never learnt from, as when its advantage is left at zero",
        "rollout boundary",
        _never_updated,
    ),
    Hypothesis(
        "no mask in the target",
        "the target's maximum includes masked-out actions",
        "masks in the target",
        lambda e: [replace(e, next_mask="none")],
        q_values_only=True,
    ),
    Hypothesis(
        "mask of the wrong step",
        "the target uses the mask of the step before",
        "masks in the target",
        lambda e: [replace(e, next_mask="previous")],
        q_values_only=True,
    ),
    Hypothesis(
        "action of the wrong step",
        "the target's action is chosen on the observation before, as in double Q off by one step",
        "next action",
        lambda e: [replace(e, next_action="previous best")],
        q_values_only=True,
    ),
    Hypothesis(
        "worst action",
        "the target takes the worst next action",
        "next action",
        lambda e: [replace(e, next_action="worst")],
        q_values_only=True,
    ),
)

UNFINISHED = Hypothesis(
    "unfinished",
    "rewards have travelled back only a few steps so far",
    "bootstrapping",
    lambda e: [replace(e, sweeps=sweeps) for sweeps in range(2, _HORIZON)],
)
