"""The subcommand `stb export`."""

from pathlib import Path
from typing import Annotated

import typer

import stb_training
from stb_training.cli.evaluate import AGENT_HELP
from stb_training.cli.options import AllowPickle, Json, Statistics, game_from, option, with_game
from stb_training.cli.output import print_json


@with_game
def export(
    agent: Annotated[str, typer.Argument(help=AGENT_HELP)],
    file: Annotated[Path, typer.Argument(help="A name that ends in .onnx or .csv.")],
    *,
    rules: dict[str, object],
    overwrite: Annotated[bool, option(None, "Replace an existing file.", "--overwrite")] = False,
    statistics: Statistics = None,
    allow_pickle: AllowPickle = False,
    as_json: Json = False,
) -> None:
    """Write an agent as an ONNX network, or as a table of its moves.

    Examples:
      stb export ppo agent.onnx
      stb export optimal moves.csv --tiles 12
    """
    from stb_training.common.players import find_player

    policy = find_player(agent, allow_pickle=allow_pickle)
    game = game_from(rules, policy)
    path = stb_training.export(policy, file, game, statistics=statistics, overwrite=overwrite)
    size = path.stat().st_size
    if as_json:
        print_json(game, {"path": str(path), "bytes": size})
    else:
        print(f"Saved {path} ({size / 1e3:,.0f} kB), for {game}.")
