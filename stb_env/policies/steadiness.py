"""Finds policies whose answer for a position depends on more than that position."""

from __future__ import annotations

from collections.abc import Callable, Iterator

import numpy as np

from stb_env.errors import PolicyError
from stb_env.utils.policy_output import HALF_PRECISION, as_probabilities
from stb_env.utils.types import Array

_SAMPLE_ROWS = 1_024
_SHORT_SAMPLE_ROWS = 256
_REPEATED_ROWS = 20_000
_REPEAT_EVERY = 16
_SMALL_CALLS = 256
_SMALL_ROWS = 16
_SINGLE_CALLS = 32
_SAME_PROBABILITY = 1e-4
_NEAR_TIES = 0.03  # the share of decisions that rounding in half precision may turn
_ADVICE = (
    "return its probabilities, or grade it from sampled episodes with episodes=N, which plays "
    "it one position at a time"
)


class UnsteadyPolicyError(PolicyError):
    """A policy has no exact grade, though it can be played."""


class SteadinessProbe:
    """Asks again: the same batch, and a sample in other orders, splits and sizes.

    The repeats are at most four times the positions that were asked about, and far fewer in a
    large game. A model from a known library gets a short probe, which still finds a network that
    standardises over its batch.
    """

    def __init__(self, call: Callable[[Array, Array], Array], who: str, is_short: bool) -> None:
        self._call = call
        self._who = who
        self._is_short = is_short
        self._rows_to_repeat = _REPEATED_ROWS
        self._batches = 0
        self._noted_rows = 0
        self._sample: list[tuple[Array, Array, Array]] = []
        self._generator = np.random.default_rng(0)

    def note(self, observations: Array, masks: Array, answer: Array) -> None:
        self._batches += 1
        self._noted_rows += len(masks)
        if not self._is_short and (self._rows_to_repeat > 0 or self._batches % _REPEAT_EVERY == 0):
            self._rows_to_repeat -= len(masks)
            gaps = _gaps(self._call(observations, masks), answer, masks)
            if (gaps > 1e-6).any():
                self._refuse_rounding(gaps)
                raise UnsteadyPolicyError(
                    f"{self._who} answered the same batch in two ways, so it samples or has a "
                    f"memory; {_ADVICE}"
                )
        rows = np.arange(0, len(masks), 1 + len(masks) // _SAMPLE_ROWS)
        rows = rows[np.count_nonzero(masks[rows], axis=1) > 1]  # only a choice can show anything
        self._sample.append((observations[rows], masks[rows], answer[rows]))
        if len(self._sample) > _REPEAT_EVERY:
            self._sample = [self._drawn()]

    def confirm(self) -> None:
        """Probes what has been noted since the last time."""
        if not any(len(masks) for _, masks, _ in self._sample):
            return
        observations, masks, answers = self._drawn()
        parts = list(self._parts(len(masks)))
        self._sample = []
        self._noted_rows = 0
        gaps = np.zeros(len(masks))
        for rows in parts:
            try:
                again = self._call(observations[rows], masks[rows])
            except Exception:
                if len(rows) > 1:
                    raise
                continue  # as after a careless squeeze; that says nothing about its answers
            np.maximum.at(gaps, rows, _gaps(again, answers[rows], masks[rows]))
        changed = gaps > _SAME_PROBABILITY
        # Sums round differently in batches of other sizes, which may turn a near tie.
        if changed.sum() <= (len(masks) >= 100) + len(masks) // 400:
            return
        self._refuse_rounding(gaps)
        causes = "it samples, has a memory, or mixes rows, as BatchNorm does in training mode"
        if changed.mean() <= _NEAR_TIES:
            causes += (
                f". Only {changed.mean():.1%} of them changed, so it may also be half-precision "
                "rounding of near ties, which float32 avoids"
            )
        raise UnsteadyPolicyError(
            f"{self._who} answers positions differently in another batch: {causes}. Mend that, "
            f"{_ADVICE}"
        )

    def _refuse_rounding(self, gaps: Array) -> None:
        if gaps.max() <= HALF_PRECISION:
            raise UnsteadyPolicyError(
                f"the probabilities of {self._who} differ between calls by up to {gaps.max():.1g}, "
                "which is the size of half-precision rounding; compute them in float32, or grade "
                "it from sampled episodes with episodes=N"
            )

    def _drawn(self) -> tuple[Array, Array, Array]:
        """Returns a shuffled sample of what was noted."""
        observations, masks, answers = zip(*self._sample, strict=True)
        if len({answer.ndim for answer in answers}) > 1:
            answers = tuple(as_probabilities(answer, masks[0].shape[1]) for answer in answers)
        size = _SHORT_SAMPLE_ROWS if self._is_short else _SAMPLE_ROWS
        rows = self._generator.permutation(sum(map(len, masks)))[:size]
        return (
            np.concatenate(observations)[rows],
            np.concatenate(masks)[rows],
            np.concatenate(answers)[rows],
        )

    def _parts(self, count: int) -> Iterator[Array]:
        """Yields the rows of each call. Many small calls find a policy that is rarely random."""
        yield np.arange(count)
        size, calls, single_calls = min(_SMALL_ROWS, count), 1, 1
        if not self._is_short:
            size = int(np.clip(self._noted_rows // _SMALL_CALLS, 2, _SMALL_ROWS))
            calls = min(_SMALL_CALLS, self._noted_rows // size)
            single_calls = min(_SINGLE_CALLS, count)
        yield from self._generator.integers(count, size=(calls, size))
        yield from np.arange(single_calls)[:, None]


def _gaps(one: Array, other: Array, masks: Array) -> Array:
    """Returns each row's largest difference in an action's probability."""
    if one.ndim == other.ndim == 1:
        return np.asarray(one != other, np.float64)
    gaps = as_probabilities(one, masks.shape[1]) - as_probabilities(other, masks.shape[1])
    return np.asarray(np.abs(gaps).max(axis=1))
