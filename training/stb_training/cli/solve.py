"""The subcommand `stb solve`."""

from dataclasses import asdict
from typing import Annotated

import stb_env
from stb_training.cli.options import Json, game_from, option, with_game, with_position
from stb_training.cli.output import print_json, print_table


@with_game
@with_position
def solve(
    *,
    rules: dict[str, object],
    position: dict[str, object],
    hardness: Annotated[bool, option(None, "Also measure the difficulty.", "--hardness")] = False,
    as_json: Json = False,
) -> None:
    """Print the expected return of perfect play.

    The value is that of a new game, unless flags such as --open or --totals give a position.

    Examples:
      stb solve --tiles 12
      stb solve --env ShutTheBoxMatch-v0 --totals 30,12
    """
    game = game_from(rules)
    measures = asdict(stb_env.hardness(game)) if hardness else {}
    # A solution solves further levels on demand, so one is enough for a position.
    is_one_level = game.levels and "level" in position
    solution = stb_env.solve(stb_env.Game(game, levels=1) if is_one_level else game)
    value = solution.value_of(**position) if position else solution.value
    if as_json:
        extra = {"hardness": measures} if hardness else {}
        print_json(game, {"position": position, "value": value, **extra})
        return
    whose = f" for seat {position.get('seat', 0)}" if game.players > 1 else ""
    print(f"{game}\nvalue of perfect play{whose}: {value:.13g}")
    if hardness:
        print(f"\nHardness of {measures.pop('game')}; regrets are fractions of random play's")
        rows = [(name.replace("_", " "), _format(measure)) for name, measure in measures.items()]
        print_table(("", ""), rows)


def _format(measure: float | None) -> str:
    return "-" if measure is None else format(measure, "," if isinstance(measure, int) else ".3g")
