"""Finds policies whose answer for a position depends on more than that position."""

from __future__ import annotations

from collections.abc import Callable, Iterator

import numpy as np

from stb_env.errors import PolicyError
from stb_env.utils.policy_output import as_probabilities
from stb_env.utils.types import Array

_SAMPLE_ROWS = 1_024
_REPEATED_ROWS = 20_000
_REPEAT_EVERY = 16
_SMALL_CALLS, _SMALL_ROWS, _SINGLE_CALLS = 256, 16, 32
_SAME_CHANCE = 1e-4
_ADVICE = (
    "return its probabilities, or grade it from sampled episodes with episodes=N, which plays "
    "it one position at a time"
)


class UnsteadyPolicyError(PolicyError):
    """A policy has no exact grade, though it can be played."""


class SteadinessProbe:
    """Asks again: the same batch, and a sample in other orders, splits and sizes.

    A model from a known library gets a short probe, which still finds a network that
    standardises over its batch.
    """

    def __init__(self, call: Callable[[Array, Array], Array], who: str, is_short: bool) -> None:
        self._call, self._who, self._is_short = call, who, is_short
        self._rows_to_repeat, self._batches = _REPEATED_ROWS, 0
        self._sample: list[tuple[Array, Array, Array]] = []
        self._generator = np.random.default_rng(0)

    def note(self, observations: Array, masks: Array, answer: Array) -> None:
        self._batches += 1
        if not self._is_short and (self._rows_to_repeat > 0 or self._batches % _REPEAT_EVERY == 0):
            self._rows_to_repeat -= len(masks)
            if _differs(self._call(observations, masks), answer, masks, 1e-6).any():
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
        (observations, masks, answers), self._sample = self._drawn(), []
        changed = np.zeros(len(masks), np.bool_)
        for rows in self._parts(len(masks)):
            try:
                again = self._call(observations[rows], masks[rows])
            except Exception:
                if len(rows) > 1:
                    raise
                break  # as after a careless squeeze; that says nothing about its answers
            changed[rows] |= _differs(again, answers[rows], masks[rows], _SAME_CHANCE)
            # Sums round differently in batches of other sizes, which may turn a near tie.
            if changed.sum() > (len(masks) >= 100) + len(masks) // 400:
                raise UnsteadyPolicyError(
                    f"{self._who} answers a position differently in another batch: it samples, has "
                    "a memory, or mixes rows, as BatchNorm does in training mode. Mend that, "
                    f"{_ADVICE}"
                )

    def _drawn(self) -> tuple[Array, Array, Array]:
        """Shuffled, and no more than `_SAMPLE_ROWS`."""
        observations, masks, answers = zip(*self._sample, strict=True)
        if len({answer.ndim for answer in answers}) > 1:
            answers = tuple(as_probabilities(answer, masks[0].shape[1]) for answer in answers)
        rows = self._generator.permutation(sum(map(len, masks)))[
            : _SAMPLE_ROWS >> 2 * self._is_short
        ]
        return (
            np.concatenate(observations)[rows],
            np.concatenate(masks)[rows],
            np.concatenate(answers)[rows],
        )

    def _parts(self, count: int) -> Iterator[Array]:
        yield np.arange(count)
        if not self._is_short:
            yield from filter(len, np.array_split(np.arange(count)[::-1], 3))
        for size, calls in ((_SMALL_ROWS, _SMALL_CALLS), (1, _SINGLE_CALLS)):
            yield from self._generator.integers(count, size=(1 if self._is_short else calls, size))


def _differs(one: Array, other: Array, masks: Array, tolerance: float) -> Array:
    if one.ndim == other.ndim == 1:
        return np.asarray(one != other)
    gaps = as_probabilities(one, masks.shape[1]) - as_probabilities(other, masks.shape[1])
    return np.asarray(np.abs(gaps).max(axis=1) > tolerance)
