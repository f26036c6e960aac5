"""`stb evaluate`."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import asdict, replace
from typing import TYPE_CHECKING, Annotated, Any

import typer

import stb_env
from stb_env.errors import StbError
from stb_training.cli.options import (
    AllowPickle,
    Device,
    Json,
    Statistics,
    game_from,
    has_game,
    option,
    with_game,
    with_statistics,
)
from stb_training.cli.output import number, print_json, print_table, spaced
from stb_training.common.parsing import read_names, read_scalar

if TYPE_CHECKING:
    from stb_env import HeadToHead, Mistake, Report

_LARGEST_PARTS = 4
_ROUNDING = 1e-9
AGENT_HELP = "A run folder, a named agent or policy, module:function, or an SB3 zip."


@with_game
def evaluate(
    agent: Annotated[str, typer.Argument(help=AGENT_HELP)],
    *,
    rules: dict[str, Any],
    against: Annotated[str | None, option("AGENT", "Play head to head against this agent.")] = None,
    seat: Annotated[str | None, option("N", "0, 1 or random; by default the run's, or 0.")] = None,
    exploitability: Annotated[
        bool, option(None, "Add what a perfect counter-strategy gains.", "--exploitability")
    ] = False,
    stochastic: Annotated[
        bool, option(None, "Grade its probabilities, not its greedy play.", "--stochastic")
    ] = False,
    illegal: Annotated[str, option("RULE", "For unmasked agents: forfeit or nearest.")] = "raise",
    episodes: Annotated[str | None, option("N", "Estimate from this many episodes.")] = None,
    seed: Annotated[int, option("N", "Seeds those episodes.")] = 0,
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
    import stb_agents
    from stb_training.common.players import find_opponents, find_player
    from stb_training.learners.config import notes_of
    from stb_training.runs.folder import RESULT_FILE, opponents_in_training, run_folder_of

    policy = find_player(agent, device, allow_pickle)
    opponents = None if against is None else find_opponents(read_names(against), allow_pickle)
    game = game_from(rules, policy, opponents)
    if against is not None and game.players == 1:
        raise StbError(
            f"--against needs a multiplayer game, and {game.id} is for one player; add --env, or "
            "evaluate each agent by itself"
        )
    if seat is not None and game.players > 2:
        raise StbError("with more than two players, the result is over all seats; drop --seat")
    source = "the saved file" if has_game(policy) else "the default"
    trained = policy.config if isinstance(policy, stb_agents.Agent) else {}
    folder = run_folder_of(agent)
    notes = notes_of(trained)
    if folder and not (folder / RESULT_FILE).exists():
        notes.append("unfinished run")
    own_seat = None if seat is None else read_scalar(seat)
    if against is None and game.players > 1 and trained.get("env") == game.id:
        names = opponents_in_training(trained, folder)  # a run is graded as it was at its end
        opponents = find_opponents(names)
        against = ",".join(names) if isinstance(names, list) else names
        own_seat = trained["seat"] if seat is None else own_seat
    policy = with_statistics(policy, game, statistics)
    evaluator = stb_env.Evaluator(game, seat=own_seat, opponents=opponents, illegal=illegal)
    how: dict[str, Any] = {"deterministic": not stochastic, "seed": seed}
    how["episodes"] = None if episodes is None else read_scalar(episodes)
    head: dict[str, Any] = {"agent": agent, "notes": notes}
    if game.players > 1:
        head["against"] = against or evaluator.opponents
    name = f"{agent} ({', '.join(notes)})" if notes else agent

    if game.players > 2 or (against is not None and own_seat is None):
        duel = stb_env.head_to_head(policy, opponents, game, illegal=illegal, **how)
        values = asdict(duel)
        if exploitability:
            values["exploitability"] = stb_env.exploitability(
                policy, game, deterministic=not stochastic, illegal=illegal
            )
        if not as_json:
            print(f"{name} against {head['against']} in {game}")
            _print_duel(duel)
    else:
        report = evaluator.evaluate(
            policy, mistakes=mistakes > 0, exploitability=exploitability, **how
        )
        report = replace(report, game_source="an argument" if rules else source)
        values = report.to_dict(mistakes)
        where = ""
        if game.players > 1:
            head["seat"] = evaluator.seat
            where = f", seat {head['seat']}, against {head['against']}"
        if not as_json:
            print(f"{name} in {report.game}{where}")
            _print_report(report, mistakes)
    if as_json:
        print_json(game, head | values)
    elif "exploitability" in values:
        print(f"exploitability: {number(values['exploitability'])}")


def _print_duel(duel: HeadToHead) -> None:
    rows = [(f"in seat {n}", number(value, duel.exact)) for n, value in enumerate(duel.by_seat)]
    print_table(("", "value"), [*rows, ("over all seats", number(duel.value, duel.exact))])
    _print_interval("value", duel.interval, duel.episodes)


def _print_interval(what: str, interval: tuple[float, float] | None, episodes: int | None) -> None:
    if interval:
        low, high = interval
        print(
            f"~ estimated from {episodes:,} episodes; "
            f"95% interval of the {what}: {low:.4f} to {high:.4f}"
        )


def _print_report(report: Report, mistakes: int) -> None:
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


def _mistake_row(mistake: Mistake) -> list[str]:
    row = [spaced(mistake.open), spaced(mistake.roll, "+")]
    row += [mistake.action_name, mistake.best_action_name]
    row += map(number, (mistake.visits, mistake.loss, mistake.cost))
    shown = [key for key in mistake.standing if key not in ("betting", "raises")]
    if shown:
        row.insert(0, ", ".join(f"{key} {mistake.standing[key]}" for key in shown))
    return row
