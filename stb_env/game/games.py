"""The registered environment ids, their keywords, and `Game`, which validates them.

A turn is one player's attempt to shut the tiles. A contest is a game of several turns. A level is
an integer that determines how many points each open tile adds to the score.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import partial
from math import prod
from typing import Any, ClassVar, NamedTuple, Protocol, TypeAlias

from gymnasium.vector import AsyncVectorEnv

from stb_env.errors import StbError
from stb_env.game.levels import LAST_LEVEL, TEST_LEVELS, Levels, level_points, read_levels
from stb_env.game.rules import RULE_KEYWORDS, Rules
from stb_env.utils.checks import check_bool, check_int, is_list, short_repr, unknown_name

DEFAULT_ID = "ShutTheBox-v0"
LEVELS_ID = "ShutTheBoxLevels-v0"
MAX_PLAYERS = 32
MAX_LIMIT = 10**15
MAX_CHIPS = 1_000_000
MAX_ROUNDS = 1_000

GAMES: dict[str, dict[str, object]] = {
    DEFAULT_ID: {},
    "ShutTheBox12-v0": {"tiles": 12},
    "ShutTheBox24-v0": {"tiles": 24, "dice": 4},
    "ShutTheBoxSolitaire-v0": {"limit": 45},
    "ShutTheBoxMatch-v0": {"players": 2, "limit": 45, "shut_resets": True},
    "ShutTheBoxRounds-v0": {"tiles": 12, "players": 2, "rounds": 3, "shut_wins": False},
    "ShutTheBoxGambling-v0": {
        "players": 2,
        "limit": 45,
        "stack": 10,
        "ante": 1,
        "raise_size": 1,
        "max_raises": 2,
    },
    LEVELS_ID: {"levels": 0, "start_level": 0},
}
"""Each id's defaults. Beyond the rules of a turn, a game takes only the keywords listed here."""

FORM_IDS = {"ShutTheBoxBinary-v0": "binary", "ShutTheBoxContinuous-v0": "continuous"}
"""The ids of ShutTheBox-v0 with other forms of actions, and the names of those forms."""

_RANGES = {
    "players": (2, MAX_PLAYERS),
    "limit": (1, MAX_LIMIT),
    "rounds": (1, MAX_ROUNDS),
    "stack": (1, MAX_CHIPS),
    "ante": (1, MAX_CHIPS),
    "raise_size": (1, MAX_CHIPS),
    "max_raises": (0, MAX_CHIPS),
}


class Contest(NamedTuple):
    """The rules of a game of several turns. A value of 0 disables a rule.

    Attributes:
        players: the number of players.
        limit: a player is eliminated when the total of their scores reaches this value.
        rounds: the number of rounds, after which the lowest total wins.
        shut_resets: whether shutting every tile resets the player's total to 0.
        shut_wins: whether shutting every tile wins the game immediately.
        stack: the most chips that a player can bet in one game.
        ante: the chips that each player bets at the start.
        raise_size: the chips that a raise adds to the highest bet.
        max_raises: the most raises in one betting round.
    """

    players: int = 1
    limit: int = 0
    rounds: int = 0
    shut_resets: bool = False
    shut_wins: bool = False
    stack: int = 0
    ante: int = 0
    raise_size: int = 0
    max_raises: int = 0


