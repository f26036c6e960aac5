"""Enters the games in the registries of Gymnasium and PettingZoo."""

import sys

import gymnasium

from stb_env.game.games import FORM_IDS, GAMES


def register_games() -> None:
    for game_id in GAMES:
        _register(game_id, "stb_env:ShutTheBoxEnv", "stb_env:ShutTheBoxVectorEnv", game=game_id)
    for form_id, form in FORM_IDS.items():
        _register(
            form_id, "stb_env.wrappers:make_env", "stb_env.wrappers:make_vector_env", actions=form
        )
    # PettingZoo is optional and slow to import, so it is served only if it is there already.
    if hasattr(sys.modules.get("pettingzoo"), "aec_registry"):
        register_multiplayer_games()


def _register(env_id: str, entry_point: str, vector_entry_point: str, **kwargs: str) -> None:
    if env_id not in gymnasium.registry:
        gymnasium.register(
            env_id,
            entry_point=entry_point,
            vector_entry_point=vector_entry_point,
            kwargs=kwargs,
            # The environment checks the order of calls itself, without a wrapper's cost.
            order_enforce=False,
            disable_env_checker=True,
        )


def register_multiplayer_games() -> None:
    import pettingzoo

    for game_id, defaults in GAMES.items():
        if "players" in defaults and game_id not in pettingzoo.aec_registry:
            pettingzoo.register("aec", game_id, "stb_env.table:env", kwargs={"game": game_id})
