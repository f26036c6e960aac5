"""DQN as an agent and a learner."""

from typing import ClassVar

from numpy.typing import ArrayLike

from stb_agents.common.sb3_learner import Sb3Agent, Sb3Learner
from stb_agents.dqn.model import MaskedDQN
from stb_env.utils.storage import add_prefix, strip_prefix
from stb_env.utils.types import Array


class DQNAgent(Sb3Agent):
    model: MaskedDQN
    model_class = MaskedDQN
    small_buffer: ClassVar = {"buffer_size": 1024}

    def q_values(self, observations: ArrayLike, masks: ArrayLike) -> Array:
        """Returns Q(s, a) as `[N, A]`, with minus infinity for illegal actions."""
        return self.model.q_values(*self._checked_batch(observations, masks))


class DQNLearner(Sb3Learner):
    agent_class = DQNAgent
    agent: DQNAgent

    def snapshot(self) -> dict[str, Array]:
        return super().snapshot() | add_prefix("replay", self.agent.model.replay_buffer.snapshot())

    def restore(self, snapshot: dict[str, Array]) -> None:
        super().restore(snapshot)
        model = self.agent.model
        model.replay_buffer.restore(strip_prefix("replay", snapshot))
        model._n_calls = model.num_timesteps // model.n_envs
        model.exploration_rate = model.exploration_schedule(model._current_progress_remaining)
