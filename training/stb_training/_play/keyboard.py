"""Asks a person for a decision until the answer is one."""

from __future__ import annotations

import sys
from collections import Counter
from collections.abc import Callable

from stb_env._game.engine import Engine
from stb_env._game.state import BOX, MOVING, PHASE, ROLL, State
from stb_env._game.turn import TOTAL_MASK
from stb_env.errors import StbError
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


def ask(engine: Engine, state: State, who: str, hint: Callable[[], str]) -> int:
    legal = engine.legal_actions(state)
    options = [engine.action_names[action].removeprefix("shut ") for action in legal]
    more = f" | and {len(options) - _OPTIONS_LISTED} more" * (len(options) > _OPTIONS_LISTED)
    verb = "Shut" if state[PHASE] == MOVING else "Choose"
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
                return _action(engine, state, legal, typed) if typed else legal[0]
            except StbError as error:
                print(f"{error}. Try again, or type ? for help.")


def _action(engine: Engine, state: State, legal: list[int], typed: str) -> int:
    if state[PHASE] != MOVING:
        typed = "all" if typed == str(engine.tables.dice) else typed
        for action in legal:
            if typed in (engine.action_names[action], *_SYNONYMS[engine.action_names[action]]):
                return action
        raise StbError(f"{typed!r} is not one of the choices")
    tiles = tuple(sorted(read_numbers("A move", typed.removeprefix("shut"), ranges=False)))
    for action in legal:
        if engine.moves[action] == tiles:
            return action
    for tile in Counter(tiles) - Counter(engine.open_tiles(state[BOX])):
        raise StbError(
            f"There is no {'other ' * (tile in engine.open_tiles(state[BOX]))}open tile {tile}"
        )
    total = state[ROLL] & TOTAL_MASK
    if engine.tables.reads_faces:
        raise StbError("Shut one tile, equal to a die or to the total")
    if sum(tiles) != total:
        raise StbError(f"That adds up to {sum(tiles)}, and the roll is {total}")
    raise StbError(f"A move shuts at most {engine.game.rules.max_flip} tiles")
