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
_LEAST_NOISE = 0.02
_LEAST_STEPS = 100  # SB3's default warm-up
_EDGE = 0.95


def is_uniform(actions: Array) -> bool:
    """Whether a Kolmogorov-Smirnov test takes each dimension for uniform, at a level of 0.1%."""
    if len(actions) < _LEAST_STEPS or np.abs(actions).max() == 1:
        return False
    quantiles = np.linspace(-1, 1, len(actions))[:, None]
    return bool(np.abs(np.sort(actions, axis=0) - quantiles).max() / 2 < 2 / len(actions) ** 0.5)


def successive(history: History) -> tuple[Array, Array]:
    """Returns the actions of all pairs of successive visits to a state, as two `[N, 2]` arrays."""
    order = np.argsort(history.states, kind="stable")
    actions = history.actions[order]
    is_same_state = np.diff(history.states[order]) == 0
    return actions[:-1][is_same_state], actions[1:][is_same_state]


def explores(history: History) -> bool:
    """Whether the first dimension often changes from one visit of a state to the next."""
    before, after = successive(history)
    return len(before) < _LEAST_STEPS or np.median(np.abs(after - before)[:, 0]) > _LEAST_NOISE


def judge_noise(history: History) -> Finding:
    """Looks at the change between visits to a state, which is mostly exploration noise."""
    parts = [history.part(tenth / 10, (tenth + 1) / 10) for tenth in range(10)]
    pairs = [successive(part) for part in parts if not is_uniform(part.actions)]
    pairs = [pair for pair in pairs if len(pair[0]) >= _LEAST_STEPS]
    if len(pairs) < 2 or not explores(history):
        return Finding("unclear", "too few actions had noise in them")

    # A clipped Gaussian lies on the bounds. Only a squashed one gathers just inside both.
    jumps = []
    for before, after in pairs:
        at_edges = (np.abs([before, after]) > _EDGE) & (np.abs([before, after]) < 1)
        jumps.append(np.mean(at_edges.all(axis=0) & (before * after < 0), axis=0).max())
    if sorted(jumps)[-2] > 0.04:
        seen = f"{max(jumps):.0%} of a state's actions jump from one end of the range to the other"
        return failure(seen, "tanh correction")

    changes = [
        (after - before)[(np.abs([before, after]) < 1).all(axis=(0, 2))] for before, after in pairs
    ]
    late = np.concatenate(changes[len(changes) // 2 :])
    if len(late) >= _LEAST_STEPS:
        agreement = np.mean(late[:, 0] * late[:, 1] > 0)
        if agreement > 0.8:
            seen = f"both dimensions of the action move the same way {agreement:.0%} of the time"
            return failure(seen, "shared noise")
        # A Gaussian policy also starts with equal deviations, but not after a uniform warm-up.
        narrow, wide = np.median(np.abs(late), axis=0) * HALF_WIDTH
        if is_uniform(history.actions[:_LEAST_STEPS]) and 0.75 * wide < narrow < 1.25 * wide:
            seen = "the noise is as large in the narrow dimension as in the wide one"
            return failure(seen, "noise not scaled")
    return Finding(
        "pass", "the noise differs between dimensions, and does not gather at the bounds"
    )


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
