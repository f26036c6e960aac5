"""What the exact methods refuse, worked out before anything large is allocated."""

from __future__ import annotations

import os
from functools import lru_cache
from math import comb

import numpy as np

from stb_env.errors import StbError, TooLargeError
from stb_env.game.engine import Engine
from stb_env.game.games import Contest
from stb_env.game.levels import TEST_LEVELS
from stb_env.game.observation import safe_lead
from stb_env.solver.scores import possible_scores
from stb_env.utils.checks import check_int
from stb_env.utils.types import Array

DEFAULT_GIB = 4
MAX_TURN_WORK = 10**13  # boxes x (actions + rolls)
MAX_STANDINGS = 1_000_000
MAX_TRANSITIONS = 20_000_000  # standings x scores
MAX_POSITIONS = 10**9  # standings, or levels, x boxes x sweeps
MAX_ROUND_POSITIONS = 15_000_000  # pairs of players x scores x boxes; each is also played forwards
MAX_LEVELS = 100_000
EXACT_IN_FLOAT32 = 2**23  # up to this scale, an observation gives its standing back
_MATCH_SWEEPS = 20


def memory_limit() -> int:
    """In bytes, for one table of values."""
    setting = os.environ.get("STB_SOLVER_GIB", "").strip() or str(DEFAULT_GIB)
    return check_int("STB_SOLVER_GIB", int(setting) if setting.isdecimal() else setting, 1) * 2**30


def check_solvable(engine: Engine) -> None:
    game, t, boxes = engine.game, engine.tables, engine.game.boxes
    if boxes * 8 >= memory_limit():
        raise TooLargeError(
            f"solving {t.tiles} tiles takes {boxes * 8 / 2**30:,.0f} GiB for {boxes:,} boxes, and "
            f"the solver stays under {memory_limit() >> 30} GiB (set STB_SOLVER_GIB to allow more)"
        )
    rolls = t.dice * comb(t.sides + t.dice - 1, t.dice) if t.reads_faces else t.dice * t.sides
    if boxes * (t.actions + rolls) > MAX_TURN_WORK:
        raise TooLargeError(
            f"{game} has too many moves and rolls for its {boxes:,} boxes to be solved; "
            "use fewer tiles, dice or sides"
        )
    if game.contest:
        _check_contest(engine, game.contest, boxes)


def check_gradable(engine: Engine) -> None:
    """A grade, unlike a lookup, has to solve every level."""
    check_solvable(engine)
    game = engine.game
    most = min(MAX_LEVELS, MAX_POSITIONS // game.boxes)
    if game.levels and len(game.levels.graded) > most:
        raise TooLargeError(
            f"{len(game.levels.graded):,} levels are too many to grade; with {game.boxes:,} boxes "
            f"the limit is {most:,}. Set levels; the test levels start at {TEST_LEVELS.start}"
        )


def _check_contest(engine: Engine, c: Contest, boxes: int) -> None:
    if c.players > 2 and c.rounds != 1:
        raise StbError(
            f"{engine.game} has no exact solution: with more than two players only "
            "ShutTheBoxRounds-v0 with rounds=1 is solved. The 'duel' policy is a strong opponent"
        )
    scores = min(boxes, engine.full_score + 1)
    if c.players > 2:
        is_readable = safe_lead(engine.tables, c) <= EXACT_IN_FLOAT32
        fits = is_readable and comb(c.players, 2) * scores * boxes <= MAX_ROUND_POSITIONS
    elif c.rounds:
        turns = sum(map(len, leads_by_turn(engine)))
        fits = turns > 0 and _fits(turns, turns * scores, turns * boxes)
    else:
        stakes = 2 * ((c.stack - c.ante) // c.raise_size + 1) if c.stack else 1
        turns, sweeps = c.limit**c.players * stakes, 1 if c.shut_wins else _MATCH_SWEEPS
        standings = turns * (2 + min(c.max_raises, stakes) if c.stack else 1)
        fits = _fits(standings, turns * scores, turns * boxes * sweeps)
    if not fits:
        causes = {"tiles": engine.tables.tiles, "scoring": engine.game.rules.scoring}
        names = ("limit", "rounds", "stack", *["players"] * (c.players > 2))
        causes |= {name: getattr(c, name) for name in names if getattr(c, name)}
        raise TooLargeError(
            f"{engine.game.id} is too large to solve with "
            f"{', '.join(f'{name}={value!r}' for name, value in causes.items())}: its standings, "
            f"of {boxes:,} boxes and {scores:,} scores each, are past the solver's limit"
        )


def _fits(standings: int, transitions: int, positions: int) -> bool:
    return (
        standings <= MAX_STANDINGS and transitions <= MAX_TRANSITIONS and positions <= MAX_POSITIONS
    )


@lru_cache(maxsize=4)
def leads_by_turn(engine: Engine) -> list[Array]:
    """For each turn of two-player Rounds, the second seat's total less the first's.

    These are all integers, so that any position can be looked up, where that is within the
    limits; else those that play can reach; and none if these are too many as well.
    """
    assert engine.contest is not None
    turns, most = 2 * engine.contest.rounds, safe_lead(engine.tables, engine.contest)
    count, boxes = turns * (2 * most + 1), engine.game.boxes
    if _fits(count, count * (engine.full_score + 1), count * boxes):
        return [np.arange(-most, most + 1)] * turns
    if not _fits(turns, 0, turns * boxes * engine.tables.tiles):
        return []
    scores, leads = possible_scores(engine), [np.zeros(1, np.int64)]
    for turn in range(1, turns):
        least = sum(map(len, leads)) + (turns - turn) * len(leads[-1])
        if not _fits(least, least * len(scores), least * boxes):
            return []
        leads.append(np.unique(leads[-1][:, None] + (-1) ** turn * scores))
    return leads


def is_gradable(engine: Engine) -> bool:
    memory_limit()  # a bad setting is an error, not a no
    try:
        check_gradable(engine)
    except StbError:
        return False
    return True
