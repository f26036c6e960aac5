"""What the training harness needs of an algorithm."""

import pkgutil
from abc import ABC, abstractmethod
from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import Any, ClassVar, NamedTuple

from gymnasium.vector import VectorEnv

from stb_agents._common.agent import Agent
from stb_agents._common.settings import Hyperparameters, Task
from stb_env._support.extras import require_extra
from stb_env._support.types import Array
from stb_env.errors import StbError


class Learner(ABC):
    """Trains one agent, and can stop and go on.

    Args:
        task: what to learn.
        make_env: takes `num_envs` and keywords of `gym.make_vec`, and gives the task's game as a
            Gymnasium vector environment, wrapped or not.

    Attributes:
        agent_class: builds the agent again from a stored file.
        agent: the agent as it stands; it changes as learning goes on.
        steps: the environment steps so far.
        stopped: whether a callback has ended the run.

    Raises:
        StbError: if the settings do not suit the game.
    """

    agent_class: ClassVar[type[Agent]]
    agent: Agent
    steps: int = 0
    stopped: bool = False

    def __init__(self, task: Task, make_env: Callable[..., VectorEnv[Any, Any, Any]]) -> None:
        seating = {"opponents": self._own_play} if task.self_play else {}
        count = task.hyperparameters.n_envs
        self._envs = make_env(num_envs=count, autoreset_mode="Disabled", illegal="raise", **seating)
        self._task = task

    @abstractmethod
    def learn(self, until: int) -> dict[str, float]:
        """Goes on learning.

        Args:
            until: it stops once `steps` is at least this.

        Returns:
            Its latest statistics, such as the loss.

        Raises:
            StbError: if learning diverges.
        """

    @abstractmethod
    def snapshot(self) -> dict[str, Array]:
        """Returns all that is needed to go on exactly as if there had been no break."""

    @abstractmethod
    def restore(self, snapshot: dict[str, Array]) -> None:
        """Goes on from an earlier moment.

        Args:
            snapshot: from a learner with the same task.
        """

    def calling(self, callback: Any) -> AbstractContextManager[None]:
        """Makes one training, for an SB3 callback, of all the calls of `learn` in a `with` block.

        Args:
            callback: an SB3 callback, or a list of them.

        Returns:
            The context.

        Raises:
            StbError: if the learner is not an SB3 model.
        """
        raise StbError(
            f"{self._task.algorithm} is not an SB3 model, so it takes no SB3 callback; "
            "pass a function of each point of the curve"
        )

    def _own_play(self, observations: Array, masks: Array) -> Array:
        return self.agent(observations, masks)


class Algorithm(NamedTuple):
    """An entry of `ALGORITHMS`.

    Attributes:
        settings: its hyperparameters, with their defaults and ranges.
        learner: `module:class` of its `Learner`, which is imported only when it is needed.
        extra: the optional dependencies that the learner needs.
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
