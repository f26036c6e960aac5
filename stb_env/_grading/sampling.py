"""Plays episodes in the compiled environment, for the figures that are estimated."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from stb_env._envs.batch import Batch, Outputs
from stb_env._envs.settings import Settings
from stb_env._game.bits import STREAM_MASK
from stb_env._game.state import SIDE_STREAM, STREAM
from stb_env._game.tables import PASS
from stb_env._grading.checked_policy import CheckedPolicy
from stb_env._grading.exact import build_report
from stb_env._grading.report import Report
from stb_env._grading.results import HeadToHead
from stb_env._solver.scores import possible_scores
from stb_env._solver.values import Values
from stb_env._support.answers import sample
from stb_env._support.intervals import Z_95, interval_of
from stb_env._support.progress import Progress
from stb_env._support.types import Array


class Step(NamedTuple):
    """One decision in each of the episodes still running."""

    episodes: Array
    observations: Array
    masks: Array
    actions: Array
    rows: Array  # of these episodes in `after`
    after: Outputs


def play_episodes(
    player: CheckedPolicy, settings: Settings, episodes: int, seed: int, progress: bool
) -> Iterator[Step]:
    generator = np.random.default_rng(seed)
    with Progress("sampling", episodes, progress) as bar:
        for first in range(0, episodes, player.batch_rows):
            batch = Batch(settings, min(player.batch_rows, episodes - first))
            for slot in (STREAM, SIDE_STREAM)[: 2 if settings.engine.scales else 1]:
                batch.states[:, slot] = generator.integers(STREAM_MASK, size=batch.size)
            now = batch.reset(keyed=True)
            rows = np.arange(batch.size)
            while len(rows):
                observations = now.observations[rows]
                masks = now.info["action_mask"][rows].view(np.bool_)
                answer = player.ask(observations, masks)
                actions = np.full(batch.size, PASS)
                actions[rows] = sample(answer, generator.random(len(rows)))
                now = batch.step(actions, restart=False)
                yield Step(first + rows, observations, masks, actions[rows], rows, now)
                rows = rows[~(now.terminated | now.truncated)[rows]]
                bar.move_to(first + batch.size - len(rows))


def sample_returns(
    player: CheckedPolicy, settings: Settings, episodes: int, seed: int, progress: bool
) -> Array:
    returns = np.zeros(episodes)
    for step in play_episodes(player, settings, episodes, seed, progress):
        returns[step.episodes] += step.after.rewards[step.rows]
    return returns


def estimate(
    player: CheckedPolicy,
    settings: Settings,
    values: Values,
    episodes: int,
    seed: int,
    progress: bool,
) -> Report:
    """Sums the solver's loss over each episode's decisions, whose mean is the regret."""
    engine, scores = player.engine, possible_scores(player.engine)
    losses, outcomes = np.zeros(episodes), np.zeros(len(scores))
    successes = forfeits = 0
    for step in play_episodes(player, settings, episodes, seed, progress):
        losses[step.episodes] += values.losses(step.observations, step.actions)
        info = step.after.info
        ended = step.rows[(step.after.terminated | step.after.truncated)[step.rows]]
        np.add.at(outcomes, scores.searchsorted(info["score"][ended]), 1 / episodes)
        successes += int(info["is_success"][ended].sum())
        # A longer game that was over before the policy's first decision cannot be forfeited.
        settled = step.masks[:, PASS] & (engine.contest is not None)
        forfeits += int(info["illegal_action"][step.rows[~settled]].sum())
    optimal, (low, high) = values.start_value(settings.seat), interval_of(losses)
    # Episodes show how each turn ends only where there is a single turn.
    of_turns: dict[str, object] = {"score_distribution": {}} if engine.contest else {}
    of_turns["shut_probability"] = successes / episodes if engine.game.players == 1 else None
    return build_report(
        engine,
        optimal - float(losses.mean()),
        optimal,
        outcomes,
        illegal_probability=forfeits / episodes,
        exact=False,
        interval=(max(0.0, low), high),
        episodes=episodes,
        **of_turns,
    )


def simulate_seats(
    player: CheckedPolicy, settings: Settings, episodes: int, seed: int, progress: bool
) -> HeadToHead:
    """Shares the episodes evenly among the seats."""
    players = settings.engine.game.players
    returns = np.zeros((players, max(2, -(-episodes // players))))
    for seat, seat_seed in enumerate(np.random.SeedSequence(seed).generate_state(players).tolist()):
        seated = replace(settings, seat=seat)
        returns[seat] = sample_returns(player, seated, returns.shape[1], seat_seed, progress)
    value = float(returns.mean())
    margin = float(Z_95 * np.sqrt(returns.var(axis=1, ddof=1).mean() / returns.size))
    by_seat = tuple(returns.mean(axis=1).tolist())
    return HeadToHead(value, by_seat, False, (value - margin, value + margin), returns.size)
