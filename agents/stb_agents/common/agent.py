"""The base class of trained agents: policies that know their game and can be saved."""

import os
import pkgutil
from abc import ABC, abstractmethod
from collections.abc import Mapping
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from stb_agents.common.settings import Hyperparameters, Task
from stb_env import Game, Model, StbError
from stb_env.errors import PolicyError
from stb_env.utils.storage import load_arrays, save_arrays
from stb_env.utils.types import Array, Policy

PRETRAINED = Path(__file__).parents[1] / "pretrained"


@lru_cache(maxsize=64)
def space_sizes(game: Game) -> tuple[int, int]:
    """Returns the length of an observation and the number of actions."""
    model = Model(game)
    return model.observation_space.shape[0], len(model.moves)


class Agent(ABC):
    """A trained policy, as returned by `load` and by a training run.

    The agents of the built-in algorithms also estimate returns, in the environment's units of
    reward. `values(observations, masks)` gives V(s) with shape `[N]`; for PPO this is the value of
    its stochastic policy. DQN and Q-learning agents have `q_values(observations, masks)` too, which
    gives Q(s, a) with shape `[N, A]` and minus infinity for illegal actions. PPO and DQN agents
    keep their SB3 model in `model`.

    Args:
        algorithm: the name of the algorithm that trained it.
        game: the game that it was trained on.
        hyperparameters: the settings that it was trained with.

    Examples:
        >>> import stb_agents
        >>> env = stb_agents.make_vec_env(n_envs=4, seed=0)
        >>> observations = env.reset()
        >>> agent = stb_agents.load("dqn")
        >>> agent(observations, env.action_masks()).shape
        (4,)
        >>> agent.q_values(observations, env.action_masks()).shape
        (4, 63)
    """

    steps = 0
    """For how many steps it has learnt its task, including the runs that it started from."""

    def __init__(self, algorithm: str, game: Game, hyperparameters: Hyperparameters) -> None:
        self.algorithm = algorithm
        self.game = game
        self.hyperparameters = hyperparameters
        self.config: dict[str, Any] = {}
        """The config that trained it, with its seed, in the form that `train` accepts."""

    def __repr__(self) -> str:
        return f"<{self.algorithm} agent for {self.game}>"

    def __call__(self, observations: ArrayLike, masks: ArrayLike) -> Array:
        """Chooses the greedy legal action.

        Args:
            observations: `[N, D]`, or one observation.
            masks: `[N, A]`, or one mask.

        Returns:
            The actions `[N]`, or one action.

        Raises:
            StbError: if the shapes are not those of the agent's game.
        """
        actions = self._greedy(*self._checked_batch(observations, masks))
        return actions.reshape(np.shape(observations)[:-1])

    def probabilities(self, observations: ArrayLike, masks: ArrayLike) -> Array:
        """Returns each action's probability. Only PPO's are not one-hot on the greedy action.

        Args:
            observations: `[N, D]`.
            masks: `[N, A]`.

        Returns:
            `[N, A]`, exactly 0 for illegal actions.

        Raises:
            StbError: if the shapes are not those of the agent's game.
        """
        observations, masks = self._checked_batch(observations, masks)
        actions = self._greedy(observations, masks)
        return np.asarray(actions[:, None] == np.arange(masks.shape[1]), float)

    def policy_for(self, game: Game, deterministic: bool) -> Policy:
        """Returns the agent's policy function for a game. `stb_env.as_policy` calls this.

        Args:
            game: the game to play.
            deterministic: whether the policy returns greedy actions instead of probabilities.

        Returns:
            The policy.

        Raises:
            StbError: if that game's observations or actions differ from those of the agent's game.
        """
        try:
            Model(self.game).check_fit(game, f"this {self.algorithm} agent")
        except PolicyError as error:
            raise PolicyError(f"{error}. {_what_would_fit(game)}") from None
        return self if deterministic else _StochasticPolicy(self)

    def steps_learnt(self, game: Game, config: Mapping[str, object]) -> int:
        """Tells a run that starts from this agent how much of its task has been learnt already.

        Args:
            game: that run's game.
            config: that run's config.

        Returns:
            `steps`, or 0 if the game, the opponents, the seat or the meaning of a value differs.
        """
        keys = "opponents", "seat", "gamma", "value_head"
        if game.keywords() != self.game.keywords():  # two ids may name one game
            return 0
        if any(config.get(key) != self.config.get(key) for key in keys):
            return 0
        return self.steps

    def save(self, path: str | os.PathLike[str]) -> None:
        """Writes one npz file of plain arrays and JSON, which `stb_agents.load` reads.

        Args:
            path: the file. An existing file is replaced atomically.

        Raises:
            OSError: if the file cannot be written.
        """
        save_arrays(Path(path), self._header(), self._weights())

    def __reduce__(self) -> tuple[object, ...]:
        """Pickles what `save` writes, without an environment, buffers or private import paths."""
        return pkgutil.resolve_name("stb_agents:rebuild_agent"), (self._header(), self._weights())

    def _header(self) -> dict[str, object]:
        return {
            "algorithm": self.algorithm,
            "env": self.game.id,
            "rules": self.game.keywords(),
            "hyperparameters": self.hyperparameters.model_dump(),
            "config": self.config,
            "steps": self.steps,
        }

    @classmethod
    @abstractmethod
    def _from_weights(cls, task: Task, weights: dict[str, Array]) -> Self:
        """Builds an agent from the arrays that `_weights` returned."""

    @abstractmethod
    def _greedy(self, observations: Array, masks: Array) -> Array:
        """Returns the greedy actions `[N]` for a batch that has been checked."""

    @abstractmethod
    def _weights(self) -> dict[str, Array]:
        """Returns everything that the agent has learnt, as named arrays."""

    @abstractmethod
    def _set_weights(self, weights: dict[str, Array]) -> None:
        """Replaces what the agent has learnt with arrays from `_weights`."""

    def _checked_batch(self, observations: ArrayLike, masks: ArrayLike) -> tuple[Array, Array]:
        batch = np.atleast_2d(np.ascontiguousarray(observations, np.float32))
        legal = np.atleast_2d(np.asarray(masks, np.bool_))
        size, actions = space_sizes(self.game)
        if (batch.shape, legal.shape) != ((len(batch), size), (len(batch), actions)):
            raise StbError(
                f"{self!r} takes observations (N, {size}) and masks (N, {actions}), "
                f"not {batch.shape} and {legal.shape}"
            )
        return batch, legal


def _what_would_fit(game: Game) -> str:
    """Names the pretrained agents that were trained in a game, or else those that can play it."""
    fitting = {}
    for path in sorted(PRETRAINED.glob("*.npz")):
        header, _ = load_arrays(path)
        own = Game(header["env"], **header["rules"])
        with suppress(PolicyError):
            Model(own).check_fit(game, path.stem)
            fitting[path.stem] = own
    if names := [name for name, own in fitting.items() if own == game] or list(fitting):
        return f"Pretrained agents that fit: {', '.join(names)}"
    return (
        "No pretrained agent fits: use a fixed policy such as fewest-tiles, or train one with "
        "`stb train ppo` and the same rules"
    )


class _StochasticPolicy:
    """Returns an agent's action probabilities when called, and has its value estimates."""

    def __init__(self, agent: Agent) -> None:
        self._probabilities = agent.probabilities
        for name in ("values", "q_values"):
            if hasattr(agent, name):
                setattr(self, name, getattr(agent, name))

    def __call__(self, observations: ArrayLike, masks: ArrayLike) -> Array:
        return self._probabilities(observations, masks)
