"""The interface between an algorithm and the code that runs, checkpoints and resumes training."""

from __future__ import annotations

import pkgutil
from abc import ABC, abstractmethod
from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import TYPE_CHECKING, ClassVar, NamedTuple

from stb_agents.common.agent import Agent
from stb_agents.common.settings import Hyperparameters, Task
from stb_agents.common.stepping import Envs
from stb_env import Model, StbError
from stb_env.utils.extras import require_extra
from stb_env.utils.types import Array

if TYPE_CHECKING:
    from stable_baselines3.common.type_aliases import MaybeCallback


class Learner(ABC):
    """Trains one agent. Training can be stopped, saved and resumed.

    Args:
        task: the game, the hyperparameters, the budget and the seed.
        make_env: a function that takes `num_envs` and the keywords of `gym.make_vec`, and returns
            the task's game as a Gymnasium vector environment, with or without wrappers.

    Attributes:
        agent_class: the class that rebuilds the agent from a saved file.
        agent: the current agent. It changes as learning proceeds.
        steps: the number of environment steps so far.
        earlier_steps: for how long the agent of `start_from` had learnt the same task.
        stopped: whether a callback has ended the run.

    Raises:
        StbError: if the hyperparameters do not suit the game.
    """

    agent_class: ClassVar[type[Agent]]
    agent: Agent
    steps: int = 0
    earlier_steps: int = 0
    stopped: bool = False

    def __init__(self, task: Task, make_env: Callable[..., Envs]) -> None:
        keywords: dict[str, object] = {"autoreset_mode": "Disabled", "illegal": "raise"}
        if task.self_play:
            keywords["opponents"] = self._self_play_policy
        self._envs = make_env(num_envs=task.hyperparameters.n_envs, **keywords)
        self._task = task

    @abstractmethod
    def learn(self, until: int) -> dict[str, float]:
        """Continues training.

        Args:
            until: training pauses once `steps` is at least this.

        Returns:
            The latest training statistics, such as the loss.

        Raises:
            StbError: if training diverges.
        """

    @abstractmethod
    def snapshot(self) -> dict[str, Array]:
        """Returns all the state that is needed to resume as if training had not been stopped."""

    @abstractmethod
    def restore(self, snapshot: dict[str, Array]) -> None:
        """Returns to an earlier state.

        Args:
            snapshot: from `snapshot` of a learner with the same task.
        """

    def start_from(self, agent: Agent) -> None:
        """Copies another agent's weights, before training starts.

        Args:
            agent: an agent of the same algorithm and architecture. Its game may have other rules.

        Raises:
            StbError: naming the difference, if the weights do not fit.
        """
        task = self._task
        if agent.algorithm != task.algorithm:
            raise StbError(f"the initial agent is of {agent.algorithm}, not of {task.algorithm}")
        for key in task.hyperparameters.ARCHITECTURE:
            has, wanted = (getattr(each.hyperparameters, key) for each in (agent, task))
            if has != wanted:
                raise StbError(
                    f"the initial agent has {key}={has}, and this run has {key}={wanted}"
                )
        Model(agent.game).check_fit(task.game, "the initial agent")
        self.earlier_steps = agent.steps_learnt(task.game, self.agent.config)
        self._count_steps(0)
        try:
            self._copy_weights(agent)
        except RuntimeError as error:  # torch names each array whose shape differs
            reason = " ".join(str(error).split())[:200]
            raise StbError(
                f"the weights for {agent.game} do not fit {task.game}: {reason}"
            ) from error

    def calling(self, callback: MaybeCallback) -> AbstractContextManager[None]:
        """Attaches an SB3 callback to all calls of `learn` within a `with` block.

        The callback sees those calls as one training run, with one start and one end.

        Args:
            callback: an SB3 callback, or a list of them.

        Returns:
            The context manager.

        Raises:
            StbError: if the learner is not an SB3 model.
        """
        raise StbError(
            f"{self._task.algorithm} is not an SB3 model, so it takes no SB3 callback; "
            "pass a function, which is called with each point of the learning curve"
        )

    def _copy_weights(self, origin: Agent) -> None:
        self.agent._set_weights(origin._weights())

    def _count_steps(self, steps: int) -> None:
        self.steps = steps
        self.agent.steps = self.earlier_steps + steps

    def _self_play_policy(self, observations: Array, masks: Array) -> Array:
        """Chooses the opponents' actions in self-play."""
        return self.agent(observations, masks)


class Algorithm(NamedTuple):
    """An entry of `ALGORITHMS`.

    Attributes:
        settings: the class of its hyperparameters, with their defaults and ranges.
        learner: its `Learner`, as `module:class`. The module is imported only when it is needed.
        extra: the group of optional dependencies that the learner needs.
    """

    settings: type[Hyperparameters]
    learner: str
    extra: str | None = None

    def learner_class(self) -> type[Learner]:
        """Imports the learner.

        Returns:
            Its class.

        Raises:
            MissingExtraError: if its dependencies are not installed.
        """
        if self.extra:
            require_extra(self.extra, "this algorithm")
        found: type[Learner] = pkgutil.resolve_name(self.learner)
        return found
