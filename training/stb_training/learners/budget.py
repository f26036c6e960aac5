"""Runs `fn(make_env, steps, seed, checkpoint, **settings) -> policy`, and counts its steps.

Shipped learners and users' functions go through this alike, in benchmarks and in checks.
"""

from __future__ import annotations

import os
from collections.abc import Callable
from functools import cache
from typing import Any, NoReturn, Self, SupportsFloat

import gymnasium
import numpy as np
from gymnasium.vector import AutoresetMode, VectorEnv, VectorWrapper

import stb_agents
import stb_env
from stb_env import StbError, wrappers
from stb_env.utils.checks import check_choice, check_int, unknown_name
from stb_env.utils.types import Array, Info, PolicyLike

Build = Callable[..., Any]
"""`build(num_envs, **keywords)`: a vector environment or, for None, a single one."""

AlgorithmFunction = Callable[..., stb_env.PolicyLike]
"""`fn(make_env, steps, seed, checkpoint, **settings) -> policy`."""

_OWN_KEYWORDS = ("autoreset_mode", "dense_reward", "illegal", "render_mode")
_FORMS: dict[str, tuple[Any, Any]] = {
    "binary": (wrappers.BinaryActions, wrappers.VectorBinaryActions),
    "continuous": (wrappers.ContinuousActions, wrappers.VectorContinuousActions),
}
_LEAST_OVERSHOOT = 8_192
_ELSEWHERE = "steps in another process cannot be counted; use make_env(num_envs=N)"


