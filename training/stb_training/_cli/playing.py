"""`stb play` and `stb dataset`."""

from __future__ import annotations

from pathlib import Path
from typing import Annotated, Any

import typer

import stb_training
from stb_training._cli.grading import AGENT_HELP
from stb_training._cli.options import (
    AllowPickle,
    Json,
    Statistics,
    game_from,
    with_game,
)
from stb_training._cli.output import number, print_json
from stb_training._typed import read_names, read_scalar


@with_game
def play(
    *,
    rules: dict[str, Any],
    agent: Annotated[str | None, typer.Option(help=f"Watch an agent play. {AGENT_HELP}")] = None,
    against: Annotated[
        str | None, typer.Option(metavar="AGENT", help="Who fills the other seats.")
    ] = None,
    humans: Annotated[
        int | None, typer.Option(metavar="N", help="People at this keyboard; by default one.")
    ] = None,
    seat: Annotated[int, typer.Option(help="The first person's, or the agent's, seat.")] = 0,
    seed: Annotated[int | None, typer.Option(min=0, help="Fixes the dice.")] = None,
    record: Annotated[Path | None, typer.Option(metavar="FILE.gif", help="Save the game.")] = None,
    overwrite: Annotated[bool, typer.Option("--overwrite", help="Replace that file.")] = False,
    delay: Annotated[
        float, typer.Option(min=0, max=60, help="Seconds between an agent's moves in a terminal.")
    ] = 0.8,
    statistics: Statistics = None,
    allow_pickle: AllowPickle = False,
    as_json: Json = False,
) -> None:
    """Play in the terminal: alone, with friends or against an agent. Type ? for help."""
    from stb_training._play.seating import seat_players
    from stb_training._play.session import play_in_terminal
    from stb_training._players import find_opponents, find_player

    watched = None if agent is None else find_player(agent, allow_pickle=allow_pickle)
    opponents = None if against is None else find_opponents(read_names(against), allow_pickle)
    game = game_from(rules, watched, opponents)
    seats = seat_players(game, watched, opponents, humans, seat, statistics)
    outcome = play_in_terminal(game, seats, seed, record, overwrite, delay, to_stderr=as_json)
    if as_json:
        print_json(game, outcome)


@with_game
def dataset(
    agent: Annotated[str, typer.Argument(help=AGENT_HELP)] = "optimal",
    *,
    rules: dict[str, Any],
    name: Annotated[
        str | None, typer.Option("--id", help="Minari's id, such as stb/expert-v0.")
    ] = None,
    episodes: Annotated[str, typer.Option(metavar="N", help="How many to record.")] = "1000",
    error_rate: Annotated[
        float, typer.Option(help="The chance of another legal action than the agent's.")
    ] = 0.0,
    stochastic: Annotated[
        bool, typer.Option("--stochastic", help="Play its probabilities, not its greedy actions.")
    ] = False,
    illegal: Annotated[str, typer.Option(help="For unmasked agents: nearest.")] = "raise",
    against: Annotated[
        str | None, typer.Option(metavar="AGENT", help="At a table, the opponents.")
    ] = None,
    seat: Annotated[str | None, typer.Option(metavar="N", help="At a table, or random.")] = None,
    seed: Annotated[int, typer.Option(help="Fixes the dice and the errors.")] = 0,
    out: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Minari's root; by default its own.")
    ] = None,
    statistics: Statistics = None,
    allow_pickle: AllowPickle = False,
    as_json: Json = False,
) -> None:
    """Record a Minari dataset, with masks and exact reference scores."""
    from stb_training._players import find_player

    policy = find_player(agent, allow_pickle=allow_pickle)
    game = game_from(rules, policy)
    made = stb_training.dataset(
        policy,
        game,
        deterministic=not stochastic,
        statistics=statistics,
        illegal=illegal,
        dataset_id=name,
        episodes=read_scalar(episodes),
        error_rate=error_rate,
        opponents=None if against is None else read_names(against),
        seat=None if seat is None else read_scalar(seat),
        seed=seed,
        out=out,
    )
    if as_json:
        print_json(game, made)
        return
    print(f"{made['dataset_id']}: {made['episodes']:,} episodes, {made['steps']:,} steps of {game}")
    for key in ("value", "ref_min_score", "ref_max_score"):
        print(f"{key}: {number(made[key])}")
    print(f"path: {made['path']} ({made['bytes'] / 1e6:,.1f} MB)")
