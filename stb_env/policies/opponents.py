"""Reads an environment's keywords, and turns its opponents into policies."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from stb_env.errors import PolicyError, StbError, TooLargeError
from stb_env.game.engine import Engine, engine_for
from stb_env.game.games import FORM_IDS, Game, as_game
from stb_env.policies.adapter import as_policy
from stb_env.stepping.opponents import Opponents
from stb_env.stepping.settings import (
    Settings,
    read_dense_reward,
    read_illegal,
    read_render_mode,
    read_seat,
)

ENV_KEYWORDS = ("illegal", "dense_reward", "seat", "opponents", "render_mode")
VECTOR_KEYWORDS = ("autoreset_mode", "threads", "copy", "max_episode_steps", "disable_env_checker")


def default_opponent(game: Game) -> str:
    return "optimal" if game.players == 2 else "fewest-tiles"


def check_seating(game: Game, seat: object, opponents: object) -> None:
    for name, value in (("seat", seat), ("opponents", opponents)):
        if value is not None and game.players == 1:
            raise StbError(f"{name} has no meaning in {game.id}, a game for one player")


def seat_opponents(given: Any, engine: Engine, deterministic: bool = True) -> Opponents:
    """From one player for all other seats, or a list of them in seat order."""
    others = engine.game.players - 1
    given = default_opponent(engine.game) if given is None else given
    is_listed = isinstance(given, list | tuple)
    if is_listed and len(given) != others:
        raise StbError(
            f"opponents lists {len(given)} policies, but players={others + 1} "
            f"leaves {others} other seat{'s' * (others > 1)}"
        )
    try:
        policies = [
            as_policy(opponent, engine.game, deterministic=deterministic)
            for opponent in (given if is_listed else [given])
        ]
        if any(getattr(policy, "is_recurrent", False) for policy in policies):
            raise PolicyError("a recurrent model cannot be one, since opponents have no memory")
    except TooLargeError as error:
        raise TooLargeError(f"{error}. To play, pass opponents='fewest-tiles'") from error
    except StbError as error:
        raise type(error)(f"opponents: {error}") from error
    return Opponents(given, policies, engine)


def read_settings(game: Any, keywords: Mapping[str, Any], also: tuple[str, ...] = ()) -> Settings:
    """Checks an environment's arguments. `Settings` in place of the game are used as they are."""
    if isinstance(game, Settings):
        return game
    if isinstance(game, str) and game.removeprefix("stb_env:") in FORM_IDS:
        raise StbError(f"{game} has other actions; use gym.make({game!r}), or name the plain game")
    for name in keywords.keys() & {"autoreset_mode", "copy", "threads"}:
        advice = f"pass vector_kwargs={{{name!r}: ...}}, or " * (name != "threads")
        raise StbError(
            f"{name} is a keyword of the compiled vector environment. With "
            f"vectorization_mode='sync' or 'async', {advice}leave that mode out"
        )
    rules = {name: value for name, value in keywords.items() if name not in ENV_KEYWORDS}
    given = as_game(game, rules, also=(*ENV_KEYWORDS, *also))
    engine = engine_for(given)
    dense = read_dense_reward(keywords.get("dense_reward", False), engine.game)
    seat, opponents = keywords.get("seat"), keywords.get("opponents")
    every_seat = isinstance(seat, str) and seat == "all"
    if every_seat and opponents is not None:
        raise StbError("seat='all' leaves no seat for opponents")
    seat = None if every_seat else seat
    check_seating(engine.game, seat, opponents)
    has_opponents = engine.game.players > 1 and not every_seat
    return Settings(
        engine=engine,
        game=given,
        illegal=read_illegal(keywords.get("illegal", "forfeit")),
        dense_reward=dense,
        seat=read_seat(seat, engine.game.players),
        opponents=seat_opponents(opponents, engine) if has_opponents else None,
        render_mode=read_render_mode(keywords.get("render_mode")),
        warns_of_forfeits=True,
    )
