"""Runs a user's `fn(make_env, steps, seed, checkpoint) -> policy`, and counts its steps."""

from __future__ import annotations

import os
import time
from collections.abc import Callable
from typing import Any

import gymnasium
import numpy as np
from gymnasium.vector import AutoresetMode, VectorEnv

from stb_env._support.checks import unknown
from stb_env._support.types import Array
from stb_env.errors import StbError
from stb_env.wrappers._base import BoxVectorWrapper
from stb_training._runs.grader import Grader
from stb_training._runs.loop import Point, point_of

_OWN_KEYWORDS = ("autoreset_mode", "dense_reward", "illegal", "render_mode")
_LEAST_ROOM = 8_192


class Budget:
    """An algorithm may finish the rollout that it is in, within a tenth of the budget."""

    def __init__(self, steps: int) -> None:
        self.steps, self.used = steps, 0
        self._process = os.getpid()
        self._most = steps + max(steps // 10, _LEAST_ROOM)

    def spend(self, steps: int) -> None:
        if os.getpid() != self._process:
            raise StbError("steps in another process cannot be counted; use make_env(num_envs=N)")
        self.used += steps
        if self.used > self._most:
            raise StbError(
                f"the algorithm took {self.used:,} steps on a budget of {self.steps:,}; "
                f"at most {self._most:,} are allowed"
            )


class CountSteps(gymnasium.Wrapper[Any, Any, Any, Any]):
    def __init__(self, env: gymnasium.Env[Any, Any], budget: Budget) -> None:
        super().__init__(env)
        self._budget = budget

    def step(self, action: Any) -> Any:
        self._budget.spend(1)
        return self.env.step(action)


class VectorCountSteps(BoxVectorWrapper):
    """Does not count the steps that only restart a game."""

    def __init__(self, env: VectorEnv[Any, Any, Any], budget: Budget) -> None:
        super().__init__(env)
        self._budget = budget
        self._restarts_next = self.autoreset_mode is AutoresetMode.NEXT_STEP
        self._ended = np.zeros(env.num_envs, np.bool_)

    def reset(self, *, seed: Any = None, options: dict[str, Any] | None = None) -> Any:
        self._ended[(options or {}).get("reset_mask", ...)] = False
        return self.env.reset(seed=seed, options=options)

    def step(self, actions: Array) -> Any:
        self._budget.spend(self.num_envs - int(self._ended.sum()))
        result = self.env.step(actions)
        self._ended = (result[2] | result[3]) & self._restarts_next
        return result


def run_function(
    function: Callable[..., Any], grader: Grader, steps: int, seed: int, curve: list[Point]
) -> Any:
    """Fills `curve` and returns the final policy."""
    budget, seeds = Budget(steps), np.random.SeedSequence(seed)
    evaluator, started = grader.evaluator, time.perf_counter()
    game = evaluator.game

    def make_env(num_envs: int | None = None, **keywords: Any) -> Any:
        """A single environment or, given `num_envs`, a vector one. Each has dice of its own."""
        for key in keywords.keys() - _OWN_KEYWORDS:
            raise unknown("keyword of make_env", key, ("num_envs", *_OWN_KEYWORDS))
        keywords |= game.keywords() | {"seat": evaluator.seat, "opponents": evaluator.opponents}
        dice = seeds.spawn(1)[0].generate_state(num_envs or 1, np.uint64).tolist()
        if num_envs is None:
            env = gymnasium.make(game.id, **keywords)
            env.reset(seed=dice[0])
            return CountSteps(env, budget)
        envs = gymnasium.make_vec(game.id, num_envs, **keywords)
        envs.reset(seed=dice)
        return VectorCountSteps(envs, budget)

    def checkpoint(policy: Any) -> None:
        if curve and curve[-1]["steps"] == budget.used:
            curve.pop()
        curve.append(point_of(budget.used, time.perf_counter() - started, grader.quick(policy)))

    policy = function(make_env, steps, seed, checkpoint)
    if policy is None:
        raise StbError("the algorithm returned None; it must return its final policy")
    checkpoint(policy)
    return policy