@dataclass(frozen=True, init=False, repr=False)
class Game:
    """An environment id with a validated value for each of its keywords.

    Games are immutable and hashable, and are compared by value.

    Args:
        game: an id, a `Rules`, another game, an environment, or a model that has a live
            environment or records its game.
        **keywords: the keywords of `Rules` and of the id, which override those of `game`.

    Raises:
        StbError: for an unknown id or keyword, or a value that the keyword cannot have.
    """

    id: str
    rules: Rules
    """The rules of each turn."""
    contest: Contest | None
    """The rules that combine several turns, or None for a game of one turn."""

    levels: Levels | None = None  # The default lets older pickles without this field load.
    """In ShutTheBoxLevels-v0, the levels for episodes (`drawn`) and for evaluation (`graded`)."""

    KEYWORDS: ClassVar[tuple[str, ...]] = (*RULE_KEYWORDS, *Contest._fields, *GAMES[LEVELS_ID])
    """The keywords of all ids together."""
    TEST_LEVELS: ClassVar[range] = TEST_LEVELS
    """The held-out evaluation levels for `levels=0`, which `reset` then never samples."""

    def __init__(self, game: Any = DEFAULT_ID, **keywords: Any) -> None:
        game_id, given = _id_and_keywords(game)
        _check_keywords(game_id, keywords, ())
        settled: dict[str, Any] = {**GAMES[game_id], **given, **keywords}
        order = settled.get("tiles", ())
        if given.get("points") and keywords.get("points") is not None and "tiles" not in keywords:
            ascending = Rules(tiles=given["tiles"], points=given["points"]).points
            if is_list(keywords["points"]) and tuple(keywords["points"]) == ascending:
                # These points came from `keywords()`, which sorts by tile, so restore the order.
                settled["points"] = given["points"]
        own = {name: settled.pop(name) for name in _own_keywords(game_id)}
        levels = read_levels(own["levels"], own["start_level"]) if game_id == LEVELS_ID else None
        contest = _contest(own) if own and not levels else None
        vars(self).update(id=game_id, rules=Rules(**settled), contest=contest, levels=levels)
        vars(self)["_tile_order"] = list(map(int, order)) if is_list(order) else None
        if levels:
            for name, only in (("points", None), ("scoring", "sum"), ("objective", "score")):
                if getattr(self.rules, name) != only:
                    raise StbError(
                        f"{name}={short_repr(settled[name])} has no meaning in {game_id}, where "
                        "each level gives the points that an open tile costs"
                    )

    def rules_of(self, level: int) -> Rules:
        """Returns the rules of one level.

        Args:
            level: an integer from 0 to 2**31 - 1.

        Returns:
            The game's rules with that level's `points`.

        Raises:
            StbError: in a game without levels, or for a level out of range.
        """
        if self.levels is None:
            raise StbError(f"{self.id} has no levels; {LEVELS_ID} has")
        level, distinct = check_int("level", level, 0, LAST_LEVEL), sorted(set(self.rules.tiles))
        points = [level_points(level, distinct.index(tile)) for tile in self.rules.tiles]
        return Rules(**self.rules.keywords(), points=points)

    @property
    def players(self) -> int:
        return self.contest.players if self.contest else 1

    @property
    def one_turn(self) -> bool:
        """Whether an episode is a single turn."""
        return self.contest is None

    @property
    def boxes(self) -> int:
        """The number of distinct sets of open tiles. Equal tiles are interchangeable."""
        return prod(copies + 1 for copies in Counter(self.rules.tiles).values())

    def keywords(self) -> dict[str, Any]:
        """Returns every keyword as plain JSON, so that `gym.make(id, **keywords)` is this game."""
        keywords = self.rules.keywords()
        if self.contest:
            del keywords["objective"]
            keywords |= {name: getattr(self.contest, name) for name in _own_keywords(self.id)}
        if self.levels:
            keywords |= {"levels": self.levels.count, "start_level": self.levels.start}
        return keywords

    def _keywords_as_given(self) -> dict[str, Any]:
        """Returns `keywords()` in the user's tile order, which a `points` override follows."""
        keywords = self.keywords()
        if order := vars(self).get("_tile_order"):
            keywords["tiles"] = order
            if points := self.rules.points:
                keywords["points"] = [points[self.rules.tiles.index(tile)] for tile in order]
        return keywords

    def __reduce__(self) -> tuple[object, ...]:
        return partial(Game, self.id, **self._keywords_as_given()), ()

    def __str__(self) -> str:
        return f"{self.id} ({', '.join(self._changes())})" if self._changes() else self.id

    def __repr__(self) -> str:
        return f"Game({', '.join([repr(self.id), *self._changes()])})"

    def _changes(self) -> list[str]:
        defaults = Game(self.id).keywords()
        return [f"{k}={v!r}" for k, v in self.keywords().items() if v != defaults.get(k)]


# Pickles name these by their public paths, so that moving a module breaks no saved model.
Game.__module__ = Rules.__module__ = "stb_env"


