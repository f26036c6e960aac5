"""One game in the terminal, with every roll shown. The dice are those of the environment."""

from __future__ import annotations

import sys
import time
from contextlib import redirect_stdout
from pathlib import Path
from typing import Any

import numpy as np
from gymnasium.utils import seeding

from stb_env._answers import sample
from stb_env._envs.settings import key_streams
from stb_env._game import play, turn
from stb_env._game.engine import engine_for
from stb_env._game.games import Game
from stb_env._game.state import (
    BETTING,
    BOX,
    GAME_OVER,
    OWN_SEAT,
    PHASE,
    ROLL,
    ROLLING,
    SEAT,
    TURN_OVER,
)
from stb_env._render.scene import LastAction, scene_of
from stb_env._render.text import draw_text
from stb_training._play import keyboard
from stb_training._play.coach import Coach
from stb_training._play.recording import Recording
from stb_training._play.seating import Seat


def play_in_terminal(
    game: Game,
    seats: list[Seat],
    seed: int | None,
    record: Path | None,
    overwrite: bool,
    delay: float,
    to_stderr: bool,
) -> dict[str, Any]:
    recording = Recording(record, overwrite) if record else None
    session = _Session(game, seats, seed, recording, delay if sys.stdout.isatty() else 0.0)
    with redirect_stdout(sys.stderr if to_stderr else sys.stdout):
        print(f"{game}" + (f"\n{keyboard.HELP}" if session.has_people else ""))
        try:
            session.play()
        except (keyboard.Quit, KeyboardInterrupt):
            print("\nGame left.")
        if recording and session.frames:
            print(recording.save())
        print(session.coach.review())
    return {"returns": session.returns(), "mistakes": session.coach.mistakes()}


class _Session:
    def __init__(
        self,
        game: Game,
        seats: list[Seat],
        seed: int | None,
        recording: Recording | None,
        delay: float,
    ) -> None:
        self._engine = engine_for(game)
        self._seats, self._recording, self._delay = seats, recording, delay
        self._state = self._engine.new_state()
        self._generator = seeding.np_random(seed)[0]
        key_streams(self._state, self._generator)
        self._last: LastAction | None = None
        self.coach = Coach(self._engine)
        self.has_people = any(seat.player is None for seat in seats)
        self.frames = 0

    def play(self) -> None:
        t, contest, state = self._engine.tables, self._engine.contest, self._state
        while state[PHASE] != GAME_OVER:
            if state[PHASE] == ROLLING:
                self._roll()
            elif state[PHASE] == TURN_OVER:
                self._end_turn()
            else:
                self._decide()
            if state[PHASE] != TURN_OVER:
                play.tidy(t, contest, state)
            if contest:
                state[OWN_SEAT] = state[SEAT]
        if contest:
            self._show(draw=True)

    def returns(self) -> tuple[float, ...] | None:
        """None for a game that was left."""
        return self._engine.returns(self._state) if self._state[PHASE] == GAME_OVER else None

    @property
    def _number(self) -> int:
        return self._state[SEAT] if self._engine.contest else 0

    def _show(self, draw: bool) -> None:
        scene = scene_of(self._engine, self._state, self._last)
        self.frames += 1
        if self._recording:
            self._recording.add(scene)
        if draw:
            print(f"\n{draw_text(scene)}", end="")

    def _roll(self) -> None:
        state = self._state
        before = state[BOX]
        turn.roll_dice(self._engine.tables, state)
        if not state[ROLL]:
            reopened = self._engine.open_tiles(state[BOX] ^ before)
            fate = f", and tile {reopened[0]} opens again" if reopened else ""
            print(f"{self._seats[self._number].name}: the dice leave the box{fate}.")

    def _end_turn(self) -> None:
        engine, state, seat = self._engine, self._state, self._seats[self._number]
        self._show(draw=seat.reviewed)
        score = turn.score_of(engine.tables, state[BOX])
        why = f"no move for {state[ROLL] & turn.TOTAL_MASK}, so " if state[ROLL] else ""
        print(
            f"{seat.name}: {why}the turn ends with {score}."
            if score
            else f"{seat.name}: shut the box!"
        )
        play.tidy(engine.tables, engine.contest, state)
        if state[PHASE] != GAME_OVER:
            self._last = None

    def _decide(self) -> None:
        engine, state, seat = self._engine, self._state, self._seats[self._number]
        self._show(draw=seat.reviewed)
        observation = engine.observe(state, self._number)
        where = "a bet due" if state[PHASE] == BETTING else engine.describe(state[BOX], state[ROLL])
        if seat.player is None:
            action = keyboard.ask(engine, state, seat.name, lambda: self.coach.hint(observation))
        else:
            time.sleep(self._delay)
            answer = seat.player.ask(observation[None], engine.mask(state).view(np.bool_)[None])
            action = int(sample(answer, self._generator.random(1))[0])
            print(f"{seat.name}, with {where}: {engine.action_names[action]}")
        if seat.reviewed and len(engine.legal_actions(state)) > 1:
            self.coach.watch(seat.name, where, observation, action)
        self._last = (self._number, action, state[BOX])
        play.act(engine.tables, engine.contest, state, action)
