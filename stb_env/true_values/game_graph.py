"""Builds the tabular MDP of a whole game, from a copy of the turn graph for each of its stages.

A *stage* is one turn or one betting decision. A game of one turn has a stage for each level. A
longer game has one for each *standing*: the totals, seat, round and stakes between turns.

The MDP's states are the decisions of one player, the agent. The opponent's decisions are chance
nodes, whose probabilities come from the opponent's policy.
"""

from __future__ import annotations

from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from stb_env.errors import StbError, TooLargeError
from stb_env.game import play
from stb_env.game.engine import Engine
from stb_env.game.games import Contest
from stb_env.game.state import BETTING, BOX, OWN_SEAT, PHASE, POINTS, ROLL, SEAT, TURN_OVER
from stb_env.game.tables import PASS
from stb_env.game.turn import enter_level
from stb_env.mdp import SparseGraph, TabularMDP
from stb_env.true_values.turn_graph import TurnGraph, count_positions
from stb_env.utils.progress import ProgressBar
from stb_env.utils.types import Array

MAX_POSITIONS = 2_000_000
MAX_ENTRIES = 400_000_000
MAX_STANDINGS = 20_000
GAME_OVER = -1


class Stage(NamedTuple):
    """A turn or a bet. Its *exits* are the ends of the turn, or the legal bets."""

    state: list[int]
    """The game at the start of the stage."""
    successors: Array
    """For each exit, the index of the next stage, or `GAME_OVER`."""
    rewards: Array
    """For each edge of the turn graph, or for each legal bet."""
    illegal_rewards: Array
    """For each decision of the stage, the reward for an illegal action."""


