"""PPO as an agent and a learner."""

from typing import Any, ClassVar

from stb_agents._common.agent import widths_of
from stb_agents._common.sb3_learner import Sb3Agent, Sb3Learner
from stb_agents._common.settings import Task
from stb_agents.ppo.model import MaskedPPO
from stb_env._support.types import Array


class PPOAgent(Sb3Agent):
    model: MaskedPPO
    model_class = MaskedPPO
    small_buffer: ClassVar = {"n_steps": 2}

    def probabilities(self, observations: Any, masks: Any) -> Array:
        return self.model.probabilities(*self._batch(observations, masks))


class PPOLearner(Sb3Learner):
    agent_class = PPOAgent

    def _buffer(self, task: Task) -> tuple[str, int, int]:
        settings: Any = task.hyperparameters
        width, actions = widths_of(task.game)
        return "n_steps x n_envs", settings.n_steps * settings.n_envs, 4 * width + actions + 32
