"""The subcommand `stb advise`."""

from typing import TYPE_CHECKING, Annotated

import stb_env
from stb_training.cli.evaluate import AGENT_HELP
from stb_training.cli.options import (
    AllowPickle,
    Json,
    Statistics,
    game_from,
    option,
    with_game,
    with_position,
)
from stb_training.cli.output import print_json

if TYPE_CHECKING:
    from stb_training.cli.play.coach import Coach

_NO_MOVE = "There is no move, so the turn ends"


@with_game
@with_position
def advise(
    *,
    rules: dict[str, object],
    position: dict[str, object],
    agent: Annotated[str | None, option("AGENT", f"Ask it, not the solver. {AGENT_HELP}")] = None,
    statistics: Statistics = None,
    allow_pickle: AllowPickle = False,
    as_json: Json = False,
) -> None:
    """Say what to play in a position, and what each action is worth.

    The advice is exact where the game can be solved. Elsewhere it comes from a strong fixed policy.

    Examples:
      stb advise --open 1,4,5,8 --roll 9
      stb advise --env ShutTheBoxMatch-v0 --players 3 --totals 30,12,25 --roll 8
      stb advise --agent ppo-match-4 --totals 30,12,25,8 --roll 8
    """
    from stb_training.cli.play.coach import Coach
    from stb_training.common.players import find_player

    if statistics and agent is None:
        raise stb_env.StbError("--statistics are those of an agent; name it with --agent")
    adviser = None if agent is None else find_player(agent, allow_pickle=allow_pickle)
    game = game_from(rules, adviser)
    totals = position.get("totals")
    if isinstance(totals, list) and len(totals) > game.players > 1:
        raise stb_env.StbError(f"{game} has {game.players} players; add --players {len(totals)}")
    if game.levels and len(game.levels.drawn) > 1 and "level" not in position:
        raise stb_env.StbError(f"a position of {game.id} needs its level; give --level")
    coach = Coach(game, adviser, statistics)
    coach.source = agent or coach.source
    model = coach.model
    has_bets = "see" in model.action_names
    if not position and not has_bets and model.start().is_chance:
        raise stb_env.StbError("give a position, as in: stb advise --open 1,4,5,8 --roll 9")
    is_bet = has_bets and not position.keys() & {"open", "roll", "betting"}
    advice = _exact_advice if coach.exact else _policy_advice
    text, ranked = advice(coach, position | {"betting": True} if is_bet else position)
    if not as_json:
        print(text)
        return
    best = ranked[0][1]
    tiles = dict(zip(model.action_names, model.moves, strict=True))
    actions = []
    for name, value in ranked:
        loss = None if best is None or value is None else max(0.0, best - value)
        actions.append({"action": name, "tiles": tiles[name], "value": value, "loss": loss})
    about = {"position": position, "exact": coach.exact, "source": coach.source}
    print_json(game, about | {"value": best, "actions": actions})


Advice = tuple[str, list[tuple[str, float | None]]]
"""The text, and each legal action's name with its exact value, if known. The advised one leads."""


def _exact_advice(coach: "Coach", position: dict[str, object]) -> Advice:
    ranked = coach.solution.rank_actions(**position)
    best_action, best = ranked[0]
    if best_action == "pass":
        return f"{_NO_MOVE}: {coach.describe_value(best)}.", [*ranked]
    return coach.ranking(ranked), [*ranked]


def _policy_advice(coach: "Coach", position: dict[str, object]) -> Advice:
    model = coach.model
    node = model.start(**position)
    # After a roll with no move, the node is already the end of the game, a bet or the next turn.
    if node.is_terminal or ("roll" in position and not node.roll):
        return f"{_NO_MOVE}.", [("pass", None)]
    if node.is_chance:
        raise stb_env.StbError("there is nothing to decide before the roll here; give roll")
    choice = coach.choice(node)
    actions = sorted(model.actions(node), key=lambda action: action != choice)
    return coach.hint(node), [(model.action_names[action], None) for action in actions]
