"""Turns a position as users give it (`open=`, `roll=`, `totals=`, ...) into a state.

`state_from` does the same for an observation.
"""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Mapping
from difflib import get_close_matches
from functools import lru_cache
from itertools import combinations_with_replacement
from typing import Any

from stb_env.errors import StbError
from stb_env.game import turn
from stb_env.game.contest import is_in, top_stake
from stb_env.game.engine import Engine
from stb_env.game.games import MAX_LIMIT, Contest, Game
from stb_env.game.levels import LAST_LEVEL
from stb_env.game.state import (
    BETTING,
    BOX,
    FACE_BITS,
    LEVEL,
    OWN_SEAT,
    PHASE,
    POINTS,
    RAISES,
    ROUND,
    SEAT,
    STILL_IN,
    TOTALS,
    TURN_OVER,
    State,
)
from stb_env.utils.checks import (
    check_bool,
    check_int,
    check_ints,
    is_list,
    short_repr,
    unknown_name,
)

CONTEST_KEYS = ("totals", "seat", "round", "stakes", "betting", "raises")
POSITION_KEYS = ("open", "roll", "level", *CONTEST_KEYS)
_KEY_MEANT_BY = {
    **{key: key for key in (*POSITION_KEYS, "reset_mask")},
    **dict.fromkeys(("tiles", "box", "board"), "open"),
    **dict.fromkeys(("dice", "faces"), "roll"),
    "player": "seat",
    "scores": "totals",
}
_NEAR_MISS = 0.75  # of `difflib`'s similarity: two swapped letters in a word of four


def position_in(options: Mapping[str, Any] | None) -> dict[str, Any]:
    """The entries of `options` that describe a position. Other libraries may add their own.

    Raises:
        StbError: for a key that was probably meant for this game, and would be ignored.
    """
    if options is None:
        return {}
    if not isinstance(options, Mapping):
        raise StbError(f"options must be a dict, such as {{'roll': 9}}, not {short_repr(options)}")
    for key in options:
        if key not in POSITION_KEYS and key != "reset_mask":
            _refuse_near_miss(str(key))
    return {key: options[key] for key in POSITION_KEYS if options.get(key) is not None}


@lru_cache(maxsize=256)
def _refuse_near_miss(key: str) -> None:
    """Cached, since a library may pass the same key in every reset."""
    words = [word.lower() for word in re.findall("[A-Z]?[a-z]+|[A-Z]+", key)]
    # Other libraries have levels and rounds too, but no tiles or dice.
    known = get_close_matches("_".join(words), _KEY_MEANT_BY, 1, _NEAR_MISS)
    known += [word for word in words if word in ("tiles", "dice", "roll")]
    advice = [f"the key is {_KEY_MEANT_BY[known[0]]!r}"] if known else []
    if key in (*Game.KEYWORDS, "opponents", "illegal", "dense_reward"):
        advice.append(f"to change the game, pass {key} when you make the environment")
    if advice:
        raise StbError(f"{key!r} is not part of a position: {'; '.join(advice)}")


def arrange(engine: Engine, state: State, position: Mapping[str, object]) -> None:
    """Changes a game that has just been set up into `position`. No dice are rolled."""
    contest = engine.contest
    for key in position:
        if not _has_meaning(key, engine.game):
            raise StbError(f"{key} has no meaning in a position of {engine.game.id}")
    if "level" in position:
        turn.enter_level(engine.tables, state, check_int("level", position["level"], 0, LAST_LEVEL))
    if contest:
        _arrange_contest(contest, state, position)
    if state[PHASE] == BETTING:
        if "open" in position or "roll" in position:
            raise StbError("a bet (betting, raises or unequal stakes) has no open tiles or roll")
        return
    if "open" in position:
        turn.pick_up_dice(engine.tables, state, _box(engine, position["open"]))
    if "roll" in position:
        faces = _faces(engine, state[BOX], position["roll"])
        roll = packed = 0
        for die, face in enumerate(faces):
            roll = turn.add_die(engine.tables, roll, face, len(faces))
            packed |= face << FACE_BITS * die
        if faces:
            turn.land(engine.tables, state, roll, packed)


