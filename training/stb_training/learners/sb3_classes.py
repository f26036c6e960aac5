"""Finds out by trial what an algorithm class of stable-baselines3 takes, and trains it."""

from __future__ import annotations

import inspect
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import gymnasium
import numpy as np
from gymnasium.spaces import Box, Discrete

from stb_env import PolicyLike, StbError
from stb_env.utils.checks import check_int
from stb_env.utils.references import import_reference
from stb_training.learners.budget import AlgorithmFunction, Checkpoint, MakeEnv
from stb_training.learners.kinds import ACTIONS, FORMS, Command, SB3Class
from stb_training.learners.process import python_command

if TYPE_CHECKING:
    from stable_baselines3.common.base_class import BaseAlgorithm
    from stable_baselines3.common.vec_env import VecEnv

_MAX_ENVS = 4096
_TRIAL_GAMMA = 0.8125  # nobody's default

_PPO = {"n_envs": 256, "n_steps": 8, "batch_size": 1024, "n_epochs": 4, "learning_rate": 3e-3}
_DQN = {
    "n_envs": 256,
    "train_freq": 1,
    "batch_size": 256,
    "learning_rate": 3e-3,
    "learning_starts": 2048,
    "buffer_size": 100_000,
    "target_update_interval": 4096,
    "exploration_fraction": 0.5,
}
STOCK: dict[str, tuple[str, Mapping[str, float], dict[str, str]]] = {
    "sb3-maskable-ppo": ("sb3_contrib:MaskablePPO", _PPO, {}),
    "sb3-ppo": ("stable_baselines3:PPO", _PPO, {"illegal": "nearest"}),
    "sb3-dqn": ("stable_baselines3:DQN", _DQN, {"illegal": "nearest"}),
    "sb3-ppo-binary": ("stable_baselines3:PPO", _PPO, {"actions": "binary"}),
    "sb3-dqn-binary": ("stable_baselines3:DQN", _DQN, {"actions": "binary"}),
    "sb3-ppo-continuous": ("stable_baselines3:PPO", _PPO, {"actions": "continuous"}),
}
"""By their names in suites: a class, batches that suit a fast environment, and how to make that."""


@dataclass(frozen=True)
class TriedClass:
    """A class that could be built with its settings.

    Attributes:
        algorithm: the class.
        settings: its arguments. A number for `action_noise` is the deviation of Gaussian noise.
        n_envs: how many environments it is to be given.
        actions: `"discrete"` or `"continuous"`.
        takes_gamma: whether a `gamma` that is passed to it becomes the model's.
        updates_by_steps: whether it is off-policy, and updates after so many steps of all its
            environments.
    """

    algorithm: Any
    settings: Mapping[str, Any]
    n_envs: int
    actions: str
    takes_gamma: bool
    updates_by_steps: bool = False

    @property
    def takes_masks(self) -> bool:
        return "action_masks" in inspect.signature(self.algorithm.predict).parameters

    def build(self, env: VecEnv, gamma: float, seed: int | None) -> BaseAlgorithm:
        """Returns a new model. Its settings have priority over `gamma`."""
        from stable_baselines3.common.noise import NormalActionNoise

        policies = (name for name in self.algorithm.policy_aliases if name.startswith("Mlp"))
        arguments = {"policy": next(policies, None), "device": "cpu"}
        if self.takes_gamma:
            arguments["gamma"] = gamma
        arguments |= {**self.settings, "env": env, "seed": seed}
        deviation = self.settings.get("action_noise")
        if isinstance(deviation, int | float):
            zeros = np.zeros(env.action_space.shape or ())
            arguments["action_noise"] = NormalActionNoise(zeros, zeros + deviation)
        model: BaseAlgorithm = self.algorithm(**arguments)
        return model

    def command(self, folder: Path) -> Command:
        """Returns a command that trains the class. It needs a file that is stored in `folder`."""
        words = [*python_command(self._train, folder), "{env}", "{steps}", "{seed}"]
        if self.takes_gamma:
            words.append("{gamma}")
        return Command(tuple(words), actions=self.actions)

    def _train(self, env_id: str, steps: str, seed: str, gamma: str = "1") -> None:
        from stable_baselines3.common.env_util import make_vec_env

        self.build(make_vec_env(env_id, self.n_envs), float(gamma), int(seed)).learn(int(steps))


