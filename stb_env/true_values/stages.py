"""Lists the stages of a game, and refuses games that have too many.

A *stage* is one turn or one betting decision. A game of one turn has a stage for each level. A
longer game has one for each *standing*: the totals, seat, round and stakes between turns.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from stb_env.errors import TooLargeError
from stb_env.game import play
from stb_env.game.engine import Engine
from stb_env.game.games import Contest
from stb_env.game.state import BETTING, BOX, OWN_SEAT, PHASE, POINTS, ROLL, SEAT, TURN_OVER
from stb_env.game.turn import enter_level
from stb_env.true_values.turn_graph import TurnGraph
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