def state_at(engine: Engine, keywords: Mapping[str, object]) -> list[int]:
    """The position of a caller who has no dice, and so must leave no level to chance."""
    state, position = engine.new_state(), position_in(keywords)
    for key in keywords:
        if key not in POSITION_KEYS:
            raise unknown_name("position keyword", key, POSITION_KEYS)
    if engine.tables.levels > 1 and "level" not in position:
        raise StbError(f"a position of {engine.game.id} needs its level; give level")
    arrange(engine, state, position)
    return state


def arrange_for_own_seat(engine: Engine, state: State, position: Mapping[str, object]) -> None:
    """`arrange` for a Gymnasium environment, where the own seat acts unless `seat` says not."""
    if position and engine.contest:
        position = {"seat": state[OWN_SEAT], **position}
    arrange(engine, state, position)


def standing_of(engine: Engine, state: State) -> dict[str, Any]:
    """The keywords that give the longer game's part of a position."""
    c = engine.contest
    if c is None:
        return {"level": state[LEVEL]} if engine.game.levels else {}
    standing = {
        "totals": list(state[TOTALS : TOTALS + c.players]),
        "seat": state[SEAT],
        "round": state[ROUND],
        "stakes": list(state[TOTALS + c.players :]),
        "betting": state[PHASE] == BETTING,
        "raises": state[RAISES],
    }
    unused = {"round"} if c.stack else {"stakes", "betting", "raises"}
    if not c.rounds and not c.stack:
        unused |= {"round", "seat"} if c.players == 1 else {"round"}
    return {key: value for key, value in standing.items() if key not in unused}


def _has_meaning(key: str, game: Game) -> bool:
    if key not in CONTEST_KEYS:
        return key != "level" or game.levels is not None
    return game.contest is not None and (
        key in ("totals", "seat", "round") or game.contest.stack > 0
    )


def _box(engine: Engine, open_tiles: Any) -> int:
    tiles = engine.game.rules.tiles
    box = 0
    for tile, count in Counter(check_ints("open", open_tiles, 1)).items():
        if tile not in tiles:
            highest = max(open_tiles)
            hint = f"; for tiles up to {highest}, set tiles={highest} (--tiles {highest})"
            raise StbError(
                f"open names tile {tile}, which this box does not have{hint * (tile > tiles[-1])}"
            )
        if count > tiles.count(tile):
            raise StbError(f"open names tile {tile} {count} times; the box has {tiles.count(tile)}")
        box |= ((1 << count) - 1) << tiles.index(tile)
    return box


