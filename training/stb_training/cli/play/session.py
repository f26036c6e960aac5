"""Seats the players, plays one game in the terminal in the real environment, and records it."""

import time
from collections import deque
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from stb_env import (
    Evaluator,
    Game,
    Node,
    Policy,
    PolicyLike,
    ShutTheBoxEnv,
    StbError,
    as_policy,
)
from stb_env.utils.checks import check_int
from stb_env.utils.extras import require_extra
from stb_env.utils.policy_output import sample
from stb_env.utils.storage import atomic_file
from stb_env.utils.types import Array
from stb_training.cli.play import keyboard
from stb_training.cli.play.coach import Coach, Decision, ask_policy, name_of

if TYPE_CHECKING:
    from PIL.Image import Image

MAX_FRAMES = 2_000
_FRAME_MS = 1000
_LAST_FRAME_MS = 3000
_COLOURS = 64


class Recording:
    """Collects the frames of a game. The path is checked at once, before the game is played."""

    def __init__(self, path: Path, overwrite: bool) -> None:
        require_extra("render", "--record")
        if path.suffix.lower() != ".gif":
            raise StbError(f"--record writes a GIF, so {path} should end in .gif")
        if not path.parent.is_dir():
            raise StbError(f"there is no folder {path.parent} to record into")
        if path.exists() and not overwrite:
            raise StbError(f"{path} exists; add --overwrite to replace it")
        self.path = path
        self.count = 0
        self._frames: deque[Image] = deque(maxlen=MAX_FRAMES)

    def add(self, picture: Array) -> None:
        """Adds an RGB frame, `[height, width, 3]`."""
        from PIL.Image import Quantize, fromarray

        self._frames.append(fromarray(picture).quantize(_COLOURS, Quantize.FASTOCTREE))
        self.count += 1

    def save(self) -> str:
        """Writes the file, and returns a message that says so."""
        first, *rest = self._frames
        durations = [*[_FRAME_MS] * len(rest), _LAST_FRAME_MS]
        with atomic_file(self.path) as file:
            first.save(file, "gif", save_all=True, append_images=rest, duration=durations, loop=0)
        note = f" (its last {MAX_FRAMES:,} frames)" * (self.count > MAX_FRAMES)
        return f"Saved {self.path}{note}."


class Seat(NamedTuple):
    """One player. `policy` is None for a human. Opponents' decisions are not `reviewed`."""

    name: str
    policy: Policy | None
    reviewed: bool


def seat_players(
    game: Game,
    watched: PolicyLike | None,
    opponents: PolicyLike | list[PolicyLike] | None,
    humans: int | None,
    first: int,
    statistics: Path | None,
) -> list[Seat]:
    """Seats the humans, or else the watched agent, from seat `first` on; then the opponents."""
    players = game.players
    if watched is not None and humans:
        raise StbError("--agent watches an agent; to play against it, use --against")
    if watched is None and statistics:
        raise StbError("--statistics are those of the agent that --agent names")
    if humans is None or watched is not None:
        humans = 1
    if humans > players:
        flags = "--env ShutTheBoxMatch-v0 " * (players == 1) + f"--players {humans}" * (humans > 2)
        raise StbError(
            f"{game} has {players} seat{'s' * (players > 1)}; for a game for {humans}, "
            f"use {flags.strip()}"
        )
    free = players - check_int(f"in {game}, humans", humans, 1, players)
    first = check_int(f"in {game}, seat", first, 0, players - 1)
    if opponents is not None and not free:
        raise StbError(f"no seat is left for --against in {game}; try --env ShutTheBoxMatch-v0")
    if opponents is None:
        opponents = "optimal" if Evaluator(game).solvable else "fewest-tiles"
    waiting = list(opponents) if isinstance(opponents, list) else [opponents] * free
    if len(waiting) != free:
        raise StbError(f"--against names {len(waiting)} agents for {free} free seats")

    seats = []
    for number in range(players):
        reviewed = (number - first) % players < humans
        agent = watched if reviewed else waiting.pop(0)
        policy = None
        label = "you"
        if agent is not None:
            policy = as_policy(agent, game, statistics=statistics if reviewed else None)
            label = name_of(agent)
        suffix = f" ({label})" if agent is not None or humans == 1 else ""
        name = f"Player {number}{suffix}" if players > 1 else label.capitalize()
        seats.append(Seat(name, policy, reviewed))
    return seats


class Session:
    """A game between the players in `seats`. Agents wait `delay` seconds before each move."""

    def __init__(self, coach: Coach, seats: list[Seat], recording: Recording | None, delay: float):
        self._model = coach.model
        self._env = ShutTheBoxEnv(self._model.game, seat="all", illegal="raise")
        self._env.watch(self._narrate)
        self._seats = seats
        self._recording = recording
        self._delay = delay
        self._coach = coach

    def play(self, seed: int | None) -> tuple[float, ...] | None:
        """Plays and reviews the game. Returns each seat's return, or None if a player quit."""
        print(self._model.game)
        if any(seat.policy is None for seat in self._seats):
            print(keyboard.HELP)
        returns = None
        try:
            self._env.reset(seed=seed)
            for seat in self._seats:
                getattr(seat.policy, "reset", lambda: None)()
            while not (node := self._model.node_of(self._env)).is_terminal:
                self._env.step(self._choose_action(node))
            returns = self._model.returns(node)
            if not self._model.game.one_turn:
                self._render(to_terminal=True)
        except (keyboard.Quit, KeyboardInterrupt):
            print("\nGame left.")
        if self._recording and self._recording.count:
            print(self._recording.save())
        print(self._coach.review())
        return returns

    def _render(self, to_terminal: bool) -> None:
        if self._recording:
            self._recording.add(self._env.render("rgb_array"))
        if to_terminal:
            print(f"\n{self._env.render('ansi')}", end="")

    def _narrate(self, event: str, seat_number: int, info: dict[str, Any]) -> None:
        """Reports an event that needs no decision: a void roll, or the end of a turn."""
        seat = self._seats[seat_number]
        if event == "void":
            reopens = self._model.rules.out_of_box_penalty == "reopen"
            penalty = ", and the highest shut tile, if any, opens again" if reopens else ""
            print(f"{seat.name}: the dice leave the box{penalty}.")
            return
        self._render(to_terminal=seat.reviewed)
        reason = f"no move for {roll}, so " if (roll := info["roll"].sum()) else ""
        ending = f"{reason}the turn ends with {info['score']}." if info["open"] else "shut the box!"
        print(f"{seat.name}: {ending}")

    def _choose_action(self, node: Node) -> int:
        model = self._model
        seat = self._seats[node.seat]
        self._render(to_terminal=seat.reviewed)
        observation, mask = model.observation(node), model.mask(node)
        roll = f"a roll of {node.roll}" if node.roll else "no roll"
        is_bet = model.action_names[mask.argmax()] == "see"
        position = "a bet due" if is_bet else f"{' '.join(map(str, node.open))} open and {roll}"
        if seat.policy is None:
            action = keyboard.ask(model, node, seat.name, lambda: self._coach.hint(node))
        else:
            time.sleep(self._delay)
            answer = ask_policy(seat.policy, model, node)
            action = int(sample(answer, self._env.np_random.random(1))[0])
            print(f"{seat.name}, with {position}: {model.action_names[action]}")
        if seat.reviewed and mask.sum() > 1:
            self._coach.decisions.append(Decision(seat.name, position, observation, action))
        return action
