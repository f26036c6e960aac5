"""Assigns humans and agents to the seats of a game. A seat is a place in the order of play."""

from pathlib import Path
from typing import NamedTuple

from stb_env import Evaluator, Game, Policy, PolicyLike, StbError, as_policy
from stb_env.utils.checks import check_int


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
    if humans is None or watched is not None:
        humans = 1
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
            label = _label(agent)
        suffix = f" ({label})" if agent is not None or humans == 1 else ""
        name = f"Player {number}{suffix}" if players > 1 else label.capitalize()
        seats.append(Seat(name, policy, reviewed))
    return seats


def _label(agent: PolicyLike) -> str:
    return agent if isinstance(agent, str) else getattr(agent, "algorithm", type(agent).__name__)
