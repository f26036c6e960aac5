"""The environment that `gym.make_vec` gives."""

from __future__ import annotations

from typing import Unpack

from gymnasium.vector import AutoresetMode

from stb_env.envs.compiled_vector import CompiledVectorEnv
from stb_env.envs.keywords import names_game_keywords
from stb_env.game.games import DEFAULT_ID, GameLike
from stb_env.policies.opponents import ENV_KEYWORDS, read_settings
from stb_env.utils.types import GameKeywords, Seated

_VECTOR_KEYWORDS = ("autoreset_mode", "threads", "copy", "max_episode_steps", "disable_env_checker")


class ShutTheBoxVectorEnv(CompiledVectorEnv):
    """Compiled games that behave, roll for roll, like `SyncVectorEnv` over single ones.

    Args:
        num_envs: how many games.
        game: an id, a `Game`, a `Rules` or an environment.
        autoreset_mode: any of Gymnasium's three.
        threads: changes the speed of large batches, and never the results.
        copy: with False, `step` and `reset` return the same arrays every time, overwritten.
        max_episode_steps: truncates each episode after so many steps, as `TimeLimit` does.
        disable_env_checker: has no effect: Gymnasium has no checker for vector environments.
        illegal: as for `ShutTheBoxEnv`.
        dense_reward: as for `ShutTheBoxEnv`.
        seat: as for `ShutTheBoxEnv`, without `"all"`.
        opponents: as for `ShutTheBoxEnv`.
        render_mode: `"ansi"` or `"rgb_array"`.
        **rules: the keywords of `Rules`, and those of the id.

    Raises:
        StbError: for an unknown keyword, or a value that it cannot have.
    """

    @names_game_keywords
    def __init__(
        self,
        num_envs: int = 1,
        game: GameLike = DEFAULT_ID,
        *,
        autoreset_mode: AutoresetMode | str = AutoresetMode.NEXT_STEP,
        threads: int | None = None,
        copy: bool = True,
        max_episode_steps: int | None = None,
        disable_env_checker: bool | None = None,
        illegal: str = "forfeit",
        dense_reward: bool = False,
        seat: int | str | None = None,
        opponents: Seated = None,
        render_mode: str | None = None,
        **rules: Unpack[GameKeywords],
    ) -> None:
        own = dict(
            zip(ENV_KEYWORDS, (illegal, dense_reward, seat, opponents, render_mode), strict=True)
        )
        settings = read_settings(game, {**own, **rules}, also=_VECTOR_KEYWORDS)
        super().__init__(settings, num_envs, autoreset_mode, threads, copy, max_episode_steps)
