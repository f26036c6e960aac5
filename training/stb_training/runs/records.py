"""The records that runs and benchmarks store: a grade, a point of a curve, and a run's result.

They are plain dicts, so they are written as JSON unchanged. `validated` checks one that is read.
"""

import json
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Annotated, NotRequired, TypeVar, cast

from pydantic import AfterValidator, ConfigDict, Field, TypeAdapter, ValidationError, with_config
from typing_extensions import TypedDict  # before Python 3.12, pydantic needs this one

from stb_training.common.files import DamagedFileError

DIVERGED = 1e30  # a critic's error that is larger, or NaN, is stored as None

Record = TypeVar("Record")
Number = Annotated[float, Field(gt=-DIVERGED, lt=DIVERGED)]
Count = Annotated[int, Field(ge=0, lt=2**63)]


class Grade(TypedDict):
    """A policy's expected return and regret. The `train_` keys are for the training levels.

    In a game that cannot be solved, `regret` is None and `value` is a mean over episodes.
    """

    value: Number
    regret: Number | None
    exact: bool
    value_interval: NotRequired[list[Number]]
    train_value: NotRequired[Number]
    train_regret: NotRequired[Number | None]


@with_config(ConfigDict(extra="allow"))
class CurvePoint(Grade):
    """A grade during training. A shipped learner adds its own statistics, such as its losses."""

    steps: Count
    seconds: Number
    # A run from version 0.1 can hold any error of a critic that had diverged.
    critic_rmse: NotRequired[float | None]
    critic_bias: NotRequired[float | None]
    critic_explained_variance: NotRequired[float | None]


def _only_numbers(point: CurvePoint) -> CurvePoint:
    for name, value in point.items():
        if not isinstance(value, int | float | None):
            raise ValueError(f"{name} is not a number")
    return point


Curve = Annotated[list[Annotated[CurvePoint, AfterValidator(_only_numbers)]], Field(min_length=1)]


class MistakeRecord(TypedDict):
    """The fields of `stb_env.Mistake`."""

    open: list[int]
    roll: list[int]
    action: Count
    best_action: Count
    visits: Number
    loss: Number
    cost: Number
    action_name: str
    best_action_name: str
    standing: dict[str, object]


class FinalGrade(Grade):
    """The fields of `stb_env.Report`. The optional ones are missing in an unsolvable game."""

    optimal_value: Number | None
    illegal_probability: NotRequired[Number]
    score_distribution: NotRequired[dict[Annotated[str, Field(pattern="^[0-9]{1,18}$")], Number]]
    mistakes: NotRequired[list[MistakeRecord]]
    exploitability: NotRequired[Number]
    regret_by: NotRequired[dict[str, dict[str, Number]]]


class RunResult(FinalGrade):
    """The result of a training run. `against` names the opponent that it was graded against."""

    steps: Count
    seconds: Number
    baselines: dict[str, Grade]
    against: NotRequired[object]
    grading_seconds: NotRequired[Number]
    stopped_early: NotRequired[bool]
    hint: NotRequired[str]


class RunProgress(TypedDict):
    """What a checkpoint and a result both hold about the training so far."""

    curve: Curve
    seconds: Number


_adapter: Callable[[type], TypeAdapter[object]] = cache(TypeAdapter)


def validated(kind: type[Record], values: object, path: Path) -> Record:
    """Returns `values` unchanged as a record of that kind, or refuses the file at `path`."""
    try:
        _adapter(kind).validate_python(values, strict=True)
        json.dumps(values, allow_nan=False)
    except (ValueError, RecursionError) as error:
        raise damaged(path, error) from None
    return cast(Record, values)


def damaged(path: Path, error: Exception | str) -> DamagedFileError:
    reason = str(error)
    if isinstance(error, ValidationError):
        problem = error.errors()[0]
        reason = f"{json.dumps('.'.join(map(str, problem['loc'])))}: {problem['msg']}"
    return DamagedFileError(f"{path} is damaged: {reason}")
