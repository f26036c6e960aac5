"""Other action spaces for a game, in which every action is legal.

A form chooses among the legal actions of the plain game, and knows them from the mask alone. It
describes an action by its parts: there is one part for each tile, in ascending order, and then one
for each action that is no move (the pass, the choices of dice and the bets).

In the shapes, N is the batch size, A the number of plain actions and K the number of parts.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from functools import lru_cache, partial
from typing import Any, ClassVar, NamedTuple

import numpy as np
from gymnasium import spaces

from stb_env.errors import PolicyError, StbError
from stb_env.game.engine import Engine, engine_for
from stb_env.game.games import DEFAULT_ID, Game, GameLike
from stb_env.utils.checks import check_choice, short_repr
from stb_env.utils.policy_output import as_probabilities, check_policy_output, to_array
from stb_env.utils.types import Array, Policy

_CACHED_MASK_BYTES = 2**22


class ActionForm(ABC):
    """The spaces of a form of one game, and the translation of its policies.

    Attributes:
        name: `"binary"` or `"continuous"`.
        game: the plain game.
        observation_space: what a learner observes in this form.
        action_space: what it chooses from.
    """

    name: ClassVar[str]
    observation_space: spaces.Box
    action_space: spaces.Space[Any]

    def __init__(self, engine: Engine) -> None:
        from stb_env.policies import action_form_kernels  # loads numba

        self._kernels = action_form_kernels
        self.game = engine.game
        self.observation_space = engine.observation_space()
        tables = engine.tables
        tiles = np.array(tables.needs)[:, None] >> np.arange(tables.tiles) & 1
        other_actions = [action for action, move in enumerate(engine.moves) if not move]
        others = np.arange(tables.actions)[:, None] == other_actions
        self._parts = np.hstack([tiles, others]).astype(np.bool_)  # [A, K]
        actions, parts = np.nonzero(self._parts)
        self._part_lists = actions.searchsorted(np.arange(tables.actions + 1)), parts.copy()

    def __reduce__(self) -> tuple[object, ...]:
        return action_form, (self.name, self.game)

    def as_plain(self, policy: Policy) -> Policy:
        """Returns the policy of the plain game that plays as `policy` does in this form."""
        return partial(self._play, policy)

    def first_step(self, observations: Array, masks: Array) -> tuple[Array, Array]:
        """Returns this form's observations and masks at the start of the given plain decisions."""
        return observations, masks

    @abstractmethod
    def _play(self, policy: Policy, observations: Array, masks: Array) -> Array: ...


class Question(NamedTuple):
    """One step of the binary form, for a single environment."""

    features: Array
    outcomes: tuple[int | bytes, ...]
    """For no and yes, the action that is then played, or the mask of the remaining candidates."""


