"""The subcommands `stb play` and `stb dataset`."""

import sys
from contextlib import redirect_stdout
from pathlib import Path
from typing import Annotated

import typer

import stb_training
from stb_training.cli.evaluate import AGENT_HELP
from stb_training.cli.options import AllowPickle, Json, Statistics, game_from, option, with_game
from stb_training.cli.output import number, print_json
from stb_training.common.parsing import read_names, read_scalar


@with_game
def play(
    *,
    rules: dict[str, object],
    agent: Annotated[str | None, option("AGENT", f"Watch an agent play. {AGENT_HELP}")] = None,
    against: Annotated[str | None, option("AGENT", "The opponents, separated by commas.")] = None,
    humans: Annotated[int | None, option("N", "The number of human players; by default 1.")] = None,
    seat: Annotated[int, option("N", "The seat of the first human or the watched agent.")] = 0,
    seed: Annotated[int | None, typer.Option(min=0, metavar="N", help="Seeds the dice.")] = None,
    record: Annotated[Path | None, option("FILE.gif", "Save the game as an animation.")] = None,
    overwrite: Annotated[bool, option(None, "Let --record replace a file.", "--overwrite")] = False,
    delay: Annotated[
        float, typer.Option(min=0, max=60, metavar="SECONDS", help="The pause before agents move.")
    ] = 0.8,
    statistics: Statistics = None,
    allow_pickle: AllowPickle = False,
    as_json: Json = False,
) -> None:
    """Play in the terminal: alone, with friends or against an agent.

    During the game, type ? for help and h for a hint.

    Examples:
      stb play
      stb play --env ShutTheBoxMatch-v0 --against fewest-tiles
      stb play --agent optimal --record game.gif
    """
    from stb_training.cli.play.recording import Recording
    from stb_training.cli.play.seats import seat_players
    from stb_training.cli.play.session import Session
    from stb_training.common.players import find_opponents, find_player

    watched = None if agent is None else find_player(agent, allow_pickle=allow_pickle)
    opponents = None if against is None else find_opponents(read_names(against), allow_pickle)
    game = game_from(rules, watched, opponents)
    seats = seat_players(game, watched, opponents, humans, seat, statistics)
    recording = Recording(record, overwrite) if record else None
    session = Session(game, seats, recording, delay if sys.stdout.isatty() else 0.0)
    with redirect_stdout(sys.stderr if as_json else sys.stdout):
        returns = session.play(seed)
    if as_json:
        mistakes = [mistake._asdict() for mistake in session.coach.mistakes()]
        print_json(game, {"returns": returns, "mistakes": mistakes})


@with_game
def dataset(
    agent: Annotated[str, typer.Argument(help=AGENT_HELP)] = "optimal",
    *,
    rules: dict[str, object],
    name: Annotated[str | None, option("ID", "The Minari id, as in stb/expert-v0.", "--id")] = None,
    episodes: Annotated[str, option("N", "The number of episodes to record.")] = "1000",
    error_rate: Annotated[float, option("P", "The probability of another legal action.")] = 0.0,
    stochastic: Annotated[bool, option(None, "Sample its actions.", "--stochastic")] = False,
    illegal: Annotated[str, option("RULE", "Use nearest for an agent without masks.")] = "raise",
    against: Annotated[str | None, option("AGENT", "The opponents, separated by commas.")] = None,
    seat: Annotated[str | None, option("N", "The agent's seat, or random.")] = None,
    seed: Annotated[int, option("N", "Seeds the dice and the errors.")] = 0,
    out: Annotated[Path | None, option("DIR", "The datasets' folder; by default Minari's.")] = None,
    statistics: Statistics = None,
    allow_pickle: AllowPickle = False,
    as_json: Json = False,
) -> None:
    """Record a Minari dataset, with masks and exact reference scores.

    Examples:
      stb dataset optimal --episodes 1e4 --error-rate 0.1 --id stb/noisy-v0
    """
    from stb_training.common.players import find_player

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
