"""Enters the games in the registries of Gymnasium and PettingZoo."""

import sys

import gymnasium

from stb_env.game.games import GAMES


def register_games() -> None:
    for game_id in GAMES:
        if game_id not in gymnasium.registry:
            gymnasium.register(
                game_id,
                entry_point="stb_env:ShutTheBoxEnv",
                vector_entry_point="stb_env:ShutTheBoxVectorEnv",
                kwargs={"game": game_id},
                # The environment checks the order of calls itself, without a wrapper's cost.
                order_enforce=False,
                disable_env_checker=True,
            )
    # PettingZoo is optional and slow to import, so it is served only if it is there already.
    if hasattr(sys.modules.get("pettingzoo"), "aec_registry"):
        register_multiplayer_games()


def register_multiplayer_games() -> None:
    import pettingzoo

    for game_id, defaults in GAMES.items():
        if "players" in defaults and game_id not in pettingzoo.aec_registry:
            pettingzoo.register("aec", game_id, "stb_env.table:env", kwargs={"game": game_id})
