"""The subcommand `stb play`."""

import sys
from contextlib import redirect_stdout
from pathlib import Path
from typing import Annotated

import typer

from stb_env import StbError
from stb_training.cli.evaluate import AGENT_HELP
from stb_training.cli.options import AllowPickle, Json, Statistics, game_from, option, with_game
from stb_training.cli.output import print_json
from stb_training.common.parsing import read_names


@with_game
def play(
    *,
    rules: dict[str, object],
    agent: Annotated[str | None, option("AGENT", f"Watch an agent play. {AGENT_HELP}")] = None,
    against: Annotated[str | None, option("AGENT", "The opponents, separated by commas.")] = None,
    humans: Annotated[int | None, option("N", "The number of human players; by default 1.")] = None,
    hints: Annotated[str | None, option("AGENT", "Take hints from it, not the solver.")] = None,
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
    from stb_training.cli.play.coach import Coach
    from stb_training.cli.play.session import Recording, Session, seat_players
    from stb_training.common.players import find_opponents, find_player

    if overwrite and not record:
        raise StbError("--overwrite is for the file of --record")
    if hints and agent:
        raise StbError("--hints are for human players, and with --agent there are none")
    adviser = None if hints is None else find_player(hints, allow_pickle=allow_pickle)
    watched = None if agent is None else find_player(agent, allow_pickle=allow_pickle)
    opponents = None if against is None else find_opponents(read_names(against), allow_pickle)
    game = game_from(rules, watched, opponents, adviser)
    seats = seat_players(game, watched, opponents, humans, seat, statistics)
    recording = Recording(record, overwrite) if record else None
    coach = Coach(game, adviser)
    coach.source = hints or coach.source
    session = Session(coach, seats, recording, delay if sys.stdout.isatty() else 0.0)
    with redirect_stdout(sys.stderr if as_json else sys.stdout):
        returns = session.play(seed)
    if as_json:
        mistakes = [mistake._asdict() for mistake in coach.mistakes()]
        print_json(game, {"returns": returns, "mistakes": mistakes})
