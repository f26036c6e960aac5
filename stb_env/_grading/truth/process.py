"""A whole game as one graph: a copy of the turn for each standing or level, and the bets."""

from __future__ import annotations

from collections.abc import Iterator
from functools import cached_property
from typing import NamedTuple

import numpy as np

from stb_env._game import play
from stb_env._game.engine import Engine, engine_for
from stb_env._game.games import Contest, Game
from stb_env._game.state import BETTING, BOX, OWN_SEAT, PHASE, POINTS, ROLL, SEAT, TURN_OVER
from stb_env._game.turn import enter_level
from stb_env._grading.truth.sweeps import settle
from stb_env._grading.truth.turn_graph import TurnGraph, count_nodes, turn_rewards
from stb_env._support.progress import ProgressBar
from stb_env._support.types import Array
from stb_env.errors import StbError, TooLargeError

MAX_POSITIONS = 2_000_000
MAX_ENTRIES = 400_000_000
MAX_STANDINGS = 20_000
_OVER = -1


class _Stage(NamedTuple):
    """A turn or a bet, and where each of its ends or actions leads."""

    state: list[int]
    following: Array  # stages, or _OVER
    rewards: Array
    forfeit: float


class Decisions(NamedTuple):
    """One player's. A row's edges are its legal actions, rising."""

    observations: Array
    masks: Array
    nodes: Array
    edges: Array


