"""The keywords that belong to an environment rather than to its game, and its attributes."""

from __future__ import annotations

import operator
from dataclasses import dataclass
from typing import Any

import numpy as np

from stb_env.errors import IllegalActionError, StbError
from stb_env.game import play
from stb_env.game.bits import STREAM_MASK
from stb_env.game.engine import Engine
from stb_env.game.games import Game
from stb_env.game.play import RANDOM_SEAT
from stb_env.game.rules import Rules
from stb_env.game.state import BOX, FORFEITED, REPLACED, ROLL, SIDE_STREAM, STREAM, State
from stb_env.rendering.viewer import RENDER_MODES
from stb_env.stepping.opponents import Opponents
from stb_env.utils.checks import check_bool, check_choice, check_int, short_repr
from stb_env.utils.policy_output import nearest_legal
from stb_env.utils.warn import warn

FORFEITS_BEFORE_WARNING = 50  # more than the random actions of an environment checker cause


@dataclass(frozen=True)
class Settings:
    engine: Engine
    illegal: str = "forfeit"
    dense_reward: bool = False
    seat: int = 0
    opponents: Opponents | None = None  # None also where the caller plays every seat
    render_mode: str | None = None
    game: Game | None = None  # the engine's, as the user gave it
    warns_of_forfeits: bool = False  # only in the environments that users make

    def seating(self) -> dict[str, Any]:
        """`seat` and `opponents` as they were given; nothing for one player."""
        if self.opponents is None:
            return {}
        seat = "random" if self.seat == RANDOM_SEAT else self.seat
        return {"seat": seat, "opponents": self.opponents.given}


class ForfeitCounter:
    """Warns once when an environment keeps being forfeited, as by a learner that ignores masks."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._count = 0

    def add(self, forfeits: int) -> None:
        before = self._count
        self._count += forfeits
        if before < FORFEITS_BEFORE_WARNING <= self._count and self._settings.warns_of_forfeits:
            warn(
                "this game keeps being forfeited by illegal actions. Choose among the legal ones, "
                "which are in info['action_mask']. For a learner without masks, use "
                "ShutTheBoxBinary-v0 or ShutTheBoxContinuous-v0, where every action is legal"
            )


def read_dense_reward(dense: object, game: Game) -> bool:
    if check_bool("dense_reward", dense) and not (
        game.one_turn and game.rules.objective == "score"
    ):
        raise StbError("dense_reward=True is for one-turn games with objective='score' only")
    return bool(dense)


def read_illegal(illegal: object) -> str:
    return check_choice("illegal", illegal, ("forfeit", "raise", "nearest"))


def read_render_mode(mode: object) -> str | None:
    return None if mode is None else check_choice("render_mode", mode, RENDER_MODES)


def read_seat(seat: object, players: int) -> int:
    if isinstance(seat, str):
        if seat != "random":
            raise StbError(
                f"seat must be a number from 0 to {players - 1} or 'random', not {seat!r}"
            )
        return RANDOM_SEAT
    return check_int(f"with {players} players, seat", 0 if seat is None else seat, 0, players - 1)


def read_action(action: Any, count: int) -> int:
    try:
        index = -1 if isinstance(action, bool) else operator.index(action)
    except TypeError:
        index = -1
    if not 0 <= index < count:
        raise IllegalActionError(
            f"action {short_repr(action)} is outside the action space, the integers 0..{count - 1}"
        )
    return index


def masked_out(engine: Engine, state: State, action: int) -> str:
    """Why an action is refused."""
    legal = ", ".join(f"{a} ({engine.action_names[a]})" for a in engine.legal_actions(state)[:8])
    return (
        f"action {action} ({engine.action_names[action]}) is illegal with "
        f"{engine.describe(state[BOX], state[ROLL])}; legal: {legal}"
    )


def stand_in(engine: Engine, state: State, action: int, illegal: str) -> tuple[int, int]:
    """The action to play for one that a caller chose, and what goes into the ILLEGAL slot."""
    action = read_action(action, engine.tables.actions)
    if play.is_legal(engine.tables, engine.contest, state, action):
        return action, 0
    if illegal == "raise":
        raise IllegalActionError(masked_out(engine, state, action))
    if illegal == "forfeit":
        return action, FORFEITED
    return int(nearest_legal(np.array([action]), engine.mask(state)[None])[0]), REPLACED


def key_streams(state: State, generator: np.random.Generator) -> None:
    dice, side = generator.integers(STREAM_MASK, size=2).tolist()
    state[STREAM] = dice
    if len(state) > SIDE_STREAM:
        state[SIDE_STREAM] = side


class GameTraits:
    _engine: Engine

    @property
    def game(self) -> Game:
        return self._engine.game

    @property
    def rules(self) -> Rules:
        return self._engine.game.rules

    def rules_of(self, level: int) -> Rules:
        """The rules of one level of ShutTheBoxLevels-v0.

        Args:
            level: any from 0 to 2**31 - 1.

        Returns:
            The game's rules with that level's `points`.
        """
        return self.game.rules_of(level)

    @property
    def moves(self) -> tuple[tuple[int, ...], ...]:
        """For each action, the rising tile numbers that it shuts; empty for the others."""
        return self._engine.moves

    @property
    def action_names(self) -> tuple[str, ...]:
        return self._engine.action_names

    @property
    def observation_layout(self) -> dict[str, slice]:
        """The named slices of an observation."""
        return dict(self._engine.layout)


class Configured(GameTraits):
    """An environment that has `Settings`."""

    settings: Settings

    @property
    def game(self) -> Game:
        return self.settings.game or self._engine.game

    @property
    def dense_reward(self) -> bool:
        return self.settings.dense_reward

    @property
    def settings_summary(self) -> dict[str, Any]:
        """What a grade needs from another process, which can send opponents only by name."""
        seating = self.settings.seating()
        given = seating.get("opponents", "")
        listed = given if isinstance(given, list | tuple) else [given]
        return {
            "game": self.game,
            "illegal": self.settings.illegal,
            "dense_reward": self.dense_reward,
            "seating": seating if all(isinstance(each, str) for each in listed) else None,
        }
