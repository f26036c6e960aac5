"""Who sits where."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from stb_env import Evaluator, Game, Policy, StbError, as_policy
from stb_env._support.checks import check_int


@dataclass(frozen=True)
class Seat:
    name: str
    policy: Policy | None  # None for a person
    reviewed: bool


def seat_players(
    game: Game,
    watched: Any,
    opponents: Any,
    humans: int | None,
    first: int,
    statistics: Path | None,
) -> list[Seat]:
    """People, or the watched agent, from seat `first` on; opponents in the other seats."""
    evaluator, players = Evaluator(game), game.players
    if watched is not None and humans:
        raise StbError("--agent watches an agent; to play against it, use --against")
    own = (
        1
        if humans is None or watched is not None
        else check_int(f"in {game}, humans", humans, 1, players)
    )
    first = check_int(f"in {game}, seat", first, 0, players - 1)
    if opponents is not None and own == players:
        raise StbError(f"no seat is left for --against in {game}; try --env ShutTheBoxMatch-v0")
    if opponents is None:
        opponents = evaluator.opponents if evaluator.solvable else "fewest-tiles"
    others = list(opponents) if isinstance(opponents, list) else [opponents] * (players - own)
    if len(others) != players - own:
        raise StbError(f"--against names {len(others)} agents for {players - own} free seats")

    seats = []
    for number in range(players):
        is_own = (number - first) % players < own
        agent = watched if is_own else others.pop(0)
        label = "you" if agent is None else _label(agent)
        name = f"Player {number}" if players > 1 else label.capitalize()
        name += f" ({label})" if players > 1 and (agent is not None or own == 1) else ""
        player = (
            None
            if agent is None
            else as_policy(agent, game, statistics=statistics if is_own else None)
        )
        seats.append(Seat(name, player, reviewed=is_own))
    return seats


def _label(agent: Any) -> str:
    return agent if isinstance(agent, str) else getattr(agent, "algorithm", type(agent).__name__)
