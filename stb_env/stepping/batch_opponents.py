"""Plays the other seats of a batch, until every game waits for the own seat or has ended."""

from __future__ import annotations

import numpy as np

from stb_env.compiled.packed import pack
from stb_env.game.engine import Engine
from stb_env.stepping.opponent_kernels import describe_opponents, play_opponents
from stb_env.stepping.other_seats import Opponents
from stb_env.utils.types import Array

_NO_ACTIONS = np.empty(0, np.int64)


def play_other_seats(engine: Engine, opponents: Opponents, states: Array) -> None:
    assert engine.contest is not None
    game = pack(engine), engine.contest, states

    def still_waiting(rows: Array, actions: Array = _NO_ACTIONS) -> Array:
        return rows[: play_opponents(*game, rows, actions)]

    rows = still_waiting(np.arange(len(states)))
    while len(rows):
        if opponents.make_moves(engine, states, rows) and not len(rows := still_waiting(rows)):
            return
        observations = np.zeros((len(rows), engine.observation_size), np.float32)
        masks = np.zeros((len(rows), engine.tables.actions), np.bool_)
        places, uniforms = np.empty(len(rows), np.int64), np.empty(len(rows))
        scratch = np.empty(engine.tables.actions + engine.observation_size, np.int64)
        views = observations, masks.ravel(), places, uniforms
        describe_opponents(*game, rows, engine.scale_array, scratch, *views)
        rows = still_waiting(rows, opponents.choose(places, observations, masks, uniforms))
