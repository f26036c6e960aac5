"""Compiled loops that observe and step the opponents in a vector environment.

`states` has one row per environment, and `rows` holds the indices of those to process. `packed`
holds the lookup tables for a turn, and `c` holds the rules that combine turns into a game.
"""

from __future__ import annotations

from stb_env.compiled.intrinsics import row_of
from stb_env.compiled.packed import unpack
from stb_env.game import play
from stb_env.game.games import Contest
from stb_env.game.state import OWN_SEAT, SEAT
from stb_env.stepping.kernels import batch_kernel, write_view
from stb_env.utils.types import Array


@batch_kernel
def describe_opponents(
    packed: Array,
    c: Contest,
    states: Array,
    rows: Array,
    scales: Array,
    scratch: Array,
    observations: Array,
    masks: Array,
    places: Array,
    uniforms: Array,
) -> None:
    """Writes the inputs of the acting opponent's policy for each environment in `rows`.

    The outputs are `observations`, `masks` (flattened, and all zeros on entry), `places` (the
    player's index among the opponents) and `uniforms` (a number in [0, 1) for sampling an action).
    """
    t = unpack(packed)
    for index, row in enumerate(rows):
        s = row_of(states, row)
        write_view(t, c, s, s[SEAT], scales, scratch, observations[index], masks, index * t.actions)
        places[index] = s[SEAT] - (s[SEAT] > s[OWN_SEAT])
        uniforms[index] = play.side_draw(s)


@batch_kernel
def play_opponents(packed: Array, c: Contest, states: Array, rows: Array, actions: Array) -> int:
    """Applies `actions`, if any, and returns the number of games in which an opponent acts next.

    The indices of those games overwrite the start of `rows`.
    """
    t, waiting = unpack(packed), 0
    for index, row in enumerate(rows):
        s = row_of(states, row)
        if len(actions):
            play.step(t, c, s, actions[index])
        rows[waiting] = row
        waiting += (s[SEAT] != s[OWN_SEAT]) & (not play.has_ended(c, s))
    return waiting
