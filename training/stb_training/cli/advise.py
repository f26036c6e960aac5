"""The subcommand `stb advise`."""

import stb_env
from stb_training.cli.options import Json, game_from, with_game, with_position
from stb_training.cli.output import number, print_json, print_table
from stb_training.cli.solve import solve_game


@with_game
@with_position
def advise(*, rules: dict[str, object], position: dict[str, object], as_json: Json = False) -> None:
    """Rank the legal actions of a position by their exact values.

    Examples:
      stb advise --open 1,4,5,8 --roll 9
      stb advise --env ShutTheBoxGambling-v0 --totals 30,12 --stakes 1,2
    """
    game = game_from(rules)
    model = stb_env.Model(game)
    if not position and "see" not in model.action_names and model.start().is_chance:
        raise stb_env.StbError("give a position, as in: stb advise --open 1,4,5,8 --roll 9")
    ranked = solve_game(game, one_level="level" in position).rank_actions(**position)
    best_action, best = ranked[0]
    if as_json:
        tiles = dict(zip(model.action_names, model.moves, strict=True))
        actions = [
            {"action": name, "tiles": tiles[name], "value": value, "loss": max(0.0, best - value)}
            for name, value in ranked
        ]
        print_json(game, {"position": position, "value": best, "actions": actions})
    elif best_action == "pass":
        print(f"There is no move, so the turn ends. Its value is {number(best)}.")
    else:
        rows = [(name, number(value), number(best - value)) for name, value in ranked]
        print_table(("action", "value", "loss"), rows)