def check_size(engine: Engine, turn_positions: int, stages: int) -> None:
    """Raises `TooLargeError` if this many stages of `turn_positions` each are past the limits."""
    max_positions = min(MAX_POSITIONS, MAX_ENTRIES // engine.tables.actions)
    max_stages = min(max_positions // turn_positions, MAX_STANDINGS)
    if stages > max_stages:
        advice = ""
        if max_stages and (levels := engine.game.levels):
            advice = f". Pass levels={max_stages} or fewer, start_level={levels.graded[0]}"
        raise TooLargeError(
            f"ground truth takes at most {MAX_POSITIONS:,} positions (boxes x rolls x "
            f"standings or levels), {MAX_STANDINGS:,} standings and {MAX_ENTRIES:,} positions "
            f"x actions; {engine.game} has more{advice}"
        )


def initial_states(engine: Engine, seat: int) -> tuple[list[list[int]], Array]:
    """Returns a new game for each seat or level, and its probability.

    Levels with the same points are merged, since no observation tells them apart.
    """
    if levels := engine.game.levels:
        states = [engine.new_state() for _ in levels.graded]
        for state, level in zip(states, levels.graded, strict=True):
            enter_level(engine.tables, state, level)
        points = [state[POINTS:] for state in states]
        _, firsts, counts = np.unique(points, axis=0, return_index=True, return_counts=True)
        return [states[first] for first in np.sort(firsts)], counts[firsts.argsort()] / len(states)
    seats = range(engine.game.players) if seat == play.RANDOM_SEAT else [seat]
    return [engine.new_state(each) for each in seats], np.full(len(seats), 1 / len(seats))


def one_turn_stage(turn: TurnGraph, state: list[int], dense_reward: bool) -> Stage:
    """Returns the only stage of the one-turn game that starts in `state`."""
    rewards, illegal_rewards = turn.rewards(state, dense_reward)
    return Stage(state, np.array([GAME_OVER]), rewards, illegal_rewards[turn.is_decision])


def contest_stages(
    engine: Engine, contest: Contest, turn: TurnGraph, starts: list[list[int]], turn_positions: int
) -> Iterator[Stage]:
    """Yields the stages of a game of several turns, beginning with those of `starts`.

    Standings that give the acting player the same observation are merged.
    """
    tables = engine.tables
    states: list[list[int]] = []
    stage_numbers: dict[tuple[bool, bytes], int] = {}

    def successor_and_reward(state: list[int]) -> tuple[int, float]:
        if play.has_ended(contest, state):
            return GAME_OVER, play.final_return(tables, contest, state)
        key = state[SEAT] == state[OWN_SEAT], engine.observe(state, state[SEAT]).tobytes()
        if stage_numbers.setdefault(key, len(states)) == len(states):
            states.append(state)
            check_size(engine, turn_positions, len(states))
        return stage_numbers[key], 0.0

    for state in starts:
        play.end_or_start_turn(tables, contest, state)
        successor_and_reward(state)
    # What follows a turn depends only on its score, so one end stands for all with that score.
    ends = np.flatnonzero(turn.is_end)
    _, firsts, which = np.unique(turn.scores(starts[0])[ends], True, True)
    for state in states:  # `successor_and_reward` appends to `states` during the loop
        is_bet = state[PHASE] == BETTING
        exits = range(len(engine.legal_actions(state))) if is_bet else ends[firsts].tolist()
        outcomes = [successor_and_reward(after_exit(engine, turn, state, each)) for each in exits]
        successors, rewards = map(np.array, zip(*outcomes, strict=True))
        play.forfeit(tables, contest, forfeited := state.copy())
        illegal_rewards = np.array([play.final_return(tables, contest, forfeited)])
        if not is_bet:
            successors = successors[which]
            rewards = np.bincount(turn.offsets[ends], rewards[which], len(turn.targets))
            illegal_rewards = illegal_rewards.repeat(turn.is_decision.sum())
        yield Stage(state, successors, rewards, illegal_rewards)


def after_exit(engine: Engine, turn: TurnGraph, state: list[int], index: int) -> list[int]:
    """Returns the game after the stage that starts in `state`.

    `index` counts the legal bets or, in a turn, is the node at which the turn ends.
    """
    state = state.copy()
    if state[PHASE] == BETTING:
        play.act(engine.tables, engine.contest, state, engine.legal_actions(state)[index])
    else:
        state[BOX] = int(turn.box[index])
        state[ROLL] = int(turn.roll[index])
        state[PHASE] = TURN_OVER
    play.end_or_start_turn(engine.tables, engine.contest, state)
    return state


class Decisions(NamedTuple):
    """The decisions of one player, with one row for each."""

    nodes: Array
    observations: Array
    masks: Array
    illegal_rewards: Array


class GameGraph:
    """The part of a game's MDP that depends on neither player's policy.

    A game can be over before the agent's first decision, for example when the first roll has no
    legal move. The environment then asks for one pass, so the MDP has a *pass state* for each such
    final observation. These are its last states. No edge leads to them; episodes start there.

    Attributes:
        agent: the agent's decisions, which are the MDP's states.
        opponent: the opponent's decisions. A game for one player has none.
    """

    def __init__(self, engine: Engine, seat: int, dense_reward: bool, progress: bool) -> None:
        game = engine.game
        if game.players > 2:
            raise StbError(f"ground truth needs one or two players, not players={game.players}")
        positions = count_positions(engine)
        check_size(engine, positions, len(game.levels.graded) if game.levels else 1)
        with ProgressBar("listing decisions", positions, progress) as bar:
            self._turn = turn = TurnGraph(engine.tables, bar=bar)
        self._engine = engine
        starts, start_probabilities = initial_states(engine, seat)
        if game.contest:
            all_stages = list(contest_stages(engine, game.contest, turn, starts, positions))
        else:
            all_stages = [one_turn_stage(turn, state, dense_reward) for state in starts]
        self._states = [stage.state for stage in all_stages]
        is_bet = np.array([state[PHASE] == BETTING for state in self._states])
        # Each stage has a range of nodes, and the terminal node comes after the last stage.
        self._first_nodes = np.r_[0, np.where(is_bet, 1, turn.size).cumsum()]
        entries = self._first_nodes + np.r_[~is_bet * turn.start, 0]  # [GAME_OVER] is the terminal
        self._initial = np.bincount(entries[: len(starts)], start_probabilities, entries[-1] + 1)

        edges, agent, opponent = self._join(all_stages, entries)
        degrees, targets, self._probabilities, self._rewards = map(np.concatenate, edges)
        self._graph = SparseGraph(np.r_[degrees, 0], targets)
        self.opponent = self._concatenate(opponent)
        self._opponent_edges = np.isin(self._graph.sources, self.opponent.nodes)
        self.agent = self._concatenate([*agent, self._add_pass_states()])

    def mdp(self, opponent_policy: Array) -> TabularMDP:
        """Returns the agent's MDP, given the probabilities of the opponent's legal actions."""
        probabilities = self._probabilities.copy()
        probabilities[: len(self._opponent_edges)][self._opponent_edges] = opponent_policy
        # The agent's actions have probability 0 here, so play stops at its first decision.
        reached = self._graph.occupancy(probabilities, self._initial)
        ending = reached[self._graph.sources[self._early_ends]] * probabilities[self._early_ends]
        start = (reached + np.bincount(self._pass_nodes, ending, len(reached)))[self.agent.nodes]
        nodes, _, masks, illegal_rewards = self.agent
        rewards = self._rewards
        return TabularMDP(self._graph, rewards, probabilities, nodes, masks, start, illegal_rewards)

    def _join(
        self, all_stages: list[Stage], entries: Array
    ) -> tuple[list[tuple[Array, ...]], list[Decisions], list[Decisions]]:
        """Returns the stages' degrees, targets, probabilities and rewards, and both players'
        decisions. `entries` gives the node at which each stage begins."""
        engine = self._engine
        turn = self._turn
        turn_nodes, turn_observations, turn_masks = turn.decisions()
        edges = []
        players: tuple[list[Decisions], list[Decisions]] = [], []
        for stage, first in zip(all_stages, self._first_nodes[:-1], strict=True):
            state = stage.state
            observations = engine.observe(state, state[SEAT] if engine.contest else 0)[None]
            if state[PHASE] == BETTING:
                targets = entries[stage.successors]
                edges.append((np.array([len(targets)]), targets, 0.0 * targets, stage.rewards))
                nodes = np.array([first])
                masks = engine.mask(state).view(np.bool_)[None]
            else:
                targets = turn.targets + first
                targets[turn.offsets[:-1][turn.is_end]] = entries[stage.successors]
                edges.append((turn.degrees, targets, turn.probabilities, stage.rewards))
                nodes = turn_nodes + first
                masks = turn_masks
                observations = observations.repeat(len(nodes), axis=0)
                observations[:, : turn_observations.shape[1]] = turn_observations
            is_opponent = bool(engine.contest) and state[SEAT] != state[OWN_SEAT]
            players[is_opponent].append(
                Decisions(nodes, observations, masks, stage.illegal_rewards)
            )
        return list(zip(*edges, strict=True)), *players

    def _add_pass_states(self) -> Decisions:
        """Finds the edges that can end a game before the agent acts, and adds their pass states."""
        graph = self._graph
        terminal = graph.size - 1
        # Against a uniformly random opponent, everything that can happen does.
        weights = self._probabilities + self._opponent_edges / graph.degrees[graph.sources]
        flow = graph.occupancy(weights, self._initial)[graph.sources] * weights
        self._early_ends = np.flatnonzero((flow > 0) & (graph.targets == terminal))
        final = np.array([*map(self._final_observation, self._early_ends.tolist())], np.float32)
        final = final.reshape(-1, self._engine.observation_size)
        observations, firsts, rows = np.unique(final, True, True, axis=0)
        self._pass_nodes = graph.size + rows.ravel()
        rewards = self._rewards[self._early_ends[firsts]]
        ones = np.ones(len(rewards), np.int64)
        if len(ones):  # otherwise the graph stays, with the sorted edges that it has cached
            self._graph = SparseGraph(
                np.r_[graph.degrees, ones], np.r_[graph.targets, ones * terminal]
            )
        self._rewards = np.r_[self._rewards, rewards]
        self._probabilities = np.r_[self._probabilities, 0 * ones]
        self._initial = np.r_[self._initial, 0 * ones]
        masks = np.tile(np.arange(self._engine.tables.actions) == PASS, (len(ones), 1))
        return Decisions(terminal + ones.cumsum(), observations, masks, rewards)

    def _final_observation(self, edge: int) -> Array:
        """Returns what the agent observes after an edge that ends the game."""
        node = self._graph.sources[edge]
        stage = np.searchsorted(self._first_nodes, node, side="right") - 1
        is_bet = self._states[stage][PHASE] == BETTING
        index = edge - self._graph.offsets[node] if is_bet else node - self._first_nodes[stage]
        state = after_exit(self._engine, self._turn, self._states[stage], index)
        return self._engine.observe(state, state[OWN_SEAT] if self._engine.contest else 0)

    def _concatenate(self, parts: list[Decisions]) -> Decisions:
        observations = np.empty((0, self._engine.observation_size), np.float32)
        masks = np.empty((0, self._engine.tables.actions), np.bool_)
        empty = Decisions(np.empty(0, np.int64), observations, masks, np.empty(0))
        return Decisions(*map(np.concatenate, zip(empty, *parts, strict=True)))


game_graph = lru_cache(maxsize=2)(GameGraph)
"""Returns the graph of a game. The last two are cached, for the points of a learning curve."""