class HasActionSpace(Protocol):
    """A Shut the Box environment under any wrappers, or a model that was trained in one."""

    @property
    def action_space(self) -> object: ...


GameLike: TypeAlias = str | Game | Rules | HasActionSpace
"""A registered id, a `Game`, a `Rules`, an environment, or a model that was trained in one."""


def as_game(game: GameLike, keywords: Mapping[str, object], also: tuple[str, ...] = ()) -> Game:
    """Returns `Game(game, **keywords)`. `also` adds names to suggest for a misspelt keyword."""
    _check_keywords(_id_and_keywords(game)[0], keywords, also)
    return Game(game, **keywords)


def _id_and_keywords(game: GameLike) -> tuple[str, dict[str, Any]]:
    if isinstance(game, Rules):
        return DEFAULT_ID, game.keywords()
    if isinstance(game, str):
        game = game.removeprefix("stb_env:")
        if game in FORM_IDS:
            return DEFAULT_ID, {}
        if (game_id := game if game in GAMES else f"{game}-v0") not in GAMES:
            raise unknown_name("game", game, GAMES)
        return game_id, {}
    if (found := game if isinstance(game, Game) else own_game(game)) is None:
        raise StbError(
            f"a game is an id, a Rules or a Shut the Box environment, not {short_repr(game)}"
        )
    return found.id, found._keywords_as_given()


def _check_keywords(game_id: str, names: Iterable[str], also: tuple[str, ...]) -> None:
    own = _own_keywords(game_id)
    for name in names:
        if name in Game.KEYWORDS and name not in (*RULE_KEYWORDS, *own):
            takers = ", ".join(other for other in GAMES if name in GAMES[other])
            raise StbError(f"{name} has no meaning in {game_id}; it belongs to {takers}")
        if name == "objective" and set(own) & set(Contest._fields):
            raise StbError(f"objective applies to one-turn games only, not to {game_id}")
        if name not in Game.KEYWORDS:
            raise unknown_name("keyword", name, (*RULE_KEYWORDS, *own, *also))


def own_game(thing: object) -> Game | None:
    """Returns the game of an environment, an agent or a model, or None if it records none."""
    if hasattr(thing, "predict") and (live := own_game(getattr(thing, "env", None))):
        return live
    base = base_env(thing)
    games = ask_workers(base, "game") if in_other_processes(base) else [getattr(base, "game", None)]
    return next((game for game in games if isinstance(game, Game)), None)


def in_other_processes(env: object) -> bool:
    """Whether it is Gymnasium's `AsyncVectorEnv` or SB3's `SubprocVecEnv`."""
    return isinstance(env, AsyncVectorEnv) or "remotes" in getattr(env, "__dict__", ())


def ask_workers(vector: Any, name: str, call: bool = False) -> list[Any]:
    """Returns an attribute, or a method's result, from each worker; nothing if one lacks it."""
    ask = vector.call if isinstance(vector, AsyncVectorEnv) else vector.env_method
    if vector.closed or not all(ask("has_wrapper_attr", name)):  # an error would end the worker
        return []
    return list(ask(name) if call else ask("get_wrapper_attr", name))


def base_env(env: object) -> Any:
    """Returns the unwrapped environment, or the first one if it holds a list of `envs`."""
    env = getattr(env, "unwrapped", env)
    return env.envs[0].unwrapped if hasattr(env, "envs") else env


def _own_keywords(game_id: str) -> tuple[str, ...]:
    return tuple(name for name in GAMES[game_id] if name not in RULE_KEYWORDS)


def _contest(keywords: dict[str, Any]) -> Contest:
    checked: dict[str, Any] = {
        name: check_int(name, value, *_RANGES[name]) if name in _RANGES else check_bool(name, value)
        for name, value in keywords.items()
    }
    contest = Contest(**checked)
    if contest.ante > contest.stack:
        raise StbError(f"ante={contest.ante} is more than a player's stack={contest.stack}")
    # Solitaire and gambling are both won by shutting the box.
    return contest._replace(shut_wins=True) if contest.players == 1 or contest.stack else contest
