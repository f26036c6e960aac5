"""`stb solve` and `stb advise`."""

from __future__ import annotations

from typing import Any

import stb_env
from stb_env.errors import StbError
from stb_training._cli.options import Json, game_from, with_game, with_position
from stb_training._cli.output import number, print_json, print_table


@with_game
@with_position
def solve(*, rules: dict[str, Any], position: dict[str, Any], as_json: Json = False) -> None:
    """Print the expected return of perfect play, from the start or from a position."""
    game = game_from(rules)
    solution = stb_env.solve(game)
    value = solution.value_of(**position) if position else solution.value
    if as_json:
        print_json(game, {"position": position, "value": value})
        return
    whose = f" for seat {position.get('seat', 0)}" if game.players > 1 else ""
    print(f"{game}\nvalue of perfect play{whose}: {value:.13g}")


@with_game
@with_position
def advise(*, rules: dict[str, Any], position: dict[str, Any], as_json: Json = False) -> None:
    """Rank the actions of a position by value, as in: stb advise --open 1,4,5,8 --roll 9."""
    game = game_from(rules)
    model = stb_env.Model(game)
    if not position and "see" not in model.action_names and model.start().is_chance:
        raise StbError("give a position, as in: stb advise --open 1,4,5,8 --roll 9")
    ranked = stb_env.solve(
        game, **{"levels": 1} if game.levels and "level" in position else {}
    ).rank_actions(**position)
    best = ranked[0][1]
    if as_json:
        tiles = dict(zip(model.action_names, model.moves, strict=True))
        actions = [
            {"action": name, "tiles": tiles[name], "value": value, "loss": max(0.0, best - value)}
            for name, value in ranked
        ]
        print_json(game, {"position": position, "value": best, "actions": actions})
    elif ranked[0][0] == "pass":
        print(f"There is no move, so the turn ends. Its value is {number(best)}.")
    else:
        rows = [(name, number(value), number(best - value)) for name, value in ranked]
        print_table(("action", "value", "loss"), rows)
