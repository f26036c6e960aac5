"""Options that several subcommands share."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any

import typer

import stb_env
from stb_env import Game
from stb_env._support.references import import_reference, is_reference
from stb_env.errors import StbError
from stb_training._typed import read_numbers, read_scalar, read_setting

Command = Callable[..., None]

Json = Annotated[bool, typer.Option("--json", help="Put one JSON object on standard output.")]
Device = Annotated[str, typer.Option(help="Where networks run: cpu, cuda, ...")]

AllowPickle = Annotated[
    bool, typer.Option("--allow-pickle", help="Load SB3 zip files, which can run any code.")
]
Statistics = Annotated[
    Path | None, typer.Option(metavar="FILE", help="The agent's saved VecNormalize statistics.")
]

_GAME_FLAGS = {
    "env": ("ID", f"The game; by default {Game().id}."),
    "tiles": ("N|LIST", "N for tiles 1..N, or a list such as 1,1,2,2."),
    "dice": ("N", "How many dice."),
    "sides": ("N", "How many sides a die has."),
    "one_die": ("RULE", "never, may_always, or may_ or must_ with low_sum or low_tiles."),
    "flip": ("RULE", "total or thai."),
    "max_flip": ("N", "The most tiles in one move."),
    "scoring": ("RULE", "sum, count or digits."),
    "objective": ("AIM", "score or shut."),
    "out_of_box": ("CHANCE", "The chance that a roll is void."),
    "out_of_box_penalty": ("RULE", "reopen or end_turn."),
    "points": ("LIST", "What each open tile costs, such as 9,8,7,6,5,4,3,2,1."),
    "levels": ("N", "How many levels episodes draw from; 0 for all."),
    "start_level": ("N", "The first of those levels."),
    "players": ("N", "Players at a table."),
    "limit": ("N", "The total at which a player is out."),
    "rounds": ("N", "Rounds to play."),
    "shut_resets": (None, "In a match, a shut box wipes the total."),
    "shut_wins": (None, "In Rounds, a shut box wins at once."),
    "stack": ("N", "Each gambler's chips."),
    "ante": ("N", "The opening stake."),
    "raise_size": ("N", "What a raise adds."),
    "max_raises": ("N", "The most raises in a betting round."),
}
_POSITION_FLAGS = {
    "open": ("TILES", "The open tiles, such as 1,4,5,8 or 1-9."),
    "roll": ("ROLL", "The total, or the faces such as 6+3."),
    "level": ("N", "The level, in ShutTheBoxLevels-v0."),
    "totals": ("LIST", "Each seat's total so far."),
    "seat": ("N", "Who acts, from 0."),
    "round": ("N", "The round, from 1."),
    "stakes": ("LIST", "Each seat's stake."),
    "raises": ("N", "Raises so far in this betting round."),
    "betting": (None, "A bet is due, not a turn."),
}


def _flag_group(
    parameter: str,
    panel: str,
    flags: dict[str, tuple[str | None, str]],
    read: Callable[[str, str], Any],
) -> Callable[[Command], Command]:
    """Gives a command these flags, and hands it those that were used as one dict."""

    def decorate(command: Command) -> Command:
        @functools.wraps(command)
        def collected(**arguments: Any) -> None:
            given = {name: value for name in flags if (value := arguments.pop(name)) is not None}
            values = {n: read(n, v) if isinstance(v, str) else v for n, v in given.items()}
            command(**arguments, **{parameter: values})

        signature = inspect.signature(command, eval_str=True)
        parameters = [p for p in signature.parameters.values() if p.name != parameter]
        for name, (metavar, text) in flags.items():
            spelt = f"--{name.replace('_', '-')}"
            spelt = spelt if metavar else f"{spelt}/--no-{spelt[2:]}"
            option = typer.Option(spelt, metavar=metavar, help=text, rich_help_panel=panel)
            annotation = Annotated[str | None if metavar else bool | None, option]  # type: ignore[valid-type]
            kind = inspect.Parameter.KEYWORD_ONLY
            parameters.append(inspect.Parameter(name, kind, default=None, annotation=annotation))
        collected.__signature__ = signature.replace(parameters=parameters)  # type: ignore[attr-defined]
        collected.__annotations__ = {p.name: p.annotation for p in parameters}
        return collected

    return decorate


def _read_position(name: str, text: str) -> Any:
    if name == "open":
        return [] if text.strip().lower() == "none" else read_numbers(name, text)
    if name not in ("roll", "totals", "stakes"):
        return read_scalar(text)
    numbers = read_numbers(name, text, ranges=False)
    return numbers[0] if name == "roll" and len(numbers) == 1 else numbers


with_game = _flag_group("rules", "Game", _GAME_FLAGS, read_setting)
with_position = _flag_group("position", "Position", _POSITION_FLAGS, _read_position)


def game_from(rules: dict[str, Any], *agents: Any) -> Game:
    """The game of the flags. Without `--env`, they are laid over the first agent's own game."""
    keywords = {name: value for name, value in rules.items() if name != "env"}
    if "env" in rules:
        return Game(str(rules["env"]), **keywords)
    for agent in agents:
        found = import_reference(agent) if isinstance(agent, str) and is_reference(agent) else agent
        try:
            own = Game(found)
        except StbError:  # a name or a function has no game
            continue
        return Game(own, **keywords)
    return Game(**keywords)


def with_statistics(agent: Any, game: Game, statistics: Path | None) -> Any:
    return agent if statistics is None else stb_env.as_policy(agent, game, statistics=statistics)
