"""DQN as an agent and a learner."""

from typing import Any, ClassVar

from stb_agents._common.agent import widths_of
from stb_agents._common.sb3_learner import Sb3Agent, Sb3Learner
from stb_agents._common.settings import Task
from stb_agents.dqn.model import MaskedDQN
from stb_env._support.storage import add_prefix, strip_prefix
from stb_env._support.types import Array


class DQNAgent(Sb3Agent):
    model: MaskedDQN
    model_class = MaskedDQN
    small_buffer: ClassVar = {"buffer_size": 1024}

    def q_values(self, observations: Any, masks: Any) -> Array:
        """`[N, A]`, with minus infinity for illegal actions."""
        return self.model.q_values(*self._batch(observations, masks))

    def _stored_as(self, name: str) -> str:
        return name.replace("q_net_target.", "q_net.")


class DQNLearner(Sb3Learner):
    agent_class = DQNAgent

    def snapshot(self) -> dict[str, Array]:
        return super().snapshot() | add_prefix("replay", self._model.replay_buffer.snapshot())

    def restore(self, snapshot: dict[str, Array]) -> None:
        super().restore(snapshot)
        model = self._model
        model.replay_buffer.restore(strip_prefix("replay", snapshot))
        model._n_calls = model.num_timesteps // model.n_envs
        model.exploration_rate = model.exploration_schedule(model._current_progress_remaining)

    def _buffer(self, task: Task) -> tuple[str, int, int]:
        settings: Any = task.hyperparameters
        width, actions = widths_of(task.game)
        return "buffer_size", settings.buffer_size, 4 * width + actions // 8 + 32
