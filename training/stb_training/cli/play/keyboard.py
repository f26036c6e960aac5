"""Reads a human player's action from the keyboard."""

import sys
from collections import Counter
from collections.abc import Callable

from stb_env import Model, Node, StbError
from stb_training.common.parsing import read_numbers

HELP = (
    "Type the tiles to shut, such as 1 7, or the name of a choice.\n"
    "Press Enter if there is only one option. Type h for a hint, or q to quit."
)
_OPTIONS_LISTED = 12
_SYNONYMS = {
    "one die": ("1", "one", "o"),
    "all dice": ("all", "both", "a", "two"),
    "see": ("s", "call", "check", "c"),
    "fold": ("f",),
    "raise": ("r", "bet"),
}


class Quit(Exception):
    """The player asked to quit, or the input has ended."""


def ask(model: Model, node: Node, player: str, hint: Callable[[], str]) -> int:
    """Prompts until the player types a legal action, and returns it."""
    legal = model.actions(node)
    options = [model.action_names[action].removeprefix("shut ") for action in legal]
    if len(options) > _OPTIONS_LISTED:
        options[_OPTIONS_LISTED:] = [f"and {len(options) - _OPTIONS_LISTED} more"]
    while True:
        print("Shut:" if node.roll else "Choose:", " | ".join(options))
        try:
            typed = input(f"{player}> ").strip().lower()
        except UnicodeDecodeError:
            typed = "\N{REPLACEMENT CHARACTER}"
        except EOFError:
            raise Quit from None
        if not sys.stdin.isatty():  # Piped input is not echoed by a terminal.
            print(typed)
        if typed in ("q", "quit", "exit"):
            raise Quit
        if typed in ("h", "hint"):
            print(hint())
        elif typed in ("?", "help") or (not typed and len(legal) > 1):
            print(HELP)
        else:
            try:
                return _parse_action(model, node, legal, typed) if typed else legal[0]
            except StbError as error:
                print(f"{error}. Try again, or type ? for help.")


def _parse_action(model: Model, node: Node, legal: list[int], typed: str) -> int:
    """Returns the action that was typed, or raises an error that says why it is not legal."""
    if not node.roll:
        typed = "all" if typed == str(model.rules.dice) else typed
        for action in legal:
            if typed in (model.action_names[action], *_SYNONYMS[model.action_names[action]]):
                return action
        raise StbError(f"{typed!r} is not one of the choices")
    tiles = tuple(sorted(read_numbers("A move", typed.removeprefix("shut"), ranges=False)))
    for action in legal:
        if model.moves[action] == tiles:
            return action
    for tile in Counter(tiles) - Counter(node.open):
        raise StbError(f"There is no {'other ' * (tile in node.open)}open tile {tile}")
    if model.rules.flip == "thai":
        raise StbError("Shut one tile, equal to a die or to the total")
    if sum(tiles) != node.roll:
        raise StbError(f"That adds up to {sum(tiles)}, and the roll is {node.roll}")
    raise StbError(f"A move shuts at most {model.rules.max_flip} tiles")
