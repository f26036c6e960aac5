"""`stb evaluate`."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import asdict, replace
from typing import TYPE_CHECKING, Annotated, Any

import numpy as np
import typer

import stb_env
from stb_env import Game
from stb_env.errors import StbError
from stb_training.cli.options import (
    AllowPickle,
    Device,
    Json,
    Statistics,
    game_from,
    has_game,
    with_game,
    with_statistics,
)
from stb_training.cli.output import number, print_json, print_table, spaced
from stb_training.common.parsing import read_names, read_scalar

if TYPE_CHECKING:
    from stb_env import Mistake, Report

_LARGEST_PARTS = 4
_ROUNDING = 1e-9
AGENT_HELP = "A run folder, a named agent or policy, module:function, or an SB3 zip."


@with_game
def evaluate(
    agent: Annotated[str, typer.Argument(help=AGENT_HELP)],
    *,
    rules: dict[str, Any],
    against: Annotated[
        str | None, typer.Option(metavar="AGENT", help="Play head to head against this agent.")
    ] = None,
    seat: Annotated[
        str | None,
        typer.Option(
            metavar="N", help="In a multiplayer game: 0, 1 or random; by default the run's, or 0."
        ),
    ] = None,
    exploitability: Annotated[
        bool, typer.Option("--exploitability", help="Add what a perfect counter-strategy gains.")
    ] = False,
    stochastic: Annotated[
        bool, typer.Option("--stochastic", help="Grade its probabilities, not its greedy play.")
    ] = False,
    illegal: Annotated[
        str, typer.Option(help="For unmasked agents: forfeit or nearest.")
    ] = "raise",
    episodes: Annotated[
        str | None, typer.Option(metavar="N", help="Estimate from this many episodes instead.")
    ] = None,
    seed: Annotated[int, typer.Option(help="For those episodes.")] = 0,
    mistakes: Annotated[int, typer.Option(min=0, help="How many mistakes to show.")] = 5,
    statistics: Statistics = None,
    allow_pickle: AllowPickle = False,
    device: Device = "cpu",
    as_json: Json = False,
) -> None:
    """Grade an agent exactly against perfect play, or head to head against another.

    Examples:
      stb evaluate runs/ppo
      stb evaluate ppo-match --against lowest-score
      stb evaluate model.zip --allow-pickle --statistics vecnormalize.pkl
    """
    from stb_training.common.players import SELF_PLAY, find_opponents, find_player

    policy = find_player(agent, device, allow_pickle)
    opponents = None if against is None else find_opponents(read_names(against), allow_pickle)
    game = game_from(rules, policy, opponents)
    if against is not None and game.players == 1:
        raise StbError(
            f"--against needs a multiplayer game, and {game.id} is for one player; add --env, or "
            "evaluate each agent by itself"
        )
    source = "an argument" if rules else "the saved file" if has_game(policy) else "the default"
    policy = with_statistics(policy, game, statistics)
    stored = getattr(policy, "config", {})
    if game.players == 2 and stored.get("env") == game.id and against is None and seat is None:
        # A run is graded as it was at its end.
        seat, against = str(stored["seat"]), str(np.ravel(stored["opponents"])[0])
        against = "optimal" if against == SELF_PLAY else against
        opponents = find_opponents(against)
    how: dict[str, Any] = {"deterministic": not stochastic, "illegal": illegal}
    sampling: dict[str, Any] = {
        "episodes": None if episodes is None else read_scalar(episodes),
        "seed": seed,
    }
    extra: dict[str, float] = {}

    if (against is not None and seat is None) or game.players > 2:
        if seat is not None:
            raise StbError("with more than two players, the result is over all seats; drop --seat")
        if exploitability:
            extra["exploitability"] = stb_env.exploitability(policy, game, **how)
        duel = stb_env.head_to_head(policy, opponents, game, **how, **sampling)
        if as_json:
            print_json(game, {"agent": agent, "against": against, **asdict(duel), **extra})
            return
        print(f"{agent} against {against or 'fewest-tiles'} in {game}")
        rows = [(f"in seat {n}", number(value, duel.exact)) for n, value in enumerate(duel.by_seat)]
        print_table(("", "value"), [*rows, ("over all seats", number(duel.value, duel.exact))])
        _print_interval("value", duel.interval, duel.episodes)
    else:
        table: dict[str, Any] = {
            "seat": None if seat is None else read_scalar(seat),
            "opponents": opponents,
        }
        report = stb_env.Evaluator(game, illegal=illegal, **table).evaluate(
            policy,
            deterministic=not stochastic,
            mistakes=mistakes > 0,
            exploitability=exploitability,
            **sampling,
        )
        report = replace(report, game_source=source)
        if report.exploitability is not None:
            extra["exploitability"] = report.exploitability
        if as_json:
            seating = {"seat": table["seat"] or 0, "against": against or "optimal"}
            print_json(
                game,
                {
                    "agent": agent,
                    **(seating if game.players > 1 else {}),
                    **report.to_dict(mistakes),
                    **extra,
                },
            )
            return
        where = f", seat {seat or 0}, against {against or 'optimal'}" if game.players > 1 else ""
        print(f"{agent} in {report.game}{where}")
        _print_report(game, report, mistakes)
    for name, value in extra.items():
        print(f"{name}: {number(value)}")


def _print_interval(what: str, interval: tuple[float, float] | None, episodes: int | None) -> None:
    if interval:
        low, high = interval
        print(
            f"~ estimated from {episodes:,} episodes; "
            f"95% interval of the {what}: {low:.4f} to {high:.4f}"
        )


def _print_report(game: Game, report: Report, mistakes: int) -> None:
    rows = [
        ("value", number(report.value, report.exact)),
        ("optimal value", number(report.optimal_value)),
        ("regret", number(report.regret, report.exact)),
        ("shut probability", number(report.shut_probability, report.exact)),
    ]
    if report.illegal_probability:
        rows.append(("illegal probability", number(report.illegal_probability, report.exact)))
    print_table(("", "exact" if report.exact else "estimate"), rows)
    _print_interval("regret", report.interval, report.episodes)
    print(f"game: from {report.game_source}")
    print(f"preprocessing: {', '.join(report.preprocessing) or 'none'}")
    if report.regret_by and report.regret > _ROUNDING:
        print("\nThe largest parts of the regret:")
        rows = [
            (name.replace("_", " "), _largest(parts)) for name, parts in report.regret_by.items()
        ]
        print_table(("by", "share"), rows, left=2)
    if shown := report.mistakes[:mistakes]:
        print("\nThe costliest mistakes:")
        standing = ["standing"] if shown[0].standing else []
        headers = (*standing, "open", "roll", "played", "best", "visits", "loss", "cost")
        print_table(headers, map(_mistake_row, shown), left=len(headers) - 3)


def _largest(parts: Mapping[Any, float]) -> str:
    total = sum(parts.values())
    top = sorted(parts, key=parts.__getitem__, reverse=True)[:_LARGEST_PARTS]
    return ", ".join(f"{key}: {parts[key] / total:.1%}" for key in top)


def _mistake_row(m: Mistake) -> list[str]:
    parts = [
        f"{key} {value}" for key, value in m.standing.items() if key not in ("betting", "raises")
    ]
    where = [spaced(m.open), spaced(m.roll, "+"), m.action_name, m.best_action_name]
    return [*[", ".join(parts)] * bool(parts), *where, *map(number, (m.visits, m.loss, m.cost))]
