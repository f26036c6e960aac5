"""The environment that `gym.make` gives.

A seat is a player's index in the turn order. In a multiplayer game the agent controls one seat,
and the opponents act inside `reset` and `step`. Without opponents, the agent controls every seat.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import cached_property
from typing import TYPE_CHECKING, Any, Unpack

import gymnasium
import numpy as np

from stb_env.envs.base import OneGame, info_of
from stb_env.envs.memo import Ahead, memo_for
from stb_env.game import play
from stb_env.game.games import DEFAULT_ID, GameLike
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
from stb_env.game.tables import PASS
from stb_env.policies.opponents import ENV_KEYWORDS, read_settings
from stb_env.rendering.viewer import RENDER_FPS, RENDER_MODES
from stb_env.stepping.settings import (
    Configured,
    ForfeitCounter,
    key_streams,
    read_action,
    stand_in,
)
from stb_env.utils.types import Array, GameKeywords, Info, Seated, names_game_keywords

if TYPE_CHECKING:
    from stb_env.stepping.compiled_opponents import CompiledOpponents

_NO_MOVES: dict[int, int] = {}


class ShutTheBoxEnv(OneGame, Configured, gymnasium.Env[Array, Any]):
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

    metadata = {"render_modes": RENDER_MODES, "render_fps": RENDER_FPS}  # noqa: RUF012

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
        values = illegal, dense_reward, seat, opponents, render_mode
        self.settings = read_settings(game, dict(zip(ENV_KEYWORDS, values, strict=True)) | rules)
        OneGame.__init__(self, self.settings.engine)
        self.render_mode = self.settings.render_mode
        self.observation_space = self._engine.observation_space()
        self.action_space = self._engine.action_space()
        # The generator that last seeded the state's random streams; a new one reseeds them.
        self._keyed_from: np.random.Generator | None = None
        plain = not self.settings.dense_reward and self.render_mode != "human"
        # Small one-turn games cache their transitions, because the rules are slow in Python.
        self._memo = memo_for(self._engine) if plain else None
        others = self.settings.opponents
        self._has_fixed_opponents = plain and bool(others and others.fixed_policies())
        self._ahead: Ahead = {}  # Rolls are generated in batches for speed.
        self._listener: Callable[[str, int, Info], object] | None = None
        # Maps each legal move to the bitmask of tiles left open. It is empty for uncached states.
        self._leaves = _NO_MOVES
        self._forfeits = ForfeitCounter(self.settings)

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
        if self._has_fixed_opponents and action != PASS and state[ILLEGAL] != FORFEITED:
            observation, info = self._show(action)
        else:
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
        self._listener, self._memo, self._has_fixed_opponents = listener, None, False

    @cached_property
    def _compiled_opponents(self) -> CompiledOpponents:
        from stb_env.stepping.compiled_opponents import CompiledOpponents  # loads numba

        return CompiledOpponents(self.settings)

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

    def _show(self, action: int | None = None) -> tuple[Array, Info]:
        """Plays the opponents' actions, then returns the agent's observation and info.

        With fixed opponents, a legal `action` of the agent may be played in the same compiled call.
        """
        engine, state = self._engine, self._state
        self._leaves = _NO_MOVES
        while self._has_fixed_opponents:
            view, last_action = self._compiled_opponents.step(state, action)
            self._last_action = last_action or self._last_action
            if view:
                return view[0], info_of(engine, state, view[1])
            action = self._ask_opponent()
        if self.render_mode == "human":
            self.render()
        if engine.contest is None:
            return engine.observe(state, 0), info_of(engine, state, engine.mask(state))
        if self.settings.opponents is None:
            state[OWN_SEAT] = 0 if state[PHASE] == GAME_OVER else state[SEAT]
        while state[SEAT] != state[OWN_SEAT] and not play.has_ended(engine.contest, state):
            self._play(self._ask_opponent())
            if self.render_mode == "human":
                self.render()
        return engine.observe(state, state[OWN_SEAT]), info_of(engine, state, engine.mask(state))

    def _ask_opponent(self) -> int:
        engine, state = self._engine, self._state
        assert self.settings.opponents is not None
        seat = state[SEAT]
        actions = self.settings.opponents.choose(
            np.array([seat - (seat > state[OWN_SEAT])]),
            engine.observe(state, seat)[None],
            engine.mask(state).view(np.bool_)[None],
            np.array([play.side_draw(state)]),
        )
        return int(actions[0])
