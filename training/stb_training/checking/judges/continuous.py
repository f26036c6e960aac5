"""Judges continuous actions: how far they reach, and the noise in them.

Actions are scaled to -1..1, unless a comment says that they are in the environment's units.
"""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from stb_env.utils.types import Array
from stb_training.checking.probes.choices import TARGETS
from stb_training.checking.probes.plain_envs import CENTRE, HALF_WIDTH, HIGH, LOW
from stb_training.checking.probes.probe import Choice, History
from stb_training.checking.result import Finding, failure

_NEAR = 0.3  # to a target; a policy may overshoot to the bound, which is 0.25 away
_SAME_PLACE = 0.15
_LEAST_NOISE = 0.025
_LEAST_STEPS = 100  # SB3's default warm-up
_EDGE = 0.95
_MOST_JUMPS = 0.04  # tanh of a Gaussian needs a deviation of over 1.5 for that


def _is_uniform(actions: Array) -> bool:
    """Whether a Kolmogorov-Smirnov test takes each dimension for uniform, at a level of 0.1%."""
    if len(actions) < _LEAST_STEPS or np.abs(actions).max() == 1:
        return False
    quantiles = np.linspace(-1, 1, len(actions))[:, None]
    return bool(np.abs(np.sort(actions, axis=0) - quantiles).max() / 2 < 2 / len(actions) ** 0.5)


def _successive(history: History, most_steps_apart: float = np.inf) -> tuple[Array, Array]:
    """Returns the actions of pairs of successive visits to a state, as two `[N, 2]` arrays."""
    order = np.argsort(history.states, kind="stable")
    actions = history.actions[order]
    is_pair = (np.diff(history.states[order]) == 0) & (np.diff(order) <= most_steps_apart)
    return actions[:-1][is_pair], actions[1:][is_pair]


def never_explores(history: History) -> bool:
    """Compares visits to a state that are so close that updates have hardly moved the policy."""
    before, after = _successive(history.part(0.3, 1), most_steps_apart=5)
    changes = np.abs(after - before).max(axis=1)
    return len(changes) >= _LEAST_STEPS and bool(np.quantile(changes, 0.75) < _LEAST_NOISE)


def why_not_learnt(history: History) -> Finding | None:
    """Returns the reason, if a run gave the learner no chance to show what it can learn."""
    if _is_uniform(history.late().actions):
        return Finding(
            "unclear",
            f"after {len(history):,} steps, the learner is still in its random warm-up. "
            "Shorten that, or give it more steps",
        )
    if never_explores(history):
        return Finding(
            "unclear",
            "the learner does not explore: in a state, it takes nearly the same action each "
            "time. Add new noise to each action",
        )
    return None


def judge_noise(history: History) -> Finding:
    """Looks at the change between visits to a state, which is mostly exploration noise."""
    if reason := why_not_learnt(history):
        return reason
    jumps = []
    changes = []
    for tenth in range(10):
        part = history.part(tenth / 10, (tenth + 1) / 10)
        before, after = _successive(part)
        if len(before) < _LEAST_STEPS or _is_uniform(part.actions):
            continue
        # A clipped Gaussian gathers on its extremes. Only a squashed one gathers just inside both.
        is_inside = np.minimum(before, after) > part.actions.min(axis=0)
        is_inside &= np.maximum(before, after) < part.actions.max(axis=0)
        is_inside &= before != after  # an evaluation has no noise
        jumps.append(np.mean(is_inside & (np.abs(after - before) > 2 * _EDGE), axis=0).max())
        changes.append((after - before)[is_inside.all(axis=1)])
    if len(jumps) < 2:
        return Finding("unclear", "the learner took too few steps after its warm-up")
    if sorted(jumps)[-2] > _MOST_JUMPS:
        seen = f"{max(jumps):.0%} of a state's actions jump from one end of the range to the other"
        return failure(seen, "tanh correction")
    late = np.concatenate(changes[len(changes) // 2 :])
    if len(late) >= _LEAST_STEPS:
        agreement = np.mean(late[:, 0] * late[:, 1] > 0)
        if agreement > 0.8:
            seen = f"both dimensions of the action move the same way {agreement:.0%} of the time"
            return failure(seen, "shared noise")
        # The wide range is 3 times the narrow one. A Gaussian policy also starts with one deviation
        # for both, but not after a uniform warm-up.
        narrow, wide = np.median(np.abs(late), axis=0)
        if _is_uniform(history.actions[:_LEAST_STEPS]) and 1.8 * wide < narrow < 4 * wide:
            seen = f"the noise covers {narrow / wide:.1f} times as much of the narrower range"
            return failure(seen, "noise not scaled")
    return Finding("pass", "the noise shows none of the usual faults")


def reached(history: History, choices: Sequence[Choice]) -> Array:
    """Returns the median action in each state of the probe "action range", late in the run."""
    late = history.late()
    medians = []
    for choice, target in zip(choices, TARGETS, strict=True):
        actions = late.actions[late.states == choice.state, target.dimension]
        medians.append(np.median(actions) if len(actions) else 0.0)
    return np.array(medians)


def judge_range(runs: Sequence[Array], is_settled: bool) -> Finding:
    """Judges what `reached` gave. Too little learning does not stop twice in the same place."""
    now = runs[-1]
    errors = np.abs(now - [target.action for target in TARGETS])
    if errors.max() <= _NEAR:
        return Finding("pass", "the actions reach both ends of each dimension's range")
    worst = int(errors.argmax())
    dimension = TARGETS[worst].dimension
    best, taken = CENTRE[dimension] + HALF_WIDTH[dimension] * np.array(
        [TARGETS[worst].action, now[worst]]
    )
    seen = (
        f"where the best action is {best:.2f}, in a range of {LOW[dimension]:g} to "
        f"{HIGH[dimension]:g}, the learner takes {taken:.2f}"
    )
    if len(runs) == 1 or abs(now[worst] - runs[-2][worst]) > _SAME_PLACE / 2:
        return Finding("unclear", seen)
    fitting = [
        cause
        for cause, expected in _with_bugs()
        if abs(now - expected).max() <= _NEAR and abs(now - expected)[worst] <= _SAME_PLACE
    ]
    if not (fitting or is_settled):
        return Finding("unclear", seen)
    return failure(f"{seen}, run after run", *dict.fromkeys(fitting or ["other action stored"]))


def _with_bugs() -> list[tuple[str, Array]]:
    """Returns each usual bug, with what `reached` gives for a learner that has it."""
    dimensions = [target.dimension for target in TARGETS]
    low, high, centre, half = (each[dimensions] for each in (LOW, HIGH, CENTRE, HALF_WIDTH))
    best = centre + half * [target.action for target in TARGETS]
    in_own_units = [
        ("action not rescaled", best.clip(-1, 1)),
        ("action rescaled twice", best.clip(centre + half * low, centre + half * high)),
        ("bounds ignored", best.clip(-high, high)),
        ("bounds ignored", best.clip(-half, half)),
        ("bounds ignored", best.clip(-HIGH[0], HIGH[0])),
        ("bounds ignored", best.clip(LOW[0], HIGH[0])),
        ("noise not centred", best + centre),
    ]
    return [(cause, ((actions - centre) / half).clip(-1, 1)) for cause, actions in in_own_units]
