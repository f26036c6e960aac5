"""The fixed policies.

- `random`: uniform over every legal action.
- `highest-first`: shuts the highest tile it can, then the next highest.
- `fewest-tiles`: shuts as few tiles as it can, then highest first.
- `optimal`: perfect play, where the solver has it.
- `lowest-score`: the lowest expected score in every turn, whatever the standing.
- `duel`: at a larger table, perfect two-player turns against the closest rival, and bets by
  its estimated share of the win. Not optimal.

The rules of thumb and `lowest-score` always see a bet. The rules of thumb roll one die when they
may and the open tiles add up to at most `sides`.
"""

from __future__ import annotations

from typing import Any

from stb_env._checks import unknown
from stb_env._fixed import RandomPolicy, RuleOfThumb
from stb_env._game.games import DEFAULT_ID, as_game
from stb_env._types import Policy

__all__ = ["NAMES", "make"]

NAMES = ("random", "highest-first", "fewest-tiles", "optimal", "lowest-score", "duel")


def make(name: str, game: Any = DEFAULT_ID, **rules: Any) -> Policy:
    """The policy called `name` for `game` (an id, an environment or a `Rules`)."""
    settled = as_game(game, rules)
    if name not in NAMES:
        raise unknown("policy", name, NAMES)
    if name == "random":
        return RandomPolicy(settled)
    if name in ("highest-first", "fewest-tiles"):
        return RuleOfThumb(settled, name)

    from stb_env._exact import solved_policies

    return solved_policies.BY_NAME[name](settled)