def _faces(engine: Engine, box: int, roll: object) -> list[int]:
    """The faces of a roll given as faces or as a total."""
    t = engine.tables
    allowed = sorted({turn.dice_for(t, box) or count for count in (1, t.dice)}, reverse=True)
    wanted = " or ".join(map(str, allowed)) + (" die" if allowed == [1] else " dice")
    if is_list(roll):
        faces = [face for face in check_ints("roll", roll, 0, t.sides) if face]
        if faces and len(faces) not in allowed:
            raise StbError(f"this box is rolled with {wanted}, but roll is {short_repr(faces)}")
        return faces
    total = check_int("roll", roll, 1)
    for dice in allowed:
        if dice <= total <= dice * t.sides:
            if t.reads_faces and dice > 1:
                if 1 in allowed and total <= t.sides:
                    return [total]
                raise StbError(f"flip='thai' reads each die: give the faces of roll {total}")
            return [(total + dice - 1 - die) // dice for die in range(dice)]
    raise StbError(f"roll {total} is impossible with {wanted} of {t.sides} sides")


def example_faces(engine: Engine, box: int, roll: int) -> tuple[int, ...]:
    """Faces that make `roll`, a roll as the rules see it."""
    total, bits = roll & turn.TOTAL_MASK, roll >> turn.TOTAL_BITS
    if not bits:
        lone_die = engine.tables.reads_faces
        return () if total == 0 else (total,) if lone_die else tuple(_faces(engine, box, total))
    showing = [face + 1 for face in range(bits.bit_length()) if bits >> face & 1]
    repeats = combinations_with_replacement(showing, engine.tables.dice - len(showing))
    faces = next([*showing, *more] for more in repeats if sum(showing) + sum(more) == total)
    return tuple(sorted(faces, reverse=True))


def _per_player(c: Contest, name: str, values: object, low: int, high: int) -> list[int]:
    numbers = check_ints(name, values if is_list(values) else [values], low, high)
    if len(numbers) != c.players:
        raise StbError(f"{name} needs one number a player ({c.players}), not {short_repr(numbers)}")
    return numbers


def _arrange_contest(c: Contest, s: State, position: Mapping[str, object]) -> None:
    s[SEAT] = check_int("seat", position.get("seat", 0), 0, c.players - 1)
    s[ROUND] = check_int("round", position.get("round", 1), 1, c.rounds or 1000)
    if "totals" in position:
        for seat, total in enumerate(_per_player(c, "totals", position["totals"], 0, MAX_LIMIT)):
            s[TOTALS + seat] = total
            if c.limit and total >= c.limit:
                s[STILL_IN] &= ~(1 << seat)
        if not is_in(s, s[SEAT]) or s[STILL_IN].bit_count() < min(2, c.players):
            raise StbError(
                f"totals {short_repr(position['totals'])} leave seat {s[SEAT]} no game: "
                f"a player is out at limit={c.limit}"
            )
    if c.stack:
        _arrange_bets(c, s, position)


def _arrange_bets(c: Contest, s: State, position: Mapping[str, object]) -> None:
    stakes = _per_player(c, "stakes", position.get("stakes", [c.ante] * c.players), c.ante, c.stack)
    for seat, stake in enumerate(stakes):
        if (stake - c.ante) % c.raise_size:
            raise StbError(f"stakes are ante={c.ante} plus raises of {c.raise_size}, not {stake}")
        s[TOTALS + c.players + seat] = stake
    top = top_stake(c, s)
    lowest = min(stake for seat, stake in enumerate(stakes) if is_in(s, seat))
    owed = (top - lowest) // c.raise_size
    raises = check_int("raises", position.get("raises", owed), 0)
    if not check_bool("betting", position.get("betting", raises > 0)) and not (owed or raises):
        return
    possible = (
        owed <= raises <= min(c.max_raises, (top - c.ante) // c.raise_size)
        and (raises == 0 or stakes[s[SEAT]] < top)
        and (c.players > 2 or owed <= 1)
        and position.get("betting", True)
    )
    if not possible:
        raise StbError(
            f"stakes {stakes} with raises={raises} cannot arise for seat {s[SEAT]}: stakes are "
            "level during turns, and after a raise the seat to act owes it"
        )
    s[RAISES] = raises
    s[PHASE] = BETTING


def state_from(engine: Engine, observation: Any) -> list[int]:
    t, c, s = engine.tables, engine.contest, engine.new_state()
    box, roll, choosing, standing = (part[0].tolist() for part in engine.decode([observation]))
    first = engine.observation_size - len(standing)
    parts = {
        name: standing[at.start - first : at.stop - first] for name, at in engine.layout.items()
    }
    turn.pick_up_dice(t, s, box)
    if roll:
        turn.land(t, s, roll, 0)
    elif not choosing:
        s[PHASE] = TURN_OVER
    if t.levels:
        s[POINTS:] = standing
    if c:
        _read_standing(c, s, parts)
    return s


def _read_standing(c: Contest, s: State, parts: dict[str, list[int]]) -> None:
    if c.rounds:
        played, seat = divmod(c.rounds * c.players - parts["turns_left"][0], c.players)
        s[ROUND], leads = played + 1, [0, *parts["leads"]]
        totals = [lead - min(leads) for lead in leads]
        still_in = [1, *parts.get("still_in", [1])]
    else:
        seat, totals = parts.get("seat", [0])[0], parts["totals"]
        still_in = [total < c.limit for total in totals]
    s[SEAT], s[STILL_IN] = seat, 0
    for place, total in enumerate(totals):
        other = (seat + place) % c.players
        s[TOTALS + other] = total
        s[STILL_IN] |= still_in[place] << other
        if c.stack:
            s[TOTALS + c.players + other] = parts["stakes"][place]
    if c.stack and parts["betting"][0]:
        s[PHASE], s[RAISES] = BETTING, parts["raises"][0]
    elif s[PHASE] == TURN_OVER:
        raise StbError("this observation shows a finished game, whose result it does not tell")
