"""SB3 models as agents, and as learners that can stop and go on."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import pairwise
from numbers import Real
from typing import Any, ClassVar, Self

import numpy as np
import torch
from stable_baselines3.common.callbacks import CallbackList
from stable_baselines3.common.logger import Logger
from stable_baselines3.common.utils import LinearSchedule

from stb_agents._common.agent import Agent
from stb_agents._common.learner import Learner
from stb_agents._common.networks import to_numpy
from stb_agents._common.settings import DeviceError, NetworkSettings, Task
from stb_agents._common.soap import Soap
from stb_agents._common.stepping import spawn_seeds
from stb_agents._common.vec_env import BoxVecEnv, make_vec_env
from stb_env._support.storage import add_prefix, generator_state, restore_generator, strip_prefix
from stb_env._support.types import Array
from stb_env.errors import StbError, TooLargeError

MAX_BUFFER_BYTES = 8 * 2**30
_OPTIMIZERS: dict[str, dict[str, Any]] = {
    "soap": {"optimizer_class": Soap},
    "adam": {"optimizer_kwargs": {"fused": True}},
}
_NOT_SB3_ARGUMENTS = {"optimizer", "n_envs", "policy", "net_arch", "final_learning_rate"}


def check_device(name: str) -> None:
    """SB3 would fall back to the CPU without a word."""
    if name == "auto":
        return
    try:
        torch.zeros(1, device=name).item()
    except (RuntimeError, AssertionError, ImportError) as error:
        reason = str(error).strip().splitlines()[0][:160]
        raise DeviceError(f"device {name!r} cannot be used: {reason}") from error


class Sb3Agent(Agent):
    model_class: ClassVar[type[Any]]
    small_buffer: ClassVar[dict[str, int]]
    """Arguments for a model that only plays."""

    def __init__(self, task: Task, env: BoxVecEnv, **overrides: Any) -> None:
        settings = task.hyperparameters
        assert isinstance(settings, NetworkSettings)
        super().__init__(task.algorithm, task.game, settings)
        check_device(task.device)
        rates = settings.learning_rate, settings.final_learning_rate
        overrides["learning_rate"] = LinearSchedule(*rates, 1.0)
        network = {"net_arch": list(settings.net_arch), "activation_fn": torch.nn.ReLU}
        self.model = self.model_class(
            {"afterstate": "AfterstatePolicy", "mlp": "MlpPolicy"}[settings.policy],
            env,
            policy_kwargs=network | _OPTIMIZERS[settings.optimizer],
            seed=task.seed,
            device=task.device,
            **settings.model_dump(exclude=_NOT_SB3_ARGUMENTS) | overrides,
        )
        if hasattr(self.model.policy, "score_features"):
            self.score_afterstates = self._scores  # lets `evaluate` score each box just once

    @classmethod
    def _from_weights(cls, task: Task, weights: dict[str, Array]) -> Self:
        hidden = pairwise(getattr(task.hyperparameters, "net_arch", ()))
        if sum(a * b for a, b in hidden) > sum(array.size for array in weights.values()):
            raise ValueError("its net_arch is larger than its weights")  # before that is allocated
        env = make_vec_env(task.game, opponents="random" if task.game.players > 1 else None)
        with torch.random.fork_rng(devices=[]):  # loading leaves the caller's random numbers alone
            agent = cls(task, env, **cls.small_buffer)
        names = agent.model.policy.state_dict()
        state = {name: torch.tensor(weights[agent._stored_as(name)]) for name in names}
        agent.model.policy.load_state_dict(state)
        return agent

    def __reduce__(self) -> tuple[Any, ...]:
        """A copy has the weights, without the environment and the buffers."""
        task = Task(self.algorithm, self.game, self.hyperparameters)
        return self._from_weights, (task, self._weights()), {"config": self.config}

    def values(self, observations: Any, masks: Any) -> Array:
        return np.asarray(self.model.values(*self._batch(observations, masks)))

    def _greedy(self, observations: Array, masks: Array) -> Array:
        return np.asarray(self.model.act(observations, masks, explore=False))

    @torch.no_grad()
    def _scores(self, features: Array) -> Array:
        return to_numpy(self.model.policy.score_features(features))

    def _weights(self) -> dict[str, Array]:
        state = self.model.policy.state_dict()
        return {name: to_numpy(t) for name, t in state.items() if self._stored_as(name) == name}

    def _stored_as(self, name: str) -> str:
        """The entry of the agent's file that holds this weight."""
        return name


