"""A game with its tables, spaces and names: what every environment and solver starts from."""

from __future__ import annotations

from functools import cached_property, lru_cache
from itertools import accumulate
from typing import Any

import numpy as np
from gymnasium import spaces
from numpy.typing import ArrayLike

from stb_env.errors import PolicyError, StbError
from stb_env.game import play, turn
from stb_env.game.chance import roll_distribution
from stb_env.game.contest import contest_return
from stb_env.game.games import Game
from stb_env.game.observation import standing_parts, turn_parts, write_observation
from stb_env.game.state import FACE_BITS, FACES, State, state_slots
from stb_env.game.tables import (
    BETS,
    DICE_CHOICES,
    Tables,
    compile_tables,
    list_moves,
    offers_dice_choice,
)
from stb_env.utils.types import Array

_TURN_PARTS = ("tiles", "roll", "faces", "choosing_dice")


class Engine:
    """Immutable and shared; get one from `engine_for`."""

    def __init__(self, game: Game) -> None:
        self.game = game
        self.contest = game.contest
        others = DICE_CHOICES * offers_dice_choice(game.rules)
        others += BETS * bool(game.contest and game.contest.stack)
        moves = list_moves(game.rules, other_actions=1 + len(others))
        self.moves = ((), *moves, *[()] * len(others))
        self.action_names = ("pass", *(f"shut {' '.join(map(str, m))}" for m in moves), *others)
        self.tables = compile_tables(game, self.moves, first_choice=1 + len(moves))
        self.state_slots = state_slots(game)

        standing = standing_parts(self.tables, game.contest)
        parts = [part for part in turn_parts(self.tables) + standing if part.size]
        ends = list(accumulate(part.size for part in parts))
        self.layout = {p.name: slice(end - p.size, end) for p, end in zip(parts, ends, strict=True)}
        self.observation_size = ends[-1]
        self.scales = [part.scale for part in standing for _ in range(part.size)]
        self._low = [part.low for part in parts for _ in range(part.size)]
        if game.contest and not (game.contest.rounds or game.contest.shut_wins):
            self._refuse_endless()

    def __reduce__(self) -> tuple[object, ...]:
        return engine_for, (self.game,)

    @cached_property
    def arrays(self) -> Tables:
        """The tables for compiled code."""
        return self.tables.as_arrays()

    @cached_property
    def scale_array(self) -> Array:
        return np.array(self.scales, np.int64)

    @property
    def full_score(self) -> int:
        return turn.score_of(self.tables, self.tables.full)

    def observation_space(self) -> spaces.Box:
        low = np.array(self._low, np.float32)
        return spaces.Box(low, np.ones_like(low), dtype=np.float32)

    def action_space(self) -> spaces.Discrete[np.int64]:
        return spaces.Discrete(self.tables.actions)

    def new_state(self, seat: int = 0) -> list[int]:
        """A game before its first roll."""
        state = [0] * self.state_slots
        play.set_up(self.tables, self.contest, state, seat)
        return state

    def observe(self, state: State, seat: int) -> Array:
        row, scratch = np.zeros(self.observation_size, np.float32), [0] * len(self.scales)
        cells: Any = row.data  # a memoryview is quicker than an array at single entries
        write_observation(self.tables, self.contest, state, seat, self.scales, scratch, cells)
        return row

    def checked_batch(self, observations: ArrayLike) -> Array:
        rows = np.ascontiguousarray(observations, np.float32)
        if rows.ndim != 2 or rows.shape[1] != self.observation_size:
            raise StbError(
                f"observations of {self.game} have shape (N, {self.observation_size}), "
                f"not {rows.shape}"
            )
        return rows

    def decode(self, observations: ArrayLike) -> tuple[Array, Array, Array, Array]:
        """The boxes, rolls, dice choices due and standings in a batch of observations."""
        rows = self.checked_batch(observations)
        first_standing = self.observation_size - len(self.scales)
        bits = rows[:, :first_standing] == 1
        part = {name: bits[:, self.layout.get(name, slice(0))] for name in _TURN_PARTS}
        boxes = part["tiles"] @ (1 << np.arange(self.tables.tiles))
        if (
            (bits != rows[:, :first_standing]).any()
            or not np.isfinite(rows).all()
            or (part["roll"].sum(axis=1) > 1).any()
            or (boxes >> 1 & self.tables.twins & ~boxes).any()
        ):
            raise StbError(
                f"these are not observations of {self.game}; has a wrapper changed them?"
            )
        rolls = part["roll"] @ np.arange(1, part["roll"].shape[1] + 1)
        rolls |= part["faces"] @ (1 << turn.TOTAL_BITS + np.arange(part["faces"].shape[1]))
        standings = np.rint(rows[:, first_standing:] * self.scale_array).astype(np.int64)
        return boxes, rolls, part["choosing_dice"].any(axis=1), standings

    def legal_actions(self, state: State) -> list[int]:
        found: Any = {}  # by index; a list as long as all the actions is slow to make
        play.list_legal(self.tables, self.contest, state, found)
        return list(found.values())

    def mask(self, state: State) -> Array:
        mask = np.zeros(self.tables.actions, np.int8)
        for action in self.legal_actions(state):
            mask[action] = 1
        return mask

    def returns(self, state: State) -> tuple[float, ...]:
        """Each seat's, once the game is over."""
        if self.contest is None:
            return (play.final_return(self.tables, None, state),)
        return tuple(contest_return(self.contest, state, seat) for seat in range(self.game.players))

    def open_tiles(self, box: int) -> tuple[int, ...]:
        return tuple(tile for bit, tile in enumerate(self.game.rules.tiles) if box >> bit & 1)

    def describe(self, box: int, roll: int) -> str:
        """A position within a turn, for messages."""
        tiles = " ".join(map(str, self.open_tiles(box))) or "nothing"
        return f"{tiles} open and " + (f"a roll of {roll & turn.TOTAL_MASK}" if roll else "no roll")

    def faces(self, state: State) -> list[int]:
        """One entry a die, 0 for a die not rolled."""
        packed = state[FACES]
        return [packed >> FACE_BITS * die & (1 << FACE_BITS) - 1 for die in range(self.tables.dice)]

    def check_fit(self, other: Engine, who: str) -> None:
        """Refuses to play `other` with something made for this game, unless it looks the same."""
        if (
            other.action_names != self.action_names
            or other.game.rules.tiles != self.game.rules.tiles
        ):
            differs = (
                f"tiles or actions differ: {self.tables.actions} against {other.tables.actions}"
            )
        elif other.layout != self.layout:
            differs = "observations are laid out differently"
        else:
            return
        raise PolicyError(f"{who} is for {self.game} and does not fit {other.game} ({differs})")

    def _refuse_endless(self) -> None:
        """A match ends only through points, so some turn must be able to fail."""
        t = self.tables
        # With three faces, three all-equal rolls share no sum, so no last tile is safe.
        if t.sides > 2 or (t.void_below and t.void_ends_turn):
            return
        rolls = {dice: roll_distribution(t, dice) for dice in (1, t.dice)}
        seen, waiting, actions = {0, t.full}, [t.full], [0] * t.actions
        while waiting:
            box = waiting.pop()
            following = {turn.reopen(t, box)} if t.void_below else set()
            for dice in {turn.dice_for(t, box) or count for count in rolls}:
                for roll in rolls[dice]:
                    count = turn.list_legal_moves(t, box, roll, actions)
                    if count == 0:
                        return
                    following.update(turn.shut(t, box, action) for action in actions[:count])
            waiting += following - seen
            seen |= following
        raise StbError(f"{self.game} can never end: every turn shuts the box, so no one scores")


@lru_cache(maxsize=32)
def engine_for(game: Game) -> Engine:
    return Engine(Game(game.id, **game.keywords()))  # equal games may list their tiles differently
