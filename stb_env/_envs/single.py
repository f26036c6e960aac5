"""The Gymnasium environment for one player, or one seat at a table."""

from __future__ import annotations

from typing import Any

import gymnasium
import numpy as np

from stb_env._envs.memo import Ahead, memo_for
from stb_env._envs.settings import (
    Settings,
    key_streams,
    masked_out,
    read_action,
)
from stb_env._envs.traits import OneGame, info_of
from stb_env._game import play
from stb_env._game.games import DEFAULT_ID
from stb_env._game.positions import arrange_for_own_seat, position_in
from stb_env._game.state import BOX, ILLEGAL, OWN_SEAT, PAID, SEAT
from stb_env._render.viewer import RENDER_FPS, RENDER_MODES
from stb_env._types import Array
from stb_env.errors import IllegalActionError

_NO_MOVES: dict[int, int] = {}


class ShutTheBoxEnv(OneGame, gymnasium.Env[Array, Any]):
    """Shut the Box: roll, shut open tiles that add up to the roll, and roll again.

    ## Action space
    `Discrete`. Action 0 passes, then come the tile sets by sum, then the dice choices and bets
    where the rules have them. See `moves` and `action_names`. The legal actions are in
    `info["action_mask"]` (int8) and `action_masks()` (bool).

    ## Observation space
    A flat float32 `Box`: a bit for each open tile, the roll's total one-hot, and whatever else
    the game needs to be Markov. See `observation_layout`.

    ## Rewards
    Paid at the end: minus the score, 1 or 0 where the aim is to shut, a zero-sum share at a
    table, or chips.

    ## Starting state
    Every tile open and the dice rolled, or `reset(options={"open": [...], "roll": [...]})`.

    ## Episode end
    A step runs on to the next decision, so the episode ends in the step that settles the result.

    ## Arguments
    The keywords of `Rules` and of the game, and `illegal` (`"forfeit"` or `"raise"`),
    `dense_reward`, `render_mode` and, at a table, `seat` and `opponents`.
    """

    metadata = {"render_modes": RENDER_MODES, "render_fps": RENDER_FPS}  # noqa: RUF012

    def __init__(self, game: Any = DEFAULT_ID, **keywords: Any) -> None:
        self.settings = Settings.read(game, keywords)
        OneGame.__init__(self, self.settings.engine)
        self.render_mode = self.settings.render_mode
        self.observation_space = self._engine.observation_space()
        self.action_space = self._engine.action_space()
        self._keyed_from: np.random.Generator | None = None
        plain = not self.settings.dense_reward and self.render_mode != "human"
        self._memo = memo_for(self._engine) if plain else None
        self._ahead: Ahead = {}
        self._leaves = _NO_MOVES  # by legal move, the box that it leaves, where the memo knows

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Array, dict[str, Any]]:
        engine = self._engine
        if (
            self._memo
            and seed is None
            and not options
            and self._np_random is self._keyed_from
            and self._state
        ):
            view, observation, info = self._memo.roll(self._state, engine.tables.full, self._ahead)
            self._leaves, self._last_action = view.leaves, None
            return observation, info

        generator = self.np_random if seed is None else gymnasium.utils.seeding.np_random(seed)[0]
        # Work on a copy, so that a refused position leaves the game as it was.
        state = self._state.copy() or [0] * engine.state_slots
        if generator is not self._keyed_from:
            key_streams(state, generator)
        play.set_up(engine.tables, engine.contest, state, self.settings.seat)
        if options:
            arrange_for_own_seat(engine, state, position_in(options))
        if seed is not None:
            self._np_random, self._np_random_seed = generator, seed
        self._state, self._keyed_from, self._last_action = state, generator, None
        play.start(engine.tables, engine.contest, state)
        return self._show()

    def step(self, action: Any) -> tuple[Array, float, bool, bool, dict[str, Any]]:
        if type(action) is not int:
            action = read_action(action, self._engine.tables.actions)
        if (box := self._leaves.get(action)) and self._memo:
            state = self._state
            self._last_action = (0, action, state[BOX])
            view, observation, info = self._memo.roll(state, box, self._ahead)
            self._leaves, state[PAID] = view.leaves, int(view.ended)
            return observation, view.reward, view.ended, False, info

        engine, state = self._engine, self._current_state()
        tables, contest = engine.tables, engine.contest
        action = read_action(action, tables.actions)
        if self.settings.illegal == "raise" and not play.is_legal(tables, contest, state, action):
            raise IllegalActionError(masked_out(engine, state, action))
        self._last_action = (state[SEAT] if contest else 0, action, state[BOX])
        state[ILLEGAL] = not play.step(tables, contest, state, action)
        observation, info = self._show()
        reward = play.collect_reward(tables, contest, state, self.settings.dense_reward)
        truncated = play.is_truncated(contest, state)
        return observation, reward, bool(state[PAID]) and not truncated, truncated, info

    def action_masks(self) -> Array:
        """The legal actions as bool, which is how sb3-contrib asks for them."""
        return self._engine.mask(self._current_state()).view(np.bool_)

    def _show(self) -> tuple[Array, dict[str, Any]]:
        """Lets the opponents play, then describes the own seat's position."""
        engine, state = self._engine, self._state
        self._leaves = _NO_MOVES
        if self.render_mode == "human":
            self.render()
        if engine.contest is None:
            return engine.observe(state, 0), info_of(engine, state, engine.mask(state))
        while state[SEAT] != state[OWN_SEAT] and not play.has_ended(engine.contest, state):
            self._play_opponent()
        return engine.observe(state, state[OWN_SEAT]), info_of(engine, state, engine.mask(state))

    def _play_opponent(self) -> None:
        engine, state = self._engine, self._state
        assert self.settings.opponents is not None
        seat = state[SEAT]
        (action,) = self.settings.opponents.choose(
            np.array([seat - (seat > state[OWN_SEAT])]),
            engine.observe(state, seat)[None],
            engine.mask(state).view(np.bool_)[None],
            np.array([play.side_draw(state)]),
        ).tolist()
        self._last_action = (seat, action, state[BOX])
        play.step(engine.tables, engine.contest, state, action)
        if self.render_mode == "human":
            self.render()
