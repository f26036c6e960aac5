"""One policy against another: exact for two players, else simulated."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from stb_env._checks import whole
from stb_env._exact.evaluate import MAX_EPISODES
from stb_env._exact.examination import Examination, game_for, opponent_habits
from stb_env._exact.forward import follow_play
from stb_env._exact.grading import first_turns, habits_of
from stb_env._exact.limits import is_solvable
from stb_env._exact.sampling import Z_95, sample_returns
from stb_env.errors import StbError

DEFAULT_EPISODES = 20_000


@dataclass(frozen=True)
class HeadToHead:
    value: float
    """The policy's expected return, averaged over the seats."""
    by_seat: tuple[float, ...]
    exact: bool
    interval: tuple[float, float] | None = None
    """A simulation's 95% confidence interval for `value`."""
    episodes: int | None = None


def head_to_head(
    policy: Any,
    opponents: Any,
    game: Any = None,
    *,
    deterministic: bool = True,
    illegal: str = "raise",
    episodes: int | None = None,
    seed: int = 0,
    progress: bool = True,
    **rules: Any,
) -> HeadToHead:
    """`policy` in each seat in turn, against `opponents` in the others.

    Exact for two players under rules that can be solved. Otherwise, or if `episodes` is given,
    that many games are simulated, shared evenly among the seats.
    """
    game = game_for(policy, game, "ShutTheBoxMatch-v0")
    exam = Examination.prepare(
        policy, game, rules | {"opponents": opponents}, deterministic, illegal
    )
    engine = exam.settings.engine
    if exam.settings.opponents is None:
        raise StbError(f"{engine.game.id} is a game for one player, so it has no head-to-head")
    if episodes is not None or engine.game.players > 2 or not is_solvable(engine):
        games = whole(
            "episodes", DEFAULT_EPISODES if episodes is None else episodes, 2, MAX_EPISODES
        )
        return _simulate(exam, games, whole("seed", seed, 0), progress)
    own, other = habits_of(exam.player, progress), opponent_habits(exam.settings, progress)
    assert other is not None
    by_seat = [follow_play(own.graph, [own, other], first_turns(s), progress)[1] for s in (0, 1)]
    return HeadToHead(sum(by_seat) / 2, tuple(by_seat), exact=True)


def _simulate(exam: Examination, episodes: int, seed: int, progress: bool) -> HeadToHead:
    players = exam.settings.engine.game.players
    returns = np.zeros((players, max(2, -(-episodes // players))))
    for seat, seat_seed in enumerate(np.random.SeedSequence(seed).generate_state(players).tolist()):
        seated = replace(exam.settings, seat=seat)
        returns[seat] = sample_returns(exam.player, seated, returns.shape[1], seat_seed, progress)
    value = float(returns.mean())
    margin = float(Z_95 * np.sqrt(returns.var(axis=1, ddof=1).mean() / returns.size))
    by_seat = tuple(returns.mean(axis=1).tolist())
    return HeadToHead(value, by_seat, False, (value - margin, value + margin), returns.size)
