"""Wrappers that report the exact regret of each action in `info`."""

from __future__ import annotations

from functools import cached_property
from typing import TYPE_CHECKING, SupportsFloat

import gymnasium
import numpy as np
from gymnasium.vector import VectorEnv

from stb_env.errors import StbError
from stb_env.game.games import Game, base_env
from stb_env.policies.preprocessing.setup import read_environment
from stb_env.solver.limits import check_solvable
from stb_env.utils.types import Array, Info
from stb_env.wrappers.base import BoxVectorWrapper, check_plain_actions

if TYPE_CHECKING:
    from stb_env.solver.values import Values


class _Losses:
    """Computes V*(s) - Q*(s, a) for a batch. The game is solved on the first call."""

    def __init__(
        self,
        env: gymnasium.Env[Array, int] | VectorEnv[Array, Array, Array],
        observation_space: gymnasium.Space[Array],
    ) -> None:
        Game(env)  # raises if this is not a Shut the Box environment
        check_plain_actions(env, "the regret wrapper")
        self._settings = base_env(env).settings
        check_solvable(self._settings.engine)
        if (
            read_environment(env).transforms
            or observation_space != self._settings.engine.observation_space()
        ):
            raise StbError("the regret wrapper goes inside the wrappers that change observations")

    def __getstate__(self) -> dict[str, object]:
        return {"_settings": self._settings}  # a copy solves the game again

    def __call__(self, observations: Array, actions: Array) -> Array:
        return self._values.losses(observations, actions, self._settings.illegal == "nearest")

    @cached_property
    def _values(self) -> Values:
        from stb_env.evaluation.evaluator import Evaluator  # loads numba

        return Evaluator(self._settings.engine.game, **self._settings.seating())._values


class ExactRegret(gymnasium.Wrapper[Array, int, Array, int], gymnasium.utils.RecordConstructorArgs):
    """Adds `info["regret"]`: V*(s) - Q*(s, a) for the action just taken, and 0 after a reset.

    The expected sum over an episode equals the policy's regret. In a two-player game, the values
    are those of the best response to the opponent. Use it only for measurement: a learner that
    reads it would be learning from the solver.

    Args:
        env: a Shut the Box environment whose observations have not been transformed.

    Examples:
        >>> import gymnasium as gym
        >>> from stb_env.wrappers import ExactRegret
        >>> env = ExactRegret(gym.make("ShutTheBox-v0"))
        >>> _ = env.reset(seed=0, options={"roll": 9})
        >>> *_, info = env.step(env.unwrapped.action_names.index("shut 9"))
        >>> float(info["regret"])
        0.0
    """

    def __init__(self, env: gymnasium.Env[Array, int]) -> None:
        gymnasium.utils.RecordConstructorArgs.__init__(self)
        gymnasium.Wrapper.__init__(self, env)
        self._losses = _Losses(env, env.observation_space)
        self._observation = np.empty(0)

    def reset(self, *, seed: int | None = None, options: Info | None = None) -> tuple[Array, Info]:
        observation, info = self.env.reset(seed=seed, options=options)
        self._observation = observation.copy()
        return observation, info | {"regret": np.float64(0)}

    def step(self, action: int) -> tuple[Array, SupportsFloat, bool, bool, Info]:
        observation, reward, terminated, truncated, info = self.env.step(action)
        (regret,) = self._losses(self._observation[None], np.array([int(action)]))
        self._observation = observation.copy()
        return observation, reward, terminated, truncated, info | {"regret": regret}


class VectorExactRegret(BoxVectorWrapper):
    """`ExactRegret` for a vector environment.

    `info["regret"]` always refers to the actions just taken, even for an environment that was
    reset in the same step.

    Args:
        env: a vector environment of Shut the Box whose observations have not been transformed.
    """

    def __init__(self, env: VectorEnv[Array, Array, Array]) -> None:
        super().__init__(env)
        self._losses = _Losses(env, env.single_observation_space)
        self._observations = np.empty(0)

    def reset(self, *, seed: int | None = None, options: Info | None = None) -> tuple[Array, Info]:
        observations, info = self.env.reset(seed=seed, options=options)
        self._observations = observations.copy()
        return observations, info | {
            "regret": np.zeros(self.num_envs),
            "_regret": info["_open"].copy(),
        }

    def step(self, actions: Array) -> tuple[Array, Array, Array, Array, Info]:
        observations, rewards, terminated, truncated, info = self.env.step(actions)
        # An action outside the space was not played: its game has restarted, or it waits.
        actions = np.asarray(actions)
        played = (actions >= 0) & (actions < self.single_action_space.n)  # type: ignore[attr-defined]
        regret = np.zeros(self.num_envs)
        regret[played] = self._losses(self._observations[played], actions[played])
        self._observations = observations.copy()
        info |= {"regret": regret, "_regret": np.ones(self.num_envs, np.bool_)}
        if "final_info" in info:
            ended = info["_final_info"]
            info["final_info"] |= {"regret": regret * ended, "_regret": ended.copy()}
        return observations, rewards, terminated, truncated, info
