"""Plays the other seats in compiled code. It asks a policy only for what that code cannot play."""

from __future__ import annotations

import numpy as np

from stb_env.compiled.packed import pack
from stb_env.game.engine import Engine
from stb_env.game.named_policy import Strategy
from stb_env.stepping.opponent_kernels import (
    NO_ACTION,
    describe_opponents,
    play_opponents,
    step_one_game,
)
from stb_env.stepping.other_seats import Opponents
from stb_env.utils.types import Array

_NO_ACTIONS = np.empty(0, np.int64)


class CompiledOpponents:
    """Making one solves the games of the opponents that rest on the solver."""

    def __init__(self, engine: Engine, opponents: Opponents) -> None:
        assert engine.contest is not None
        self._engine, self._opponents = engine, opponents
        self._game = pack(engine), engine.contest
        self._scratch = np.empty(engine.tables.actions + engine.observation_size + 3, np.int64)
        self._one_game = np.empty((1, engine.state_slots), np.int64)
        self._last_action = self._scratch[-3:]
        found = [(places, policy.strategy()) for places, policy in opponents.fixed_policies()]
        strategies = [(places, strategy) for places, strategy in found if strategy]
        work = engine.scale_array, self._scratch
        self._players = [
            (places, *strategy, *work) for places, strategy in strategies or [(0, Strategy())]
        ]

    def __reduce__(self) -> tuple[object, ...]:
        return CompiledOpponents, (self._engine, self._opponents)  # without the solver's tables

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
        self, state: list[int], action: int
    ) -> tuple[tuple[Array, Array] | None, list[int] | None]:
        """Plays a legal `action` or NO_ACTION, and then the fixed opponents, in one game.

        Returns:
            The own seat's observation and mask, or None if an opponent has to be asked. Then the
            last action played, with its seat and box as in `LastAction`, or None.
        """
        observation = np.zeros(self._engine.observation_size, np.float32)
        mask = np.zeros(self._engine.tables.actions, np.int8)
        self._one_game[0], self._last_action[1] = state, NO_ACTION
        for player in self._players:
            is_done = step_one_game(*self._game, self._one_game, action, observation, mask, *player)
            if is_done:
                break
            action = NO_ACTION
        (state[:],), last = self._one_game.tolist(), self._last_action.tolist()
        return (observation, mask) if is_done else None, None if last[1] == NO_ACTION else last

    def _play_fixed(self, states: Array, rows: Array, actions: Array) -> Array:
        """Plays `actions`, if any, and the fixed opponents. Returns the rows that still wait."""
        queue = np.empty((len(rows), 3), np.int64)
        while True:
            before = len(rows)
            for player in self._players:
                rows = rows[: play_opponents(*self._game, states, rows, actions, queue, *player)]
                actions = _NO_ACTIONS
            if len(self._players) == 1 or len(rows) in (0, before):
                return rows
