"""The Gymnasium environment for a single agent.

A seat is a player's index in the turn order. In a multiplayer game the agent controls one seat,
and the opponents act inside `reset` and `step`. Without opponents, the agent controls every seat.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import gymnasium
import numpy as np

from stb_env.game import play
from stb_env.game.positions import arrange_for_own_seat, position_in
from stb_env.game.state import (
    BOX,
    FORFEITED,
    GAME_OVER,
    ILLEGAL,
    OWN_SEAT,
    PAID,
    PHASE,
    SEAT,
    TURN_OVER,
    VOIDS,
)
from stb_env.rendering.viewer import RENDER_FPS, RENDER_MODES
from stb_env.stepping.memo import Ahead, memo_for
from stb_env.stepping.settings import (
    ForfeitCounter,
    Settings,
    key_streams,
    read_action,
    stand_in,
)
from stb_env.stepping.traits import Configured, OneGame, info_of
from stb_env.utils.types import Array, Info

_NO_MOVES: dict[int, int] = {}


class SingleEnv(OneGame, Configured, gymnasium.Env[Array, Any]):
    """A non-vectorised environment that returns the observations and rewards of one seat."""

    metadata = {"render_modes": RENDER_MODES, "render_fps": RENDER_FPS}  # noqa: RUF012

    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        OneGame.__init__(self, self.settings.engine)
        self.render_mode = self.settings.render_mode
        self.observation_space = self._engine.observation_space()
        self.action_space = self._engine.action_space()
        # The generator that last seeded the state's random streams; a new one reseeds them.
        self._keyed_from: np.random.Generator | None = None
        plain = not self.settings.dense_reward and self.render_mode != "human"
        # Small one-turn games cache their transitions, because the rules are slow in Python.
        self._memo = memo_for(self._engine) if plain else None
        self._ahead: Ahead = {}  # Rolls are generated in batches for speed.
        self._listener: Callable[[str, int, Info], object] | None = None
        # Maps each legal move to the bitmask of tiles left open. It is empty for uncached states.
        self._leaves = _NO_MOVES
        self._forfeits = ForfeitCounter(settings)

    def reset(self, *, seed: int | None = None, options: Info | None = None) -> tuple[Array, Info]:
        """Starts an episode.

        Args:
            seed: seeds the dice and the environment's other random choices.
            options: the initial state, given by `open`, `roll`, `level` and, in games of several
                turns, `totals`, `seat`, `round`, `stakes`, `betting` and `raises`.

        Returns:
            The observation and the info.

        Raises:
            StbError: if `options` describes an impossible state. The game is then unchanged.
        """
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
        # Work on a copy, so that invalid options leave the game unchanged.
        state = self._state.copy() or [0] * engine.state_slots
        if generator is not self._keyed_from:
            key_streams(state, generator)
        play.set_up(engine.tables, engine.contest, state, self.settings.seat)
        if options:
            arrange_for_own_seat(engine, state, position_in(options))
        if seed is not None:
            self._np_random, self._np_random_seed = generator, seed
        self._state, self._keyed_from, self._last_action = state, generator, None
        self._run_on()
        play.start(engine.tables, engine.contest, state)
        return self._show()

    def step(self, action: object) -> tuple[Array, float, bool, bool, Info]:
        """Applies an action and advances the game to the agent's next decision.

        Args:
            action: an integer of the action space.

        Returns:
            The observation, the reward, terminated, truncated and the info.

        Raises:
            IllegalActionError: if the action is outside the action space, or if it is masked out
                and `illegal="raise"`.
        """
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
        action, state[ILLEGAL] = stand_in(engine, state, action, self.settings.illegal)
        if state[ILLEGAL] == FORFEITED:
            self._forfeits.add(1)
        self._play(action)
        observation, info = self._show()
        reward = play.collect_reward(tables, contest, state, self.settings.dense_reward)
        truncated = play.is_truncated(contest, state)
        return observation, reward, bool(state[PAID]) and not truncated, truncated, info

    def action_masks(self) -> Array:
        """Returns the boolean mask of legal actions. sb3-contrib calls this method."""
        return self._engine.mask(self._current_state()).view(np.bool_)

    def watch(self, listener: Callable[[str, int, Info], object]) -> None:
        """Registers a callback for the events between two decisions. It may call `render`.

        Args:
            listener: is called with the event, the seat and an `info`. The event is `"void"`
                after a roll that does not count because the dice landed outside the box, and
                `"turn_over"` before a turn is scored.
        """
        self._listener, self._memo = listener, None

    def _play(self, action: int) -> None:
        engine, state = self._engine, self._state
        self._last_action = (state[SEAT] if engine.contest else 0, action, state[BOX])
        play.decide(engine.tables, engine.contest, state, action)
        self._run_on()

    def _run_on(self) -> None:
        """Advances the game until a player must act or the game ends, notifying the listener."""
        engine, state = self._engine, self._state
        while state[PHASE] > GAME_OVER:
            voids = state[VOIDS]
            if state[PHASE] == TURN_OVER:
                self._tell("turn_over")
            play.next_event(engine.tables, engine.contest, state)
            if state[VOIDS] > voids:
                self._tell("void")

    def _tell(self, event: str) -> None:
        if self._listener:
            engine, state = self._engine, self._state
            seat = state[SEAT] if engine.contest else 0
            self._listener(event, seat, info_of(engine, state, np.zeros(len(self.moves), np.int8)))

    def _show(self) -> tuple[Array, Info]:
        """Plays the opponents' actions, then returns the agent's observation and info."""
        engine, state = self._engine, self._state
        self._leaves = _NO_MOVES
        if self.render_mode == "human":
            self.render()
        if engine.contest is None:
            return engine.observe(state, 0), info_of(engine, state, engine.mask(state))
        if self.settings.opponents is None:
            state[OWN_SEAT] = 0 if state[PHASE] == GAME_OVER else state[SEAT]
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
        self._play(action)
        if self.render_mode == "human":
            self.render()
