"""A one-turn game as a pgx environment: its `init`, `step` and rewards."""

from collections.abc import Callable
from functools import wraps
from typing import ParamSpec, TypeVar, cast

import jax
import jax.numpy as jnp
import numpy as np
import pgx
from jax import Array

from stb_env.errors import IllegalActionError, StbError
from stb_env.game import play, turn
from stb_env.game.state import BOX, GAME_OVER, PHASE
from stb_env.jax.state import ENV_ID, State
from stb_env.jax.turn import Slots, Turn, tree_where
from stb_env.stepping.settings import Configured, Settings
from stb_env.utils.nearest import nearer

Parameters = ParamSpec("Parameters")
Result = TypeVar("Result")


def _compiled(method: Callable[Parameters, Result]) -> Callable[Parameters, Result]:
    """Jits a method, so that a call outside `jit` does not compile each operation separately.

    The rules are shared with plain Python, and do arithmetic on booleans and integers together.
    They are therefore traced with standard dtype promotion, whatever the caller has configured.
    """

    @wraps(method)
    def traced(*args: Parameters.args, **keywords: Parameters.kwargs) -> Result:
        with jax.numpy_dtype_promotion("standard"):
            return method(*args, **keywords)

    return cast(Callable[Parameters, Result], jax.jit(traced, static_argnums=0))


class ShutTheBox(Configured, pgx.Env):  # type: ignore[misc]
    """The environment that `stb_env.jax.make` returns."""

    id = ENV_ID
    version = "v0"
    num_players = 1

    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self._engine = settings.engine
        self._turn = Turn(settings.engine)

    def step(self, state: State, action: Array, key: Array | None = None) -> State:
        """Applies an action, then rolls the dice for the next decision.

        A state that is terminated or truncated is returned unchanged, with a reward of 0.

        This replaces pgx's own `step`, which gives an illegal action a reward of -1. In this game
        that would be better than most legal play.
        """
        if key is None:
            raise StbError("step rolls dice, so it needs a key: step(state, action, key)")
        if jnp.shape(action) != () or not jnp.issubdtype(jnp.result_type(action), jnp.integer):
            raise IllegalActionError(
                f"an action is one integer, not {jnp.result_type(action)} of shape "
                f"{jnp.shape(action)}; for a batch, use jax.vmap(env.step)"
            )
        return self._step(state, jnp.asarray(action, jnp.int32), key)

    @_compiled
    def _init(self, key: Array) -> State:
        no_faces = (jnp.int32(0),) * self._turn.tables.dice
        slots, faces = self._turn.advance(self._turn.start(key), no_faces, key)
        return State(
            current_player=jnp.int32(0),
            observation=self._turn.observe(slots, faces),
            rewards=jnp.zeros(1, jnp.float32),
            terminated=jnp.bool_(False),
            truncated=jnp.bool_(False),
            legal_action_mask=self._turn.mask(slots, faces),
            _step_count=jnp.int32(0),
            _slots=slots,
            _faces=faces,
            _game=self.game,
        )

    @_compiled
    def _step(self, state: State, action: Array, key: Array) -> State:
        before = state._slots
        was_done = state.terminated | state.truncated  # a wrapper may have set either flag
        action, is_legal = self._resolve_action(action, state.legal_action_mask)
        slots = tree_where(was_done, before, self._turn.decide(before, action, is_legal))
        slots, faces = self._turn.advance(slots, state._faces, key)
        is_over = slots[PHASE] == GAME_OVER
        is_too_long = play.has_too_many_voids(slots)
        terminated = jnp.where(was_done, state.terminated, is_over & ~is_too_long)
        reward = jnp.where(was_done, 0, self._reward(before, slots, is_over))
        next_state: State = state.replace(
            observation=self._turn.observe(slots, faces),
            rewards=reward.astype(jnp.float32)[None],
            terminated=terminated,
            truncated=jnp.where(was_done, state.truncated, is_over & is_too_long),
            # pgx makes every action legal in a final state, so that a masked softmax is defined.
            legal_action_mask=self._turn.mask(slots, faces) | is_over | terminated,
            _step_count=state._step_count + ~was_done,
            _slots=slots,
            _faces=faces,
        )
        return next_state

    @_compiled
    def _observe(self, state: State, player_id: Array) -> Array:
        return self._turn.observe(state._slots, state._faces)

    def _resolve_action(self, action: Array, mask: Array) -> tuple[Array, Array]:
        """Returns the action to play under the `illegal` setting, and whether that is legal."""
        count = len(mask)
        in_space = (action >= 0) & (action < count)
        if self.settings.illegal == "forfeit":
            return action, in_space & mask[action]
        actions = np.arange(count)
        lower = jnp.where(mask & (actions <= action), actions, -2 * count).max()
        higher = jnp.where(mask & (actions >= action), actions, 3 * count).min()
        return nearer(action, lower, higher), in_space

    def _reward(self, before: Slots, after: Slots, is_over: Array) -> Array | int:
        tables = self._turn.tables
        if self.settings.dense_reward:
            score_before = turn.score_in(tables, before, before[BOX])
            return score_before - turn.score_in(tables, after, after[BOX])
        return jnp.where(is_over, play.final_return(tables, None, after), 0)
