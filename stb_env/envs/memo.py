"""Remembers the positions that single environments meet, since Python is slow at the rules.

Nothing is listed in advance, and the rules are not restated: a position is worked out by the
general code the first time that it comes up.
"""

from __future__ import annotations

from functools import lru_cache
from typing import Any, NamedTuple, cast

import numpy as np

from stb_env.envs.base import info_of
from stb_env.game import play, turn
from stb_env.game.bits import DRAW_BITS, STREAM_STEP, draw
from stb_env.game.engine import Engine
from stb_env.game.state import BOX, GAME_OVER, PHASE, ROLL, STREAM, State
from stb_env.utils.types import Array, Info

MAX_POSITIONS = 150_000
_MAX_OUTCOMES = 2 ** (64 - DRAW_BITS)  # so that a draw times the outcomes fits in 64 bits
_DRAWS_AHEAD = np.arange(128, dtype=np.uint64)


class View(NamedTuple):
    """A box with a roll showing. The arrays are to be copied, never handed out."""

    leaves: dict[int, int]  # by legal move, the box that it leaves
    ended: bool
    reward: float
    observation: Array
    mask: Array
    info: dict[str, Any]


Position = tuple[View, list[int], Array]
"""The view, the state and the faces."""

Ahead = dict[int, tuple[int, int]]
"""By state of a stream, its next state and the roll's outcome. Each environment has its own."""


class Memo:
    def __init__(self, engine: Engine) -> None:
        self._engine = engine
        self._outcomes: int = engine.tables.sides**engine.tables.dice
        self._positions: dict[int, Position] = {}
        self._faces: dict[int, Array] = {}
        self._views: dict[tuple[int, int], View] = {}

    def __reduce__(self) -> tuple[object, ...]:
        return memo_for, (self._engine,)

    def roll(self, state: State, box: int, ahead: Ahead) -> tuple[View, Array, Info]:
        """Rolls for `box` and changes `state` to match. Returns a fresh observation and info."""
        stream, outcome = ahead.get(state[STREAM]) or self._draw_ahead(state[STREAM], ahead)
        key = box * self._outcomes + outcome
        view, state[:], faces = self._positions.get(key) or self._learn(key, box, state[STREAM])
        state[STREAM] = stream
        info = view.info.copy()
        info["action_mask"] = view.mask.copy()
        info["roll"] = faces.copy()
        return view, view.observation.copy(), info

    def _draw_ahead(self, stream: int, ahead: Ahead) -> tuple[int, int]:
        """numpy makes many draws in the time that Python needs for a few."""
        before: Any = stream + _DRAWS_AHEAD * STREAM_STEP
        after, bits = cast(tuple[Array, Array], draw(before))
        # All the dice at once: these are the digits that `turn.next_face` takes one by one.
        outcomes = bits * self._outcomes >> DRAW_BITS
        streams = after.tolist()
        ahead.clear()
        ahead.update(zip([stream, *streams], zip(streams, outcomes.tolist())))  # noqa: B905
        return ahead[stream]

    def _learn(self, key: int, box: int, stream: int) -> Position:
        engine, t = self._engine, self._engine.tables
        state = engine.new_state()
        state[STREAM] = stream
        turn.pick_up_dice(t, state, box)
        play.start(t, None, state)
        mask = engine.mask(state)
        info = info_of(engine, state, mask)
        if (box, state[ROLL]) not in self._views:
            ended = state[PHASE] == GAME_OVER
            moves = [] if ended else engine.legal_actions(state)
            self._views[box, state[ROLL]] = View(
                leaves={move: turn.shut(t, state[BOX], move) for move in moves},
                ended=ended,
                reward=play.final_return(t, None, state) if ended else 0.0,
                observation=engine.observe(state, 0),
                mask=mask,
                info=info,
            )
        faces = self._faces.setdefault(key % self._outcomes, info["roll"])
        self._positions[key] = self._views[box, state[ROLL]], state, faces
        return self._positions[key]


@lru_cache(maxsize=4)
def memo_for(engine: Engine) -> Memo | None:
    """For small one-turn games in which every roll takes exactly one draw."""
    t = engine.tables
    one_draw = t.dice <= turn.DICE_PER_DRAW and t.low_dice == t.dice and not t.void_below
    outcomes = t.sides**t.dice
    few = outcomes <= _MAX_OUTCOMES and t.actions <= 256
    small = few and engine.game.boxes * outcomes <= MAX_POSITIONS
    return Memo(engine) if not engine.scales and one_draw and small else None