class BinaryForm(ActionForm):
    """Asks whether the action has a part, until only one of the legal actions remains.

    The legal actions that agree with the answers so far are the candidates, a bool `[N, A]`.
    """

    name = "binary"

    def __init__(self, engine: Engine) -> None:
        super().__init__(engine)
        tiles = engine.game.rules.tiles
        actions, parts = self._parts.shape
        # Of equal tiles, the first is asked about first, since a move of one copy has that part.
        highest_first = sorted(range(len(tiles)), key=lambda index: -tiles[index])
        order = [*reversed(range(len(tiles), parts)), *highest_first]
        self._order = np.array(order[::-1])
        self._feature_count = parts + len(tiles)
        # By answer and part, the actions that agree. The part -1 stands for no question.
        anything = np.ones((1, actions), np.bool_)
        self._agreeing = np.stack([np.vstack([a == self._parts.T, anything]) for a in (0, 1)])
        self.action_space = spaces.Discrete(2)
        self.observation_space = self.extended(self.observation_space)
        self.question = lru_cache(_CACHED_MASK_BYTES // actions)(self._question)

    def extended(self, space: spaces.Space[Any]) -> spaces.Box:
        """Returns an observation space with the features of a question added to it."""
        if not isinstance(space, spaces.Box) or len(space.shape) != 1:
            raise StbError(
                f"binary actions add to a flat Box observation, not to {space}; "
                "put the wrapper that changes the observations outside them"
            )
        zeros = np.zeros(self._feature_count, np.float32)
        low = np.concatenate([space.low, zeros])
        return spaces.Box(low, np.concatenate([space.high, zeros + 1]), dtype=low.dtype.type)

    def ask(self, candidates: Array) -> tuple[Array, Array]:
        """Returns the part in question, `[N]`, or -1 for a forced action, and the features.

        The features are that part, one-hot, and then the tiles that every candidate shuts.
        """
        parts, counts = np.empty(len(candidates), np.int64), np.empty_like(self._order)
        features = np.zeros((len(candidates), self._feature_count), np.float32)
        cells = candidates.ravel().nonzero()[0]
        self._kernels.find_questions(cells, *self._part_lists, self._order, counts, parts, features)
        return parts, features

    def answer(self, candidates: Array, parts: Array, answers: Array) -> tuple[Array, Array]:
        """Returns the remaining candidates, and the action where it is the only one, or else -1."""
        remaining = candidates & self._agreeing[answers, parts]
        rows = remaining.ravel().nonzero()[0] // remaining.shape[1]
        is_settled = np.bincount(rows, minlength=len(remaining)) == 1
        return remaining, np.where(is_settled, remaining.argmax(axis=1), -1)

    def first_step(self, observations: Array, masks: Array) -> tuple[Array, Array]:
        _, features = self.ask(masks)
        return np.hstack([observations, features]), np.ones((len(masks), 2), np.bool_)

    def _question(self, mask: bytes) -> Question:
        candidates = np.frombuffer(mask, np.bool_)[None]
        parts, features = self.ask(candidates)
        remaining, actions = self.answer(candidates, parts, np.arange(2))
        outcomes = [
            action if action >= 0 else rest.tobytes()
            for rest, action in zip(remaining, actions.tolist(), strict=True)
        ]
        return Question(features[0], tuple(outcomes))

    def _play(self, policy: Policy, observations: Array, masks: Array) -> Array:
        """Follows every answer that has a probability, so a stochastic policy is exact too."""
        size = len(masks)
        probabilities = np.zeros(masks.shape)
        is_stochastic = False
        pending = [(np.arange(size), np.asarray(masks, np.bool_), np.ones(size))]
        while pending:
            rows, candidates, weights = pending.pop()
            parts, features = self.ask(candidates)
            both = np.ones((len(rows), 2), np.bool_)
            output = policy(np.hstack([observations[rows], features]), both.copy())
            output = check_policy_output(output, both)
            is_stochastic |= output.ndim == 2
            answer_probabilities = as_probabilities(output, 2)

            asked, answers = np.nonzero(answer_probabilities)
            rows = rows[asked]
            weights = weights[asked] * answer_probabilities[asked, answers]
            candidates, actions = self.answer(candidates[asked], parts[asked], answers)
            done = actions >= 0
            np.add.at(probabilities, (rows[done], actions[done]), weights[done])
            unfinished = np.flatnonzero(~done)
            for start in range(0, len(unfinished), size):  # in batches, to bound the memory
                batch = unfinished[start : start + size]
                pending.append((rows[batch], candidates[batch], weights[batch]))
        return probabilities if is_stochastic else probabilities.argmax(axis=1)


class ContinuousForm(ActionForm):
    """Plays the legal action whose parts have the highest sum of preferences."""

    name = "continuous"

    def __init__(self, engine: Engine) -> None:
        super().__init__(engine)
        self.action_space = spaces.Box(-1, 1, self._parts.shape[1:], np.float32)

    def choose(self, preferences: object, masks: Array, error: type[StbError]) -> Array:
        """Returns the action for a mask `[A]`, or the actions for masks `[N, A]`.

        Preferences are clipped to -1..1, and a tie goes to the lower action.
        """
        shape = (*masks.shape[:-1], self._parts.shape[1])
        given = to_array(preferences)
        if given.shape != shape or given.dtype.kind not in "fiu" or np.isnan(given).any():
            raise error(
                f"continuous actions are numbers of shape {shape}, and not NaN; "
                f"got {given.dtype} of shape {given.shape}: {short_repr(preferences)}"
            )
        clipped = np.minimum(np.maximum(given, -1.0, dtype=np.float32), 1.0)
        chosen = np.empty(shape[:-1], np.int64)
        cells, rows = masks.ravel().nonzero()[0], clipped.reshape(-1, shape[-1])
        self._kernels.find_highest_sums(cells, *self._part_lists, rows, chosen.reshape(-1))
        return chosen

    def _play(self, policy: Policy, observations: Array, masks: Array) -> Array:
        return self.choose(policy(observations, masks.copy()), masks, PolicyError)


_FORMS = {form.name: form for form in (BinaryForm, ContinuousForm)}


def action_form(name: str, game: GameLike = DEFAULT_ID) -> ActionForm:
    """Returns a form of a game, as a wrapper has it in its attribute `form`.

    Args:
        name: `"binary"` or `"continuous"`.
        game: an id, a `Game`, a `Rules` or an environment.

    Examples:
        >>> import numpy as np
        >>> import stb_env
        >>> always_yes = lambda observations, masks: np.ones(len(observations), int)
        >>> policy = stb_env.wrappers.action_form("binary").as_plain(always_yes)
        >>> round(stb_env.evaluate(policy).regret, 2)
        0.22
    """
    return _shared_form(check_choice("actions", name, _FORMS), engine_for(Game(game)))


@lru_cache(maxsize=8)
def _shared_form(name: str, engine: Engine) -> ActionForm:
    return _FORMS[name](engine)
