"""Sets up a grading: the game, the policy as the environment would call it, and the opponent."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from stb_env import policies
from stb_env._adapters import as_policy, is_sb3_model
from stb_env._envs.settings import ENV_KEYWORDS, Settings, read_illegal
from stb_env._exact.forward import Habits
from stb_env._exact.grading import best_reply, habits_of
from stb_env._exact.limits import check_solvable
from stb_env._exact.player import Player
from stb_env._exact.solution import perfect_values
from stb_env._exact.values import Values
from stb_env._exact.wrapped import model_transform, observation_transform
from stb_env._game.engine import engine_for
from stb_env._game.games import DEFAULT_ID, Game, as_game, base_env
from stb_env.errors import StbError


@dataclass(frozen=True)
class Examination:
    settings: Settings
    player: Player

    @classmethod
    def prepare(
        cls,
        policy: Any,
        game: Any,
        keywords: Mapping[str, Any],
        deterministic: bool = True,
        illegal: str = "raise",
    ) -> Examination:
        """`keywords` may hold `seat` and `opponents`, which default to the environment's own."""
        keywords = {k: v for k, v in keywords.items() if v is not None or k not in ENV_KEYWORDS}
        inherited = getattr(base_env(game), "settings", None)
        if inherited:
            keywords = inherited.table_keywords() | keywords
        transform = observation_transform(game) or model_transform(policy)
        settings = Settings.read(game, keywords, also=("deterministic", "episodes", "progress"))
        function = as_policy(policy, settings.engine, deterministic)
        forfeits = read_illegal(illegal) == "forfeit"
        if (isinstance(policy, str) and policy in policies.NAMES) or hasattr(policy, "policy_for"):
            transform = None  # this package's own policies read plain observations
        return cls(settings, Player(function, settings.engine, forfeits, transform))


def game_for(policy: Any, game: Any, otherwise: str = DEFAULT_ID) -> Any:
    """`game` or, if that is None, the one that the policy was made for."""
    if game is not None:
        return game
    trained_on = base_env(getattr(policy, "env", None)) if is_sb3_model(policy) else policy
    own = getattr(trained_on, "game", None)
    return own if isinstance(own, Game) else otherwise


def require_two_at_most(game: Any, keywords: Mapping[str, Any]) -> None:
    rules = {name: value for name, value in keywords.items() if name not in ENV_KEYWORDS}
    settled = as_game(game, rules, also=(*ENV_KEYWORDS, "deterministic", "episodes", "progress"))
    if settled.players > 2:
        raise StbError(
            f"exact grades need one or two players, not players={settled.players}; "
            "stb_env.head_to_head simulates larger tables"
        )
    check_solvable(engine_for(settled))


def opponent_habits(settings: Settings, progress: bool) -> Habits | None:
    if settings.opponents is None:
        return None
    opponent = Player(settings.opponents.policies[0], settings.engine, who="the opponent")
    return habits_of(opponent, progress)


def reference_values(settings: Settings, progress: bool) -> Values:
    """What losses are measured against: perfect play or, at a table for two, the best reply."""
    if settings.engine.game.players != 2:
        return perfect_values(settings.engine, progress)
    return best_reply(settings.engine, opponent_habits(settings, progress), progress)
