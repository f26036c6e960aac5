"""`stb solve` and `stb advise`."""

from __future__ import annotations

from dataclasses import asdict
from typing import Annotated, Any

import typer

import stb_env
from stb_env.errors import StbError
from stb_training._cli.options import Json, game_from, with_game, with_position
from stb_training._cli.output import number, print_json, print_table


@with_game
@with_position
def solve(
    *,
    rules: dict[str, Any],
    position: dict[str, Any],
    hardness: Annotated[bool, typer.Option("--hardness", help="Add how hard the game is.")] = False,
    as_json: Json = False,
) -> None:
    """Print the expected return of perfect play, from the start or from a position."""
    game = game_from(rules)
    measures = asdict(stb_env.hardness(game)) if hardness else {}
    solution = _solution(game, position)
    value = solution.value_of(**position) if position else solution.value
    if as_json:
        print_json(
            game,
            {"position": position, "value": value} | ({"hardness": measures} if hardness else {}),
        )
        return
    whose = f" for seat {position.get('seat', 0)}" if game.players > 1 else ""
    print(f"{game}\nvalue of perfect play{whose}: {value:.13g}")
    if hardness:
        print(f"\nHardness of {measures.pop('game')}; regrets as shares of random play's")
        shown = (
            "-" if m is None else f"{m:,}" if type(m) is int else f"{m:.3g}"
            for m in measures.values()
        )
        print_table(
            ("", ""), zip((name.replace("_", " ") for name in measures), shown, strict=True)
        )


@with_game
@with_position
def advise(*, rules: dict[str, Any], position: dict[str, Any], as_json: Json = False) -> None:
    """Rank the actions of a position by value, as in: stb advise --open 1,4,5,8 --roll 9."""
    game = game_from(rules)
    model = stb_env.Model(game)
    if not position and "see" not in model.action_names and model.start().is_chance:
        raise StbError("give a position, as in: stb advise --open 1,4,5,8 --roll 9")
    ranked = _solution(game, position).rank_actions(**position)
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


def _solution(game: stb_env.Game, position: dict[str, Any]) -> stb_env.Solution:
    """Any level can be looked up, so one position does not need them all solved."""
    return stb_env.solve(
        stb_env.Game(game, levels=1) if game.levels and "level" in position else game
    )