class _OnePart(CallbackList):
    """Hides from callbacks that a training is many calls of `learn`."""

    stopped = False

    def _init_callback(self) -> None: ...
    def _on_training_start(self) -> None: ...
    def _on_training_end(self) -> None: ...

    def _on_step(self) -> bool:
        self.stopped = not super()._on_step()
        return not self.stopped


class Sb3Learner(Learner):
    agent_class: ClassVar[type[Sb3Agent]]
    agent: Sb3Agent

    def __init__(self, task: Task, make_env: Callable[..., Any]) -> None:
        name, steps, step_bytes = self._buffer(task)
        if steps * step_bytes > MAX_BUFFER_BYTES:
            raise TooLargeError(
                f"{name} = {steps:,} needs {steps * step_bytes / 2**30:,.0f} GiB; "
                f"the limit is {MAX_BUFFER_BYTES >> 30} GiB"
            )
        super().__init__(task, make_env)
        env = BoxVecEnv(self._envs)
        self.agent = self.agent_class(task, env)
        self._model = model = self.agent.model
        self._callback = _OnePart([])
        model.budget = task.budget
        model.set_logger(Logger(None, []))
        env.seed(spawn_seeds(task.seed or 0, env.num_envs))
        model._last_obs, model._last_episode_starts = env.reset(), np.ones(env.num_envs, np.bool_)

    @abstractmethod
    def _buffer(self, task: Task) -> tuple[str, int, int]:
        """The settings that size the buffer, the steps that it holds, and the bytes of each."""

    @contextmanager
    def calling(self, callback: Any) -> Iterator[None]:
        whole = self._model._init_callback(callback)
        whole.on_training_start({"self": self._model, "total_timesteps": self._task.budget}, {})
        self._callback = _OnePart([whole])
        yield
        whole.on_training_end()

    def learn(self, until: int) -> dict[str, float]:
        self._model.learn(until - self.steps, self._callback, None, reset_num_timesteps=False)
        self.steps, self.stopped = self._model.num_timesteps, self._callback.stopped
        if not all(weight.isfinite().all() for weight in self._model.policy.parameters()):
            raise StbError("training diverged: the weights are not finite; lower learning_rate")
        recorded = self._model.logger.name_to_value.items()
        return {
            name.split("/")[-1]: float(value)
            for name, value in recorded
            if name.startswith(("train/", "rollout/"))
            and isinstance(value, Real)
            and np.isfinite(float(value))
        }

    def snapshot(self) -> dict[str, Array]:
        model = self._model
        arrays = add_prefix(
            "policy", {n: to_numpy(t) for n, t in model.policy.state_dict().items()}
        )
        for index, moments in model.policy.optimizer.state_dict()["state"].items():
            arrays |= add_prefix(f"optimizer/{index}", {n: to_numpy(t) for n, t in moments.items()})
        return arrays | {
            "counters": np.array([model.num_timesteps, model._n_updates]),
            "generator": generator_state(model.generator),
            "games": model.env.snapshot(),
        }

    def restore(self, snapshot: dict[str, Array]) -> None:
        model, optimizer = self._model, self._model.policy.optimizer
        model.policy.load_state_dict(_tensors(strip_prefix("policy", snapshot)))
        state = optimizer.state_dict()
        for index in state["param_groups"][0]["params"]:
            if moments := strip_prefix(f"optimizer/{index}", snapshot):
                state["state"][index] = _tensors(moments)
        optimizer.load_state_dict(state)
        model.num_timesteps, model._n_updates = snapshot["counters"].tolist()
        model._update_current_progress_remaining(model.num_timesteps, 0)
        self.steps = model.num_timesteps
        restore_generator(model.generator, snapshot["generator"])
        model._last_obs = model.env.restore(snapshot["games"])[0]
        model.env._masks = None

    def _own_play(self, observations: Array, masks: Array) -> Array:
        return np.asarray(self._model._explore(observations, masks))


def _tensors(arrays: dict[str, Array]) -> dict[str, torch.Tensor]:
    return {name: torch.tensor(array) for name, array in arrays.items()}
