"""Wrappers for learners without masks. `stb_env.policies.action_forms` has their logic."""

from __future__ import annotations

from typing import Any, SupportsFloat

import gymnasium
import numpy as np
from gymnasium.error import ResetNeeded
from gymnasium.vector import AutoresetMode, VectorEnv
from gymnasium.vector.utils import batch_space

from stb_env.envs.single import ShutTheBoxEnv
from stb_env.envs.vector import ShutTheBoxVectorEnv
from stb_env.errors import IllegalActionError, StbError
from stb_env.game.games import DEFAULT_ID, GameLike
from stb_env.policies.action_forms import BinaryForm, ContinuousForm, Question, action_form
from stb_env.stepping.settings import read_action
from stb_env.utils.checks import check_choice, short_repr
from stb_env.utils.types import Array, Info
from stb_env.wrappers.base import BoxVectorWrapper, check_plain_actions

_RESET_FIRST = "call reset() before using the environment"
_BOTH_ANSWERS = np.ones(2, np.int8)


def _form_of(name: str, env: Any) -> Any:
    form = action_form(name, env)
    check_plain_actions(env, f"the wrapper for {name} actions")
    return form


class BinaryActions(
    gymnasium.Wrapper[Array, Any, Array, int], gymnasium.utils.RecordConstructorArgs
):
    """Replaces each decision with questions such as "shut this tile?". Action 1 is yes, 0 is no.

    Tiles are asked about from the highest down, and only where both answers lead to a legal move.
    The other questions are "all dice?", "raise?" and "fold?". A forced move is one step, with
    either action. The game moves, and gives its reward, once the answers leave one legal action.

    The observation is the plain one, followed by:

    - the question, one-hot: an entry for each tile, then for each action that is no move. All are
      0 at a forced move.
    - an entry for each tile, which is 1 once it is settled that this move shuts the tile.

    Args:
        env: any Shut the Box environment.

    Examples:
        >>> import gymnasium as gym
        >>> from stb_env.wrappers import BinaryActions
        >>> env = BinaryActions(gym.make("ShutTheBox-v0"))
        >>> _ = env.reset(seed=0, options={"roll": 9})
        >>> _ = env.step(0)  # shut 9? No.
        >>> observation, *_ = env.step(1)  # shut 8? Yes, and so 1 as well.
        >>> observation[:9]
        array([0., 1., 1., 1., 1., 1., 1., 0., 1.], dtype=float32)
    """

    def __init__(self, env: gymnasium.Env[Array, int]) -> None:
        gymnasium.utils.RecordConstructorArgs.__init__(self)
        gymnasium.Wrapper.__init__(self, env)
        self.form: BinaryForm = _form_of("binary", env)
        self.observation_space = self.form.extended(env.observation_space)
        self.action_space = gymnasium.spaces.Discrete(2)
        self._question: Question | None = None

    def reset(self, *, seed: int | None = None, options: Info | None = None) -> tuple[Array, Info]:
        self._observation, self._info = self.env.reset(seed=seed, options=options)
        return self._ask(self._info["action_mask"].tobytes())

    def step(self, action: Any) -> tuple[Array, SupportsFloat, bool, bool, Info]:
        if self._question is None:
            raise ResetNeeded(_RESET_FIRST)
        outcome = self._question.outcomes[read_action(action, 2)]
        if isinstance(outcome, bytes):
            observation, info = self._ask(outcome)
            if "regret" in info:  # an `ExactRegret` inside reported it for the previous move
                info["regret"] = np.float64(0)
            return observation, 0.0, False, False, info
        self._observation, reward, terminated, truncated, self._info = self.env.step(outcome)
        observation, info = self._ask(self._info["action_mask"].tobytes())
        return observation, reward, terminated, truncated, info

    def action_masks(self) -> Array:
        """Returns `[True, True]`, so that learners with masks work here too."""
        return np.ones(2, np.bool_)

    def _ask(self, candidates: bytes) -> tuple[Array, Info]:
        self._question = self.form.question(candidates)
        info = self._info.copy()
        info["action_mask"] = _BOTH_ANSWERS.copy()
        for key in ("roll", "totals"):  # Gymnasium forbids returning an array twice
            if key in info:
                info[key] = info[key].copy()
        return np.concatenate((self._observation, self._question.features)), info


