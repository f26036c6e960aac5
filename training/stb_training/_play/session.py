"""One game in the terminal: the environment, with every roll shown."""

from __future__ import annotations

import sys
import time
from contextlib import redirect_stdout
from pathlib import Path
from typing import Any

from stb_env import Game, Model, Node, ShutTheBoxEnv
from stb_env._support.policy_output import check_policy_output, sample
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
        if recording and recording.count:
            print(recording.save())
        print(session.coach.review())
    return {"returns": session.returns, "mistakes": session.coach.mistakes()}


class _Session:
    def __init__(
        self,
        game: Game,
        seats: list[Seat],
        seed: int | None,
        recording: Recording | None,
        delay: float,
    ) -> None:
        self._env, self._model = ShutTheBoxEnv(game, seat="all", illegal="raise"), Model(game)
        self._env.watch(self._narrate)
        self._seats, self._seed, self._recording, self._delay = seats, seed, recording, delay
        self.coach = Coach(self._model)
        self.has_people = any(seat.policy is None for seat in seats)
        self.returns: tuple[float, ...] | None = None  # stays so for a game that is left

    def play(self) -> None:
        self._env.reset(seed=self._seed)
        for seat in self._seats:
            getattr(seat.policy, "reset", lambda: None)()
        while not (node := self._model.node_of(self._env)).is_terminal:
            self._env.step(self._decide(node))
        self.returns = self._model.returns(node)
        if not self._model.game.one_turn:
            self._show(draw=True)

    def _show(self, draw: bool) -> None:
        if self._recording:
            self._recording.add(self._env.render("rgb_array"))
        if draw:
            print(f"\n{self._env.render('ansi')}", end="")

    def _narrate(self, event: str, number: int, info: dict[str, Any]) -> None:
        seat, roll = self._seats[number], info["roll"].sum()
        if event == "void":
            reopens = self._model.rules.out_of_box_penalty == "reopen"
            fate = ", and the highest shut tile, if any, opens again" * reopens
            print(f"{seat.name}: the dice leave the box{fate}.")
            return
        self._show(draw=seat.reviewed)
        ending = f"{f'no move for {roll}, so ' if roll else ''}the turn ends with {info['score']}."
        print(f"{seat.name}: {ending if info['open'] else 'shut the box!'}")

    def _decide(self, node: Node) -> int:
        model, seat = self._model, self._seats[node.seat]
        self._show(draw=seat.reviewed)
        observation, mask = model.observation(node), model.mask(node)
        roll = f"a roll of {node.roll}" if node.roll else "no roll"
        is_bet = model.action_names[mask.argmax()] == "see"
        where = "a bet due" if is_bet else f"{' '.join(map(str, node.open))} open and {roll}"
        if seat.policy is None:
            action = keyboard.ask(model, node, seat.name, lambda: self.coach.hint(observation))
        else:
            time.sleep(self._delay)
            answer = check_policy_output(
                seat.policy(observation[None].copy(), mask[None].copy()), mask[None]
            )
            action = int(sample(answer, self._env.np_random.random(1))[0])
            print(f"{seat.name}, with {where}: {model.action_names[action]}")
        if seat.reviewed and mask.sum() > 1:
            self.coach.watch(seat.name, where, observation, action)
        return action
