"""Compiled loops of the action forms. They visit only the legal actions, which are few.

`cells` is `np.flatnonzero` of the masks, `[N, A]`. The parts of an action `a` are
`parts[starts[a] : starts[a + 1]]`.
"""

import numpy as np

from stb_env.compiled import kernel_unless_small
from stb_env.utils.types import Array

_form_kernel = kernel_unless_small(lambda cells: len(cells))


@_form_kernel
def find_questions(
    cells: Array,
    starts: Array,
    parts: Array,
    order: Array,
    counts: Array,
    questions: Array,
    features: Array,
) -> None:
    """Fills the results of `BinaryForm.ask`. It asks about the last unsettled part in `order`."""
    actions, at = len(starts) - 1, 0
    for row in range(len(questions)):
        first = at
        for part in range(len(counts)):
            counts[part] = 0
        while at < len(cells) and cells[at] < (row + 1) * actions:
            action = cells[at] - row * actions
            for index in range(starts[action], starts[action + 1]):
                counts[parts[index]] += 1
            at += 1
        question = -1
        for part in order:
            question = part if 0 < counts[part] < at - first else question
        questions[row] = question
        features[row, question] = 1  # the next loop overwrites it for the question -1
        for tile in range(features.shape[1] - len(counts)):
            features[row, len(counts) + tile] = counts[tile] == at - first


@_form_kernel
def find_highest_sums(
    cells: Array, starts: Array, parts: Array, preferences: Array, chosen: Array
) -> None:
    """Fills `chosen` with each row's first legal action of the highest sum of `preferences`."""
    actions, at = len(starts) - 1, 0
    for row in range(len(chosen)):
        highest, choice = -np.inf, 0
        while at < len(cells) and cells[at] < (row + 1) * actions:
            action = cells[at] - row * actions
            total = np.float64(0)  # adds float32 numbers without rounding, so a tie is a tie
            for index in range(starts[action], starts[action + 1]):
                total += preferences[row, parts[index]]
            if total > highest:
                highest, choice = float(total), action
            at += 1
        chosen[row] = choice
