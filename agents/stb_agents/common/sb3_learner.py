"""Adapts `MaskedPPO` and `MaskedDQN` to the `Agent` and `Learner` interfaces."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import pairwise
from numbers import Real
from typing import Any, ClassVar, Self

import numpy as np
import torch
from numpy.typing import ArrayLike
from stable_baselines3.common.callbacks import CallbackList
from stable_baselines3.common.logger import Logger
from stable_baselines3.common.type_aliases import MaybeCallback
from stable_baselines3.common.utils import LinearSchedule

from stb_agents.common.afterstate_networks import to_numpy
from stb_agents.common.agent import Agent, space_sizes
from stb_agents.common.learner import Learner
from stb_agents.common.masked import MaskedAlgorithm
from stb_agents.common.settings import DeviceError, NetworkSettings, Task
from stb_agents.common.soap import Soap
from stb_agents.common.stepping import Envs, spawn_seeds
from stb_agents.common.vec_env import BoxVecEnv, make_vec_env
from stb_env.errors import StbError
from stb_env.utils.storage import add_prefix, generator_state, restore_generator, strip_prefix
from stb_env.utils.types import Array

_POLICIES = {"afterstate": "AfterstatePolicy", "mlp": "MlpPolicy"}
_OPTIMIZERS: dict[str, dict[str, object]] = {
    "soap": {"optimizer_class": Soap},
    "adam": {"optimizer_kwargs": {"fused": True}},
}
_NOT_MODEL_ARGUMENTS = {
    "backup",
    "rank",
    "subset_sums",
    "opponent_exploration",
    "optimizer",
    "n_envs",
    "policy",
    "net_arch",
    "final_learning_rate",
}


def _check_device(name: str) -> None:
    """Raises an error for an unusable device, where SB3 would silently use the CPU instead."""
    try:
        torch.zeros(1, device="cpu" if name == "auto" else name).item()
    except (RuntimeError, AssertionError, ImportError) as error:
        reason = str(error).strip().splitlines()[0][:160]
        raise DeviceError(f"device {name!r} cannot be used: {reason}") from error


class Sb3Agent(Agent):
    """An agent that builds an SB3 model from a task. `overrides` replace the model's arguments."""

    model_class: ClassVar[Callable[..., MaskedAlgorithm]]
    small_buffer: ClassVar[dict[str, int]]
    """Overrides that save memory in a model that is loaded only to act."""

    def __init__(self, task: Task, env: BoxVecEnv, **overrides: object) -> None:
        settings = task.hyperparameters
        assert isinstance(settings, NetworkSettings)
        super().__init__(task.algorithm, task.game, settings)
        _check_device(task.device)
        schedule = LinearSchedule(settings.learning_rate, settings.final_learning_rate, 1.0)
        arguments = settings.model_dump(exclude=_NOT_MODEL_ARGUMENTS) | {"learning_rate": schedule}
        network = {"net_arch": list(settings.net_arch), "activation_fn": torch.nn.ReLU}
        if settings.policy == "afterstate":
            network |= settings.model_dump(include={"rank", "subset_sums"})
            network["expected_backups"] = settings.backup == "expected"
        self.model = type(self).model_class(
            _POLICIES[settings.policy],
            env,
            policy_kwargs=network | _OPTIMIZERS[settings.optimizer],
            seed=task.seed,
            device=task.device,
            **arguments | overrides,
        )
        if settings.policy == "afterstate":
            # `evaluate` looks for this attribute. With it, each afterstate is scored only once.
            self.score_afterstates = self._score_afterstates
            self.scores_all_standings = settings.rank > 0

    @classmethod
    def _from_weights(cls, task: Task, weights: dict[str, Array]) -> Self:
        # A damaged header must not make us allocate a huge network.
        hidden = pairwise(getattr(task.hyperparameters, "net_arch", ()))
        if sum(a * b for a, b in hidden) > sum(array.size for array in weights.values()):
            raise ValueError("its net_arch is larger than its weights")
        env = make_vec_env(task.game, opponents="random" if task.game.players > 1 else None)
        with torch.random.fork_rng(devices=[]):  # loading must not advance the caller's generator
            agent = cls(task, env, **cls.small_buffer)
        agent._set_weights(weights)
        return agent

    def values(self, observations: ArrayLike, masks: ArrayLike) -> Array:
        """Returns the estimate of V(s), with shape `[N]`."""
        return self.model.values(*self._checked_batch(observations, masks))

    def _greedy(self, observations: Array, masks: Array) -> Array:
        return self.model.act(observations, masks, explore=False)

    @torch.no_grad()
    def _score_afterstates(self, features: Array) -> Array:
        policy: Any = self.model.policy
        return to_numpy(policy.score_features(features))

    def _weights(self) -> dict[str, Array]:
        state = self.model.policy.state_dict()
        weights = {name: to_numpy(state[name]) for name in state if _stored_name(name) == name}
        return weights | {
            f"return_scale.{name}": np.array(getattr(self.model.policy.return_scale, name))
            for name in ("offset", "scale")
        }

    def _set_weights(self, weights: dict[str, Array]) -> None:
        policy = self.model.policy
        policy.load_state_dict(_tensors({n: weights[_stored_name(n)] for n in policy.state_dict()}))


