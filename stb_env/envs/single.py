"""The environment that `gym.make` gives."""

from __future__ import annotations

from typing import Unpack

from stb_env.envs.keywords import names_game_keywords
from stb_env.game.games import DEFAULT_ID, GameLike
from stb_env.policies.opponents import ENV_KEYWORDS, read_settings
from stb_env.stepping.single_env import SingleEnv
from stb_env.utils.types import GameKeywords, Seated


class ShutTheBoxEnv(SingleEnv):
    """Shut the Box: roll, shut open tiles that add up to the roll, and roll again.

    **Action space.** `Discrete`. Action 0 passes, then come the tile sets by sum, then the dice
    choices and bets where the rules have them. See `moves` and `action_names`. The legal actions
    are in `info["action_mask"]` (int8) and `action_masks()` (bool).

    **Observation space.** A flat float32 `Box`: a bit for each open tile, the roll's total
    one-hot, and whatever else the game needs to be Markov. See `observation_layout`.

    **Rewards.** Given at the end: minus the score, 1 or 0 where the aim is to shut, a zero-sum
    share in a multiplayer game, or chips.

    **Starting state.** Every tile open and the dice rolled, or the position of `reset`'s options.

    **Episode end.** A step runs on to the next decision, so the episode ends in the step that
    decides the result.

    Args:
        game: an id, a `Game`, a `Rules` or another environment.
        illegal: what a masked-out action does: `"forfeit"`, `"raise"`, or `"nearest"`, which
            plays the legal action closest in number.
        dense_reward: gives the score before minus the score after, at each step.
        seat: in a multiplayer game, the agent's seat or `"random"`. With `"all"` the caller plays
            every seat in turn, and receives seat 0's return.
        opponents: anything that `as_policy` takes, or a list with one for each other seat.
        render_mode: `"ansi"`, `"rgb_array"` or `"human"`.
        **rules: the keywords of `Rules`, and those of the id.

    Raises:
        StbError: for an unknown keyword, or a value that it cannot have.
    """

    @names_game_keywords
    def __init__(
        self,
        game: GameLike = DEFAULT_ID,
        *,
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
        super().__init__(read_settings(game, {**own, **rules}))
