"""The fixed policies.

- `random`: uniform over every legal action.
- `highest-first`: shuts the highest tile it can, then the next highest.
- `fewest-tiles`: shuts as few tiles as it can, then highest first.
- `optimal`: perfect play, where the solver has it.
- `lowest-score`: the lowest expected score in every turn, whatever the standing.
- `duel`: with three or more players, perfect two-player turns against the closest rival, and
  bets by its estimated share of the win. Not optimal.

The rules of thumb and `lowest-score` always see a bet. The rules of thumb roll one die when they
may and the open tiles add up to at most `sides`.
"""

from __future__ import annotations

from stb_env.policies.adapter import game_of
from stb_env.policies.fixed import NAMES, make
from stb_env.policies.preprocessing.layers import wrapper_names as wrapper_names
from stb_env.policies.steadiness import SteadinessProbe as SteadinessProbe
from stb_env.policies.steadiness import UnsteadyPolicyError as UnsteadyPolicyError

__all__ = ["NAMES", "game_of", "make"]