class VectorBinaryActions(BoxVectorWrapper):
    """`BinaryActions` for a vector environment, in every autoreset mode.

    The wrappers inside it see the action -1 for a game whose move is not yet complete.

    Args:
        env: a `ShutTheBoxVectorEnv`, with or without wrappers.
    """

    def __init__(self, env: VectorEnv[Array, Array, Array]) -> None:
        super().__init__(env)
        if not isinstance(env.unwrapped, ShutTheBoxVectorEnv):
            raise StbError(
                f"the games of a {type(env.unwrapped).__name__} cannot wait for each other's "
                "questions; wrap each of them in BinaryActions instead"
            )
        self.form: BinaryForm = _form_of("binary", env)
        env.unwrapped.allow_waiting()
        self.single_observation_space = self.form.extended(env.single_observation_space)
        self.single_action_space = gymnasium.spaces.Discrete(2)
        self.observation_space = batch_space(self.single_observation_space, self.num_envs)
        self.action_space = batch_space(self.single_action_space, self.num_envs)
        self._resets_next_step = self.autoreset_mode is AutoresetMode.NEXT_STEP
        self._restarting = np.zeros(self.num_envs, np.bool_)
        self._candidates = np.zeros((self.num_envs, len(env.unwrapped.moves)), np.bool_)
        self._parts: Array | None = None

    def reset(self, *, seed: int | None = None, options: Info | None = None) -> tuple[Array, Info]:
        observations, info = self.env.reset(seed=seed, options=options)
        was_reset = info["_action_mask"]
        self._restarting[was_reset] = False
        np.copyto(self._candidates, info["action_mask"] != 0, where=was_reset[:, None])
        return self._ask(observations), self._with_own_masks(info)

    def step(self, actions: Array) -> tuple[Array, Array, Array, Array, Info]:
        if self._parts is None:
            raise ResetNeeded(_RESET_FIRST)
        candidates, moves = self.form.answer(self._candidates, self._parts, self._checked(actions))
        observations, rewards, terminated, truncated, info = self.env.step(moves)
        waiting = (moves < 0) & ~self._restarting
        info = self._finish_episodes(info, candidates, waiting)
        if "final_obs" in info:  # a time limit may have ended an episode between two questions
            waiting &= ~info["_final_obs"]
        elif self._resets_next_step:
            self._restarting = terminated | truncated
        self._candidates, rows = info["action_mask"] != 0, np.flatnonzero(waiting)
        self._candidates[rows] = candidates.take(rows, axis=0)
        return self._ask(observations), rewards, terminated, truncated, self._with_own_masks(info)

    def action_masks(self) -> Array:
        return np.ones((self.num_envs, 2), np.bool_)

    def _checked(self, actions: object) -> Array:
        answers: Array = np.asarray(actions)
        if answers.shape == (self.num_envs,) and answers.dtype.kind in "iu":
            answers = np.where(self._restarting, 0, answers)  # ignored after an episode's end
            if not (answers >> 1).any():
                return answers
        raise IllegalActionError(
            f"actions must be {self.num_envs} integers, each 0 or 1, not {short_repr(actions)}"
        )

    def _ask(self, observations: Array) -> Array:
        self._parts, features = self.form.ask(self._candidates)
        return np.concatenate((observations, features), axis=1)

    def _finish_episodes(self, info: Info, candidates: Array, waiting: Array) -> Info:
        """Translates what same-step autoreset reports of the episodes that have ended."""
        if "final_obs" not in info:
            return info
        rows = np.flatnonzero(info["_final_obs"])
        masks = info["final_info"]["action_mask"][rows] != 0
        masks = np.where(waiting[rows, None], candidates[rows], masks)
        observations, _ = self.form.first_step(np.stack(info["final_obs"][rows]), masks)
        final = np.empty(self.num_envs, object)
        final[rows] = np.fromiter(observations, object, len(rows))
        return info | {"final_obs": final, "final_info": self._with_own_masks(info["final_info"])}

    def _with_own_masks(self, info: Info) -> Info:
        return info | {"action_mask": np.ones((self.num_envs, 2), np.int8)}


