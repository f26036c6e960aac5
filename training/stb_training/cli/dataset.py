"""The subcommand `stb dataset`."""

from pathlib import Path
from typing import Annotated, Any

import typer

import stb_training
from stb_training.cli.evaluate import AGENT_HELP
from stb_training.cli.options import AllowPickle, Json, Statistics, game_from, option, with_game
from stb_training.cli.output import number, print_json
from stb_training.common.parsing import read_names, read_scalar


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
    keywords: dict[str, Any] = {} if "env" in rules else rules
    made = stb_training.dataset(
        policy,
        game if "env" in rules else None,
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
        **keywords,
    )
    if as_json:
        print_json(game, made)
        return
    print(f"{made['dataset_id']}: {made['episodes']:,} episodes, {made['steps']:,} steps of {game}")
    if "seat" in made:
        print(f"seat {made['seat']}, against {made['opponents']}")
    for key in ("value", "ref_min_score", "ref_max_score"):
        print(f"{key}: {number(made[key])}")
    print(f"path: {made['path']} ({made['bytes'] / 1e6:,.1f} MB)")
