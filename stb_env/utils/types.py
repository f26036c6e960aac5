"""Types shared by the three packages."""

import inspect
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Protocol, TypeAlias, TypedDict, TypeVar, runtime_checkable

from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]
"""A numpy array. Docstrings give its shape and dtype."""

Info: TypeAlias = dict[str, Any]
"""The `info` or `options` of an environment, as Gymnasium types them."""

Json: TypeAlias = "Mapping[str, Json] | Sequence[Json] | str | int | float | bool | None"

Policy: TypeAlias = Callable[[Any, Array], Any]
"""A function `(observations[N, D], masks[N, A]) -> actions[N] or probabilities[N, A]`.

The masks are boolean. The result may be a numpy, torch or JAX array, or a list.
"""


class Predictor(Protocol):
    """A stable-baselines3 model or policy, or any object with the same `predict` method."""

    @property
    def observation_space(self) -> object: ...

    @property
    def predict(self) -> Callable[..., tuple[Array, object]]: ...


PolicyLike: TypeAlias = str | Policy | Predictor
"""A policy function, a loaded agent, an SB3 model, a fixed policy's name or `"module:function"`."""

Seated: TypeAlias = PolicyLike | Sequence[PolicyLike] | None
"""One opponent for all other seats, a list with one for each, or None for the default."""


@runtime_checkable
class StateValueCritic(Protocol):
    """A policy that also estimates V(s), with shape `[N]`."""

    def values(self, observations: Any, masks: Array, /) -> Array: ...


@runtime_checkable
class ActionValueCritic(Protocol):
    """A policy that also estimates Q(s, a), with shape `[N, A]`."""

    def q_values(self, observations: Any, masks: Array, /) -> Array: ...


Critic: TypeAlias = StateValueCritic | ActionValueCritic


class GameKeywords(TypedDict, total=False):
    """The keywords that define a game. Their defaults depend on the game's id."""

    tiles: int | Sequence[int]
    dice: int
    sides: int
    one_die: str
    flip: str
    max_flip: int | None
    scoring: str
    objective: str
    out_of_box: float
    out_of_box_penalty: str
    points: Sequence[int] | None
    levels: int
    start_level: int
    players: int
    limit: int
    rounds: int
    shut_resets: bool
    shut_wins: bool
    stack: int
    ante: int
    raise_size: int
    max_raises: int


Function = TypeVar("Function", bound=Callable[..., Any])


def names_game_keywords(function: Function) -> Function:
    """Shows the `GameKeywords` to `help` and notebooks too, which do not read `Unpack`."""
    signature, kind = inspect.signature(function), inspect.Parameter.KEYWORD_ONLY
    *own, rest = signature.parameters.values()
    named = [inspect.Parameter(name, kind, default=...) for name in GameKeywords.__annotations__]
    vars(function)["__signature__"] = signature.replace(parameters=[*own, *named, rest])
    return function
