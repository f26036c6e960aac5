"""`evaluate` and `exploitability`."""

from __future__ import annotations

from typing import Any

from stb_env._checks import whole
from stb_env._exact.examination import (
    Examination,
    game_for,
    opponent_habits,
    reference_values,
    require_two_at_most,
)
from stb_env._exact.forward import Habits
from stb_env._exact.grading import best_reply, grade_contest, grade_turn, habits_of, start_value
from stb_env._exact.report import Report
from stb_env._exact.sampling import estimate
from stb_env._game.play import RANDOM_SEAT
from stb_env.errors import StbError

MAX_EPISODES = 10**8


def evaluate(
    policy: Any,
    game: Any = None,
    *,
    deterministic: bool = True,
    illegal: str = "raise",
    seat: int | str | None = None,
    opponents: Any = None,
    episodes: int | None = None,
    seed: int = 0,
    mistakes: bool = True,
    progress: bool = True,
    **rules: Any,
) -> Report:
    """Grades a policy against perfect play, exactly unless `episodes` is given.

    Args:
        policy: a memoryless `(observations, masks) -> actions or probabilities`, an SB3 model,
            a loaded agent, a name from `stb_env.policies`, or `"module:function"`.
        game: an id, an environment or a `Rules`; `rules` are laid over it. By default the game
            that the policy was made for, else ShutTheBox-v0.
        deterministic: whether a model or loaded agent plays greedily.
        illegal: `"forfeit"` grades masked-out choices as the environment would.
        seat: at a table, 0, 1 or `"random"` for the mean of both.
        opponents: at a table, the other player; by default the environment's, or `"optimal"`.
        episodes: estimate the regret from the losses in this many episodes, drawn from `seed`.
        mistakes: False skips the list of mistakes, which saves time in big games.
        progress: whether slow work shows progress on standard error.
    """
    game = game_for(policy, game)
    require_two_at_most(game, rules)
    table = {"seat": seat, "opponents": opponents}
    exam = Examination.prepare(policy, game, rules | table, deterministic, illegal)
    settings, player = exam.settings, exam.player
    if episodes is not None:
        episodes, seed = whole("episodes", episodes, 2, MAX_EPISODES), whole("seed", seed, 0)
        values = reference_values(settings, progress)
        return estimate(player, settings, values, episodes, seed, progress)
    if settings.engine.contest is None:
        return grade_turn(player, mistakes, progress)
    own, other = habits_of(player, progress), opponent_habits(settings, progress)
    return grade_contest(own, other, settings.seat, mistakes, progress)


def exploitability(
    policy: Any,
    game: Any = None,
    *,
    deterministic: bool = True,
    illegal: str = "raise",
    progress: bool = True,
    **rules: Any,
) -> float:
    """What a perfect counter-strategy gains over the game's value, averaged over both seats."""
    game = game_for(policy, game, "ShutTheBoxMatch-v0")
    require_two_at_most(game, rules)
    exam = Examination.prepare(policy, game, rules, deterministic, illegal)
    if exam.settings.opponents is None:
        raise StbError(
            f"exploitability needs a game for two, not {exam.settings.engine.game.id}; "
            "evaluate gives the regret"
        )
    return gain_against(habits_of(exam.player, progress), progress)


def gain_against(habits: Habits, progress: bool) -> float:
    # The game's values in the two seats cancel.
    reply = best_reply(habits.graph.engine, habits, progress, assume_perfect=False)
    return max(0.0, start_value(reply, RANDOM_SEAT))