def most_steps(budget: int) -> int:
    """An algorithm may finish the rollout that it is in, within a tenth of the budget."""
    return budget + max(budget // 10, _LEAST_OVERSHOOT)


@cache
def grid_steps(budget: int, points: int) -> tuple[int, ...]:
    """Where a curve has its points before the last one, which is the final policy's."""
    return tuple(sorted({-(-point * budget // points) for point in range(points)}))


def builder_for(game: stb_env.Game, **fixed: object) -> Build:
    """Builds the plain environments of `game`; `fixed` are such as `seat` and `opponents`."""

    def build(num_envs: int | None, **keywords: Any) -> Any:
        keywords |= game.keywords() | fixed
        if num_envs is None:
            return gymnasium.make(game.id, **keywords)
        return gymnasium.make_vec(game.id, num_envs, **keywords)

    return build


class Harness:
    """One run of one algorithm.

    Args:
        build: makes the environments, which the harness then seeds and counts.
        steps: the budget.
        seed: the run's seed.
        record: called with a policy and its steps so far, for each point of the curve.
        points: how many equal parts the grid of a watched policy cuts the budget into.
    """

    def __init__(
        self,
        build: Build,
        steps: int,
        seed: int,
        record: Callable[[PolicyLike, int], None] = lambda policy, steps: None,
        points: int = 1,
    ) -> None:
        self.steps = steps
        self.seed = seed
        self.used = 0
        self.make_env = MakeEnv(self, build)
        self.checkpoint = Checkpoint(self)
        self.actions: str | None = None
        """The form of the actions in the algorithm's environments, once it has made one."""
        self.nearest = False
        """Whether the algorithm asked for `illegal="nearest"`, and so is to be graded that way."""
        self.dense_reward = False
        self.used_afterstates = False
        self.is_counting = True
        self._record = record
        self._due = list(grid_steps(steps, points))
        self._watched: PolicyLike | None = None
        self._process = os.getpid()

    def __deepcopy__(self, memo: object) -> Self:
        """A copy of an environment spends the same budget."""
        return self

    def __reduce__(self) -> NoReturn:
        raise StbError(_ELSEWHERE)

    def run(self, function: AlgorithmFunction, /, **settings: object) -> PolicyLike:
        """Returns the final policy, which is the last one recorded.

        Raises:
            StbError: if the function overspends its budget or returns nothing.
        """
        policy = function(self.make_env, self.steps, self.seed, self.checkpoint, **settings)
        self._check_budget()  # the function may have caught the error
        if policy is None:
            raise StbError("the algorithm returned None; it must return its final policy")
        self.is_counting = False
        self.record(policy, self.used)
        return policy

    def record(self, policy: PolicyLike, steps: int) -> None:
        """Grading may step copies of a model's environment, at no cost to the algorithm."""
        counting = self.is_counting
        self.is_counting = False
        try:
            self._record(policy, steps)
        finally:
            self.is_counting = counting

    def watch(self, policy: PolicyLike) -> None:
        self._watched = policy
        self._due = [steps for steps in self._due if steps >= self.used]

    def spend(self, steps: int) -> None:
        """Called before a step, when a watched policy has learnt from nothing past its point."""
        if os.getpid() != self._process:
            raise StbError(_ELSEWHERE)
        if not self.is_counting:
            return
        while self._watched is not None and self._due and self._due[0] < self.used + steps:
            self.record(self._watched, self._due.pop(0))
        self.used += steps
        self._check_budget()

    def _check_budget(self) -> None:
        if self.used > most_steps(self.steps):
            raise StbError(
                f"the algorithm took {self.used:,} steps on a budget of {self.steps:,}; "
                f"at most {most_steps(self.steps):,} are allowed"
            )


class Checkpoint:
    """An algorithm's `checkpoint`. It returns nothing, so no grade reaches the learner."""

    def __init__(self, harness: Harness) -> None:
        self._harness = harness

    def __call__(self, policy: PolicyLike) -> None:
        """Adds a point to the curve now."""
        self._harness.record(policy, self._harness.used)

    def watch(self, policy: PolicyLike) -> None:
        """Hands over a policy that changes as it learns, to be graded on the harness's grid."""
        self._harness.watch(policy)


class MakeEnv:
    """An algorithm's `make_env`."""

    def __init__(self, harness: Harness, build: Build) -> None:
        self._harness = harness
        self._build = build
        self._seeds = np.random.SeedSequence(harness.seed)
        self._game: stb_env.Game | None = None

    def __call__(
        self,
        num_envs: int | None = None,
        api: str = "gymnasium",
        actions: str = "plain",
        **keywords: Any,
    ) -> Any:
        """A single environment or, given `num_envs`, a vector one. Each has dice of its own.

        Args:
            num_envs: how many games side by side.
            api: `"gymnasium"`, or `"sb3"` for a `VecEnv`.
            actions: `"binary"` or `"continuous"`, for a learner without masks.
            keywords: `autoreset_mode`, `dense_reward`, `illegal` and `render_mode`.
        """
        for key in keywords.keys() - _OWN_KEYWORDS:
            known = "num_envs", "api", "actions", *_OWN_KEYWORDS
            raise unknown_name("keyword of make_env", key, known)
        actions = check_choice("actions", actions, ("plain", *_FORMS))
        if self._harness.actions not in (None, actions):
            raise StbError(
                f"the algorithm has made environments with {self._harness.actions} actions and "
                f"with {actions} ones, so it is not known which its policy is for"
            )
        if check_choice("api", api, ("gymnasium", "sb3")) == "sb3":
            if "autoreset_mode" in keywords:
                raise StbError("an SB3 VecEnv restarts games in one way; leave out autoreset_mode")
            count = 1 if num_envs is None else num_envs
            envs = self(count, actions=actions, autoreset_mode="Disabled", **keywords)
            return stb_agents.BoxVecEnv(envs)
        count = 1 if num_envs is None else check_int("num_envs", num_envs, 1)
        env = self._build(num_envs, **keywords)
        if actions in _FORMS:
            single, vector = _FORMS[actions]
            env = single(env) if num_envs is None else vector(env)
        self._harness.actions = actions
        self._harness.nearest |= keywords.get("illegal") == "nearest"
        self._harness.dense_reward |= bool(keywords.get("dense_reward"))
        dice = self._seeds.spawn(1)[0].generate_state(count, np.uint64).tolist()
        env.reset(seed=dice[0] if num_envs is None else dice)
        return (CountSteps if num_envs is None else VectorCountSteps)(env, self._harness)

    @property
    def game(self) -> stb_env.Game:
        """The game that the environments play."""
        self._game = self._game or self._build(None).unwrapped.game
        return self._game

    def afterstates(self, observations: Array, masks: Array) -> stb_env.Afterstates:
        """`stb_env.afterstates` for this game. A benchmark's tables say who has used it."""
        self._harness.used_afterstates = True
        return stb_env.afterstates(observations, masks, self.game)


class CountSteps(gymnasium.Wrapper[Array, int, Array, int]):
    only_watches = True  # so a grade neither copies nor steps it

    def __init__(self, env: gymnasium.Env[Array, int], harness: Harness) -> None:
        super().__init__(env)
        self._harness = harness

    def step(self, action: int) -> tuple[Array, SupportsFloat, bool, bool, Info]:
        self._harness.spend(1)
        return self.env.step(action)


class VectorCountSteps(VectorWrapper):
    """Does not count the steps that only restart a game."""

    only_watches = True

    def __init__(self, env: VectorEnv[Array, Array, Array], harness: Harness) -> None:
        super().__init__(env)
        self._harness = harness
        self.autoreset_mode = AutoresetMode(env.metadata["autoreset_mode"])
        self._restarts_next = self.autoreset_mode is AutoresetMode.NEXT_STEP
        self._ended = np.zeros(env.num_envs, np.bool_)

    def action_masks(self) -> Array:
        masks: Array = self.env.action_masks()  # type: ignore[attr-defined]
        return masks

    @property
    def step_and_restart(self) -> Callable[[Array], object]:
        """The environment's own, counted; missing where the environment has none."""
        quick = self.env.step_and_restart  # type: ignore[attr-defined]

        def counted(actions: Array) -> object:
            self._harness.spend(self.num_envs)
            self._ended[:] = False
            return quick(actions)

        return counted

    def reset(self, *, seed: int | None = None, options: Info | None = None) -> tuple[Array, Info]:
        self._ended[(options or {}).get("reset_mask", ...)] = False
        return self.env.reset(seed=seed, options=options)

    def step(self, actions: Array) -> tuple[Array, Array, Array, Array, Info]:
        self._harness.spend(self.num_envs - int(self._ended.sum()))
        result = self.env.step(actions)
        self._ended = (result[2] | result[3]) & self._restarts_next
        return result