class ContinuousActions(
    gymnasium.Wrapper[Any, Any, Any, Any], gymnasium.utils.RecordConstructorArgs
):
    """Takes a preference in -1..1 for each tile, then for each action that is no move.

    It plays the legal action with the highest sum of preferences, and the lowest such action in a
    tie. Preferences beyond the bounds are clipped. Observations do not change.

    Args:
        env: any Shut the Box environment.

    Examples:
        >>> import gymnasium as gym
        >>> from stb_env.wrappers import ContinuousActions
        >>> env = ContinuousActions(gym.make("ShutTheBox-v0"))
        >>> _ = env.reset(seed=0, options={"roll": 9})
        >>> observation, *_ = env.step([0, 0, 0, 1, 1, 0, 0, 0, 0, 0])  # the last is the pass
        >>> observation[:9]
        array([1., 1., 1., 0., 0., 1., 1., 1., 1.], dtype=float32)
    """

    def __init__(self, env: gymnasium.Env[Any, int]) -> None:
        gymnasium.utils.RecordConstructorArgs.__init__(self)
        gymnasium.Wrapper.__init__(self, env)
        self.form: ContinuousForm = _form_of("continuous", env)
        self.action_space = gymnasium.spaces.Box(-1, 1, self.form.action_space.shape)
        self._mask: Array | None = None

    def reset(self, *, seed: int | None = None, options: Info | None = None) -> tuple[Any, Info]:
        observation, info = self.env.reset(seed=seed, options=options)
        self._mask = info["action_mask"].copy()
        return observation, info

    def step(self, action: Array) -> tuple[Any, SupportsFloat, bool, bool, Info]:
        if self._mask is None:
            raise ResetNeeded(_RESET_FIRST)
        result = self.env.step(int(self.form.choose(action, self._mask, IllegalActionError)))
        self._mask = result[4]["action_mask"].copy()
        return result


class VectorContinuousActions(BoxVectorWrapper):
    """`ContinuousActions` for a vector environment, in every autoreset mode.

    Args:
        env: a vector environment of Shut the Box.
    """

    def __init__(self, env: VectorEnv[Any, Array, Array]) -> None:
        super().__init__(env)
        self.form: ContinuousForm = _form_of("continuous", env)
        self.single_action_space = gymnasium.spaces.Box(-1, 1, self.form.action_space.shape)
        self.action_space = batch_space(self.single_action_space, self.num_envs)
        self._masks: Array | None = None

    def reset(self, *, seed: int | None = None, options: Info | None = None) -> tuple[Any, Info]:
        observations, info = self.env.reset(seed=seed, options=options)
        # After a partial reset, `info` has masks only for the environments that were reset.
        others = False if self._masks is None else self._masks
        self._masks = np.where(info["_action_mask"][:, None], info["action_mask"] != 0, others)
        return observations, info

    def step(self, actions: Array) -> tuple[Any, Array, Array, Array, Info]:
        if self._masks is None:
            raise ResetNeeded(_RESET_FIRST)
        result = self.env.step(self.form.choose(actions, self._masks, IllegalActionError))
        self._masks = result[4]["action_mask"] != 0
        return result


_WRAPPERS: dict[str, Any] = {"binary": BinaryActions, "continuous": ContinuousActions}
_VECTOR_WRAPPERS: dict[str, Any] = {
    "binary": VectorBinaryActions,
    "continuous": VectorContinuousActions,
}


def make_env(actions: str, game: GameLike = DEFAULT_ID, **keywords: Any) -> gymnasium.Env[Any, Any]:
    """Creates a game with other actions. `gym.make` calls this for the ids of the two forms.

    Args:
        actions: `"binary"` or `"continuous"`.
        game: an id, a `Game`, a `Rules` or an environment.
        **keywords: those of `ShutTheBoxEnv`.
    """
    wrapper = _WRAPPERS[check_choice("actions", actions, _WRAPPERS)]
    env: gymnasium.Env[Any, Any] = wrapper(ShutTheBoxEnv(game, **keywords))
    return env


# `gym.make` looks here for the render modes that it can derive, such as "rgb_array_list".
vars(make_env)["metadata"] = ShutTheBoxEnv.metadata


def make_vector_env(
    num_envs: int, actions: str, game: GameLike = DEFAULT_ID, **keywords: Any
) -> VectorEnv[Any, Any, Array]:
    """`make_env` for `gym.make_vec`, with the keywords of `ShutTheBoxVectorEnv`."""
    wrapper = _VECTOR_WRAPPERS[check_choice("actions", actions, _VECTOR_WRAPPERS)]
    env: VectorEnv[Any, Any, Array] = wrapper(ShutTheBoxVectorEnv(num_envs, game, **keywords))
    return env
