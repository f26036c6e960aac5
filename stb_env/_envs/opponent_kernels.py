"""The compiled loops that let the other seats of a batch play."""

from __future__ import annotations

from stb_env._compiled.intrinsics import row_of
from stb_env._compiled.packed import unpack
from stb_env._envs.kernels import batch_kernel, write_view
from stb_env._game import play
from stb_env._game.games import Contest
from stb_env._game.state import OWN_SEAT, SEAT
from stb_env._support.types import Array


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
    """What the acting opponent sees in each of `rows`. `masks` is flat."""
    t = unpack(packed)
    for index, row in enumerate(rows):
        s = row_of(states, row)
        write_view(t, c, s, s[SEAT], scales, scratch, observations[index], masks, index * t.actions)
        places[index] = s[SEAT] - (s[SEAT] > s[OWN_SEAT])
        uniforms[index] = play.side_draw(s)


@batch_kernel
def play_opponents(packed: Array, c: Contest, states: Array, rows: Array, actions: Array) -> int:
    """Plays `actions`, if any, and moves the rows still waiting on an opponent to the front."""
    t, waiting = unpack(packed), 0
    for index, row in enumerate(rows):
        s = row_of(states, row)
        if len(actions):
            play.step(t, c, s, actions[index])
        rows[waiting] = row
        waiting += (s[SEAT] != s[OWN_SEAT]) & (not play.has_ended(c, s))
    return waiting