def try_class(learner: SB3Class) -> TriedClass:
    """Builds a class for each kind of action in turn, unless one is named, until that succeeds.

    Raises:
        StbError: if it cannot be built with its settings.
    """
    from stable_baselines3.common.off_policy_algorithm import OffPolicyAlgorithm

    settings = dict(learner.settings)
    n_envs = check_int("n_envs", settings.pop("n_envs", 1), 1, _MAX_ENVS)
    for key in "env", "seed":
        if key in settings:
            raise StbError(f"each run sets its own {key}; leave it out of the settings")
    errors: dict[str, str] = {}
    for actions in [learner.actions] if learner.actions else ACTIONS:
        for takes_gamma in True, False:
            candidate = TriedClass(learner.algorithm, settings, n_envs, actions, takes_gamma)
            try:
                model = candidate.build(_empty_envs(n_envs, actions), _TRIAL_GAMMA, None)
            except Exception as error:  # SB3 refuses with assertions, too
                errors[actions] = str(error) or repr(error)
            else:
                # A subclass with **kwargs may drop it.
                has_gamma = getattr(model, "gamma", None) == _TRIAL_GAMMA
                by_steps = (
                    isinstance(model, OffPolicyAlgorithm) and model.train_freq.unit.value == "step"  # type: ignore[union-attr]
                )
                return replace(candidate, takes_gamma=has_gamma, updates_by_steps=by_steps)
    causes = [f"for {actions} actions, {error}" for actions, error in errors.items()]
    if len(set(errors.values())) < len(errors):
        causes = [errors["discrete"]]
    raise StbError(f"{learner.algorithm.__name__} cannot be built: {'; '.join(causes)}")


def class_function(learner: SB3Class, **keywords: str) -> AlgorithmFunction:
    """Returns a function that trains a class, undiscounted.

    `keywords` go to `make_env`. Without them, a class that has no masks gets the form it needs.

    Raises:
        StbError: if the class cannot be built with its settings.
    """
    from stable_baselines3.common.logger import Logger

    tried = try_class(learner)
    if not keywords and not tried.takes_masks:
        keywords = {"actions": FORMS[tried.actions]}

    def train(make_env: MakeEnv, steps: int, seed: int, checkpoint: Checkpoint) -> PolicyLike:
        env = make_env(num_envs=tried.n_envs, api="sb3", **keywords)
        # No seed: SB3 would give the games seed + rank, and runs would share their dice.
        model = tried.build(env, gamma=1.0, seed=None)
        model.action_space.seed(seed)
        if "tensorboard_log" not in tried.settings:
            model.set_logger(Logger(None, []))
        checkpoint.watch(model)
        return model.learn(steps)

    return train


def stock_function(name: str, settings: Mapping[str, object]) -> AlgorithmFunction:
    """`class_function` for one of `STOCK`."""
    reference, defaults, keywords = STOCK[name]
    learner = SB3Class(import_reference(reference), {**defaults, **settings})
    return class_function(learner, **keywords)


def _empty_envs(n_envs: int, actions: str) -> VecEnv:
    from stable_baselines3.common.vec_env import DummyVecEnv

    def make_env() -> gymnasium.Env[Any, Any]:
        env: gymnasium.Env[Any, Any] = gymnasium.Env()
        env.observation_space = Box(0, 1, (1,))
        env.action_space = Discrete(2) if actions == "discrete" else Box(-1, 1, (2,))
        return env

    return DummyVecEnv([make_env] * n_envs)
