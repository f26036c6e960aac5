"""PPO and DQN as agents, and as learners that can stop and go on."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np
import torch
from stable_baselines3.common.logger import Logger
from stable_baselines3.common.utils import LinearSchedule

from stb_agents._agent import Agent
from stb_agents._dqn import MaskedDQN
from stb_agents._games import spawn_seeds
from stb_agents._hyperparameters import DQNSettings, NetworkSettings, PPOSettings
from stb_agents._learner import Lesson
from stb_agents._networks import to_numpy
from stb_agents._ppo import MaskedPPO
from stb_agents._soap import Soap
from stb_agents._storage import generator_state, restore_generator, under, within
from stb_agents._vec_env import BoxVecEnv
from stb_env._game.engine import engine_for
from stb_env._support.types import Array
from stb_env.errors import StbError, TooLargeError

MAX_BUFFER_BYTES = 8 * 2**30
_OPTIMIZERS: dict[str, dict[str, Any]] = {
    "soap": {"optimizer_class": Soap},
    "adam": {"optimizer_kwargs": {"fused": True}},
}
_NOT_SB3_ARGUMENTS = {
    "optimizer",
    "n_envs",
    "policy",
    "net_arch",
    "learning_rate",
    "final_learning_rate",
}
_TARGET_NETWORK = "q_net_target."


def check_device(name: str) -> None:
    """SB3 would fall back to the CPU without a word."""
    if name == "auto":
        return
    try:
        torch.zeros(1, device=name).item()
    except (RuntimeError, AssertionError, ImportError) as error:
        reason = str(error).strip().splitlines()[0][:160]
        raise StbError(f"device {name!r} cannot be used: {reason}") from error


def _new_model(lesson: Lesson, env: BoxVecEnv, **overrides: Any) -> Any:
    settings = lesson.hyperparameters
    assert isinstance(settings, NetworkSettings)
    check_device(lesson.device)
    return {"ppo": MaskedPPO, "dqn": MaskedDQN}[lesson.algorithm](
        {"afterstate": "AfterstatePolicy", "mlp": "MlpPolicy"}[settings.policy],
        env,
        learning_rate=LinearSchedule(settings.learning_rate, settings.final_learning_rate, 1.0),
        policy_kwargs={
            "net_arch": list(settings.net_arch),
            "activation_fn": torch.nn.ReLU,
            **_OPTIMIZERS[settings.optimizer],
        },
        seed=lesson.seed,
        device=lesson.device,
        **settings.model_dump(exclude=_NOT_SB3_ARGUMENTS) | overrides,
    )


class _NetworkAgent(Agent):
    model: MaskedPPO | MaskedDQN

    def __init__(self, lesson: Lesson, model: Any) -> None:
        super().__init__(lesson.algorithm, lesson.game, lesson.hyperparameters)
        self.model = model
        if hasattr(model.policy, "score_features"):
            self.score_afterstates = self._scores  # lets `evaluate` score each box just once

    def __reduce__(self) -> tuple[Any, ...]:
        """A copy has the weights, without the environment and the buffers."""
        lesson = Lesson(self.algorithm, self.game, self.hyperparameters)
        return network_agent, (lesson, self._weights()), {"config": self.config}

    def _greedy(self, observations: Array, masks: Array) -> Array:
        return self.model.act(observations, masks, explore=False)

    @torch.no_grad()
    def _scores(self, features: Array) -> Array:
        policy: Any = self.model.policy
        return to_numpy(policy.score_features(features))

    def _weights(self) -> dict[str, Array]:
        state = self.model.policy.state_dict()
        return {
            name: to_numpy(t) for name, t in state.items() if not name.startswith(_TARGET_NETWORK)
        }

    def _set_weights(self, weights: dict[str, Array]) -> None:
        names = self.model.policy.state_dict()
        self.model.policy.load_state_dict(
            {name: torch.tensor(weights[name.replace(_TARGET_NETWORK, "q_net.")]) for name in names}
        )


class PPOAgent(_NetworkAgent):
    model: MaskedPPO

    def probabilities(self, observations: Any, masks: Any) -> Array:
        return self.model.probabilities(*self._batch(observations, masks))


class DQNAgent(_NetworkAgent):
    model: MaskedDQN

    def q_values(self, observations: Any, masks: Any) -> Array:
        """`[N, A]`, with minus infinity for illegal actions."""
        return self.model.q_values(*self._batch(observations, masks))


_AGENTS: dict[str, type[_NetworkAgent]] = {"ppo": PPOAgent, "dqn": DQNAgent}


def network_agent(lesson: Lesson, weights: dict[str, Array]) -> Agent:
    """An agent with stored weights, in a model with the smallest of buffers."""
    lesson = replace(lesson, opponents="random" if lesson.game.players > 1 else None)
    env = BoxVecEnv(lesson.settings(lambda observations, masks: masks), 1)
    small = {"buffer_size": 1024} if lesson.algorithm == "dqn" else {"n_steps": 2}
    with torch.random.fork_rng(devices=[]):  # loading leaves the caller's random numbers alone
        agent = _AGENTS[lesson.algorithm](lesson, _new_model(lesson, env, **small))
    agent._set_weights(weights)
    return agent


class Sb3Learner:
    def __init__(self, lesson: Lesson) -> None:
        _refuse_large_buffers(lesson)
        self._env = BoxVecEnv(lesson.settings(self._own_play), lesson.hyperparameters.n_envs)
        self._model: MaskedPPO | MaskedDQN = _new_model(lesson, self._env)
        self._model.budget = lesson.budget
        self._model.set_logger(Logger(None, []))
        self._env.seed(spawn_seeds(lesson.seed or 0, self._env.num_envs))
        self.agent = _AGENTS[lesson.algorithm](lesson, self._model)
        self._model._last_obs = self._env.reset()

    @property
    def steps(self) -> int:
        return self._model.num_timesteps

    def learn(self, until: int) -> dict[str, float]:
        self._model.learn(until - self.steps, reset_num_timesteps=False, log_interval=None)  # type: ignore[arg-type]
        if not all(weight.isfinite().all() for weight in self._model.policy.parameters()):
            raise StbError("training diverged: the weights are not finite; lower learning_rate")
        recorded = self._model.logger.name_to_value.items()
        return {name.split("/")[-1]: float(value) for name, value in recorded if np.isfinite(value)}

    def snapshot(self) -> dict[str, Array]:
        model = self._model
        arrays = under("policy", {n: to_numpy(t) for n, t in model.policy.state_dict().items()})
        for index, moments in model.policy.optimizer.state_dict()["state"].items():
            arrays |= under(f"optimizer/{index}", {n: to_numpy(t) for n, t in moments.items()})
        if isinstance(model, MaskedDQN):
            arrays |= under("replay", model.replay_buffer.snapshot())
        return arrays | {
            "counters": np.array([model.num_timesteps, model._n_updates]),
            "generator": generator_state(model.generator),
            "games": self._env.batch.states,
        }

    def restore(self, snapshot: dict[str, Array]) -> None:
        model, optimizer = self._model, self._model.policy.optimizer
        model.policy.load_state_dict(_tensors(within("policy", snapshot)))
        state = optimizer.state_dict()
        for index in state["param_groups"][0]["params"]:
            if moments := within(f"optimizer/{index}", snapshot):
                state["state"][index] = _tensors(moments)
        optimizer.load_state_dict(state)
        model.num_timesteps, model._n_updates = snapshot["counters"].tolist()
        model._update_current_progress_remaining(model.num_timesteps, 0)
        if isinstance(model, MaskedDQN):
            model.replay_buffer.restore(within("replay", snapshot))
            model._n_calls = model.num_timesteps // model.n_envs
            model.exploration_rate = model.exploration_schedule(model._current_progress_remaining)
        restore_generator(model.generator, snapshot["generator"])
        model._last_obs = self._env.restore(snapshot["games"])

    def _own_play(self, observations: Array, masks: Array) -> Array:
        return self._model.act(observations, masks, explore=True)


def _tensors(arrays: dict[str, Array]) -> dict[str, torch.Tensor]:
    return {name: torch.tensor(array) for name, array in arrays.items()}


def _refuse_large_buffers(lesson: Lesson) -> None:
    settings, engine = lesson.hyperparameters, engine_for(lesson.game)
    if isinstance(settings, PPOSettings):
        name, steps = "n_steps x n_envs", settings.n_steps * settings.n_envs
        mask_bytes = engine.tables.actions
    else:
        assert isinstance(settings, DQNSettings)
        name, steps, mask_bytes = "buffer_size", settings.buffer_size, engine.tables.actions // 8
    size = steps * (4 * engine.observation_size + mask_bytes + 32)
    if size > MAX_BUFFER_BYTES:
        raise TooLargeError(
            f"{name} = {steps:,} needs {size / 2**30:,.0f} GiB; "
            f"the limit is {MAX_BUFFER_BYTES >> 30} GiB"
        )
