"""An `Evaluator`'s methods as functions, for a single policy."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, Unpack

from stb_env.errors import StbError
from stb_env.evaluation.evaluator import Evaluator
from stb_env.evaluation.report import Report
from stb_env.evaluation.results import HeadToHead, Overestimation
from stb_env.game.games import GameLike
from stb_env.policies.adapter import game_for
from stb_env.policies.preprocessing.statistics_reader import Statistics
from stb_env.utils.types import GameKeywords, PolicyLike, Seated

_MATCH = "ShutTheBoxMatch-v0"


def evaluate(
    policy: PolicyLike,
    game: GameLike | None = None,
    *,
    deterministic: bool = True,
    illegal: str = "raise",
    seat: int | str | None = None,
    opponents: Seated = None,
    episodes: int | None = None,
    seed: int = 0,
    mistakes: bool = True,
    statistics: Statistics = None,
    dense_reward: bool | None = None,
    progress: bool = True,
    **rules: Unpack[GameKeywords],
) -> Report:
    """Grades a policy against perfect play, exactly unless `episodes` is given.

    Args:
        policy: a function `(observations, masks) -> actions or probabilities`, an SB3 model,
            a loaded agent, a name from `stb_env.policies`, or `"module:function"`.
        game: an id, a `Game`, a `Rules` or an environment. By default a model's live
            environment, or the game that one of this package's agents or models records; for a
            function, ShutTheBox-v0. Another library's saved model or bare policy needs it.
        deterministic: whether a model or loaded agent plays greedily.
        illegal: `"forfeit"` or `"nearest"` grades masked-out choices as that environment would.
            A model from an environment with `"nearest"` is graded so by default.
        seat: in a multiplayer game, 0, 1 or `"random"` for the mean of both.
        opponents: in a multiplayer game, the other player; by default the environment's, or
            `"optimal"`.
        episodes: estimate the regret from the losses in this many episodes. A policy that
            samples or remembers is played one position at a time.
        seed: for those episodes.
        mistakes: False skips the list of mistakes, which saves time in big games.
        statistics: for a model that was trained on normalised observations; see `as_policy`.
        dense_reward: as for `Evaluator`.
        progress: whether slow work shows progress on standard error.
        **rules: keywords that override those of `game`.

    Returns:
        The grade.

    Raises:
        PolicyError: if the policy's answers cannot be graded.
        TooLargeError: if the game is past the solver's limits.
        StbError: for a bad keyword, a wrapper that changes the game, or more than two players.

    Examples:
        >>> import stb_env
        >>> round(stb_env.evaluate("fewest-tiles").regret, 3)
        0.166
    """
    evaluator = Evaluator(
        game_for(policy, game),
        seat=seat,
        opponents=opponents,
        illegal=illegal,
        dense_reward=dense_reward,
        progress=progress,
        **rules,
    )
    return evaluator.evaluate(
        policy,
        deterministic=deterministic,
        episodes=episodes,
        seed=seed,
        mistakes=mistakes,
        statistics=statistics,
    )


def exploitability(
    policy: PolicyLike | list[PolicyLike],
    game: GameLike | None = None,
    *,
    deterministic: bool = True,
    illegal: str = "raise",
    statistics: Statistics = None,
    progress: bool = True,
    **rules: Unpack[GameKeywords],
) -> float:
    """What a perfect counter-strategy gains over the game's value, averaged over both seats.

    Args:
        policy: as for `evaluate`; or a list of two, one for each seat.
        game: as for `evaluate`; failing the policy's own, ShutTheBoxMatch-v0.
        deterministic: as for `evaluate`.
        illegal: as for `evaluate`.
        statistics: as for `evaluate`.
        progress: as for `evaluate`.
        **rules: keywords that override those of `game`.

    Returns:
        The gain, which is 0 for perfect play.

    Raises:
        StbError: as `evaluate` does, and unless the game is for two.

    Examples:
        >>> import stb_env
        >>> round(stb_env.exploitability("optimal", tiles=6, limit=10), 9)
        0.0
    """
    _refuse_seating(rules, "exploitability", "is against a best response in both seats")
    given = game_for(policy, game, _MATCH)
    evaluator = Evaluator(given, illegal=illegal, progress=progress, **rules)
    return evaluator.exploitability(policy, deterministic=deterministic, statistics=statistics)


def head_to_head(
    policy: PolicyLike,
    opponents: Seated,
    game: GameLike | None = None,
    *,
    deterministic: bool = True,
    illegal: str = "raise",
    episodes: int | None = None,
    seed: int = 0,
    statistics: Statistics = None,
    progress: bool = True,
    **rules: Unpack[GameKeywords],
) -> HeadToHead:
    """Puts a policy in each seat in turn: exact for two players under rules that can be solved.

    Args:
        policy: as for `evaluate`.
        opponents: one for all other seats, or a list with one for each.
        game: as for `evaluate`; failing the policy's own, ShutTheBoxMatch-v0.
        deterministic: whether models and loaded agents play greedily, on both sides.
        illegal: as for `evaluate`.
        episodes: simulate this many games, shared evenly among the seats. Where there is no
            exact result, 20,000 by default.
        seed: for those games.
        statistics: the policy's, as for `evaluate`.
        progress: as for `evaluate`.
        **rules: keywords that override those of `game`.

    Returns:
        The policy's expected return.

    Raises:
        StbError: for a policy that cannot be played, or a game for one player.

    Examples:
        >>> import stb_env
        >>> stb_env.head_to_head("fewest-tiles", "random", tiles=6, limit=10).value > 0
        True
    """
    _refuse_seating(rules, "head_to_head", "plays every seat in turn")
    given = game_for(policy, game, _MATCH)
    evaluator = Evaluator(given, opponents=opponents, illegal=illegal, progress=progress, **rules)
    return evaluator.head_to_head(
        policy, deterministic=deterministic, episodes=episodes, seed=seed, statistics=statistics
    )


def overestimation(
    agent: PolicyLike,
    game: GameLike | None = None,
    *,
    statistics: Statistics = None,
    progress: bool = True,
    **keywords: Any,
) -> Overestimation:
    """The exact over-estimation of a value-based agent.

    Args:
        agent: a loaded agent or an SB3 model with Q-values, or a function
            `(observations, masks) -> Q-values[N, A]` in units of the undiscounted return.
        game: as for `evaluate`.
        statistics: as for `evaluate`.
        progress: as for `evaluate`.
        **keywords: the game's, `dense_reward`, and in a multiplayer game `seat` and `opponents`.

    Returns:
        Means over the decisions that its greedy play meets.

    Raises:
        StbError: as `evaluate` does, and if the agent has no Q-values.
    """
    if "illegal" in keywords:
        raise StbError("overestimation takes no illegal=: it follows the best legal action")
    evaluator = Evaluator(game_for(agent, game), progress=progress, **keywords)
    return evaluator.overestimation(agent, statistics=statistics)


def _refuse_seating(keywords: Mapping[str, object], function: str, reason: str) -> None:
    """`Evaluator` would accept these keywords, and the result would not depend on them."""
    for name in keywords.keys() & {"seat", "opponents"}:
        raise StbError(f"{function} takes no {name}=: it {reason}")