class Process:
    """Node 0 deals the seat and the level, and the last node is the end of the game.

    Attributes:
        first, source, target, reward, chance: as in a `TurnGraph`.
        own, other: the policy's decisions, and the opponent's.
        forfeits: by own decision, the reward for an illegal action.
    """

    def __init__(self, engine: Engine, seat: int, dense: bool, progress: bool) -> None:
        if engine.game.players > 2:
            raise StbError(
                f"ground truth needs one or two players, not players={engine.game.players}"
            )
        self.engine, self._dense, self._turn_size = engine, dense, count_nodes(engine)
        levels = engine.game.levels
        self._refuse_more_than(len(levels.graded) if levels else 1)
        with ProgressBar("listing decisions", self._turn_size, progress) as bar:
            self._turn = TurnGraph(engine.tables, bar=bar)
        starts, chances = _starts(engine, seat)
        if engine.contest:
            self._stages = list(self._standings(engine.contest, starts))
        else:
            self._stages = [_Stage(state, np.empty(0), np.empty(0), 0.0) for state in starts]
        self._join(chances)

    def visits(self, weights: Array) -> Array:
        """By node, the sum over all paths to it of the product of their edges' weights."""
        first, order = self._reversed
        last = len(self.first) - 2
        # The same equations, on the graph turned round. Node 0 gets an edge that brings in 1.
        constant = np.r_[np.zeros(len(order)), 1.0]
        sources, slopes = np.r_[last - self.source[order], 0], np.r_[weights[order], 0.0]
        return settle(first, sources, slopes, constant)[::-1]

    @cached_property
    def passes(self) -> tuple[Array, Array, Array]:
        """Games that are over at `reset`, where the one step is a pass.

        Returns their distinct observations, the edges that end them, and each edge's row.
        """
        weights = self.chance.copy()
        weights[self.other.edges] = 1 / np.diff(self.first)[self.source[self.other.edges]]
        opening = self.visits(weights)[self.source] * weights
        (edges,) = ((opening > 0) & (self.target == len(self.first) - 2)).nonzero()
        shown = np.array([self._final_observation(edge) for edge in edges.tolist()], np.float32)
        observations, rows = np.unique(
            shown.reshape(-1, self.engine.observation_size), axis=0, return_inverse=True
        )
        return observations, edges, rows.ravel()

    @cached_property
    def _reversed(self) -> tuple[Array, Array]:
        nodes = len(self.first) - 1
        counts = np.bincount(self.target, minlength=nodes)
        counts[0] = 1
        return np.r_[0, counts[::-1].cumsum()], np.argsort(-self.target, kind="stable")

    def _refuse_more_than(self, turns: int) -> None:
        positions, actions = turns * self._turn_size, self.engine.tables.actions
        if positions > MAX_POSITIONS or positions * actions > MAX_ENTRIES or turns > MAX_STANDINGS:
            raise TooLargeError(
                f"ground truth takes at most {MAX_POSITIONS:,} positions (boxes x rolls x "
                f"standings or levels), {MAX_STANDINGS:,} standings and {MAX_ENTRIES:,} positions "
                f"x actions; {self.engine.game} has more{self._fewer_levels()}"
            )

    def _fewer_levels(self) -> str:
        levels, positions = self.engine.game.levels, self._turn_size
        fit = min(MAX_POSITIONS, MAX_ENTRIES // self.engine.tables.actions) // positions
        if not levels or not fit:
            return ""
        return f". Pass levels={min(fit, MAX_STANDINGS)} or fewer, start_level={levels.graded[0]}"

    def _standings(self, c: Contest, starts: list[list[int]]) -> Iterator[_Stage]:
        """Standings that look alike to the player who acts are one."""
        engine, t, turn = self.engine, self.engine.tables, self._turn
        states: list[list[int]] = []
        numbers: dict[tuple[bool, bytes], int] = {}

        def outcome(state: list[int]) -> tuple[int, float]:
            play.end_or_start_turn(t, c, state)
            if play.has_ended(c, state):
                return _OVER, play.final_return(t, c, state)
            key = state[SEAT] == state[OWN_SEAT], engine.observe(state, state[SEAT]).tobytes()
            if key not in numbers:
                numbers[key] = len(states)
                states.append(state)
                self._refuse_more_than(len(states))
            return numbers[key], 0.0

        for state in starts:
            outcome(state)
        (ends,) = turn.ends.nonzero()
        _, examples, which = np.unique(
            turn.scores(starts[0])[ends], return_index=True, return_inverse=True
        )
        for state in states:  # which grows meanwhile
            betting = state[PHASE] == BETTING
            ways = engine.legal_actions(state) if betting else ends[examples].tolist()
            following, rewards = map(
                np.array, zip(*(outcome(self._after(state, way)) for way in ways), strict=True)
            )
            play.forfeit(t, c, forfeited := state.copy())
            spread = slice(None) if betting else which
            yield _Stage(
                state, following[spread], rewards[spread], play.final_return(t, c, forfeited)
            )

    def _after(self, state: list[int], way: int) -> list[int]:
        """A stage's state after a bet, or at an end node of the turn."""
        state = state.copy()
        if state[PHASE] == BETTING:
            play.act(self.engine.tables, self.engine.contest, state, way)
        else:
            state[BOX], state[ROLL] = int(self._turn.box[way]), int(self._turn.roll[way])
            state[PHASE] = TURN_OVER
        return state

    def _final_observation(self, edge: int) -> Array:
        node = self.source[edge]
        stage = np.searchsorted(self._offsets, node, side="right") - 1
        state = self._stages[stage].state
        if state[PHASE] == BETTING:
            state = self._after(state, self.engine.legal_actions(state)[edge - self.first[node]])
        else:
            state = self._after(state, node - self._offsets[stage])
        play.end_or_start_turn(self.engine.tables, self.engine.contest, state)
        return self.engine.observe(state, state[OWN_SEAT] if self.engine.contest else 0)

    def _join(self, start_chances: Array) -> None:
        engine, turn, stages = self.engine, self._turn, self._stages
        bets = np.array([stage.state[PHASE] == BETTING for stage in stages])
        self._offsets = np.r_[0, np.where(bets, 1, len(turn.box)).cumsum()] + 1
        entries = self._offsets + np.r_[~bets * turn.start, 0]  # and at _OVER, the end
        turn_views, (turn_decisions,) = turn.decisions(), turn.decides.nonzero()
        turn_counts, turn_exits = np.diff(turn.first), turn.first[:-1][turn.ends]

        starts = len(start_chances)
        counts, targets = [np.array([starts])], [entries[:starts]]
        rewards, chances = [np.zeros(starts)], [start_chances]
        sides: tuple[list[tuple[Array, ...]], ...] = [], []
        for stage, offset, bet in zip(stages, self._offsets, bets, strict=False):
            seat = stage.state[SEAT] if engine.contest else 0
            shown = engine.observe(stage.state, seat)[None]
            if bet:
                counts.append(np.array([len(stage.following)]))
                targets.append(entries[stage.following])
                rewards.append(stage.rewards)
                chances.append(np.zeros(len(stage.following)))
                masks, nodes = engine.mask(stage.state).view(np.bool_)[None], np.array([offset])
                forfeits = np.array([stage.forfeit])
            else:
                counts.append(turn_counts)
                chances.append(turn.chance)
                targets.append(turn.target + offset)
                if engine.contest:
                    targets[-1][turn_exits] = entries[stage.following]
                    rewards.append(np.zeros(len(turn.target)))
                    rewards[-1][turn_exits] = stage.rewards
                    forfeits = np.full(len(turn_decisions), stage.forfeit)
                else:
                    targets[-1][turn_exits] = entries[_OVER]
                    paid, forfeits = turn_rewards(turn, stage.state, self._dense)
                    rewards.append(paid)
                    forfeits = forfeits[turn_decisions]
                shown = np.repeat(shown, len(turn_decisions), axis=0)
                shown[:, : turn_views[0].shape[1]] = turn_views[0]
                masks, nodes = turn_views[1], turn_decisions + offset
            is_other = engine.contest is not None and seat != stage.state[OWN_SEAT]
            sides[is_other].append((shown, masks, nodes, forfeits))

        edge_counts = np.concatenate([*counts, [0]])
        self.first = np.r_[0, edge_counts.cumsum()]
        self.source = np.repeat(np.arange(len(edge_counts)), edge_counts)
        self.target, self.reward, self.chance = map(np.concatenate, (targets, rewards, chances))
        self.own, self.forfeits = self._decisions(sides[0])
        self.other, _ = self._decisions(sides[1])

    def _decisions(self, parts: list[tuple[Array, ...]]) -> tuple[Decisions, Array]:
        none = (
            np.empty((0, self.engine.observation_size), np.float32),
            np.empty((0, self.engine.tables.actions), np.bool_),
            np.empty(0, np.int64),
            np.empty(0),
        )
        observations, masks, nodes, forfeits = map(np.concatenate, zip(none, *parts, strict=True))
        decides = np.zeros(len(self.first) - 1, np.bool_)
        decides[nodes] = True
        return Decisions(observations, masks, nodes, np.flatnonzero(decides[self.source])), forfeits


def _starts(engine: Engine, seat: int) -> tuple[list[list[int]], Array]:
    """A new game for each seat or level, and its chance. Levels with the same points are one."""
    if levels := engine.game.levels:
        states = [engine.new_state() for _ in levels.graded]
        for state, level in zip(states, levels.graded, strict=True):
            enter_level(engine.tables, state, level)
        points = [state[POINTS:] for state in states]
        _, firsts, counts = np.unique(points, axis=0, return_index=True, return_counts=True)
        return [states[first] for first in np.sort(firsts)], counts[firsts.argsort()] / len(states)
    seats = range(engine.game.players) if seat == play.RANDOM_SEAT else [seat]
    return [engine.new_state(each) for each in seats], np.full(len(seats), 1 / len(seats))


_RECENT: dict[tuple[Game, int, bool], Process] = {}


def process_for(game: Game, seat: int, dense: bool, progress: bool) -> Process:
    """The last two are kept, since a training curve asks for the same one again and again."""
    key = game, seat, dense
    process = _RECENT.pop(key, None) or Process(engine_for(game), seat, dense, progress)
    for older in list(_RECENT)[:-1]:
        del _RECENT[older]
    _RECENT[key] = process
    return process
