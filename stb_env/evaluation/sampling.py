"""Plays episodes in the compiled environment, for the figures that are estimated."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from itertools import islice
from typing import NamedTuple

import numpy as np

from stb_env.errors import StbError
from stb_env.evaluation.checked_policy import CheckedPolicy
from stb_env.evaluation.exact import build_report
from stb_env.evaluation.report import Report
from stb_env.evaluation.results import HeadToHead
from stb_env.game.bits import STREAM_MASK
from stb_env.game.state import SIDE_STREAM, STREAM
from stb_env.game.tables import PASS
from stb_env.solver.scores import possible_scores
from stb_env.solver.values import Values
from stb_env.stepping.game_array import GameArray
from stb_env.stepping.settings import Settings
from stb_env.utils.intervals import Z_95, interval_of_losses
from stb_env.utils.policy_output import sample
from stb_env.utils.progress import ProgressBar
from stb_env.utils.types import Array

_BULK_ROWS = 1_024
_LIMIT_EPISODES = 500
_NEGLIGIBLE = 1e-6


class _Played(NamedTuple):
    """A row for each decision."""

    episodes: Array
    observations: Array
    masks: Array
    actions: Array
    rewards: Array
    ended: Array
    score: Array  # this and the rest are from the info after it
    is_success: Array
    illegal_action: Array


def _play(
    player: CheckedPolicy, settings: Settings, episodes: int, seed: int, bar: ProgressBar
) -> Iterator[_Played]:
    generator, forget = np.random.default_rng(seed), getattr(player.policy, "reset", None)
    batch = None
    for first in range(0, episodes, player.batch_rows):
        size = min(player.batch_rows, episodes - first)
        batch = batch if batch and batch.size == size else GameArray(settings, size)
        for slot in (STREAM, SIDE_STREAM)[: 2 if settings.engine.scales else 1]:
            batch.states[:, slot] = generator.integers(STREAM_MASK, size=size)
        now, rows = batch.reset(keyed=True), np.arange(size)
        if forget:
            forget()
        while len(rows):
            observations, masks = now.observations[rows], now.info["action_mask"][rows] > 0
            actions = np.full(size, PASS)
            actions[rows] = sample(player.ask(observations, masks), generator.random(len(rows)))
            now = batch.step(actions, restart=False)
            ended = (now.terminated | now.truncated)[rows]
            facts = (now.info[key][rows] for key in _Played._fields[-3:])
            yield _Played(
                first + rows, observations, masks, actions[rows], now.rewards[rows], ended, *facts
            )
            rows = rows[~ended]
            bar.move_to(first + size - len(rows))


def play_episodes(
    player: CheckedPolicy, settings: Settings, episodes: int, seed: int, progress: bool
) -> Iterator[_Played]:
    """Joins the steps of a policy that plays alone, so that they are graded in bulk."""
    with ProgressBar("sampling", episodes, progress) as bar:
        steps = _play(player, settings, episodes, seed, bar)
        while taken := list(islice(steps, max(1, _BULK_ROWS // player.batch_rows))):
            yield _Played(*map(np.concatenate, zip(*taken, strict=True)))


def sample_returns(
    player: CheckedPolicy, settings: Settings, episodes: int, seed: int, progress: bool
) -> Array:
    returns = np.zeros(episodes)
    for step in play_episodes(player, settings, episodes, seed, progress):
        np.add.at(returns, step.episodes, step.rewards)
    return returns


def check_time_limit(player: CheckedPolicy, settings: Settings, limit: int) -> None:
    """Refuses a time limit that the policy reaches with more than a negligible probability.

    The lengths of episodes have a geometric tail. If the longest of N episodes takes M steps, one
    takes `limit` steps with a probability of about `N ** (-limit / M)`.
    """
    lengths = np.zeros(_LIMIT_EPISODES, np.int64)
    for step in _play(player, settings, _LIMIT_EPISODES, 0, ProgressBar("", 1, enabled=False)):
        lengths[step.episodes] += 1
        if _LIMIT_EPISODES ** (-limit / lengths[step.episodes].max()) > _NEGLIGIBLE:
            raise StbError(
                f"the time limit of {limit:,} steps changes the length of episodes, some of which "
                f"take over {lengths.max():,} steps, so an exact grade would be wrong there; to "
                f"grade in the plain game, pass that, such as game={settings.engine.game!r}"
            )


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
        np.add.at(losses, step.episodes, values.losses(step.observations, step.actions))
        np.add.at(outcomes, scores.searchsorted(step.score[step.ended]), 1 / episodes)
        successes += int(step.is_success[step.ended].sum())
        # A longer game that was over before the policy's first decision cannot be forfeited.
        settled = step.masks[:, PASS] & (engine.contest is not None)
        forfeits += int(step.illegal_action[~settled].sum())
    optimal = values.start_value(settings.seat)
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
        interval=interval_of_losses(losses, _range_of_returns(values)),
        episodes=episodes,
        **of_turns,
    )


def _range_of_returns(values: Values) -> float:
    """The best return minus the worst, which bounds what a mistake can be expected to cost."""
    contest = values.engine.contest
    if contest is None:
        return float(np.ptp(values.outcome_values(np.arange(1))))
    return 1.0 if contest.players == 1 else 2.0 * max(contest.stack, 1)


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
    return HeadToHead(
        value,
        by_seat,
        False,
        (value - margin, value + margin),
        returns.size,
        str(settings.engine.game),
    )
