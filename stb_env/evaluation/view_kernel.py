"""Compiled code that writes what a policy sees at given decisions."""

from __future__ import annotations

from stb_env.compiled import kernel_unless_small
from stb_env.game.games import Contest
from stb_env.game.state import BOX, PHASE, ROLL, SEAT
from stb_env.game.tables import Tables
from stb_env.stepping.kernels import write_view
from stb_env.utils.types import Array


@kernel_unless_small(lambda turns: len(turns))
def observe(
    t: Tables,
    c: Contest | None,
    states: Array,
    turns: Array,
    boxes: Array,
    rolls: Array,
    phase: int,
    scales: Array,
    scratch: Array,
    observations: Array,
    masks: Array,
) -> None:
    """Zeroed outputs (`masks` flat) get each decision's view. `states` is scribbled on."""
    for index, turn in enumerate(turns):
        s = states[turn]
        s[BOX], s[ROLL], s[PHASE] = boxes[index], rolls[index], phase
        seat = 0
        if c is not None:
            seat = s[SEAT]
        write_view(t, c, s, seat, scales, scratch, observations[index], masks, index * t.actions)
