"""Plays the other seats in compiled code. It asks a policy only for what that code cannot play."""

from __future__ import annotations

from typing import Any

import numpy as np

from stb_env.compiled.packed import pack
from stb_env.game.named_policy import Strategy
from stb_env.rendering.scene import LastAction
from stb_env.stepping.opponent_kernels import (
    NO_ACTION,
    describe_opponents,
    play_opponents,
    step_one_game,
)
from stb_env.stepping.settings import Settings
from stb_env.utils.types import Array

_NO_ACTIONS = np.empty(0, np.int64)
_MOST_LAPS = 3  # of different fixed opponents, before the one to act is asked instead


class CompiledOpponents:
    """Making one solves the games of the opponents that rest on the solver."""

    def __init__(self, settings: Settings) -> None:
        engine, opponents = settings.engine, settings.opponents
        assert engine.contest is not None and opponents is not None
        self._settings, self._engine, self._opponents = settings, engine, opponents
        self._game = pack(engine), engine.contest
        self._scratch = np.empty(engine.tables.actions + engine.observation_size + 3, np.int64)
        self._one_game = np.empty((1, engine.state_slots), np.int64)
        self._last_action = self._scratch[-3:]
        strategies = [(places, policy.strategy()) for places, policy in opponents.fixed_policies()]
        found = [(places, strategy) for places, strategy in strategies if strategy]
        work = engine.scale_array, self._scratch
        players: list[tuple[Any, Any, Any]] = [
            ((places, one.preference, one.tile_numbers, *work), one.lookup, one.grid)
            for places, one in found or [(0, Strategy())]
        ]
        self._laps = players * _MOST_LAPS if len(players) > 1 else players

    def __reduce__(self) -> tuple[object, ...]:
        return CompiledOpponents, (self._settings,)  # without the solver's tables

    def play(self, states: Array) -> None:
        """Plays until every game waits for the own seat or has ended."""
        engine = self._engine
        rows = self._play_fixed(states, np.arange(len(states)), _NO_ACTIONS)
        while len(rows):
            observations = np.zeros((len(rows), engine.observation_size), np.float32)
            masks = np.zeros((len(rows), engine.tables.actions), np.bool_)
            places, uniforms = np.empty(len(rows), np.int64), np.empty(len(rows))
            views = observations, masks.ravel(), places, uniforms
            describe_opponents(*self._game, states, rows, engine.scale_array, self._scratch, *views)
            actions = self._opponents.choose(places, observations, masks, uniforms)
            rows = self._play_fixed(states, rows, actions)

    def step(
        self, state: list[int], action: int | None
    ) -> tuple[tuple[Array, Array] | None, LastAction | None]:
        """Plays a legal `action`, if any, and then the fixed opponents, in one game.

        Returns:
            The own seat's observation and mask, or None if an opponent has to be asked; and the
            last action played, if any.
        """
        observation = np.zeros(self._engine.observation_size, np.float32)
        mask = np.zeros(self._engine.tables.actions, np.int8)
        self._one_game[0], self._last_action[1] = state, NO_ACTION
        action = NO_ACTION if action is None else action
        view = None
        for player in self._laps:
            if step_one_game(*self._game, self._one_game, action, observation, mask, *player):
                view = observation, mask
                break
            action = NO_ACTION
        (state[:],) = self._one_game.tolist()
        seat, played, box = self._last_action.tolist()
        return view, None if played == NO_ACTION else (seat, played, box)

    def _play_fixed(self, states: Array, rows: Array, actions: Array) -> Array:
        """Plays `actions`, if any, and the fixed opponents. Returns the rows that still wait."""
        queue = np.empty((len(rows), 3), np.int64)
        for player in self._laps:
            rows = rows[: play_opponents(*self._game, states, rows, actions, queue, *player)]
            actions = _NO_ACTIONS
            if not len(rows):
                break
        return rows
