"""The keywords that belong to an environment rather than to its game."""

from __future__ import annotations

import operator
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from stb_env._checks import flag, one_of, shown, whole
from stb_env._envs.opponents import Opponents
from stb_env._game.bits import STREAM_MASK
from stb_env._game.engine import Engine, engine_for
from stb_env._game.games import as_game
from stb_env._game.play import RANDOM_SEAT
from stb_env._game.state import BOX, ROLL, SIDE_STREAM, STREAM, State
from stb_env._render.viewer import RENDER_MODES
from stb_env.errors import IllegalActionError, StbError

ENV_KEYWORDS = ("illegal", "dense_reward", "seat", "opponents", "render_mode")


@dataclass(frozen=True)
class Settings:
    engine: Engine
    illegal: str
    dense_reward: bool
    seat: int
    opponents: Opponents | None
    render_mode: str | None

    @classmethod
    def read(cls, game: Any, keywords: Mapping[str, Any], also: tuple[str, ...] = ()) -> Settings:
        own = {name: keywords[name] for name in ENV_KEYWORDS if name in keywords}
        rules = {name: value for name, value in keywords.items() if name not in own}
        engine = engine_for(as_game(game, rules, also=(*ENV_KEYWORDS, *also)))
        dense = flag("dense_reward", own.get("dense_reward", False))
        if dense and (engine.contest or engine.tables.shut_is_aim):
            raise StbError("dense_reward=True is for one-turn games with objective='score' only")
        at_table = engine.game.players > 1
        for name in ("seat", "opponents"):
            if own.get(name) is not None and not at_table:
                raise StbError(f"{name} has no meaning in {engine.game.id}, a game for one player")
        return cls(
            engine=engine,
            illegal=read_illegal(own.get("illegal", "forfeit")),
            dense_reward=dense,
            seat=read_seat(own.get("seat"), engine.game.players),
            opponents=Opponents(own.get("opponents"), engine) if at_table else None,
            render_mode=read_render_mode(own.get("render_mode")),
        )

    def table_keywords(self) -> dict[str, Any]:
        """`seat` and `opponents` as they were given; nothing for one player."""
        if self.opponents is None:
            return {}
        seat = "random" if self.seat == RANDOM_SEAT else self.seat
        return {"seat": seat, "opponents": self.opponents.given}


def read_illegal(illegal: Any) -> str:
    return one_of("illegal", illegal, ("forfeit", "raise"))


def read_render_mode(mode: Any) -> str | None:
    return None if mode is None else one_of("render_mode", mode, RENDER_MODES)


def read_seat(seat: Any, players: int) -> int:
    if isinstance(seat, str):
        if seat != "random":
            raise StbError(
                f"seat must be a number from 0 to {players - 1} or 'random', not {seat!r}"
            )
        return RANDOM_SEAT
    return whole(f"with {players} players, seat", 0 if seat is None else seat, 0, players - 1)


def read_action(action: Any, count: int) -> int:
    try:
        index = -1 if isinstance(action, bool) else operator.index(action)
    except TypeError:
        index = -1
    if not 0 <= index < count:
        raise IllegalActionError(
            f"action {shown(action)} is outside the action space, the integers 0..{count - 1}"
        )
    return index


def masked_out(engine: Engine, state: State, action: int) -> str:
    """Why an action is refused."""
    legal = ", ".join(f"{a} ({engine.action_names[a]})" for a in engine.legal_actions(state)[:8])
    return (
        f"action {action} ({engine.action_names[action]}) is illegal with "
        f"{engine.describe(state[BOX], state[ROLL])}; legal: {legal}"
    )


def key_streams(state: State, generator: np.random.Generator) -> None:
    dice, side = generator.integers(STREAM_MASK, size=2).tolist()
    state[STREAM] = dice
    if len(state) > SIDE_STREAM:
        state[SIDE_STREAM] = side
