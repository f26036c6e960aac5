"""Asks a person for a decision until the answer is one."""

from __future__ import annotations

import sys
from collections import Counter
from collections.abc import Callable

from stb_env import Model, Node, StbError
from stb_training._typed import read_numbers

HELP = (
    "Type the tiles to shut, such as 1 7, or the name of a choice.\n"
    "Enter alone takes the only option; h gives a hint; q quits."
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
    """The person has left."""


def ask(model: Model, node: Node, who: str, hint: Callable[[], str]) -> int:
    legal = model.actions(node)
    options = [model.action_names[action].removeprefix("shut ") for action in legal]
    more = f" | and {len(options) - _OPTIONS_LISTED} more" * (len(options) > _OPTIONS_LISTED)
    verb = "Shut" if node.roll else "Choose"
    while True:
        print(f"{verb}: {' | '.join(options[:_OPTIONS_LISTED])}{more}")
        try:
            typed = input(f"{who}> ").strip().lower()
        except UnicodeDecodeError:
            typed = "\N{REPLACEMENT CHARACTER}"
        except EOFError:
            raise Quit from None
        if not sys.stdin.isatty():
            print(typed)
        if typed in ("q", "quit", "exit"):
            raise Quit
        if typed in ("h", "hint"):
            print(hint())
        elif typed in ("?", "help") or (not typed and len(legal) > 1):
            print(HELP)
        else:
            try:
                return _action(model, node, legal, typed) if typed else legal[0]
            except StbError as error:
                print(f"{error}. Try again, or type ? for help.")


def _action(model: Model, node: Node, legal: list[int], typed: str) -> int:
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
