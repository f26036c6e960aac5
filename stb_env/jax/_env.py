"""A turn under pgx's conventions."""

from __future__ import annotations

from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import pgx
from jax import Array

from stb_env._envs.settings import Settings
from stb_env._envs.traits import Configured
from stb_env._game import play, turn
from stb_env._game.state import BOX, GAME_OVER, PHASE
from stb_env._support.nearest import nearer
from stb_env.errors import IllegalActionError, StbError
from stb_env.jax._state import ENV_ID, State
from stb_env.jax._turn import Slots, Turn, choose

# Called outside `jit`, a step would otherwise compile each of its hundreds of operations apart.
_jitted = partial(jax.jit, static_argnums=0)


class ShutTheBox(Configured, pgx.Env):  # type: ignore[misc]
    """What `stb_env.jax.make` gives."""

    id, version, num_players = ENV_ID, "v0", 1

    def __init__(self, settings: Settings) -> None:
        self.settings, self._engine = settings, settings.engine
        self._turn = Turn(settings.engine)

    def step(self, state: State, action: Array, key: Array | None = None) -> State:
        """Plays an action, and rolls on to the next decision. An ended game stays as it is.

        pgx's own would pay -1 for an illegal action, which here is better than most legal play.
        """
        if key is None:
            raise StbError("step rolls dice, so it needs a key: step(state, action, key)")
        if jnp.shape(action) != () or not jnp.issubdtype(jnp.result_type(action), jnp.integer):
            raise IllegalActionError(
                f"an action is one integer, not {jnp.result_type(action)} of shape "
                f"{jnp.shape(action)}; for a batch, use jax.vmap(env.step)"
            )
        stepped: State = self._step(state, jnp.asarray(action, jnp.int32), key)
        return stepped

    @_jitted
    def _init(self, key: Array) -> State:
        no_faces = (jnp.int32(0),) * self._turn.tables.dice
        s, faces = self._turn.run_on(self._turn.start(key), no_faces, key)
        return State(
            current_player=jnp.int32(0),
            observation=self._turn.observe(s, faces),
            rewards=jnp.zeros(1, jnp.float32),
            terminated=jnp.bool_(False),
            truncated=jnp.bool_(False),
            legal_action_mask=self._turn.mask(s, faces),
            _step_count=jnp.int32(0),
            _slots=s,
            _faces=faces,
            _game=self.game,
        )

    @_jitted
    def _step(self, state: State, action: Array, key: Array) -> State:
        rules, before, had_ended = self._turn, state._slots, state.terminated | state.truncated
        action, is_legal = self._stand_in(action, state.legal_action_mask)
        s = choose(had_ended, before, rules.decide(before, action, is_legal))
        s, faces = rules.run_on(s, state._faces, key)
        ended, cut = s[PHASE] == GAME_OVER, play.has_too_many_voids(s)
        reward = jnp.where(had_ended, 0, self._reward(before, s, ended))
        stepped: State = state.replace(
            observation=rules.observe(s, faces),
            rewards=reward.astype(jnp.float32)[None],
            terminated=ended & ~cut,
            truncated=ended & cut,
            legal_action_mask=rules.mask(s, faces) | ended,  # pgx wants no empty softmax
            _step_count=state._step_count + ~had_ended,
            _slots=s,
            _faces=faces,
        )
        return stepped

    @_jitted
    def _observe(self, state: State, player_id: Array) -> Array:
        return self._turn.observe(state._slots, state._faces)

    def _stand_in(self, action: Array, mask: Array) -> tuple[Array, Array]:
        """The action to play, and whether it is legal. One outside the space never is."""
        count = len(mask)
        inside, numbers = (action >= 0) & (action < count), np.arange(count)
        if self.settings.illegal == "forfeit":
            return action, inside & mask[action]
        lower = jnp.where(mask & (numbers <= action), numbers, -2 * count).max()
        higher = jnp.where(mask & (numbers >= action), numbers, 3 * count).min()
        return nearer(action, lower, higher), inside

    def _reward(self, before: Slots, s: Slots, ended: Array) -> Any:
        t = self._turn.tables
        if self.settings.dense_reward:
            return turn.score_in(t, before, before[BOX]) - turn.score_in(t, s, s[BOX])
        return jnp.where(ended, play.final_return(t, None, s), 0)
