"""What the training harness needs of a learner, and how to get one."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Protocol

from stb_agents._agent import Agent
from stb_agents._games import SELF_PLAY
from stb_agents._hyperparameters import Hyperparameters
from stb_env._envs.settings import Settings
from stb_env._game.games import Game
from stb_env._policies.seating import read_settings
from stb_env._support.extras import require_extra
from stb_env._support.types import Array


@dataclass(frozen=True)
class Lesson:
    """All that a learner is given. None of it comes from the solver."""

    algorithm: str
    game: Game
    hyperparameters: Hyperparameters
    budget: int = 1
    seed: int | None = None
    device: str = "cpu"
    seat: int | str | None = None
    opponents: Any = None

    def settings(self, own_play: Callable[[Array, Array], Array]) -> Settings:
        """The environment to learn in. It raises on an illegal action, so none goes unseen."""
        opponents = own_play if self.opponents == SELF_PLAY else self.opponents
        return read_settings(
            self.game, {"illegal": "raise", "seat": self.seat, "opponents": opponents}
        )


class Learner(Protocol):
    @property
    def agent(self) -> Agent:
        """The agent as it stands; it changes as learning goes on."""

    @property
    def steps(self) -> int: ...

    def learn(self, until: int) -> dict[str, float]:
        """Goes on to at least `until` steps. Returns its latest statistics, such as the loss."""

    def snapshot(self) -> dict[str, Array]:
        """Everything needed to go on exactly as if there had been no break."""

    def restore(self, snapshot: dict[str, Array]) -> None: ...


def new_learner(lesson: Lesson) -> Learner:
    if lesson.algorithm == "qlearning":
        from stb_agents._qlearning import QLearner

        return QLearner(lesson)
    require_extra("train", f"a {lesson.algorithm} agent")
    from stb_agents._sb3_learner import Sb3Learner

    return Sb3Learner(lesson)