def _stored_name(name: str) -> str:
    """An agent's file leaves out DQN's target network, which is loaded from the online network."""
    return name.replace("q_net_target.", "q_net.")


class _StepsOnly(CallbackList):
    """Passes on every event but the start and end of training, which each `learn` call repeats."""

    stopped = False

    def _init_callback(self) -> None: ...
    def _on_training_start(self) -> None: ...
    def _on_training_end(self) -> None: ...

    def _on_step(self) -> bool:
        self.stopped = not super()._on_step()
        return not self.stopped


class Sb3Learner(Learner):
    """Trains an SB3 model in many calls of its `learn`, and checkpoints it as plain arrays."""

    agent_class: ClassVar[type[Sb3Agent]]
    agent: Sb3Agent

    def __init__(self, task: Task, make_env: Callable[..., Envs]) -> None:
        assert isinstance(task.hyperparameters, NetworkSettings)
        task.hyperparameters._check_buffer(*space_sizes(task.game))
        super().__init__(task, make_env)
        self._env = env = BoxVecEnv(self._envs)
        self.agent = self.agent_class(task, env)
        self._callback = _StepsOnly([])
        model = self.agent.model
        model.budget = task.budget
        model.set_logger(Logger(None, []))
        env.seed(spawn_seeds(task.seed or 0, env.num_envs))
        model._last_obs = env.reset()
        model._last_episode_starts = np.ones(env.num_envs, np.bool_)

    @contextmanager
    def calling(self, callback: MaybeCallback) -> Iterator[None]:
        model = self.agent.model
        callbacks = model._init_callback(callback)
        callbacks.on_training_start({"self": model, "total_timesteps": self._task.budget}, {})
        self._callback = _StepsOnly([callbacks])
        yield
        callbacks.on_training_end()

    def learn(self, until: int) -> dict[str, float]:
        model = self.agent.model
        model.learn(until - self.steps, self._callback, None, reset_num_timesteps=False)  # type: ignore[arg-type]
        self._count_steps(model.num_timesteps)
        self.stopped = self._callback.stopped
        if not all(weight.isfinite().all() for weight in model.policy.parameters()):
            raise StbError("training diverged: the weights are not finite; lower learning_rate")
        return {
            name.split("/")[-1]: float(value)
            for name, value in model.logger.name_to_value.items()
            if name.startswith(("train/", "rollout/"))
            and isinstance(value, Real)
            and np.isfinite(float(value))
        }

    def snapshot(self) -> dict[str, Array]:
        model = self.agent.model
        arrays = add_prefix("policy", _arrays(model.policy.state_dict()))
        for index, moments in model.policy.optimizer.state_dict()["state"].items():
            arrays |= add_prefix(f"optimizer/{index}", _arrays(moments))
        return arrays | {
            "counters": np.array([model.num_timesteps, model._n_updates]),
            "earlier_steps": np.array(self.earlier_steps),
            # An expected backup makes an update before SB3 has set the rate again.
            "learning_rate": np.array(model.policy.optimizer.param_groups[0]["lr"]),
            "generator": generator_state(model.generator),
            "games": self._env.snapshot(),
        }

    def restore(self, snapshot: dict[str, Array]) -> None:
        model = self.agent.model
        model.policy.load_state_dict(_tensors(strip_prefix("policy", snapshot)))
        state = model.policy.optimizer.state_dict()
        for index in state["param_groups"][0]["params"]:
            if moments := strip_prefix(f"optimizer/{index}", snapshot):
                state["state"][index] = _tensors(moments)
        if "learning_rate" in snapshot:
            state["param_groups"][0]["lr"] = float(snapshot["learning_rate"])
        model.policy.optimizer.load_state_dict(state)
        model.num_timesteps, model._n_updates = snapshot["counters"].tolist()
        model._update_current_progress_remaining(model.num_timesteps, self._task.budget)
        self.earlier_steps = int(snapshot.get("earlier_steps", 0))
        self._count_steps(model.num_timesteps)
        restore_generator(model.generator, snapshot["generator"])
        model._last_obs = self._env.restore(snapshot["games"])[0]
        self._env._masks = None

    def _copy_weights(self, origin: Agent) -> None:
        weights = origin._weights()
        if not self.earlier_steps:
            # In a new task the returns have another range, and turns may end in other ways.
            for name, untrained in self.agent._weights().items():
                resized = "ending_values" in name and weights[name].shape != untrained.shape
                if resized or name.startswith("return_scale"):
                    weights[name] = untrained
        self.agent._set_weights(weights)

    def _self_play_policy(self, observations: Array, masks: Array) -> Array:
        return self.agent.model._behaviour_policy(observations, masks)


def _arrays(tensors: dict[str, torch.Tensor]) -> dict[str, Array]:
    return {name: to_numpy(tensor) for name, tensor in tensors.items()}


def _tensors(arrays: dict[str, Array]) -> dict[str, torch.Tensor]:
    return {name: torch.tensor(array) for name, array in arrays.items()}
