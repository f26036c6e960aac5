"""The exact probabilities of dice outcomes."""

from __future__ import annotations

from collections import Counter
from math import comb

from stb_env.errors import TooLargeError
from stb_env.game.bits import DRAW_BITS
from stb_env.game.tables import Tables
from stb_env.game.turn import add_die

MAX_ROLLS = 200_000


def roll_distribution(t: Tables, dice: int) -> dict[int, float]:
    """Returns the probability of each roll of `dice` dice, given that they land inside the box.

    A key is the total of the dice. With `flip="thai"` and several dice, its higher bits also record
    which faces are showing.
    """
    if t.reads_faces and (kinds := comb(t.sides + dice - 1, dice)) > MAX_ROLLS:
        raise TooLargeError(
            f"flip='thai' with dice={dice}, sides={t.sides} has {kinds:,} different rolls; "
            f"exact methods take at most {MAX_ROLLS:,}"
        )
    ways = Counter({0: 1})
    for _ in range(dice):
        before, ways = ways, Counter()
        for roll, count in before.items():
            for face in range(1, t.sides + 1):
                ways[add_die(t, roll, face, dice)] += count
    return {roll: ways[roll] / t.sides**dice for roll in sorted(ways)}


def void_chance(t: Tables) -> float:
    """Returns the probability that the dice land outside the box, so the roll does not count."""
    return t.void_below / (1 << DRAW_BITS)
