"""The multiplayer games as a PettingZoo AEC environment."""

from __future__ import annotations

from typing import Any, Unpack

import numpy as np
from gymnasium import spaces
from gymnasium.error import ResetNeeded
from gymnasium.utils import seeding
from pettingzoo import AECEnv

from stb_env.envs.base import OneGame, flags_of, info_of
from stb_env.errors import StbError
from stb_env.game import play
from stb_env.game.engine import engine_for
from stb_env.game.games import GameLike, as_game
from stb_env.game.positions import arrange, position_in
from stb_env.game.state import BOX, GAME_OVER, ILLEGAL, OWN_SEAT, PAID, PHASE, SEAT
from stb_env.rendering.viewer import RENDER_FPS, RENDER_MODES
from stb_env.stepping.settings import (
    key_streams,
    read_illegal,
    read_render_mode,
    stand_in,
)
from stb_env.utils.types import Array, GameKeywords, Info


class TableEnv(OneGame, AECEnv[str, dict[str, Array], Any]):  # type: ignore[misc]
    """Agents `player_0`, `player_1`, ... take turns; all are paid when the game ends.

    A player who is out is never selected again until then. Each observes
    `{"observation", "action_mask"}` with itself first; a player who is waiting has an empty mask.
    """

    def __init__(
        self,
        game: GameLike,
        *,
        illegal: str = "forfeit",
        render_mode: str | None = None,
        **rules: Unpack[GameKeywords],
    ) -> None:
        AECEnv.__init__(self)
        OneGame.__init__(self, engine_for(as_game(game, rules, also=("illegal", "render_mode"))))
        if self.game.contest is None or self.game.players == 1:
            raise StbError(f"{self.game.id} is a game for one player; make it with gym.make")
        self._contest = self.game.contest
        self._illegal = read_illegal(illegal)
        self.render_mode = read_render_mode(render_mode)
        self.metadata = {
            "name": self.game.id,
            "render_modes": RENDER_MODES,
            "render_fps": RENDER_FPS,
            "is_parallelizable": False,
        }
        self.possible_agents = [f"player_{seat}" for seat in range(self.game.players)]
        self.action_spaces = {agent: self._engine.action_space() for agent in self.possible_agents}
        self.observation_spaces = {
            agent: spaces.Dict(
                observation=self._engine.observation_space(),
                action_mask=spaces.Box(0, 1, (len(self.moves),), np.int8),
            )
            for agent in self.possible_agents
        }
        own = self._engine.observation_space()
        low = np.append(own.low, np.zeros(self.game.players, np.float32))
        self.state_space = spaces.Box(low, np.ones_like(low), dtype=np.float32)

    def observation_space(self, agent: str) -> spaces.Space[Any]:
        space: spaces.Space[Any] = self.observation_spaces[agent]
        return space

    def action_space(self, agent: str) -> spaces.Space[Any]:
        space: spaces.Space[Any] = self.action_spaces[agent]
        return space

    def reset(self, seed: int | None = None, options: Info | None = None) -> None:
        engine = self._engine
        state = self._state.copy() or [0] * engine.state_slots
        if seed is not None or not self._state:
            key_streams(state, seeding.np_random(seed)[0])
        play.set_up(engine.tables, self._contest, state, 0)
        arrange(engine, state, position_in(options))
        play.start(engine.tables, self._contest, state)
        self._state, self._last_action = state, None
        self.agents = list(self.possible_agents)
        self.rewards = dict.fromkeys(self.agents, 0.0)
        self._cumulative_rewards = dict.fromkeys(self.agents, 0.0)
        self.terminations = dict.fromkeys(self.agents, False)
        self.truncations = dict.fromkeys(self.agents, False)
        self._slips = [0] * self.game.players  # by seat, the ILLEGAL slot
        self._select()

    def step(self, action: Any) -> None:
        engine, state = self._engine, self._current_state()
        if state[PAID]:
            if not self.agents:
                raise ResetNeeded("the game is over and every agent has left; call reset()")
            self._was_dead_step(action)
            return
        seat = state[SEAT]
        action, state[ILLEGAL] = stand_in(engine, state, action, self._illegal)
        self._slips[seat] = state[ILLEGAL]
        self._last_action = (seat, action, state[BOX])
        play.step(engine.tables, self._contest, state, action)
        if state[PHASE] == GAME_OVER:
            state[PAID] = 1
            self.rewards = dict(zip(self.agents, engine.returns(state), strict=True))
            for seat, agent in enumerate(self.agents):
                self.truncations[agent] = play.is_truncated(self._contest, self._seen_by(seat))
                self.terminations[agent] = not self.truncations[agent]
            self._accumulate_rewards()
        self._select()

    def observe(self, agent: str) -> dict[str, Array]:
        seat = self.possible_agents.index(agent)
        observation = self._engine.observe(self._current_state(), seat)
        return {"observation": observation, "action_mask": self._masks[seat].copy()}

    def state(self) -> Array:
        """For a central critic: `player_0`'s observation, then who acts, one-hot."""
        state = self._current_state()
        acting = (np.arange(self.game.players) == state[SEAT]) & (state[PHASE] != GAME_OVER)
        return np.append(self._engine.observe(state, 0), acting.astype(np.float32))

    def _seen_by(self, seat: int) -> list[int]:
        state = self._state.copy()
        state[OWN_SEAT], state[ILLEGAL] = seat, self._slips[seat]
        return state

    def _select(self) -> None:
        engine, state = self._engine, self._state
        # The rules end an episode when the own seat is out; here that seat is whoever acts.
        state[OWN_SEAT] = state[SEAT]
        self.agent_selection = self.possible_agents[state[SEAT]]
        self._masks = np.zeros((self.game.players, engine.tables.actions), np.int8)
        self._masks[slice(None) if state[PHASE] == GAME_OVER else state[SEAT]] = engine.mask(state)
        shared, masks = info_of(engine, state, self._masks[0]), self._masks.copy()
        self.infos = {}
        for seat, agent in enumerate(self.agents):
            self.infos[agent] = shared | flags_of(engine, self._seen_by(seat))
            self.infos[agent].update(
                action_mask=masks[seat], roll=shared["roll"].copy(), totals=shared["totals"].copy()
            )
        if self.render_mode == "human":
            self.render()
