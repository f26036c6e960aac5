"""What the exact methods refuse, worked out before anything large is allocated."""

from __future__ import annotations

import os
from math import comb

from stb_env._game.engine import Engine
from stb_env._game.games import Contest
from stb_env._game.observation import safe_lead
from stb_env._support.checks import whole
from stb_env.errors import StbError, TooLargeError

DEFAULT_GIB = 4
MAX_TURN_WORK = 10**13  # boxes x (actions + rolls)
MAX_STANDINGS = 1_000_000
MAX_TRANSITIONS = 20_000_000  # standings x scores
MAX_POSITIONS = 10**9  # standings x boxes x sweeps
_MATCH_SWEEPS = 20


def memory_limit() -> int:
    """In bytes, for one table of values."""
    setting = os.environ.get("STB_SOLVER_GIB", "").strip() or str(DEFAULT_GIB)
    return whole("STB_SOLVER_GIB", int(setting) if setting.isdecimal() else setting, 1) * 2**30


def highest_score_that_matters(engine: Engine) -> int:
    """Scores from here up all have the same effect on a longer game."""
    contest = engine.contest
    return min(engine.full_score, contest.limit) if contest and contest.limit else engine.full_score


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


def _check_contest(engine: Engine, c: Contest, boxes: int) -> None:
    if c.players > 2 and c.rounds != 1:
        raise StbError(
            f"{engine.game} has no exact solution: with more than two players only "
            "ShutTheBoxRounds-v0 with rounds=1 is solved. The 'duel' policy is a strong opponent"
        )
    scores = highest_score_that_matters(engine) + 1
    if c.players > 2:
        turns = standings = c.players**2 * (scores + 1)
    elif c.rounds:
        turns = standings = 2 * c.rounds * (2 * safe_lead(engine.tables, c) + 1)
    else:
        levels = 2 * ((c.stack - c.ante) // c.raise_size + 1) if c.stack else 1
        turns = c.limit**c.players * levels
        standings = turns * (2 + min(c.max_raises, levels) if c.stack else 1)
    sweeps = _MATCH_SWEEPS if c.limit and not c.shut_wins else 1
    if (
        standings > MAX_STANDINGS
        or turns * max(scores, min(boxes, engine.full_score)) > MAX_TRANSITIONS
        or turns * boxes * sweeps > MAX_POSITIONS
    ):
        causes = {"tiles": engine.tables.tiles, "scoring": engine.game.rules.scoring}
        causes |= {n: getattr(c, n) for n in ("limit", "rounds", "stack") if getattr(c, n)}
        raise TooLargeError(
            f"{engine.game.id} is too large to solve with "
            f"{', '.join(f'{name}={value!r}' for name, value in causes.items())}: "
            f"{standings:,} standings of {boxes:,} boxes and {scores:,} scores each"
        )


def is_solvable(engine: Engine) -> bool:
    memory_limit()  # a bad setting is an error, not a no
    try:
        check_solvable(engine)
    except StbError:
        return False
    return True
