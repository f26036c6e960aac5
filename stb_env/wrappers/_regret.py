"""Each decision's exact regret, in `info`."""

from __future__ import annotations

from functools import cached_property
from typing import TYPE_CHECKING, Any

import gymnasium
import numpy as np
from gymnasium.vector import VectorEnv

from stb_env._game.games import Game, base_env
from stb_env._policies.wrapped.reading import read_environment
from stb_env._solver.limits import check_solvable
from stb_env._support.types import Array
from stb_env.errors import StbError
from stb_env.wrappers._base import BoxVectorWrapper

if TYPE_CHECKING:
    from stb_env._solver.values import Values


class _Losses:
    def __init__(self, env: Any, observation_space: gymnasium.Space[Any]) -> None:
        Game(env)  # refuses any other environment
        self._settings = base_env(env).settings
        check_solvable(self._settings.engine)
        if (
            read_environment(env).transforms
            or observation_space != self._settings.engine.observation_space()
        ):
            raise StbError("the regret wrapper goes inside the wrappers that change observations")

    def __getstate__(self) -> dict[str, Any]:
        return {"_settings": self._settings}

    def __call__(self, observations: Array, actions: Array) -> Array:
        return self._values.losses(observations, actions, self._settings.illegal == "nearest")

    @cached_property
    def _values(self) -> Values:
        from stb_env._grading.evaluator import Evaluator  # loads numba

        return Evaluator(self._settings.engine.game, **self._settings.seating())._values


class ExactRegret(gymnasium.Wrapper[Array, Any, Array, Any], gymnasium.utils.RecordConstructorArgs):
    """Adds `info["regret"]`: the best action's value less that of the action just taken.

    It is 0 at a reset. Its sum over an episode has the policy's regret as its mean. At a table
    for two, values are those of the best reply to the opponent. It is for measuring: a learner
    that reads it is being taught by the solver.
    """

    def __init__(self, env: gymnasium.Env[Array, Any]) -> None:
        gymnasium.utils.RecordConstructorArgs.__init__(self)
        gymnasium.Wrapper.__init__(self, env)
        self._losses = _Losses(env, env.observation_space)
        self._observation = np.empty(0)

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Array, dict[str, Any]]:
        observation, info = self.env.reset(seed=seed, options=options)
        self._observation = observation.copy()
        return observation, info | {"regret": np.float64(0)}

    def step(self, action: Any) -> tuple[Array, Any, bool, bool, dict[str, Any]]:
        observation, reward, terminated, truncated, info = self.env.step(action)
        (regret,) = self._losses(self._observation[None], np.array([int(action)]))
        self._observation = observation.copy()
        return observation, reward, terminated, truncated, info | {"regret": regret}


class VectorExactRegret(BoxVectorWrapper):
    """`ExactRegret` for a vector environment. `info["regret"]` is always that of the actions just
    taken, also where a game has restarted in the same step."""

    def __init__(self, env: VectorEnv[Any, Any, Any]) -> None:
        super().__init__(env)
        self._losses = _Losses(env, env.single_observation_space)
        self._observations = np.empty(0)

    def reset(
        self, *, seed: Any = None, options: dict[str, Any] | None = None
    ) -> tuple[Array, dict[str, Any]]:
        observations, info = self.env.reset(seed=seed, options=options)
        self._observations = observations.copy()
        return observations, info | {
            "regret": np.zeros(self.num_envs),
            "_regret": info["_open"].copy(),
        }

    def step(self, actions: Any) -> tuple[Array, Any, Any, Any, dict[str, Any]]:
        observations, rewards, terminated, truncated, info = self.env.step(actions)
        # An action that autoreset ignores may be anything.
        known = np.clip(actions, 0, self.single_action_space.n - 1)  # type: ignore[attr-defined]
        regret = self._losses(self._observations, known)
        self._observations = observations.copy()
        info |= {"regret": regret, "_regret": np.ones(self.num_envs, np.bool_)}
        if "final_info" in info:
            ended = info["_final_info"]
            info["final_info"] |= {"regret": regret * ended, "_regret": ended.copy()}
        return observations, rewards, terminated, truncated, info
