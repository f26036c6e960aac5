"""Command-line options that several subcommands share, such as the flags that define a game."""

import functools
import inspect
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Annotated, Any

import gymnasium
import typer

import stb_env
from stb_env import Game, PolicyLike
from stb_env.utils.references import import_reference, is_reference
from stb_training.common.parsing import read_numbers, read_scalar, read_setting

Command = Callable[..., None]


def option(metavar: str | None, text: str, *names: str) -> object:
    """Declares an option for `Annotated`. Without `names`, it is named after its parameter."""
    return typer.Option(*names, metavar=metavar, help=text)


Json = Annotated[bool, option(None, "Print the result as one JSON object.", "--json")]
Device = Annotated[str, option("DEVICE", "The torch device, such as cpu or cuda.")]
AllowPickle = Annotated[bool, option(None, "Load SB3 zips, which can run code.", "--allow-pickle")]
Statistics = Annotated[Path | None, option("FILE", "The agent's saved VecNormalize statistics.")]

# Each flag has a metavar, which is None for an on/off flag, and a help text.
_GAME_FLAGS = {
    "env": ("ID", f"One of the games listed below; by default {Game().id}."),
    "tiles": ("N|LIST", "N for tiles 1 to N, or a list such as 1,1,2,2."),
    "dice": ("N", "The number of dice."),
    "sides": ("N", "The number of sides of each die."),
    "one_die": ("RULE", "When one die is rolled: never, may_always, {may,must}_low_{sum,tiles}."),
    "flip": ("RULE", "Which tiles a roll can shut: total or thai."),
    "max_flip": ("N", "The most tiles that one move can shut."),
    "scoring": ("RULE", "How open tiles are scored: sum, count or digits."),
    "objective": ("AIM", "score to minimise the score, or shut to shut the box."),
    "out_of_box": ("P", "The probability that the dice leave the box."),
    "out_of_box_penalty": ("RULE", "What happens when they do: reopen or end_turn."),
    "points": ("LIST", "What each open tile costs, such as 9,8,7,6,5,4,3,2,1."),
    "levels": ("N", "The number of levels that episodes are drawn from; 0 for all."),
    "start_level": ("N", "The first of those levels."),
    "players": ("N", "The number of players in a multiplayer game."),
    "limit": ("N", "The total at which a player is eliminated."),
    "rounds": ("N", "The number of rounds."),
    "shut_resets": (None, "In a match, shutting the box resets the player's total."),
    "shut_wins": (None, "In Rounds, shutting the box wins the game at once."),
    "stack": ("N", "In gambling, the chips that each player has."),
    "ante": ("N", "The opening stake."),
    "raise_size": ("N", "The chips that a raise adds."),
    "max_raises": ("N", "The most raises in one betting round."),
}
_POSITION_FLAGS = {
    "open": ("TILES", "The open tiles, such as 1,4,5,8 or 1-9."),
    "roll": ("ROLL", "The total of the dice, or their faces, such as 6+3."),
    "level": ("N", "The level, in ShutTheBoxLevels-v0."),
    "totals": ("LIST", "Each player's total so far."),
    "seat": ("N", "The player to act, counted from 0."),
    "round": ("N", "The round, counted from 1."),
    "stakes": ("LIST", "Each player's stake."),
    "raises": ("N", "The raises so far in this betting round."),
    "betting": (None, "The next decision is a bet."),
}


def _flag_group(
    parameter: str, flags: Mapping[str, tuple[str | None, str]], read: Callable[[str, str], object]
) -> Callable[[Command], Command]:
    """Returns a decorator that adds `flags` to a command.

    The command receives the flags that were given as one dict, in its argument `parameter`.
    `read(name, text)` converts each value.
    """

    def decorate(command: Command) -> Command:
        @functools.wraps(command)
        def wrapper(**arguments: object) -> None:
            values = {}
            for name in flags:
                value = arguments.pop(name)
                if value is not None:
                    values[name] = read(name, value) if isinstance(value, str) else value
            command(**arguments, **{parameter: values})

        signature = inspect.signature(command, eval_str=True)
        parameters = [p for p in signature.parameters.values() if p.name != parameter]
        for name, (metavar, text) in flags.items():
            annotation = Annotated[str | None if metavar else bool | None, option(metavar, text)]  # type: ignore[valid-type]
            kind = inspect.Parameter.KEYWORD_ONLY
            parameters.append(inspect.Parameter(name, kind, default=None, annotation=annotation))
        wrapper.__signature__ = signature.replace(parameters=parameters)  # type: ignore[attr-defined]
        wrapper.__annotations__ = {p.name: p.annotation for p in parameters}
        return wrapper

    return decorate


def _read_position(name: str, text: str) -> object:
    if name == "open":
        return [] if text.strip().lower() == "none" else read_numbers(name, text)
    if name not in ("roll", "totals", "stakes"):
        return read_scalar(text)
    numbers = read_numbers(name, text, ranges=False)
    return numbers[0] if name == "roll" and len(numbers) == 1 else numbers


with_game = _flag_group("rules", _GAME_FLAGS, read_setting)
with_position = _flag_group("position", _POSITION_FLAGS, _read_position)


def game_from(rules: Mapping[str, Any], *agents: object) -> Game:
    """Returns the game that the flags describe.

    Without `--env`, the flags modify the game of the first agent that was trained on one.
    Another library's saved model does not record its game, and is then refused.
    """
    keywords = {name: value for name, value in rules.items() if name != "env"}
    if "env" in rules:
        spec = gymnasium.registry.get(str(rules["env"]).removeprefix("stb_env:"))
        has_function = any(callable(_resolved(one)) and not has_game(one) for one in agents)
        if spec and "actions" in spec.kwargs and has_function:
            raise stb_env.StbError(
                "here a function would play the plain game; pass it through "
                f'stb_env.as_policy(function, "{spec.id}") first, and drop --env'
            )
        return Game(str(rules["env"]), **keywords)
    for agent in filter(has_game, agents):
        return Game(stb_env.policies.game_of(_resolved(agent)), **keywords)
    return Game(**keywords)


def has_game(agent: object) -> bool:
    """Whether an agent was made for one game. A function or a name was not."""
    found = _resolved(agent)
    return isinstance(getattr(found, "game", None), Game) or hasattr(found, "predict")


def _resolved(agent: object) -> Any:
    return import_reference(agent) if isinstance(agent, str) and is_reference(agent) else agent


def with_statistics(agent: PolicyLike, game: Game, statistics: Path | None) -> PolicyLike:
    """Applies the file of `--statistics` to an agent, if one was given."""
    return agent if statistics is None else stb_env.as_policy(agent, game, statistics=statistics)
